"""Errors that carry a row index."""

import pickle

import numpy as np
import pytest

from chainrule import Network
from chainrule.data import prediction
from chainrule.data.errors import RowError, prefix_errors, remap_row_errors


def test_only_the_row_index_is_remapped():
    with (
        pytest.raises(RowError) as caught,
        prefix_errors("In row 0.csv: "),
        remap_row_errors(100),
        remap_row_errors(np.array([5, 7])),
    ):
        raise RowError("The label 'row 1' in ", 1)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.row_index == 107
    assert str(error) == "In row 0.csv: The label 'row 1' in row 107."


@pytest.mark.parametrize("value", [np.nan, "text"])
def test_error_in_a_later_block_names_the_row_of_the_input(monkeypatch, value):
    monkeypatch.setattr(prediction, "MAX_BLOCK_VALUES", 1)
    X = np.zeros((2000, 2), object)
    X[1500, 1] = value
    with pytest.raises(RowError, match="row 1500, column 1"):
        Network([2, 3]).predict(X)
