"""Type aliases for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[Any]
"""A float32 or float64 array. The dtype is chosen at run time."""

type Float64Array = NDArray[np.float64]

type IndexArray = NDArray[np.int64]
"""Row indices."""
