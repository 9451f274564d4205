"""Θ notation, as in Stanford's CS229 and its Coursera course: Θ[l] = [b | W.T]."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from chainrule.data.validation import require_finite, to_float_array
from chainrule.utils.array_types import FloatArray


def to_thetas(weights: Iterable[FloatArray], biases: Iterable[FloatArray]) -> list[FloatArray]:
    """Return each layer's Θ as a new array of shape (outputs, 1 + inputs)."""
    return [np.column_stack([b, W.T]) for W, b in zip(weights, biases, strict=True)]


def validate_thetas(thetas: Iterable[ArrayLike]) -> tuple[list[FloatArray], list[int]]:
    """Return the matrices as float64 arrays, and the layer sizes that they imply."""
    matrices = []
    for number, theta in enumerate(thetas, start=1):
        name = f"Θ{number}"
        matrix = to_float_array(name, theta, np.float64)
        if matrix.ndim != 2 or matrix.shape[1] < 2 or not len(matrix):
            raise ValueError(f"{name} must have shape (outputs, 1 + inputs), not {matrix.shape}.")
        require_finite(name, matrix)
        matrices.append(matrix)
    if not matrices:
        raise ValueError("thetas must hold at least one matrix.")
    for number, (matrix, next_matrix) in enumerate(pairwise(matrices), start=1):
        if next_matrix.shape[1] != len(matrix) + 1:
            raise ValueError(
                f"Θ{number} has {len(matrix)} rows, so Θ{number + 1} needs {len(matrix) + 1} "
                f"columns, the first for the bias. It has {next_matrix.shape[1]}."
            )
    return matrices, [matrices[0].shape[1] - 1, *map(len, matrices)]


def unroll(thetas: Iterable[ArrayLike]) -> FloatArray:
    """Concatenate matrices in column-major order, like Octave's ``[Theta1(:); Theta2(:)]``.

    Parameters
    ----------
    thetas : iterable of array-like

    Returns
    -------
    ndarray of shape (total element count,)
    """
    return np.concatenate([np.ravel(theta, order="F") for theta in thetas])


def roll(vector: ArrayLike, sizes: Sequence[int]) -> list[FloatArray]:
    """Split a vector into Θ matrices. This is the inverse of `unroll`.

    Parameters
    ----------
    vector : array-like
    sizes : sequence of int
        The widths of the input, each hidden layer and the output.

    Returns
    -------
    list of ndarray
        A new array of shape (outputs, 1 + inputs) for each layer.
    """
    values = np.ravel(vector)
    shapes = [(output_count, 1 + input_count) for input_count, output_count in pairwise(sizes)]
    stop_indices = np.cumsum([math.prod(shape) for shape in shapes])
    if len(values) != stop_indices[-1]:
        raise ValueError(
            f"Layers of sizes {list(sizes)} have {stop_indices[-1]} values, not {len(values)}."
        )
    segments = np.split(values, stop_indices[:-1])
    return [
        segment.reshape(shape, order="F").copy()
        for segment, shape in zip(segments, shapes, strict=True)
    ]
