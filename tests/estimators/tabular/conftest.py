import numpy as np
import pytest
from out_of_core_fixtures import cluster, dask_client, sorted_frame, sorted_rows
from table_factories import make_classifier, make_mixed_table, make_regressor

__all__ = ["cluster", "dask_client", "sorted_frame", "sorted_rows"]


@pytest.fixture(scope="session")
def mixed_table():
    return make_mixed_table(1000)


@pytest.fixture(scope="session")
def regressor(mixed_table):
    return make_regressor(cv=3).fit(*mixed_table)


@pytest.fixture(scope="session")
def classifier(mixed_table):
    X, y = mixed_table
    return make_classifier(cv=3).fit(X, np.where(y > 0, "up", "down"))
