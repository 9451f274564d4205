"""Validation of labels, and their conversion to class indices."""

import numpy as np
import pandas as pd
import pytest

from chainrule.estimators.labels import to_class_indices, validate_labels


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", np.nan], "missing in row 1"),
        (["a", None], "missing in row 1"),
        (pd.array([True, pd.NA]), "missing in row 1"),
        (np.ma.array([1, 2], mask=[False, True]), "masked value in row 1"),
        ([1.0, np.nan], "NaN in row 1"),
        ([1, "1"], "mixes text with other labels"),
        ([1.0, 1.5], "continuous"),
        (pd.Series([["a"], ["a", "b"]]), "MultiLabelBinarizer"),
    ],
)
def test_invalid_labels_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        validate_labels(y)


def test_integers_of_dtype_object_are_labels():
    assert validate_labels(np.array([3, 1], object)).dtype.kind == "i"


@pytest.mark.parametrize("classes", [["a", "b", "c"], ["c", "a", "b"]])
def test_class_indices_follow_the_order_of_the_classes(classes):
    y = np.array(["b", "c", "a"])
    assert np.take(classes, to_class_indices(y, classes)).tolist() == y.tolist()
    with pytest.raises(ValueError, match="row 1 is 'd'"):
        to_class_indices(np.array(["a", "d"]), classes)
