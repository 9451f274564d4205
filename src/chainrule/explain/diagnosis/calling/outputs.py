"""Extraction of the cost and the gradients from whatever a learner's function returns."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.calling.errors import CallError, Phase
from chainrule.explain.diagnosis.calling.layouts import Container, Layout
from chainrule.explain.diagnosis.mistakes import shapes
from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.result import Mistake
from chainrule.utils.array_types import FloatArray

_GRADIENT_KEY = re.compile(
    r"(?:d|djd|dld|grad|nabla)?(?:(w|weights?|theta)|b|bias|biases)(\d+)(?:grad)?"
)


class Output(NamedTuple):
    """The result of one call. ``gradients`` have the shape of Θ under every layout."""

    cost: float | None
    gradients: list[FloatArray]
    is_unrolled: bool
    is_cost_separate: bool
    """Whether the cost came from a function of its own."""

    has_flat_bias_gradients: bool
    """Whether a bias of shape (units, 1) has a gradient of shape (units,)."""


class Leaf(NamedTuple):
    """An array inside a result, with its dict key and how many containers enclose it."""

    array: FloatArray
    key: str
    depth: int


def _is_nested_number_list(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(map(_is_nested_number_list, value))
    return isinstance(value, int | float)


def _convert_to_array(value: object) -> FloatArray | None:
    """Return a number, tensor or rectangular list of numbers as float64, and else None."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not _is_nested_number_list(value):
        return None
    try:
        return np.array(value, np.float64)
    except ValueError:  # a ragged list, with one entry for each layer
        return None


def iter_leaves(value: object, key: str = "", depth: int = 0) -> Iterator[Leaf]:
    """Yield a float64 copy of each array or number inside ``value``."""
    if isinstance(value, np.ndarray | np.number) and value.dtype.kind in "biuf":
        yield Leaf(np.array(value, np.float64), key, depth)
    elif (array := _convert_to_array(value)) is not None:
        yield Leaf(array, key, depth)
    elif isinstance(value, Mapping):
        for item_key, item in value.items():
            yield from iter_leaves(item, str(item_key).lower().replace("_", ""), depth + 1)
    elif isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        for item in value:
            yield from iter_leaves(item, key, depth + 1)


def describe_value(value: object) -> str:
    """Return the structure of a result, such as "(a number, an array of shape (3, 4))"."""
    if isinstance(value, tuple | list) and len(value) <= 4:
        return f"({', '.join(map(describe_value, value))})"
    if shape := getattr(value, "shape", ()):
        return f"an array of shape {tuple(shape)}"
    if isinstance(value, float | int | np.number):
        return "a number"
    return "None" if value is None else f"a {type(value).__name__}"


def split_cost(returned: object, layout: Layout) -> tuple[float | None, list[Leaf]]:
    """Return the cost, if ``returned`` contains one, and the other arrays."""
    leaves = list(iter_leaves(returned))
    half_count = len(leaves) // 2
    leaf_shapes = [leaf.array.shape for leaf in leaves]
    if leaf_shapes[:1] == [()] and leaf_shapes[:half_count] == leaf_shapes[half_count:]:
        leaves = leaves[half_count:]  # some ports return all results without λ, then with it

    if layout.has_separate_biases and len(leaves) == 2 * (layout.hidden_layer_count + 1):
        return None, leaves  # a single number among them is a bias gradient
    scalar_indices = [
        index
        for index, leaf in enumerate(leaves)
        if leaf.array.size == 1
        and (leaf.key in ("cost", "loss", "j") or (not leaf.key and leaf.depth <= 1))
    ]
    if not scalar_indices:
        return None, leaves
    cost_leaf = leaves.pop(0 if scalar_indices[0] == 0 else scalar_indices[-1])
    return cost_leaf.array.item(), leaves


def parse_gradients(
    leaves: Sequence[Leaf], probe: Probe, layout: Layout
) -> tuple[list[FloatArray], bool]:
    """Return the gradients in the shape of Θ, and whether they were unrolled.

    Raises
    ------
    CallError
        A gradient is missing, or has the wrong shape.
    """
    weights, biases = layout.split_thetas(probe.thetas)
    is_vector = len(leaves) == 1 and np.squeeze(leaves[0].array).ndim == 1
    if is_vector and not layout.has_separate_biases and layout.container is not Container.ONE_LAYER:
        return layout.join_thetas(_roll_vector(leaves[0].array, weights, probe, layout), []), True

    parameters = [*weights, *biases]
    gradients = _assign_by_key(leaves, len(weights), len(parameters))
    gradients = gradients or _assign_by_shape(leaves, parameters, len(weights))
    if len(gradients) < len(parameters):
        expected = "a W and a b in each of " if biases else ""
        cause = f"It returned {len(gradients)} gradients for {expected}{len(weights)} layers."
        mistake = Mistake("shape", "the gradients", None, cause, "", probe.describe_sizes())
        raise CallError.from_mistake(mistake, Phase.RESULT, -len(parameters) - 1)
    arrays = [gradients[index] for index in range(len(parameters))]
    _check_shapes(arrays, parameters, probe, layout)
    _check_list_order(leaves, arrays[: len(weights)])
    return layout.join_thetas(arrays[: len(weights)], arrays[len(weights) :]), False


def _roll_vector(
    vector: FloatArray, weights: Sequence[FloatArray], probe: Probe, layout: Layout
) -> list[FloatArray]:
    ends = np.cumsum([matrix.size for matrix in weights])
    if vector.size != ends[-1]:
        mistake = shapes.explain_vector_shape(vector.shape, vector.size, probe, layout.notation)
        raise CallError.from_mistake(mistake, Phase.RESULT, -1)
    pairs = zip(np.split(vector.ravel(), ends[:-1]), weights, strict=True)
    return [part.reshape(matrix.shape, order=layout.order) for part, matrix in pairs]


def _assign_by_key(
    leaves: Sequence[Leaf], layer_count: int, parameter_count: int
) -> dict[int, FloatArray]:
    """Map indices of [*weights, *biases] to the leaves with keys such as "dW1" or "b2"."""
    gradients = {}
    for leaf in leaves:
        match = _GRADIENT_KEY.fullmatch(leaf.key)
        if match and 1 <= int(match[2]) <= layer_count:
            index = int(match[2]) - 1 + (0 if match[1] else layer_count)
            if index < parameter_count:
                gradients[index] = leaf.array
    return gradients


def _fits_shape(gradient: FloatArray, parameter: FloatArray, is_bias: bool) -> bool:
    if is_bias:
        return np.squeeze(gradient).shape == np.squeeze(parameter).shape
    return gradient.shape == parameter.shape


def _assign_by_shape(
    leaves: Sequence[Leaf], parameters: Sequence[FloatArray], layer_count: int
) -> dict[int, FloatArray]:
    """Map indices of ``parameters`` to leaves of the same shape, or else of the nearest size."""
    unassigned = [leaf.array for leaf in leaves]
    gradients = {}
    for index, parameter in enumerate(parameters):
        for position, array in enumerate(unassigned):
            if _fits_shape(array, parameter, is_bias=index >= layer_count):
                gradients[index] = unassigned.pop(position)
                break
    for index, parameter in enumerate(parameters):
        if index not in gradients and unassigned:
            distances = [abs(math.log((array.size or 1) / parameter.size)) for array in unassigned]
            gradients[index] = unassigned.pop(int(np.argmin(distances)))
    return gradients


def _check_shapes(
    gradients: Sequence[FloatArray], parameters: Sequence[FloatArray], probe: Probe, layout: Layout
) -> None:
    layer_count = len(probe.thetas)
    mistakes = []
    for index, (gradient, parameter) in enumerate(zip(gradients, parameters, strict=True)):
        is_bias = index >= layer_count
        if not _fits_shape(gradient, parameter, is_bias):
            explain = shapes.explain_bias_shape if is_bias else shapes.explain_weight_shape
            layer = index % layer_count + 1
            mistake = explain(gradient.shape, parameter.shape, probe, layout.notation, layer)
            mistakes.append((layer, mistake))
    if mistakes:
        # Backpropagation reaches the last layer first, so its mistake may cause the others.
        _, mistake = max(mistakes, key=lambda entry: entry[0])
        raise CallError.from_mistake(mistake, Phase.RESULT, -len(mistakes))


def _check_list_order(leaves: Sequence[Leaf], weight_gradients: Sequence[FloatArray]) -> None:
    """Raise a `CallError` if a list of gradients is not in the order of the parameters' list."""
    listed_ids = [id(leaf.array) for leaf in leaves if leaf.depth > 1 and not leaf.key]
    first_id = id(weight_gradients[0])
    last_id = id(weight_gradients[-1])
    if {first_id, last_id} <= set(listed_ids) and listed_ids.index(first_id) > listed_ids.index(
        last_id
    ):
        cause = "The gradients are in reverse order. List the input's side first."
        mistake = Mistake("shape", "the gradients", None, cause)
        raise CallError.from_mistake(mistake, Phase.RESULT, 0)
