"""Differences of nearly equal columns."""

import numpy as np
import pandas as pd
import pytest
from table_factories import make_classifier


def make_invoices(row_count, seed):
    """Return amounts of any magnitude, and whether a little less was paid than billed."""
    rng = np.random.default_rng(seed)
    billed = rng.lognormal(6, 1, row_count)
    is_underpaid = rng.random(row_count) < 0.4
    paid = billed - is_underpaid * rng.uniform(0.01, 1, row_count)
    return pd.DataFrame(
        {"billed": billed, "age": rng.normal(size=row_count), "paid": paid}
    ), is_underpaid


@pytest.fixture(scope="module")
def model():
    return make_classifier().fit(*make_invoices(400, seed=0))


def test_small_difference_between_large_columns_is_learned(model):
    assert model.score(*make_invoices(400, seed=1)) > 0.97
    assert model.feature_importances_[1] < 0.1
    subtracted = [feature.subtracted_column_index for feature in model.encoder_.numeric_features]
    assert subtracted == [None, None, None, 2]


def test_single_rows_are_encoded_like_blocks(model):
    X, _ = make_invoices(5, seed=2)
    X.loc[1, "paid"] = np.nan
    by_row = np.vstack([model.predict_proba(X[index : index + 1]) for index in range(5)])
    np.testing.assert_allclose(by_row, model.predict_proba(X), atol=1e-5)
