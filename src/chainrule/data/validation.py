"""Validation of users' arrays, and their conversion to the form that the engines take."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chainrule.data.blocks import Matrix
from chainrule.data.errors import RowError, prefix_errors
from chainrule.data.out_of_core.dispatch import collect_rows
from chainrule.engines.job import Examples, is_tensor, to_host_array
from chainrule.formulas.losses import SoftmaxCrossEntropy
from chainrule.layers.architecture import Architecture
from chainrule.utils.array_types import FloatArray

ZERO_WEIGHT_MESSAGE = "Every sample_weight is zero, so there is nothing to learn from."

_FINITE_CHECK_BLOCK_SIZE = 1 << 17  # values; the mask of one block stays in the cache
_REGRESSION_ADVICE = ". For regression, use loss='squared_error' and one output for each target"
_COMPLEX_MESSAGE = "X must hold real numbers, not complex ones."


def is_sparse(matrix: object) -> bool:
    """Return whether ``matrix`` is a SciPy sparse matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(matrix))


def reject_masked_values(name: str, values: Any) -> None:
    """Raise `RowError` for a masked value. A conversion would use the value under the mask."""
    if "numpy.ma" in sys.modules and np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        index = np.unravel_index(values.mask.argmax(), values.shape) or (0,)
        raise _create_cell_error(f"{name} has a masked value in ", index, " Fill it in or drop it.")


def reject_column_name(name: str, value: object) -> None:
    """Raise ValueError if the argument ``name`` is a string, although X is in memory."""
    if isinstance(value, str):
        raise ValueError(
            f"{name}={value!r} can name a column only if X is a Parquet path, a LazyFrame or a "
            f"Dask frame. Pass the values as {name}, and X without that column."
        )


def to_float_array(name: str, values: Any, dtype: DTypeLike) -> FloatArray:
    """Convert ``values`` to a C-contiguous array of ``dtype``, without a copy if it is one.

    Raises
    ------
    ValueError
        A value is masked or is not a real number. The message starts with ``name``.
    """
    if type(values) is np.ndarray and values.dtype == dtype and values.flags.c_contiguous:
        return values
    if type(values) is np.ndarray and values.dtype.kind in "biu":  # such as class indices
        return values.astype(dtype, order="C")
    reject_masked_values(name, values)
    requirement = f"{name} must be a rectangular array of real numbers"
    array = np.empty(0)
    try:
        array = _to_array(values)
        if array.dtype.kind in "cMm":
            raise TypeError(f"it has dtype {array.dtype}")
        with np.errstate(over="ignore"):
            return np.asarray(array, dtype, order="C")
    except (TypeError, ValueError) as error:
        if (bad_index := _find_non_numeric(array)) is None:
            raise ValueError(f"{requirement}: {error}") from None
        prefix = f"{requirement}, but holds {array.item(bad_index)!r} in "
        raise _create_cell_error(prefix, bad_index) from None


def find_non_finite(values: FloatArray) -> int | None:
    """Return the flat index of the first NaN or infinity in ``values``, or None."""
    flat_values = values.reshape(-1)
    for start in range(0, flat_values.size, _FINITE_CHECK_BLOCK_SIZE):
        is_finite = np.isfinite(flat_values[start : start + _FINITE_CHECK_BLOCK_SIZE])
        index = is_finite.argmin()  # faster than all() on small arrays
        if not is_finite[index]:
            return start + int(index)
    return None


def require_finite(name: str, matrix: Matrix) -> None:
    """Raise `RowError` for the first NaN or infinity in a contiguous array or a CSR matrix."""
    is_dense = isinstance(matrix, np.ndarray)
    values = matrix if is_dense else matrix.data
    flat_index = find_non_finite(values)
    if flat_index is None:
        return
    if is_dense:
        row_index, column_index = divmod(flat_index, matrix.size // len(matrix))
    else:
        row_index = np.searchsorted(matrix.indptr, flat_index, "right") - 1
        column_index = matrix.indices[flat_index]
    description = f"infinity or a value too large for {values.dtype}"
    if np.isnan(values.flat[flat_index]):
        description = "NaN"
    index = (row_index, column_index)[: matrix.ndim]
    raise _create_cell_error(f"{name} contains {description} in ", index)


def validate_shape(shape: Sequence[int], column_count: int) -> None:
    """Raise ValueError, with a fix, unless ``shape`` is one or more rows of ``column_count``."""
    if len(shape) == 2 and shape[1] == column_count:
        if not shape[0]:
            raise ValueError("X has no rows.")
        return
    if len(shape) == 2:
        advice = ""
        if shape[0] == column_count:
            advice = f" X has {column_count} rows: if each column is an example, pass X.T."
        raise ValueError(f"X has {shape[1]} columns, but the network takes {column_count}.{advice}")
    if len(shape) < 2:
        advice = "Use X.reshape(1, -1) for one example, or X.reshape(-1, 1) for one column."
    else:
        advice = "Use X.reshape(len(X), -1) to flatten each example, such as an image, to a row."
        if (value_count := int(np.prod(shape[1:]))) != column_count:
            advice += f" The network then needs {value_count} inputs."
    raise ValueError(f"X must have shape (rows, {column_count}), not {tuple(shape)}. {advice}")


def validate_features(X: Any, column_count: int, dtype: DTypeLike) -> Matrix:
    """Return X as a finite contiguous array or CSR matrix of shape (rows, ``column_count``)."""
    if is_sparse(X):
        validate_shape(X.shape, column_count)
        if X.dtype.kind == "c":
            raise ValueError(_COMPLEX_MESSAGE)
        with np.errstate(over="ignore"):
            X = X.tocsr().astype(dtype, copy=False)
    else:
        X = to_float_array("X", X, dtype)
        validate_shape(X.shape, column_count)
    require_finite("X", X)
    return X


def validate_tensor_features(X: Any, column_count: int, dtype: DTypeLike) -> Any:
    """Do the work of `validate_features` for a PyTorch tensor, which stays on its device."""
    validate_shape(X.shape, column_count)
    if X.is_complex():
        raise ValueError(_COMPLEX_MESSAGE)
    X = X.detach().to_dense().to(getattr(sys.modules["torch"], np.dtype(dtype).name))
    if not all(extreme.isfinite() for extreme in X.aminmax()):  # unlike a mask, needs no memory
        validate_features(to_host_array(X), column_count, dtype)  # raises, and names the cell
    return X.contiguous()


def validate_targets(
    Y: Any, row_count: int, architecture: Architecture, dtype: DTypeLike, name: str = "Y"
) -> FloatArray:
    """Return Y as finite values that the loss of ``architecture`` accepts.

    Returns
    -------
    ndarray of shape (row_count, target_count) or (row_count,)
        The second holds class indices, for a cross-entropy with several outputs.
    """
    targets = to_float_array(name, Y, dtype)
    output_count = architecture.output_count
    target_count = architecture.target_count
    loss = architecture.loss
    low, high = loss.target_range
    if targets.ndim and len(targets) != row_count:
        advice = f" Pass {name}.T." if targets.shape == (target_count, row_count) else ""
        raise ValueError(f"X has {row_count} rows, but {name} has {len(targets)}.{advice}")
    is_one_column = targets.shape in ((row_count,), (row_count, 1))
    if is_one_column and 1 < output_count == target_count and (low, high) == (0, 1):
        return _validate_class_indices(targets.reshape(row_count), output_count, name)
    if targets.ndim == 1 and target_count == 1:
        targets = targets[:, None]
    if targets.shape != (row_count, target_count):
        reason = (
            "one column for each output" if target_count == output_count else f"as {loss} needs"
        )
        raise ValueError(
            f"{name} must have shape {(row_count, target_count)}, {reason}, not {targets.shape}."
        )
    require_finite(name, targets)
    if (low > -np.inf and targets.min() < low) or (high < np.inf and targets.max() > high):
        rule = f"{type(loss).__name__} needs targets from {low:g} to {high:g}"
        if (low, high) == (0, 1):
            rule += _REGRESSION_ADVICE
        _reject_values((targets < low) | (targets > high), targets, name, rule)
    if isinstance(loss, SoftmaxCrossEntropy):
        sums = targets.sum(axis=1, dtype=np.float64)
        rule = "a softmax's targets sum to 1" + _REGRESSION_ADVICE
        _reject_values(abs(sums - 1) > 1e-5, sums, f"The sum of {name}", rule)
    return targets


def validate_sample_weights(
    sample_weight: Any, row_count: int, dtype: DTypeLike, architecture: Architecture | None = None
) -> FloatArray | None:
    """Return None, or finite weights that are not negative and not all zero.

    There is one for each row or, given an ``architecture``, optionally one for each output.
    """
    if sample_weight is None:
        return None
    weights = to_float_array("sample_weight", sample_weight, dtype)
    if architecture is not None and weights.shape == (row_count, architecture.output_count):
        if not architecture.has_elementwise_loss:
            raise ValueError(
                f"sample_weight must have shape {(row_count,)}: {type(architecture.loss).__name__} "
                "combines the outputs of a row, so they cannot have separate weights."
            )
    elif weights.shape != (row_count,):
        raise ValueError(f"sample_weight must have shape {(row_count,)}, not {weights.shape}.")
    max_weight = weights.flat[weights.argmax()]  # faster than max() on small arrays
    if not 0 <= weights.flat[weights.argmin()] <= max_weight < np.inf:
        require_finite("sample_weight", weights)
        _reject_values(weights < 0, weights, "sample_weight", "weights cannot be negative")
    if not max_weight:
        raise ValueError(ZERO_WEIGHT_MESSAGE)
    # Beyond this limit, the weights or the reciprocal of their sum would round to 0.
    limit = np.finfo(weights.dtype).max ** 0.7
    if not 1 / limit < max_weight < limit:
        raise ValueError(
            f"The largest sample_weight, {max_weight:g}, is too far from 1 for {weights.dtype}. "
            "Rescale the weights."
        )
    return weights


def validate_examples(
    X: Any,
    Y: Any,
    sample_weight: Any,
    architecture: Architecture,
    dtype: DTypeLike,
    on_tensors: bool = False,
) -> Examples:
    """Validate inputs, targets and weights together. With ``on_tensors``, a tensor X stays one."""
    if Y is None:
        raise ValueError("Y is missing. Pass the targets, or the name of their column in X.")
    reject_column_name("Y", Y)
    validate = validate_tensor_features if on_tensors and is_tensor(X) else validate_features
    X = validate(X, architecture.trunk[0].input_count, dtype)
    row_count = X.shape[0]
    return Examples(
        [X],
        validate_targets(Y, row_count, architecture, dtype),
        validate_sample_weights(sample_weight, row_count, dtype, architecture),
    )


def validate_held_out_examples(
    validation: object, architecture: Architecture, dtype: DTypeLike
) -> Examples:
    """Validate the argument ``validation``, which is ``(X, Y)`` or ``(X, Y, sample_weight)``."""
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise ValueError("validation must be (X, Y) or (X, Y, sample_weight).")
    with prefix_errors("In validation: "):
        return validate_examples(*collect_rows(*validation), architecture, dtype)


def _to_array(values: Any) -> NDArray[Any]:
    if isinstance(values, getattr(sys.modules.get("polars"), "DataFrame", ())):
        frame: Any = values
        return np.asarray(frame.to_numpy(order="c"))  # polars transposes faster than NumPy
    return np.asarray(values.toarray() if is_sparse(values) else to_host_array(values))


def _find_non_numeric(array: NDArray[Any]) -> tuple[int, ...] | None:
    """Return the index of the first string or object that is not a number, or None."""
    if array.dtype.kind in "OSUT" and array.ndim:
        for index, value in np.ndenumerate(array):
            try:
                np.float64(value)
            except TypeError, ValueError:
                return index
    return None


def _create_cell_error(prefix: str, index: Sequence[Any], advice: str = "") -> RowError:
    column = f", column {index[1]}" if len(index) > 1 else ""
    return RowError(prefix, index[0], f"{column}.{advice}")


def _validate_class_indices(indices: FloatArray, class_count: int, name: str) -> FloatArray:
    is_valid = (indices >= 0) & (indices < class_count) & (indices == np.floor(indices))
    if not is_valid[is_valid.argmin()]:
        require_finite(name, indices)
        rule = f"labels must be integers from 0 to {class_count - 1}"
        if (indices != np.floor(indices)).any():
            rule += _REGRESSION_ADVICE
        _reject_values(~is_valid, indices, name, rule)
    return indices


def _reject_values(is_invalid: NDArray[np.bool_], values: FloatArray, name: str, rule: str) -> None:
    if is_invalid.any():
        flat_index = int(is_invalid.argmax())
        row_index = flat_index // (is_invalid.size // len(is_invalid))
        raise RowError(f"{name} is {values.flat[flat_index]:g} in ", row_index, f", but {rule}.")
