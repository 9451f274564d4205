"""``xp``: the functions that a formula may use, and their NumPy version.

A formula also has ``+ - * /``, integer powers, comparisons, and ``& | ~`` on conditions.
It cannot use ``if`` on a value. With `NumpyNamespace` a formula computes arrays; with the
namespace of a compiler it emits code.
"""

from typing import Any, Protocol

import numpy as np

type Array = Any  # a NumPy array, a tensor or a SIMD value, by engine


class Namespace(Protocol):
    """The functions of ``xp``. All are elementwise except the `ROW_FUNCTIONS`.

    Activations and optimizers cannot use the row functions. `row_sum` and `row_max` reduce over
    every column of the row, so the sum of a constant c is c times the width.
    """

    def where(self, condition: Array, if_true: Array, if_false: Array, /) -> Array: ...
    def maximum(self, x: Array, y: Array, /) -> Array: ...
    def minimum(self, x: Array, y: Array, /) -> Array: ...
    def abs(self, x: Array, /) -> Array: ...
    def sqrt(self, x: Array, /) -> Array: ...
    def exp(self, x: Array, /) -> Array: ...
    def expm1(self, x: Array, /) -> Array: ...
    def log(self, x: Array, /) -> Array: ...
    def log1p(self, x: Array, /) -> Array: ...
    def tanh(self, x: Array, /) -> Array: ...
    def sin(self, x: Array, /) -> Array: ...
    def cos(self, x: Array, /) -> Array: ...
    def erfc(self, x: Array, /) -> Array: ...
    def to_float(self, integers: Array, /) -> Array: ...
    def row_sum(self, x: Array, /) -> Array: ...
    def row_max(self, x: Array, /) -> Array: ...
    def column(self, x: Array, index: int, /) -> Array: ...
    def stack_columns(self, *columns: Array) -> Array: ...


ROW_FUNCTIONS = frozenset({"row_sum", "row_max", "column", "stack_columns"})


class NumpyNamespace:
    """The `Namespace` for NumPy arrays of shape (rows, units)."""

    maximum = np.maximum
    minimum = np.minimum
    abs = np.abs
    sqrt = np.sqrt
    exp = np.exp
    expm1 = np.expm1
    log = np.log
    log1p = np.log1p
    tanh = np.tanh
    sin = np.sin
    cos = np.cos

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...] | None = None) -> None:
        self.dtype = dtype
        self.shape = shape  # of the matrix that row functions reduce; None for that of the argument

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        return np.asarray(np.where(condition, if_true, if_false), self.dtype)

    def erfc(self, x: Array) -> Array:
        from scipy.special import erfc  # slow to import, and only GELU needs it

        return erfc(x)

    def to_float(self, integers: Array) -> Array:
        return integers.astype(self.dtype)

    def row_sum(self, x: Array) -> Array:
        return self._broadcast(x).sum(axis=1, keepdims=True)

    def row_max(self, x: Array) -> Array:
        return self._broadcast(x).max(axis=1, keepdims=True)

    def column(self, x: Array, index: int) -> Array:
        return x[:, index, None]

    def stack_columns(self, *columns: Array) -> Array:
        matrices = np.broadcast_arrays(*map(np.atleast_2d, columns))  # a column may be a constant
        return np.concatenate(matrices, axis=1, dtype=self.dtype)

    def _broadcast(self, x: Array) -> Array:
        """Expand a constant, a condition or a column to a value for each element of the row."""
        x = np.asarray(x, self.dtype)
        return x if self.shape in (None, x.shape) else np.broadcast_to(x, self.shape)
