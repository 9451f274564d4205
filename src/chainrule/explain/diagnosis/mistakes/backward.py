"""Mistakes in the gradients at λ = 0, examined layer by layer from the output to the input.

In each layer, every hypothesis for δ is combined with every hypothesis for the sum over examples
and for the order of the entries. The first combination that reproduces the code's gradient names
the mistakes. Its δ is passed to the previous layer, so that a mistake is reported only once.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from chainrule.explain.diagnosis.comparison import (
    MATCH_TOLERANCE,
    Factor,
    Quantity,
    Unexplained,
    compute_relative_error,
    find_factor,
    format_differences,
)
from chainrule.explain.diagnosis.mistakes import unrolling
from chainrule.explain.diagnosis.mistakes.error_signals import (
    Hypothesis,
    format_delta_rule,
    list_delta_hypotheses,
)
from chainrule.explain.diagnosis.options import REDUCTIONS, Order
from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.reference import MatrixFunction, Reference
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation
from chainrule.formulas.losses import Loss
from chainrule.utils.array_types import FloatArray

type SumFunction = Callable[[Reference, FloatArray], FloatArray]
"""Returns a gradient in the shape of Θ, from the forward pass and the layer's δ."""


class LayerFinding(NamedTuple):
    """The explanation of one layer's gradient. The factors are relative to the mean loss."""

    layer: int
    mistakes: list[Mistake]
    weight_factor: Factor
    bias_factor: Factor
    reorder: MatrixFunction
    """The permutation that the code applies to the gradient's entries."""


def _iter_sum_hypotheses(notation: Notation, layer: int) -> Iterator[Hypothesis[SumFunction]]:
    def sum_rows(rows: slice, reads_z: bool = False) -> SumFunction:
        def compute(reference: Reference, delta: FloatArray) -> FloatArray:
            inputs = (reference.Z if reads_z else reference.A)[layer - 1]
            return np.asarray(delta[rows].T @ reference.probe.add_bias_unit(inputs)[rows])

        return compute

    quantity = Quantity(notation.format_gradient_sum(layer), layer, notation.format_sum_rule(layer))
    yield Hypothesis(sum_rows(slice(None)))
    cause = "It holds only the last example: it is overwritten in the loop, not accumulated."
    yield Hypothesis(sum_rows(slice(-1, None)), quantity.make_mistake("not_accumulated", cause))
    cause = "It holds only the first example. Is the return inside the loop?"
    yield Hypothesis(sum_rows(slice(1)), quantity.make_mistake("not_accumulated", cause))
    for rows, position in (slice(1, None), "first"), (slice(-1), "last"):
        cause = f"The loop skips the {position} example."
        yield Hypothesis(sum_rows(rows), quantity.make_mistake("example_skipped", cause))
    if layer > 1:
        cause = (
            f"It is built from {notation.format_z(layer - 1)}, but the weights multiply "
            f"{notation.format_a(layer - 1)}."
        )
        yield Hypothesis(sum_rows(slice(None), True), quantity.make_mistake("z_for_a", cause))


def _iter_order_hypotheses(
    notation: Notation, layer: int, order: Order | None
) -> Iterator[Hypothesis[MatrixFunction]]:
    def reorder_weights(gradient: FloatArray, unrolled_order: Order) -> FloatArray:
        weights = unrolling.reorder_entries(gradient[:, 1:], unrolled_order)
        return np.column_stack([gradient[:, 0], weights])

    name = notation.format_gradient(layer)
    yield Hypothesis(np.positive)
    if order:
        opposite = unrolling.get_opposite_order(order)
        cause = (
            f"The values are right, but they are unrolled {unrolling.ORDER_DESCRIPTIONS[opposite]} "
            f"and the parameters {unrolling.ORDER_DESCRIPTIONS[order]}. A transposed gradient has "
            "the same effect."
        )
        mistake = Mistake("unrolling", name, layer, cause, unrolling.format_unrolling_rule(order))
        yield Hypothesis(partial(unrolling.reorder_entries, unrolled_order=opposite), mistake)
        return
    cause = "The gradient is transposed and then reshaped, which scrambles it: a reshape is no .T."
    mistake = Mistake("transposed", name, layer, cause, notation.format_sum_rule(layer))
    reorder = unrolling.reorder_entries if notation.name == "theta" else reorder_weights
    yield Hypothesis(partial(reorder, unrolled_order="F"), mistake)
    yield Hypothesis(partial(reorder, unrolled_order="C"), mistake)


def explain_gradients(
    gradients: Sequence[Sequence[FloatArray]],
    references: Sequence[Reference],
    notation: Notation,
    order: Order | None,
) -> tuple[list[LayerFinding], Unexplained | None]:
    """Explain each layer's gradient, from the output to the input.

    Parameters
    ----------
    gradients : sequence of sequence of ndarray
        For each probe, the code's gradient of each layer, in the shape of Θ.
    order : {"F", "C"} or None
        The order of an unrolled gradient.

    Returns
    -------
    findings : list of LayerFinding
        For the layers that were explained.
    unexplained : Unexplained or None
        The first layer that no combination of known mistakes reproduces.
    """
    spec = references[0].spec
    last_layer = references[0].last_layer
    findings: list[LayerFinding] = []
    next_deltas = [reference.output_delta for reference in references]
    for layer in range(last_layer, 0, -1):
        actual = [probe_gradients[layer - 1] for probe_gradients in gradients]
        delta_hypotheses = [
            Hypothesis(list(map(compute, references, next_deltas, strict=True)), mistake)
            for compute, mistake in list_delta_hypotheses(spec, notation, layer, last_layer)
        ]
        combinations = product(
            delta_hypotheses,
            _iter_sum_hypotheses(notation, layer),
            _iter_order_hypotheses(notation, layer, order),
        )
        for combination in sorted(combinations, key=lambda parts: len(_list_mistakes(parts))):
            if finding := _test_combination(actual, references, notation, layer, *combination):
                findings.append(finding)
                next_deltas = combination[0].value
                break
        else:
            scale = findings[-1].weight_factor if findings else None
            deltas = delta_hypotheses[0].value
            return findings, _locate_difference(actual, references, deltas, scale, notation, layer)
    return findings, None


def _list_mistakes(hypotheses: Sequence[Hypothesis[Any]]) -> list[Mistake]:
    return [hypothesis.mistake for hypothesis in hypotheses if hypothesis.mistake]


def _test_combination(
    actual: Sequence[FloatArray],
    references: Sequence[Reference],
    notation: Notation,
    layer: int,
    deltas: Hypothesis[list[FloatArray]],
    summation: Hypothesis[SumFunction],
    ordering: Hypothesis[MatrixFunction],
) -> LayerFinding | None:
    """Return the finding if the hypotheses reproduce ``actual``, up to one factor for W and b."""
    probes = [reference.probe for reference in references]

    def match_columns(columns: slice) -> Factor | None:
        candidate = (
            ordering.value(summation.value(reference, delta))[:, columns]
            for reference, delta in zip(references, deltas.value, strict=True)
        )
        return find_factor([gradient[:, columns] for gradient in actual], candidate, probes)

    weight_factor = match_columns(slice(1, None))
    if weight_factor is None:
        return None
    mistakes = _list_mistakes([deltas, summation, ordering])
    # A lone bias can be too small to match on its own, so the whole gradient is tried first.
    if match_columns(slice(None)):
        return LayerFinding(layer, mistakes, weight_factor, weight_factor, ordering.value)
    if not any(gradient[:, 0].any() for gradient in actual):
        cause = "The biases' gradient is zero. They get no penalty, but they do get a gradient."
        quantity = _get_bias_quantity(notation, layer)
        mistakes.append(quantity.make_mistake("bias_gradient_missing", cause))
        return LayerFinding(layer, mistakes, weight_factor, weight_factor, ordering.value)
    if bias_factor := match_columns(slice(1)):
        return LayerFinding(layer, mistakes, weight_factor, bias_factor, ordering.value)

    # A loop may accumulate the weights' gradient and still overwrite that of the biases.
    last_rows = (delta[-1] for delta in deltas.value)
    if bias_factor := find_factor([gradient[:, 0] for gradient in actual], last_rows, probes):
        cause = "It holds only the last example: it is overwritten in the loop, not accumulated."
        mistakes.append(_get_bias_quantity(notation, layer).make_mistake("not_accumulated", cause))
        return LayerFinding(layer, mistakes, weight_factor, bias_factor, ordering.value)
    return None


def _get_bias_quantity(notation: Notation, layer: int) -> Quantity:
    return Quantity(notation.format_bias_gradient(layer), layer, notation.format_bias_rule(layer))


def list_scale_mistakes(
    finding: LayerFinding, reduction: Factor, notation: Notation, output_loss: Loss | None
) -> list[Mistake]:
    """Return the signs and factors by which a layer departs from the cost's ``reduction``.

    ``output_loss`` is the loss if the layer is the last, and else None.
    """
    layer = finding.layer
    quantity = Quantity(
        notation.format_gradient(layer), layer, notation.format_gradient_rule(layer)
    )
    mistakes = quantity.list_factor_mistakes(finding.weight_factor.divide(reduction))
    if output_loss and finding.weight_factor.constant < 0:
        formula = f"{notation.format_output_rule(layer, output_loss)}\n{quantity.formula}"
        cause = "The sign is flipped. The output error is prediction minus target, not the reverse."
        mistakes[0] = quantity._replace(formula=formula).make_mistake("sign", cause)
    if finding.bias_factor != finding.weight_factor:
        bias_quantity = _get_bias_quantity(notation, layer)
        mistakes += bias_quantity.list_factor_mistakes(finding.bias_factor.divide(reduction))
    return mistakes


def _locate_difference(
    actual: Sequence[FloatArray],
    references: Sequence[Reference],
    deltas: Sequence[FloatArray],
    scale: Factor | None,
    notation: Notation,
    layer: int,
) -> Unexplained:
    """Compare ``actual`` with the gradient of ``deltas``, at ``scale`` or the closest reduction."""
    probes = [reference.probe for reference in references]
    sum_rows = next(_iter_sum_hypotheses(notation, layer)).value
    mean_gradients = list(map(sum_rows, references, deltas, strict=True))
    candidates = [
        [factor.evaluate(probe) * mean for probe, mean in zip(probes, mean_gradients, strict=True)]
        for factor in ([scale] if scale else REDUCTIONS.values())
    ]
    expected = min(candidates, key=lambda gradients: abs(actual[0] - gradients[0]).max())
    cause = "At λ = 0 it differs from the true gradient, and no known mistake gives your numbers."
    if not any(gradient.any() for gradient in actual):
        cause = "At λ = 0 it is all zero."
    delta_rule = format_delta_rule(references[0].spec, notation, layer, references[0].last_layer)
    formula = f"{delta_rule}\n{notation.format_sum_rule(layer)}"
    mistake = describe_unknown_gradient(
        actual[0], expected[0], probes[0], notation, layer, cause, formula
    )
    return Unexplained(mistake, compute_relative_error(actual, expected))


def describe_unknown_gradient(
    actual: FloatArray,
    expected: FloatArray,
    probe: Probe,
    notation: Notation,
    layer: int,
    cause: str,
    formula: str = "",
) -> Mistake:
    """Return a mistake that lists the differences of two gradients in the shape of Θ."""
    quantity = Quantity(notation.format_gradient(layer), layer, formula)
    if notation.name == "theta":
        evidence = format_differences(actual, expected, probe)
    elif compute_relative_error([actual[:, 1:]], [expected[:, 1:]]) <= MATCH_TOLERANCE:
        quantity = _get_bias_quantity(notation, layer)
        evidence = format_differences(actual[:, 0], expected[:, 0], probe)
    elif notation.example_axis == 1:
        evidence = format_differences(actual[:, 1:], expected[:, 1:], probe)
    else:
        evidence = format_differences(actual[:, 1:].T, expected[:, 1:].T, probe)
    return quantity.make_mistake("unknown", cause, evidence)
