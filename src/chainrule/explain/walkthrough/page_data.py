"""Every number that the page shows, in float64. Its scripts only lay them out.

A matrix of values has one row for each example shown, and one column for each unit shown. A matrix
of parameters is Θ transposed, so that its row 0 belongs to the biases. Where a sum runs over units
or examples that are not shown, a key that starts with "other" holds their part of it.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from chainrule.explain.notation import NOTATIONS, get_formula_name, has_plain_output_error
from chainrule.explain.walkthrough import evaluation, health
from chainrule.explain.walkthrough.annotations import Annotations, format_raw_value
from chainrule.explain.walkthrough.excerpt import select_rows, select_units
from chainrule.explain.walkthrough.text import list_activation_names
from chainrule.formulas.losses import LinkedLoss, Projection
from chainrule.network.trace import LayerTrace, Trace
from chainrule.utils.array_types import FloatArray, IndexArray

type PageData = dict[str, object]

MAX_CHECK_WORK = 1e7  # rows × weights × layers, up to which finite differences use all rows


def collect_page_data(
    trace: Trace,
    learning_rate: float,
    input_names: Sequence[str] | None,
    output_names: Sequence[str] | None,
    annotations: Annotations,
) -> PageData:
    """Return the page's data, whose size does not grow with the rows or the layers' widths."""
    with np.errstate(all="ignore"):
        collector = _Collector(evaluation.convert_to_float64(trace), learning_rate)
        layers = [collector.collect_input_layer(input_names, annotations)]
        layers += [collector.collect_layer(number) for number in range(1, len(trace.layers) + 1)]
        layers[-1] |= collector.collect_output_labels(output_names, annotations)
        return collector.collect_cost() | {
            "layers": layers,
            "omittedPenalty": annotations.describe_omitted_penalty(),
            "notes": annotations.notes,
        }


def _describe_axis(shown_indices: IndexArray, size: int) -> PageData:
    return {"shown": shown_indices, "size": size}


class _Collector:
    """Extracts the page's data from a float64 trace. Layers are numbered from the input, 0."""

    def __init__(self, trace: Trace, learning_rate: float) -> None:
        self.trace = trace
        self.learning_rate = learning_rate
        self.rows = select_rows(trace)
        self.units = select_units(trace, self.rows)
        self.activations = [trace.X, *(layer.A for layer in trace.layers)]
        first_steps = islice(trace.examples(), int(self.rows[-1]) + 1)
        self.example_steps = [step for step in first_steps if step.index in self.rows]
        weight_count = sum(layer.W.size + layer.b.size for layer in trace.layers)
        work = len(trace.X) * weight_count * len(trace.layers)
        self.checks_all_rows = work <= MAX_CHECK_WORK or len(self.rows) == len(trace.X)
        checked_rows = slice(None) if self.checks_all_rows else self.rows
        self.differences = evaluation.FiniteDifferences(trace, checked_rows)

    def _select(self, matrix: FloatArray, number: int) -> FloatArray:
        """Return the shown rows and units of a (rows, units) matrix of layer ``number``."""
        return matrix[np.ix_(self.rows, self.units[number])]

    def _select_names(self, names: Sequence[str] | None, number: int) -> list[str] | None:
        return None if names is None else [names[unit] for unit in self.units[number]]

    def collect_cost(self) -> PageData:
        trace = self.trace
        target_count = trace.Y.shape[1]
        targets = self.units[-1] if target_count == trace.sizes[-1] else np.arange(target_count)
        data_term = trace.cost - trace.penalty
        is_mean = not isinstance(trace.loss, Projection)
        loss_sum = data_term * trace.m if is_mean else data_term
        weights = trace.sample_weight
        if weights is not None:
            weights = weights[self.rows, None] if weights.ndim == 1 else self._select(weights, -1)
        return {
            "rows": _describe_axis(self.rows, len(trace.X)),
            "m": trace.m,
            "l2": trace.l2,
            "learningRate": self.learning_rate,
            "sampleWeights": weights,
            "targets": _describe_axis(targets, target_count),
            "Y": evaluation.compute_effective_targets(trace)[np.ix_(self.rows, targets)],
            "loss": {
                "name": get_formula_name(trace.loss),
                "hasPlainError": has_plain_output_error(trace.loss),
                "isMean": is_mean,
            },
            "losses": trace.losses[self.rows],
            "lossSum": loss_sum,
            "otherLosses": np.delete(trace.losses, self.rows).sum(),
            "dataTerm": data_term,
            "penalty": trace.penalty,
            "cost": trace.cost,
            "costChange": evaluation.compute_cost_change(trace, self.learning_rate),
            "checksAllRows": self.checks_all_rows,
            "checkResolution": self.differences.resolution,
            "hasEnoughRows": len(trace.X) >= health.MIN_ROW_COUNT,
            "deltaNorms": health.compute_delta_norms(trace),
            "findings": {
                name: health.list_findings(trace, notation) for name, notation in NOTATIONS.items()
            },
        }

    def collect_input_layer(
        self, names: Sequence[str] | None, annotations: Annotations
    ) -> PageData:
        raw_values = None
        if annotations.raw_inputs is not None:
            raw_values = [self._select_names(annotations.raw_inputs[row], 0) for row in self.rows]
        return {
            "units": _describe_axis(self.units[0], self.trace.sizes[0]),
            "A": self._select(self.trace.X, 0),
            "names": self._select_names(names, 0),
            "rawValues": raw_values,
        }

    def collect_output_labels(
        self, names: Sequence[str] | None, annotations: Annotations
    ) -> PageData:
        def format_matrix(matrix: FloatArray | None) -> list[list[str]] | None:
            if matrix is None:
                return None
            return [list(map(format_raw_value, row)) for row in self._select(matrix, -1)]

        return {
            "names": self._select_names(names, -1),
            "rawValues": format_matrix(annotations.raw_predictions),
            "rawTargets": format_matrix(annotations.raw_targets),
        }

    def collect_layer(self, number: int) -> PageData:
        """Return the values, errors and parameters of layer ``number``."""
        trace = self.trace
        layer = trace.layers[number - 1]
        inputs = self.units[number - 1]
        units = self.units[number]
        entries = np.ix_(inputs, units)
        W = np.vstack([layer.b[units], layer.W[entries]])
        gradient = np.vstack([layer.db[units], layer.dW[entries]])
        penalty_gradient = trace.l2 / trace.m * W
        penalty_gradient[0] = 0

        delta = self._select(layer.delta, number)
        a = np.insert(self._select(self.activations[number - 1], number - 1), 0, 1, axis=1)
        terms = a[:, :, None] * delta[:, None, :]  # (rows, 1 + inputs, units)
        signals = {
            "delta": delta,
            "dA": self._select(layer.dA, number),
            "terms": terms,
            "total": gradient - penalty_gradient,
            "otherTerms": gradient - penalty_gradient - terms.sum(axis=0),
            **self._collect_paths(number),
            **self._collect_normalization_errors(layer, number),
        }
        other_inputs = np.delete(self.activations[number - 1][self.rows], inputs, axis=1)
        analytic = gradient if self.checks_all_rows else terms.sum(axis=0) + penalty_gradient
        numeric_biases = self.differences.differentiate(number - 1, "b", (units,), analytic[0])
        numeric_weights = self.differences.differentiate(number - 1, "W", entries, analytic[1:])
        inactivity, is_inactive = health.find_inactive_units(layer)
        theta_entries = np.ix_(np.insert(inputs + 1, 0, 0), units)
        return {
            "units": _describe_axis(units, trace.sizes[number]),
            "activation": list_activation_names(trace)[number - 1],
            "inactivity": [inactivity if flag else None for flag in is_inactive[units]],
            "Z": self._select(layer.Z, number),
            "A": self._select(layer.A, number),
            "G": None if layer.G is None else self._select(layer.G, number),
            "slope": self._select(self._get_slope(layer), number),
            "otherInputs": other_inputs @ np.delete(layer.W[:, units], inputs, axis=0),
            "normalization": self._collect_normalization(layer, number),
            "W": W,
            "penaltyGradient": penalty_gradient,
            "gradient": gradient,
            "batch": signals,
            "theta": {name: trace.m * values for name, values in signals.items()},  # no 1/m
            "Delta": [step.Delta[number].T[theta_entries] for step in self.example_steps],
            "analytic": analytic,
            "numeric": np.vstack([numeric_biases, numeric_weights]),
        }

    def _get_slope(self, layer: LayerTrace) -> FloatArray:
        """Return g', including that of an exponential that the loss applies to the last layer."""
        loss = self.trace.loss
        is_exponential = isinstance(loss, LinkedLoss) and loss.link_name == "exp"
        return layer.A if is_exponential and layer is self.trace.layers[-1] else layer.slope

    def _collect_paths(self, number: int) -> dict[str, FloatArray]:
        """Return the terms of each unit's ∂C/∂a, in shape (rows, units, next layer's units)."""
        if number == len(self.trace.layers):
            return {}
        next_layer = self.trace.layers[number]
        # The path of a skip connection needs no term of its own: it is the next layer's ∂C/∂a.
        paths = next_layer.delta[self.rows, None, :] * next_layer.W[self.units[number]]
        next_units = self.units[number + 1]
        other_paths = np.delete(paths, next_units, axis=2).sum(axis=2)
        return {"paths": paths[:, :, next_units], "otherPaths": other_paths}

    def _compute_moments(self, layer: LayerTrace) -> tuple[FloatArray, FloatArray]:
        """Return μ and σ of each shown row, in shape (rows, 1)."""
        assert layer.normalization is not None
        z = layer.Z[self.rows]
        mean = z.mean(axis=1, keepdims=True)
        if not layer.normalization.is_centered:
            mean = np.zeros_like(mean)
        variance = np.square(z - mean).mean(axis=1, keepdims=True)
        return mean, np.sqrt(variance + layer.normalization.epsilon)

    def _collect_normalization(self, layer: LayerTrace, number: int) -> PageData | None:
        if layer.normalization is None or layer.Z_hat is None:
            return None
        mean, deviation = self._compute_moments(layer)
        units = self.units[number]
        parameters = evaluation.list_parameters(layer)
        return {
            "isCentered": layer.normalization.is_centered,
            "mean": mean,
            "deviation": deviation,
            "ZHat": self._select(layer.Z_hat, number),
            "N": self._select(layer.N, number),
            "parameters": [
                {"name": name, "values": values[units], "gradient": gradient[units]}
                for name, (values, gradient) in parameters.items()
                if name not in ("W", "b")
            ],
        }

    def _collect_normalization_errors(
        self, layer: LayerTrace, number: int
    ) -> dict[str, FloatArray]:
        """Return ∂C/∂N, u = ∂C/∂Ẑ, and the three paths that add up to δ."""
        if layer.Z_hat is None or layer.dZ_hat is None:
            return {}
        _, deviation = self._compute_moments(layer)
        upstream = layer.dZ_hat[self.rows]
        z_hat = layer.Z_hat[self.rows]
        errors = {
            "dN": (layer.dA * layer.slope)[self.rows],
            "dZHat": upstream,
            "directPath": upstream / deviation,
            "meanPath": np.broadcast_to(-upstream.mean(axis=1)[:, None] / deviation, z_hat.shape),
            "deviationPath": -z_hat * (upstream * z_hat).mean(axis=1)[:, None] / deviation,
        }
        return {name: values[:, self.units[number]] for name, values in errors.items()}
