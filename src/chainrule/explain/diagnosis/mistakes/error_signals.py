"""Hypotheses for how the code computes a layer's δ: the correct one, then the known mistakes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.comparison import Quantity
from chainrule.explain.diagnosis.mistakes.forward import WRONG_SOFTMAXES, make_softmax_mistake
from chainrule.explain.diagnosis.options import COMMON_ACTIVATIONS
from chainrule.explain.diagnosis.reference import (
    XP,
    MatrixFunction,
    NetworkSpec,
    Reference,
    compute_slope,
)
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation, get_equation, get_formula_name
from chainrule.formulas.activations import Activation, ReLU, Sigmoid
from chainrule.formulas.losses import LinkedLoss, SoftmaxCrossEntropy
from chainrule.utils.array_types import FloatArray

type SlopeFunction = Callable[[FloatArray, FloatArray], FloatArray]
"""Returns the factor that the code uses as g'(z), from z and a."""

type DeltaFunction = Callable[[Reference, FloatArray], FloatArray]
"""Returns a layer's δ, from the forward pass and the next layer's δ. The last layer ignores it."""


class Hypothesis[T](NamedTuple):
    """A way to compute a quantity, or its result, and the mistake that it is, if any."""

    value: T
    mistake: Mistake | None = None


def format_delta_rule(spec: NetworkSpec, notation: Notation, layer: int, last_layer: int) -> str:
    """Return the correct equation of the δ of ``layer``."""
    if layer == last_layer:
        return notation.format_output_rule(layer, spec.loss)
    return f"{notation.format_hidden_rule(layer)}\n{get_equation(spec.activation)}"


def list_delta_hypotheses(
    spec: NetworkSpec, notation: Notation, layer: int, last_layer: int
) -> list[Hypothesis[DeltaFunction]]:
    """Return the hypotheses for the δ of ``layer``, the correct one first."""
    formula = format_delta_rule(spec, notation, layer, last_layer)
    quantity = Quantity(notation.format_delta(layer), notation.get_layer_number(layer), formula)
    iter_hypotheses = _iter_output_hypotheses if layer == last_layer else _iter_hidden_hypotheses
    return list(iter_hypotheses(spec, notation, layer, quantity))


def _make_slope_from_z(activation: Activation) -> SlopeFunction:
    return lambda z, a: compute_slope(activation, z)


def _make_slope_from_a(activation: Activation) -> SlopeFunction:
    return lambda z, a: np.asarray(activation.slope(XP, z, a))


def _iter_wrong_slopes(
    activation: Activation, notation: Notation, layer: int, quantity: Quantity
) -> Iterator[tuple[SlopeFunction, Mistake]]:
    z_name = notation.format_z(layer)
    a_name = notation.format_a(layer)
    cause = (
        f"g'({z_name}) is left out. Without it, this is the derivative with respect to {a_name}, "
        f"not {z_name}."
    )
    yield (lambda z, a: np.ones_like(z)), quantity.make_mistake("slope_missing", cause)
    cause = f"g' is applied to {a_name} as if it were {z_name}, so that g is applied twice."
    yield (lambda z, a: compute_slope(activation, a)), quantity.make_mistake("slope_of_a", cause)
    cause = f"The formula for g' is written in terms of a = g(z), but is given {z_name}."
    mistake = quantity.make_mistake("slope_of_z", cause)
    yield (lambda z, a: np.asarray(activation.slope(XP, z, z))), mistake
    cause = f"It is multiplied by g({z_name}), not by g'({z_name})."
    yield (lambda z, a: a), quantity.make_mistake("wrong_slope", cause)
    cause = f"It is multiplied by 1 - {a_name}, which is not g'({z_name})."
    yield (lambda z, a: 1 - a), quantity.make_mistake("wrong_slope", cause)
    if activation == ReLU():
        cause = f"The mask is inverted: δ must pass where {z_name} > 0, and be 0 elsewhere."
        yield (lambda z, a: 1.0 * (z < 0)), quantity.make_mistake("wrong_slope", cause)
    for other in COMMON_ACTIVATIONS:
        if other != activation:
            cause = (
                f"It uses the derivative of {get_formula_name(other)}, but g is "
                f"{get_formula_name(activation)}."
            )
            yield _make_slope_from_z(other), quantity.make_mistake("wrong_slope", cause)
            yield _make_slope_from_a(other), quantity.make_mistake("wrong_slope", cause)


def _iter_hidden_hypotheses(
    spec: NetworkSpec, notation: Notation, layer: int, quantity: Quantity
) -> Iterator[Hypothesis[DeltaFunction]]:
    correct_slope = _make_slope_from_z(spec.activation)

    def backpropagate(
        reference: Reference,
        next_delta: FloatArray,
        slope: SlopeFunction = correct_slope,
        columns: slice = np.s_[1:],
    ) -> FloatArray:
        path_sums = next_delta @ reference.probe.thetas[layer][:, columns]
        return np.asarray(path_sums * slope(reference.Z[layer], reference.A[layer]))

    yield Hypothesis(backpropagate)
    for slope, mistake in _iter_wrong_slopes(spec.activation, notation, layer, quantity):
        yield Hypothesis(partial(backpropagate, slope=slope), mistake)

    if spec.activation == ReLU():

        def mask_by_gradient(reference: Reference, next_delta: FloatArray) -> FloatArray:
            return np.asarray(np.maximum(next_delta @ reference.probe.thetas[layer][:, 1:], 0))

        cause = f"The mask tests the sign of the gradient, not that of {notation.format_z(layer)}."
        yield Hypothesis(mask_by_gradient, quantity.make_mistake("wrong_slope", cause))

    if notation.name == "theta":

        def drop_last_after_slope(reference: Reference, next_delta: FloatArray) -> FloatArray:
            # The slope a(1 - a) of the bias unit is 0.
            delta = backpropagate(reference, next_delta)
            return np.column_stack([np.zeros(len(delta)), delta[:, :-1]])

        cause = (
            "The bias unit's entry was not dropped: it is the first, but the last was cut off. So "
            "each neuron gets its neighbor's sum of paths."
        )
        mistake = quantity.make_mistake("bias_not_dropped", cause)
        yield Hypothesis(partial(backpropagate, columns=np.s_[:-1]), mistake)
        yield Hypothesis(drop_last_after_slope, mistake)


def _iter_output_hypotheses(
    spec: NetworkSpec, notation: Notation, layer: int, quantity: Quantity
) -> Iterator[Hypothesis[DeltaFunction]]:
    def replace_slope(slope: SlopeFunction) -> DeltaFunction:
        return lambda reference, _: (
            reference.prediction_gradient * slope(reference.Z[layer], reference.predictions)
        )

    def add_slope(slope: SlopeFunction) -> DeltaFunction:
        return lambda reference, _: (
            reference.output_delta * slope(reference.Z[layer], reference.predictions)
        )

    def replace_predictions(function: MatrixFunction) -> DeltaFunction:
        return lambda reference, _: (
            (function(reference.Z[layer]) - reference.probe.Y) / reference.probe.row_count
        )

    yield Hypothesis(lambda reference, _: reference.output_delta)

    is_linked = isinstance(spec.loss, LinkedLoss)
    reason = f"The output's activation is {get_formula_name(spec.output_activation)}."
    if is_linked:
        reason = "With this loss g' has already canceled; only a squared error keeps it."
    cause = f"The output error is multiplied by an extra g'({notation.format_z(layer)}). {reason}"
    for activation in Sigmoid(), spec.activation:
        for slope in _make_slope_from_z(activation), _make_slope_from_a(activation):
            yield Hypothesis(add_slope(slope), quantity.make_mistake("extra_output_slope", cause))

    if isinstance(spec.loss, SoftmaxCrossEntropy):
        for extent, function in WRONG_SOFTMAXES.items():
            mistake = make_softmax_mistake(notation, layer, extent)
            yield Hypothesis(replace_predictions(function), mistake)
    else:
        # Code may apply the chain rule to a cross-entropy too: ∂C/∂A times the sigmoid's slope.
        output_activation = Sigmoid() if is_linked else spec.output_activation
        for slope, mistake in _iter_wrong_slopes(output_activation, notation, layer, quantity):
            yield Hypothesis(replace_slope(slope), mistake)

    if is_linked:
        cause = f"It subtracts the target from {notation.format_z(layer)}, not from the prediction."
        mistake = quantity.make_mistake("output_error", cause)
        yield Hypothesis(replace_predictions(np.positive), mistake)
        cause = "The target is not subtracted: the output error is the prediction alone."
        yield Hypothesis(
            lambda reference, _: reference.predictions / reference.probe.row_count,
            quantity.make_mistake("output_error", cause),
        )
