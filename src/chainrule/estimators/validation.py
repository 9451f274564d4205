"""scikit-learn's validation of X and y, skipped where the input is already in the fitted form.

That validation takes far longer than predicting a row or training on a small batch. NaN and
infinity are left to `chainrule.data.validation`, whose errors name the row and the column.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from chainrule.data.validation import reject_column_name, reject_masked_values
from chainrule.engines.job import to_host_array
from chainrule.estimators.labels import validate_labels

_NUMERIC_KINDS = "fiub"
_SHARED_OPTIONS = {"accept_sparse": "csr", "ensure_all_finite": False}
_X_OPTIONS = _SHARED_OPTIONS | {"dtype": (np.float64, np.float32)}
_Y_OPTIONS = _SHARED_OPTIONS | {"dtype": None, "ensure_2d": False}


def validate_prediction_input(estimator: BaseEstimator, X: Any) -> Any:
    """Return X with its columns checked. Arrays, sparse matrices and frames are not converted."""
    if _has_fitted_columns(estimator, X):
        return X
    if type(X) is list and _has_fitted_columns(estimator, array := np.asarray(X)):
        return array
    reject_masked_values("X", X)
    _reject_extra_dimensions(X)
    is_frame = hasattr(X, "columns") and hasattr(X, "shape")
    return validate_data(
        estimator, to_host_array(X), reset=False, skip_check_array=is_frame, **_SHARED_OPTIONS
    )


def validate_training_input(
    estimator: BaseEstimator, X: Any, y: Any, *, reset: bool
) -> tuple[Any, Any]:
    """Return X and y as arrays or sparse matrices of equal length.

    With ``reset``, record the columns of X in ``estimator``; otherwise check them.
    """
    reject_masked_values("X", X)
    reject_masked_values("y", y)
    reject_column_name("y", y)
    if isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        validate_labels(y)  # NumPy would convert NaN to the label "nan", and 1 to "1"
    if not reset and _has_fitted_columns(estimator, X):
        targets = y if sparse.issparse(y) else np.asarray(to_host_array(y))
        if targets.ndim in (1, 2) and targets.shape[0] == X.shape[0]:
            return X, targets
    _reject_extra_dimensions(X)
    X, y = validate_data(
        estimator,
        to_host_array(X),
        to_host_array(y),
        reset=reset,
        validate_separately=(_X_OPTIONS, _Y_OPTIONS),
    )
    if X.shape[0] != y.shape[0]:
        advice = " If each column of X is an example, pass X.T." if X.shape[1] == y.shape[0] else ""
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {X.shape[0]} "
            f"rows, but y has {y.shape[0]}.{advice}"
        )
    return X, y


def _reject_extra_dimensions(X: Any) -> None:
    if getattr(X, "ndim", 2) > 2:
        raise ValueError(
            f"Found array with dim {X.ndim}: X has shape {tuple(X.shape)}, but must be a matrix. "
            "Use X.reshape(len(X), -1) to flatten each example, such as an image, to a row."
        )


def _has_fitted_columns(estimator: BaseEstimator, X: Any) -> bool:
    """Return whether X is a nonempty matrix with exactly the columns seen in ``fit``."""
    attributes = vars(estimator)
    names = attributes.get("feature_names_in_")
    if type(X) in (np.ndarray, np.memmap) or sparse.issparse(X):
        is_compatible = names is None and X.ndim == 2 and X.dtype.kind in _NUMERIC_KINDS
    else:
        has_names = names is not None and list(getattr(X, "columns", ())) == names.tolist()
        is_compatible = has_names and hasattr(X, "shape")
    return is_compatible and X.shape[1] == attributes.get("n_features_in_") and X.shape[0] > 0
