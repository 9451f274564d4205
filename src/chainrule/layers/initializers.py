"""Initial values of a layer's weights and biases."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chainrule.formulas.activations import (
    ELU,
    GELU,
    SELU,
    Activation,
    LeakyReLU,
    ReLU,
    SiLU,
    Sine,
    Softplus,
)
from chainrule.utils.array_types import Float64Array

type Shape = tuple[int, int]
"""(inputs, outputs)."""

type WeightFunction = Callable[[Shape, np.random.Generator], ArrayLike]
type Initializer = Literal["he", "glorot", "lecun", "orthogonal", "siren"] | WeightFunction

_RECTIFIERS = (ReLU, LeakyReLU, ELU, GELU, SiLU, Softplus)


class InitialValues(NamedTuple):
    """The initial parameters of one layer."""

    weights: ArrayLike
    biases: Float64Array


def _draw_uniform(variance: float, shape: Shape, rng: np.random.Generator) -> Float64Array:
    limit = math.sqrt(3 * variance)
    return rng.uniform(-limit, limit, shape)


def draw_he(shape: Shape, rng: np.random.Generator) -> Float64Array:
    """Return uniform weights with variance 2/inputs, which suits rectifiers."""
    return _draw_uniform(2 / shape[0], shape, rng)


def draw_glorot(shape: Shape, rng: np.random.Generator) -> Float64Array:
    """Return uniform weights with variance 2/(inputs + outputs)."""
    return _draw_uniform(2 / sum(shape), shape, rng)


def draw_lecun(shape: Shape, rng: np.random.Generator) -> Float64Array:
    """Return uniform weights with variance 1/inputs, which suits SELU."""
    return _draw_uniform(1 / shape[0], shape, rng)


def draw_orthogonal(shape: Shape, rng: np.random.Generator) -> Float64Array:
    """Return a uniformly random matrix with orthonormal rows or columns, whichever are fewer."""
    q, r = np.linalg.qr(rng.normal(size=(max(shape), min(shape))))
    q *= np.sign(np.diag(r))  # removes the sign convention of the factorization
    return q if q.shape == shape else q.T


_WEIGHT_FUNCTIONS: dict[str, WeightFunction] = {
    "he": draw_he,
    "glorot": draw_glorot,
    "lecun": draw_lecun,
    "orthogonal": draw_orthogonal,
}


def _draw_siren(
    shape: Shape, is_first_layer: bool, frequency: float, rng: np.random.Generator
) -> InitialValues:
    """Follow Sitzmann et al. (2020). The biases are random, since they are the sines' phases."""
    input_count, output_count = shape
    limit = 1 / input_count if is_first_layer else math.sqrt(6 / input_count) / frequency
    weights = rng.uniform(-limit, limit, shape)
    return InitialValues(weights, rng.uniform(-1, 1, output_count) / math.sqrt(input_count))


def _choose_weight_function(activation: Activation) -> WeightFunction:
    if isinstance(activation, _RECTIFIERS):
        return draw_he
    return draw_lecun if isinstance(activation, SELU) else draw_glorot


def draw_initial_values(
    initializer: Initializer | None,
    shapes: list[Shape],
    activations: tuple[Activation, ...],
    rng: np.random.Generator,
) -> list[InitialValues]:
    """Return the weights and biases of each layer. None chooses by each layer's activation."""
    names = [*_WEIGHT_FUNCTIONS, "siren"]
    is_name = isinstance(initializer, str) and initializer in names
    if not (is_name or initializer is None or callable(initializer)):
        raise ValueError(
            f"initializer must be one of {', '.join(map(repr, names))}, or a function of "
            f"(shape, rng), not {initializer!r}."
        )
    first_activation = activations[0]
    if (
        initializer is None
        and isinstance(first_activation, Sine)
        and first_activation.frequency > 1
    ):
        initializer = "siren"
    layers = []
    frequency = 1.0  # an output layer without a sine keeps the frequency of the last one
    for index, (shape, activation) in enumerate(zip(shapes, activations, strict=True)):
        if initializer == "siren":
            frequency = activation.frequency if isinstance(activation, Sine) else frequency
            layers.append(_draw_siren(shape, index == 0, frequency, rng))
            continue
        if isinstance(initializer, str):
            draw_weights = _WEIGHT_FUNCTIONS[initializer]
        else:
            draw_weights = initializer or _choose_weight_function(activation)
        layers.append(InitialValues(draw_weights(shape, rng), np.zeros(shape[1])))
    return layers
