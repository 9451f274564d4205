"""The ``xp`` of ONNX export: a tape that also records array constants and ONNX operators."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from chainrule.formulas.namespace import Array
from chainrule.formulas.tape import Operand, Symbol, Tape


class NodeSpec(NamedTuple):
    """The part of an ONNX node that does not depend on its inputs."""

    operator: str
    attributes: Mapping[str, Any]
    dtype: DTypeLike | None = None
    """The type of the first output. None means the type of the first input."""
    output_count: int = 1


class ValueSpec(NamedTuple):
    """The declaration of a graph input or output, whose full shape is ``(rows, *row_shape)``."""

    name: str
    row_shape: Sequence[int]
    description: str


class Graph(Tape):
    """An `OutputNamespace` that records instructions for `build_model`.

    Parameters
    ----------
    dtype : dtype
        The floating-point type of conditions and constants that no other operand gives a type.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        super().__init__()
        self.dtype = np.dtype(dtype)
        self.row_width: int | None = None
        """If set, `row_sum` and `row_max` first broadcast their argument to this many columns."""
        self.outputs: list[tuple[ValueSpec, Symbol]] = []

    def encode_constant(self, value: object) -> Operand:
        return (value,)

    def add_input(self, spec: ValueSpec, dtype: DTypeLike) -> Array:
        """Declare an input. Inputs are added first, so that they keep their names."""
        return self.record("input", spec, dtype)

    def add_output(self, spec: ValueSpec, value: Symbol) -> None:
        """Declare an output. Its name gets a ``_`` suffix if an input has that name."""
        self.outputs.append((spec, value))

    def add_constant(self, value: object, dtype: DTypeLike | None = None) -> Array:
        """Store an array in the file once, however many nodes read it."""
        return self.record("constant", np.asarray(value, dtype))

    def add_node(
        self, operator: str, *inputs: Array, dtype: DTypeLike | None = None, **attributes: Any
    ) -> Array:
        """Apply an ONNX operator. ``dtype`` is that of the result, if not the first input's."""
        return self.record("node", NodeSpec(operator, attributes, dtype), *inputs)

    def reshape_rows(self, x: Array, *row_shape: int) -> Array:
        """Reshape ``x`` to ``(rows, *row_shape)``."""
        return self.add_node("Reshape", x, np.array([0, *row_shape], np.int64))

    def transpose(self, x: Array, *axes: int) -> Array:
        """Permute the axes of ``x``."""
        return self.add_node("Transpose", x, perm=axes)

    # The functions of `Namespace` that are recorded as a composition of other operations.

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        if self._is_relu(condition, if_true, if_false):
            return self.maximum(if_false, 0)  # also propagates NaN, and is several times faster
        return self.record("where", condition, if_true, if_false)

    def _is_relu(self, condition: Array, if_true: Array, if_false: Array) -> bool:
        """Return whether the arguments are those of ``where(x < 0, 0, x)``."""
        if not (isinstance(condition, Symbol) and isinstance(if_false, Symbol)):
            return False
        operation, operands = self.instructions[condition.index]
        return (
            operation == "<"
            and operands[0] == if_false.index
            and isinstance(operands[1], tuple)
            and _is_zero(operands[1][0])
            and _is_zero(if_true)
        )

    def expm1(self, x: Array) -> Array:
        return self.tanh(0.5 * x) * (self.exp(x) + 1)  # accurate near 0, unlike exp(x) - 1

    def log1p(self, x: Array) -> Array:
        x = self.record("promote", x)
        rounded_sum = 1 + x
        rounding_error = (rounded_sum - 1 - x) / rounded_sum
        return self.log(rounded_sum) - self.where(abs(x) < 0.5, rounding_error, 0)

    def to_float(self, integers: Array) -> Array:
        return self.astype(integers, self.dtype)

    def row_sum(self, x: Array) -> Array:
        return self.add_node("ReduceSum", self._broadcast_to_row(x), _make_axes(1))

    def row_max(self, x: Array) -> Array:
        return self.add_node("ReduceMax", self._broadcast_to_row(x), axes=[1])

    def _broadcast_to_row(self, x: Array) -> Array:
        x = self.record("promote", x)
        if self.row_width is None:
            return x
        return self.add_node("Expand", x, np.array([1, self.row_width], np.int64))

    def column(self, x: Array, index: int) -> Array:
        return self.take(x, np.array([index], np.int64), axis=1)

    def stack_columns(self, *columns: Array) -> Array:
        promoted = [self.record("promote", column) for column in columns]
        # A column may be a constant. The sum of all has the shape (rows, 1).
        shape = self.add_node("Shape", sum(promoted[1:], start=promoted[0]), dtype=np.int64)
        return self.concat([self.add_node("Expand", column, shape) for column in promoted], axis=1)

    # The functions that `OutputNamespace` adds.

    def astype(self, x: Array, dtype: DTypeLike) -> Array:
        return self.record("cast", x, dtype)

    def argmax(self, x: Array, axis: int) -> Array:
        return self.add_node("ArgMax", x, dtype=np.int64, axis=axis, keepdims=0)

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        if not isinstance(x, Symbol):
            x = to_onnx_compatible(np.asarray(x))
        return self.add_node("Gather", x, indices, axis=axis)

    def squeeze(self, x: Array, axis: int) -> Array:
        return self.add_node("Squeeze", x, _make_axes(axis))

    def expand_dims(self, x: Array, axis: int) -> Array:
        return self.add_node("Unsqueeze", x, _make_axes(axis))

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return arrays[0] if len(arrays) == 1 else self.add_node("Concat", *arrays, axis=axis)

    def stack(self, arrays: Sequence[Array], axis: int) -> Array:
        return self.concat([self.expand_dims(array, axis) for array in arrays], axis)

    def matmul(self, x: Array, y: Array) -> Array:
        return self.record("matmul", x, y)

    def sort(self, x: Array, axis: int) -> Array:
        length = self.take(self.add_node("Shape", x, dtype=np.int64), _make_axes(axis), axis=0)
        top_k = NodeSpec("TopK", {"axis": axis, "largest": 0}, output_count=2)
        return self.record("node", top_k, x, length)


def to_onnx_compatible(values: np.ndarray) -> np.ndarray:
    """Convert labels to an ONNX type. All but integers, floats and booleans become strings."""
    if values.dtype.kind in "bf" or values.dtype == np.uint64:
        return values.astype(np.float64) if values.dtype.kind == "f" else values
    if values.dtype.kind in "iu":
        return values.astype(np.int64)
    return values.astype(str).astype(object)


def _make_axes(axis: int) -> np.ndarray:
    return np.array([axis], np.int64)


def _is_zero(value: object) -> bool:
    return isinstance(value, int | float) and value == 0
