"""The checksum that model files and checkpoints store, to detect damage."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_file_checksum(text: str, tensors: Mapping[str, NDArray[Any]]) -> str:
    """Return the CRC-32 of a JSON ``text`` and the names, dtypes, shapes and data of ``tensors``.

    The result has eight hexadecimal digits, and does not depend on the order of ``tensors``.
    """
    checksum = zlib.crc32(text.encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        description = f"{name} {tensor.dtype.name} {tensor.shape}"
        checksum = zlib.crc32(description.encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(tensor).reshape(-1).data, checksum)
    return f"{checksum:08x}"
