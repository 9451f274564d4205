"""Evaluation of a traced network again: in float64, after an update, and by finite differences."""

from collections.abc import Callable
from functools import partial

import numpy as np

from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.formulas.losses import Projection, SoftmaxCrossEntropy
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.network.gradient_check import check_tensor
from chainrule.network.trace import LayerTrace, Trace, record_trace
from chainrule.utils.array_types import FloatArray, IndexArray

# The logarithm in a cross-entropy has an absolute error of about ε, however small the cost is.
COST_RESOLUTION = 4 * float(np.finfo(np.float64).eps)
SMALL_COST = 1e-4
MAX_HALVING_COUNT = 30


def _copy_model(trace: Trace) -> Model:
    """Return the traced model in float64, on the engine that has nothing to compile."""
    parameters = [array.astype(np.float64) for array in trace.model.parameters]
    return Model(trace.model.architecture, parameters, "array")


def _select_examples(trace: Trace, rows: IndexArray | slice) -> Examples:
    def convert(array: FloatArray) -> FloatArray:
        return np.ascontiguousarray(array[rows], np.float64)

    weights = None if trace.sample_weight is None else convert(trace.sample_weight)
    return Examples([convert(trace.X)], convert(trace.Y), weights)


def convert_to_float64(trace: Trace) -> Trace:
    """Return ``trace``, or else the trace of the same parameters and rows in float64."""
    if trace.X.dtype == np.float64:
        return trace
    return record_trace(_copy_model(trace), _select_examples(trace, slice(None)), trace.l2)


def compute_effective_targets(trace: Trace) -> FloatArray:
    """Return the targets that the loss compares the outputs with, after any label smoothing."""
    if not isinstance(trace.loss, SoftmaxCrossEntropy):
        return trace.Y
    return np.asarray(trace.loss.smooth_targets(NumpyNamespace(trace.Y.dtype), trace.Y))


def list_parameters(layer: LayerTrace) -> dict[str, tuple[FloatArray, FloatArray]]:
    """Return each parameter array of ``layer`` with its gradient, by name."""
    pairs = {
        "W": (layer.W, layer.dW),
        "b": (layer.b, layer.db),
        "scale": (layer.scale, layer.dscale),
        "shift": (layer.shift, layer.dshift),
    }
    return {
        name: (values, gradient)
        for name, (values, gradient) in pairs.items()
        if values is not None and gradient is not None
    }


def _compute_cost(trace: Trace, model: Model, examples: Examples) -> float:
    """Return the terms of the trace's cost that ``examples`` contribute, plus the whole penalty."""
    loss_sum = model.compute_loss(examples) * sum_sample_weights(examples)
    data_term = loss_sum if isinstance(trace.loss, Projection) else loss_sum / trace.m
    if not trace.l2:
        return data_term
    squares = sum(np.vdot(layer["W"], layer["W"]) for layer in model.layer_parameters)
    return data_term + trace.l2 / (2 * trace.m) * float(squares)


def compute_cost_change(trace: Trace, learning_rate: float) -> float:
    """Return how one step of gradient descent changes the cost. A change within rounding is 0."""
    model = _copy_model(trace)
    examples = _select_examples(trace, slice(None))
    for parameters, layer in zip(model.layer_parameters, trace.layers, strict=True):
        for name, (_, gradient) in list_parameters(layer).items():
            parameters[name] -= learning_rate * gradient
    change = _compute_cost(trace, model, examples) - trace.cost
    return 0.0 if abs(change) <= COST_RESOLUTION * max(abs(trace.cost), 1) else change


def find_descending_rate(trace: Trace, initial_rate: float) -> float:
    """Return the first of ``initial_rate`` and its halves at which the cost does not rise."""
    learning_rate = initial_rate
    for _ in range(MAX_HALVING_COUNT):
        if not compute_cost_change(trace, learning_rate) > 0:
            break
        learning_rate = float(f"{learning_rate / 2:.1g}")
    return learning_rate


class FiniteDifferences:
    """Central differences of the part of a float64 trace's cost that ``rows`` contribute.

    Attributes
    ----------
    resolution : float
        The error that rounding can cause in a difference.
    """

    def __init__(self, trace: Trace, rows: IndexArray | slice) -> None:
        self._model = _copy_model(trace)
        self._compute_cost: Callable[[], float] = partial(
            _compute_cost, trace, self._model, _select_examples(trace, rows)
        )
        # The gradients of a small cost are small too, and a short step would lose them in rounding.
        self._step = 1e-3 if abs(trace.cost) < SMALL_COST else 1e-5
        self.resolution = COST_RESOLUTION * max(abs(trace.cost), 1) / self._step

    def differentiate(
        self, layer_index: int, name: str, entries: tuple[IndexArray, ...], analytic: FloatArray
    ) -> FloatArray:
        """Return the differences for ``entries`` of one parameter. NaN marks a kink."""
        parameter = self._model.layer_parameters[layer_index][name]
        gradient = np.zeros_like(parameter)
        gradient[entries] = analytic
        check = check_tensor(
            name,
            # The check estimates rounding from the cost's size, and that of a small cost is 1's.
            lambda: 1 + self._compute_cost(),
            parameter,
            gradient,
            np.ravel_multi_index(entries, parameter.shape).ravel(),
            self._step,
        )
        numeric = np.full_like(parameter, np.nan)
        numeric[tuple(check.indices.T)] = check.numeric
        return np.asarray(numeric[entries])
