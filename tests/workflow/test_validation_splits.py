import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from chainrule.workflow.validation_splits import split_by_time


def test_distinct_times_give_sklearn_splits():
    times = np.arange(60)
    expected = list(TimeSeriesSplit(5).split(times))
    np.testing.assert_equal(split_by_time(times), expected)


@given(st.lists(st.integers(0, 8), min_size=2).filter(lambda times: len(set(times)) > 1))
def test_training_rows_are_strictly_earlier(time_list):
    times = np.sort(time_list)
    splits = split_by_time(times)
    for train_rows, test_rows in splits:
        assert times[train_rows].max() < times[test_rows].min()
    covered_rows = np.concatenate([splits[0][0], *(test_rows for _, test_rows in splits)])
    assert covered_rows.tolist() == list(range(len(times)))
