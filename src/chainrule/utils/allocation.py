"""Aligned allocation and addresses of NumPy arrays."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chainrule.utils.arithmetic import round_up

CACHE_LINE_BYTES = 64


def get_address(array: NDArray[Any]) -> int:
    """Return the address of the first element of ``array``."""
    flags = array.flags
    if flags.writeable and flags.c_contiguous and array.size:
        # Four times faster than array.ctypes, but it needs a writable, non-empty buffer.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    return int(array.ctypes.data)


def allocate_aligned(element_count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Return a one-dimensional array of zeros that starts on a cache line."""
    byte_count = element_count * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + CACHE_LINE_BYTES, np.uint8)
    offset = -get_address(buffer) % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype)


def compute_padded_row_stride(column_count: int, itemsize: int) -> int:
    """Return a row stride, in elements, that is an odd number of cache lines.

    The elements of one column then fall into different cache sets.
    """
    row_bytes = round_up(column_count * itemsize, CACHE_LINE_BYTES)
    return (row_bytes | CACHE_LINE_BYTES) // itemsize
