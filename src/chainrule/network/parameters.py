"""Creation of a `Network`'s parameter arrays."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chainrule.data.validation import to_float_array
from chainrule.layers.initializers import Initializer, draw_initial_values
from chainrule.network.structure import Structure
from chainrule.utils.allocation import allocate_aligned
from chainrule.utils.array_types import FloatArray


class InitialParameters(NamedTuple):
    """The values of the `Network` attributes with these names."""

    weights: list[FloatArray]
    biases: list[FloatArray]
    scales: dict[int, FloatArray]
    shifts: dict[int, FloatArray]


def _copy_aligned(name: str, values: ArrayLike, dtype: np.dtype[Any]) -> FloatArray:
    source = to_float_array(name, values, dtype)
    array = allocate_aligned(source.size, dtype).reshape(source.shape)
    array[...] = source
    return array


def create_parameters(
    structure: Structure,
    dtype: np.dtype[Any],
    seed: int,
    initializer: Initializer | None,
    start: tuple[Sequence[ArrayLike], Sequence[ArrayLike]] | None,
) -> InitialParameters:
    """Return new arrays: copies of ``start`` or, without it, values from ``initializer``."""
    if start is None:
        shapes = list(pairwise(structure.sizes))
        rng = np.random.default_rng(seed)
        layers = draw_initial_values(initializer, shapes, structure.activations, rng)
        weights: Sequence[ArrayLike] = [layer.weights for layer in layers]
        biases: Sequence[ArrayLike] = [layer.biases for layer in layers]
    elif initializer is not None:
        raise ValueError("Pass either start or initializer, not both.")
    elif not isinstance(start, tuple | list) or len(start) != 2:
        raise ValueError("start must be (weights, biases): two lists with an array for each layer.")
    else:
        weights, biases = start
    parameters = InitialParameters(
        weights=[_copy_aligned(f"weights[{index}]", W, dtype) for index, W in enumerate(weights)],
        biases=[_copy_aligned(f"biases[{index}]", b, dtype) for index, b in enumerate(biases)],
        scales={},
        shifts={},
    )
    for index, normalization in enumerate(structure.normalizations):
        if normalization:
            parameters.scales[index] = np.ones(structure.sizes[index + 1], dtype)
        if normalization and normalization.is_centered:
            parameters.shifts[index] = np.zeros(structure.sizes[index + 1], dtype)
    if start is None and initializer is None:
        attenuate_residual_layers(parameters.weights, parameters.scales, structure.skip_connections)
    return parameters


def attenuate_residual_layers(
    weights: list[FloatArray], scales: dict[int, FloatArray], skip_connections: Sequence[bool]
) -> None:
    """Divide each residual term by their number, so that their sum does not grow with depth."""
    residual_count = sum(skip_connections)
    for index, has_skip_connection in enumerate(skip_connections):
        if has_skip_connection:  # normalization would undo a change of W
            array = scales.get(index, weights[index])
            array /= residual_count
