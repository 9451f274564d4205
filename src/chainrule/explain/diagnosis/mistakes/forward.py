"""Mistakes in the forward pass and in the formula of the cost, examined at λ = 0."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.comparison import Factor, Quantity, find_factor
from chainrule.explain.diagnosis.mistakes import unrolling
from chainrule.explain.diagnosis.options import Order
from chainrule.explain.diagnosis.reference import (
    XP,
    ForwardDeviation,
    MatrixFunction,
    NetworkSpec,
    Reference,
    apply_activation,
)
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation, get_equation, get_formula_name
from chainrule.formulas.activations import ACTIVATIONS, Sigmoid
from chainrule.formulas.losses import LinkedLoss, SoftmaxCrossEntropy
from chainrule.utils.array_types import FloatArray


def apply_softmax(z: FloatArray) -> FloatArray:
    """Return the softmax of each row of ``z``."""
    return np.asarray(SoftmaxCrossEntropy().predict(XP, z))


def apply_sigmoid(z: FloatArray) -> FloatArray:
    return apply_activation(Sigmoid(), z)


WRONG_SOFTMAXES: dict[str, MatrixFunction] = {
    "across the examples": lambda z: apply_softmax(z.T).T,
    "over the whole matrix": lambda z: apply_softmax(z.reshape(1, -1)).reshape(z.shape),
}


class PredictionLoss(NamedTuple):
    """A loss as learners write it: a function of the predictions h and the targets y."""

    description: str
    compute: Callable[[FloatArray, FloatArray], FloatArray]


_PREDICTION_LOSSES = {
    "sigmoid_cross_entropy": PredictionLoss(
        "-y log h - (1 - y) log(1 - h)", lambda h, y: -y * np.log(h) - (1 - y) * np.log(1 - h)
    ),
    "softmax_cross_entropy": PredictionLoss("-y log h alone", lambda h, y: -y * np.log(h)),
    "squared_error": PredictionLoss("a squared error", lambda h, y: (h - y) ** 2 / 2),
    "wrong_sign": PredictionLoss(
        "-y log h + (1 - y) log(1 - h), with one sign flipped",
        lambda h, y: -y * np.log(h) + (1 - y) * np.log(1 - h),
    ),
}


class ForwardFinding(NamedTuple):
    """The explanation of the code's costs or, without costs, of its forward pass."""

    mistakes: tuple[Mistake, ...] = ()
    cost_factor: Factor | None = None
    """The cost as a multiple of the mean loss. None if it is unknown."""

    is_forward_correct: bool = True


def get_cost_quantity(spec: NetworkSpec, notation: Notation) -> Quantity:
    """Return the cost, with its correct formula and the loss spelled out."""
    formula = f"{notation.format_cost_rule()}\nloss = {get_equation(spec.loss)}"
    return Quantity(f"the cost {notation.cost_symbol}", None, formula)


def make_softmax_mistake(notation: Notation, last_layer: int, extent: str) -> Mistake:
    """Return the mistake for the key ``extent`` of `WRONG_SOFTMAXES`."""
    cause = f"The softmax is taken over the wrong axis: {extent}, not over each example's outputs."
    formula = (
        f"exp(Z) / exp(Z).sum(axis={1 - notation.example_axis}, keepdims=True), with one example "
        f"in each {'column' if notation.example_axis else 'row'} of Z"
    )
    quantity = _get_activation_quantity(notation, last_layer, formula)
    return quantity.make_mistake("softmax_axis", cause)


def _get_activation_quantity(notation: Notation, layer: int, formula: str) -> Quantity:
    return Quantity(notation.format_a(layer), notation.get_layer_number(layer), formula)


def _iter_parameter_deviations(
    spec: NetworkSpec, notation: Notation, last_layer: int, order: Order | None
) -> Iterator[tuple[ForwardDeviation, Mistake]]:
    """Yield the mistakes in how the weights and biases are read."""

    def make_z_mistake(layer: int, cause: str) -> Mistake:
        formula = notation.format_forward_rule(layer)
        quantity = Quantity(notation.format_z(layer), notation.get_layer_number(layer), formula)
        return quantity.make_mistake("forward", cause)

    def scale_biases(scale: float, layers: Sequence[int]) -> ForwardDeviation:
        def read_theta(layer: int, theta: FloatArray) -> FloatArray:
            if layer not in layers:
                return theta
            return np.column_stack([theta[:, 0] * scale, theta[:, 1:]])

        return ForwardDeviation(read_theta)

    all_layers = list(range(1, last_layer + 1))
    for layers in [all_layers, *([layer] for layer in all_layers)]:
        for scale, verb in (0, "leaves the bias out"), (-1, "subtracts the bias"):
            cause = f"The forward pass {verb}."
            yield scale_biases(scale, layers), make_z_mistake(layers[0], cause)
    if notation.name == "theta":
        activated_one = apply_activation(spec.activation, np.ones((1, 1))).item()
        formula = f"{notation.format_a(1)} = [1, g({notation.format_z(1)})]"
        cause = "The bias unit goes through g. Put a₀ = 1 in front after applying g, not before."
        mistake = _get_activation_quantity(notation, 1, formula).make_mistake("forward", cause)
        yield scale_biases(activated_one, all_layers[1:]), mistake

        cause = "The 1 for the bias is put last, but the biases are the first column of Θ."
        yield ForwardDeviation(lambda _, theta: np.roll(theta, 1, axis=1)), make_z_mistake(1, cause)
    if order:
        opposite = unrolling.get_opposite_order(order)
        cause = (
            f"The parameters are read {unrolling.ORDER_DESCRIPTIONS[opposite]}, but were unrolled "
            f"{unrolling.ORDER_DESCRIPTIONS[order]}. NumPy's default is row-major, while Octave "
            f"is column-major. If your whole program uses the other order, pass order='{opposite}'."
        )
        mistake = Mistake("unrolling", "Θ(1)", 1, cause, unrolling.format_unrolling_rule(order))
        yield ForwardDeviation(lambda _, theta: unrolling.reorder_entries(theta, order)), mistake


def _iter_activation_deviations(
    spec: NetworkSpec, notation: Notation, last_layer: int
) -> Iterator[tuple[ForwardDeviation, Mistake]]:
    """Yield the mistakes in the functions that the hidden layers and the output apply."""
    hidden = _get_activation_quantity(notation, 1, get_equation(spec.activation))
    output_formula = spec.loss if isinstance(spec.loss, LinkedLoss) else spec.output_activation
    output = _get_activation_quantity(notation, last_layer, get_equation(output_formula))

    def apply_mirrored_sigmoid(z: FloatArray) -> FloatArray:
        return apply_sigmoid(-z)

    cause = "The sigmoid's exponent has lost its minus sign."
    if spec.activation == Sigmoid():
        deviation = ForwardDeviation(None, apply_mirrored_sigmoid, apply_mirrored_sigmoid)
        yield deviation, hidden.make_mistake("forward", cause)
    yield (
        ForwardDeviation(None, None, apply_mirrored_sigmoid),
        output.make_mistake("forward", cause),
    )

    cause = "The hidden layers apply no activation."
    yield ForwardDeviation(hidden_function=np.positive), hidden.make_mistake("forward", cause)
    for name, activation_class in ACTIVATIONS.items():
        cause = (
            f"The hidden layers use {name}, not {get_formula_name(spec.activation)}. If that is "
            f"intended, pass activation='{name}'."
        )
        deviation = ForwardDeviation(hidden_function=partial(apply_activation, activation_class()))
        yield deviation, hidden.make_mistake("forward", cause)

    if isinstance(spec.loss, SoftmaxCrossEntropy):
        for extent, function in WRONG_SOFTMAXES.items():
            mistake = make_softmax_mistake(notation, last_layer, extent)
            yield ForwardDeviation(output_function=function), mistake
    output_functions: dict[str, MatrixFunction] = {
        "a softmax": apply_softmax,
        "a sigmoid": apply_sigmoid,
        "no activation": np.positive,
        "a softmax after the hidden activation": lambda z: apply_softmax(
            apply_activation(spec.activation, z)
        ),
    }
    for description, function in output_functions.items():
        cause = f"The output layer applies {description}, which does not go with this loss."
        yield ForwardDeviation(output_function=function), output.make_mistake("forward", cause)


def _iter_deviating_passes(
    references: Sequence[Reference], notation: Notation, order: Order | None
) -> Iterator[tuple[list[Reference], Mistake]]:
    """Yield each known mistake of the forward pass, with its result on each probe."""
    spec = references[0].spec
    last_layer = references[0].last_layer
    for deviation, mistake in [
        *_iter_parameter_deviations(spec, notation, last_layer, order),
        *_iter_activation_deviations(spec, notation, last_layer),
    ]:
        yield [Reference(spec, reference.probe, deviation) for reference in references], mistake


def explain_costs(
    costs: Sequence[float], references: Sequence[Reference], notation: Notation, order: Order | None
) -> ForwardFinding | None:
    """Return the fewest known mistakes that reproduce ``costs``, one for each probe, or None.

    ``order`` is that of unrolled parameters.
    """
    spec = references[0].spec
    probes = [reference.probe for reference in references]
    quantity = get_cost_quantity(spec, notation)
    if factor := find_factor(costs, (reference.cost for reference in references), probes):
        return ForwardFinding((), factor)

    last_losses = (reference.losses[-1] / reference.probe.row_count for reference in references)
    if factor := find_factor(costs, last_losses, probes):
        cause = "Only the last example's loss is counted: the cost is overwritten, not added to."
        return ForwardFinding((quantity.make_mistake("cost", cause),), factor)

    def match_loss(passes: Sequence[Reference], name: str) -> Factor | None:
        if name not in _PREDICTION_LOSSES:
            return find_factor(costs, (forward_pass.cost for forward_pass in passes), probes)
        compute = _PREDICTION_LOSSES[name].compute
        candidate = (
            compute(forward_pass.predictions, probe.Y).sum() / probe.row_count
            for forward_pass, probe in zip(passes, probes, strict=True)
        )
        return find_factor(costs, candidate, probes)

    loss_name = get_formula_name(spec.loss)
    for name, loss in _PREDICTION_LOSSES.items():
        if factor := match_loss(references, name):
            cause = f"The loss is {loss.description}, not {loss_name}."
            return ForwardFinding((quantity.make_mistake("cost", cause),), factor)

    deviating_passes = list(_iter_deviating_passes(references, notation, order))
    for name in dict.fromkeys([loss_name, *_PREDICTION_LOSSES]):
        for passes, mistake in deviating_passes:
            if factor := match_loss(passes, name):
                mistakes = [mistake]
                if name != loss_name:
                    cause = f"The loss is {_PREDICTION_LOSSES[name].description}, not {loss_name}."
                    mistakes.append(quantity.make_mistake("cost", cause))
                return ForwardFinding(tuple(mistakes), factor, is_forward_correct=False)
    return None


def explain_forward_pass(
    last_gradients: Sequence[FloatArray],
    references: Sequence[Reference],
    notation: Notation,
    order: Order | None,
) -> ForwardFinding | None:
    """Return a mistake of the forward pass that reproduces the last layer's gradients, or None."""
    probes = [reference.probe for reference in references]
    weight_gradients = [gradient[:, 1:] for gradient in last_gradients]
    for passes, mistake in _iter_deviating_passes(references, notation, order):
        candidate = (forward_pass.last_gradient[:, 1:] for forward_pass in passes)
        if find_factor(weight_gradients, candidate, probes):
            return ForwardFinding((mistake,), is_forward_correct=False)
    return None
