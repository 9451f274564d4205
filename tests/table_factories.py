"""Small tables and quick tabular estimators that several test files share."""

import numpy as np
import pandas as pd

from chainrule import TabularClassifier, TabularRegressor


def make_regressor(**parameters):
    return TabularRegressor(effort="fast", **parameters)


def make_classifier(**parameters):
    return TabularClassifier(effort="fast", **parameters)


def make_mixed_table(row_count, seed=0):
    """Return a frame with numeric, categorical and boolean columns, and a noisy numeric target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=["strong", "weak", "noise"])
    X["kind"] = rng.choice(["a", "b", "c"], row_count)
    X["flag"] = rng.random(row_count) < 0.5
    X.loc[::10, "noise"] = np.nan
    y = 3 * X.strong + np.sin(2 * X.weak) + 2 * (X.kind == "b") + rng.normal(0, 0.5, row_count)
    return X, y.to_numpy()
