"""The ``xp`` of output formulas, which turn raw network outputs into labels or intervals.

They run on NumPy arrays and are exported to ONNX, but are never compiled into a kernel, so they
may also change shapes and types. The added functions have NumPy's signatures.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from chainrule.formulas.namespace import Array, Namespace, NumpyNamespace


class OutputNamespace(Namespace, Protocol):
    """`Namespace` with functions on whole arrays, whose axis 0 is the rows.

    NumPy arrays may be used as constants. An operator converts them to the type of its other
    operand in ONNX, so call `astype` where the precision matters.
    """

    def astype(self, x: Array, dtype: DTypeLike, /) -> Array: ...
    def argmax(self, x: Array, /, axis: int) -> Array: ...
    def take(self, x: Array, indices: Array, /, axis: int) -> Array: ...
    def squeeze(self, x: Array, /, axis: int) -> Array: ...
    def expand_dims(self, x: Array, /, axis: int) -> Array: ...
    def concat(self, arrays: Sequence[Array], /, axis: int) -> Array: ...
    def stack(self, arrays: Sequence[Array], /, axis: int) -> Array: ...
    def matmul(self, x: Array, y: Array, /) -> Array: ...
    def sort(self, x: Array, /, axis: int) -> Array: ...


class NumpyOutputNamespace(NumpyNamespace):
    """The `OutputNamespace` for NumPy arrays."""

    astype: Callable[..., Array] = staticmethod(np.astype)
    argmax: Callable[..., Array] = staticmethod(np.argmax)
    take: Callable[..., Array] = staticmethod(np.take)
    squeeze: Callable[..., Array] = staticmethod(np.squeeze)
    expand_dims: Callable[..., Array] = staticmethod(np.expand_dims)
    concat: Callable[..., Array] = staticmethod(np.concat)
    stack: Callable[..., Array] = staticmethod(np.stack)
    matmul = np.matmul
    sort: Callable[..., Array] = staticmethod(np.sort)
