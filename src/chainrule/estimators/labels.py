"""Validation of a classifier's labels, their conversion to class indices, and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import column_or_1d

from chainrule.data.errors import RowError
from chainrule.data.validation import reject_masked_values, require_finite
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import validate_float

type LabelArray = NDArray[Any]

_CONTINUOUS_MESSAGE = (
    "Unknown label type: y is continuous, but a classifier needs classes. "
    "To predict a number, use MLPRegressor or TabularRegressor."
)


def validate_labels(y: Any) -> LabelArray:
    """Return one column of labels as a 1-D array of strings, integers or Booleans.

    Raises
    ------
    ValueError
        A label is missing or fractional, or strings are mixed with other types.
    """
    labels: LabelArray = column_or_1d(np.asarray(y), warn=True)
    reject_masked_values("y", y)
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, object).ravel()  # NumPy converts a NaN in a list to "nan"
    if labels.dtype.kind == "O":
        labels = _convert_object_labels(labels.tolist())
    if labels.dtype.kind == "f":
        require_finite("y", np.ascontiguousarray(labels))
        if (labels != np.floor(labels)).any():
            raise ValueError(_CONTINUOUS_MESSAGE)
    return labels


def find_classes(y: Any) -> LabelArray:
    """Return the sorted labels of ``y``; for a multilabel indicator matrix, its column indices."""
    if y.ndim == 1:
        labels = validate_labels(y)
        # scikit-learn's classes_ are objects for a column of strings.
        y = y if labels.dtype.kind == "U" else labels
    elif y.dtype.kind == "f":
        require_finite("y", y if sparse.issparse(y) else np.ascontiguousarray(y))
    target_type = type_of_target(y, input_name="y")
    if target_type.startswith("continuous"):
        raise ValueError(_CONTINUOUS_MESSAGE)
    if target_type not in ("binary", "multiclass", "multilabel-indicator"):
        raise ValueError(
            f"Unknown label type: y is {target_type}. It must be one column of labels, or a "
            "matrix of 0 and 1 with a column for each label."
        )
    return np.asarray(unique_labels(y))


def to_class_indices(y: LabelArray, classes: ArrayLike) -> NDArray[np.intp]:
    """Return the index in ``classes`` of each label. Raise `RowError` for an unknown label."""
    classes = np.asarray(classes)
    try:
        indices = classes.searchsorted(y)
        is_known = classes.take(indices, mode="clip") == y
        if is_known.all():
            return np.asarray(indices)
    except TypeError:  # the labels cannot be ordered among the classes
        pass
    # The classes may be unsorted, if the user assigned classes_.
    index_by_label = {label: index for index, label in enumerate(classes.tolist())}
    labels = y.tolist()
    for row_index, label in enumerate(labels):
        if label not in index_by_label:
            suffix = f" is {label!r}, but the classes are {classes}."
            raise RowError("`y` has classes not in `self.classes_`: ", row_index, suffix)
    return np.array([index_by_label[label] for label in labels], np.intp)


def to_indicator_matrix(y: Any, label_count: int) -> NDArray[np.bool_]:
    """Return multilabel targets as Booleans of shape (rows, ``label_count``). -1 counts as 0."""
    y = y.toarray() if sparse.issparse(y) else y
    if y.shape[1:] != (label_count,):
        raise ValueError(f"y must have a column for each of {label_count} labels, not {y.shape}.")
    is_valid = np.isin(y, (-1, 0, 1))
    if not is_valid.all():
        row_index, column_index = np.argwhere(~is_valid)[0]
        suffix = f", column {column_index}, but a label is 0 or 1."
        raise RowError(f"y is {y[row_index, column_index]} in ", row_index, suffix)
    return np.ascontiguousarray(y > 0)  # A data frame converts to column-major order.


def compute_balanced_weights(
    class_indices: NDArray[np.intp], classes: LabelArray, sample_weight: FloatArray | None
) -> FloatArray:
    """Return, for each class, the factor that gives all classes the same total weight."""
    totals = np.bincount(class_indices, sample_weight, len(classes))
    return np.asarray(totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1))


def resolve_class_weights(class_weight: object, classes: LabelArray) -> FloatArray:
    """Return the weight of each class in the dict ``class_weight``, or 1 if it is absent."""
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    labels = classes.tolist()
    # A fold may lack a class, so an unknown key is an error only if a class also has no weight.
    unknown_labels = class_weight.keys() - set(labels)
    if unknown_labels and not class_weight.keys() >= set(labels):
        raise ValueError(f"class_weight names {unknown_labels}, but the classes are {classes}.")
    weights = [class_weight.get(label, 1) for label in labels]
    return np.array([validate_float("class_weight", weight, at_least=0) for weight in weights])


def _is_missing(label: object) -> bool:
    """Return whether ``label`` is None, NaN, NaT or pandas' NA."""
    is_equal: object = label == label
    return label is None or not isinstance(is_equal, bool | np.bool_) or not is_equal


def _convert_object_labels(labels: list[Any]) -> LabelArray:
    try:
        distinct_labels = set(labels)
    except TypeError:
        raise ValueError(
            "Unknown label type: y holds lists or dicts. For several labels per row, pass a "
            "matrix of 0 and 1, such as from scikit-learn's MultiLabelBinarizer."
        ) from None
    if any(map(_is_missing, distinct_labels)):
        row_index = next(index for index, label in enumerate(labels) if _is_missing(label))
        raise RowError("y is missing in ", row_index, f": it is {labels[row_index]!r}.")
    if len({isinstance(label, str) for label in distinct_labels}) > 1:
        raise ValueError("Unknown label type: y mixes text with other labels. Make them all text.")
    return np.array(labels)
