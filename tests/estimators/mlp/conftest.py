import numpy as np
import pytest
from out_of_core_fixtures import *  # noqa: F403


def pytest_collection_modifyitems(items):
    """Ignore ConvergenceWarning: most fits here have a small max_iter."""
    for item in items:
        if item.path.parent.name == "mlp":
            ignored = "ignore::sklearn.exceptions.ConvergenceWarning"
            item.add_marker(pytest.mark.filterwarnings(ignored), append=False)


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(90, 5))


@pytest.fixture
def targets(X):
    """Return a y for each task."""
    z = X @ np.random.default_rng(1).normal(size=(5, 3))
    return {
        "binary": np.where(z[:, 0] > 0.5, 7, -2),
        "multiclass": z.argmax(axis=1) * 10,
        "multilabel": (z > 0).astype(int),
        "regression": z[:, 0],
        "multioutput": z,
        "poisson": np.floor(np.exp(z[:, 0] / 2)),
        "multipoisson": np.floor(np.exp(z / 2)),
    }


@pytest.fixture
def y(targets):
    return targets["multiclass"]
