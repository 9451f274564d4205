"""Raw columns that would need preprocessing for a plain network."""

import numpy as np
import pandas as pd
import pytest
from table_factories import make_regressor


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["a", "b"])
    X["kind"] = rng.choice(["x", "y", "z"], 300)
    return X, X.a + X.b**2 + (X.kind == "y") + rng.normal(0, 0.1, 300)


@pytest.fixture(scope="module")
def model(table):
    return make_regressor().fit(*table)


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 0), (1, 1e9)])
def test_scale_of_a_column_has_no_effect(table, model, scale, shift):
    X, y = table
    rescaled = X.assign(a=X.a * scale + shift)
    differences = make_regressor().fit(rescaled, y).predict(rescaled) - model.predict(X)
    assert np.abs(differences).mean() < 0.02


@pytest.mark.filterwarnings("ignore:.*left out")
def test_constant_empty_and_id_columns_have_no_effect(table, model):
    X, y = table
    extra_columns = {
        "constant": 3.0,
        "empty": np.nan,
        "one_missing": [np.nan] + [1.0] * 299,
        "user": [f"u{index}" for index in range(300)],
        "row_id": range(300),
    }
    extended = make_regressor().fit(X.assign(**extra_columns), y)
    np.testing.assert_array_equal(extended.predict(X), model.predict(X))
    left_out = [column.name for column in extended.columns_ if column.kind == "left out"]
    assert left_out == list(extra_columns)
    assert not extended.feature_importances_[3:].any()


@pytest.mark.filterwarnings("ignore:.*label")
def test_missing_values_and_labels_unseen_in_training(model):
    known = model.predict(pd.DataFrame({"a": 0.0, "b": 0.0, "kind": ["x", "y", "z"]}))
    unseen = pd.DataFrame({"a": [0, 0, np.nan], "b": 0.0, "kind": ["new", None, "x"]})
    assert (model.predict(unseen) > known.min() - 0.3).all()
    assert (model.predict(unseen) < known.max()).all()


def test_columns_are_matched_by_name_and_categories_by_value(table, model):
    X, y = table
    reordered = X[["kind", "b", "a"]].astype({"kind": pd.CategoricalDtype(["z", "w", "x", "y"])})
    np.testing.assert_array_equal(model.predict(reordered), model.predict(X))
    np.testing.assert_array_equal(model.predict(X.assign(target=y)), model.predict(X))


def test_integers_of_dtype_category_are_categories():
    rng = np.random.default_rng(0)
    codes = rng.integers(60, size=600)
    X = pd.DataFrame({"c": pd.Categorical(codes)})
    model = make_regressor().fit(X, rng.normal(size=60)[codes])
    assert model.columns_[0].kind == "category"
    assert model.oof_score_ > 0.95


def test_dates_booleans_and_nullable_dtypes_are_used():
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2021") + pd.to_timedelta(rng.integers(900, size=800), "D")
    is_member = rng.random(800) < 0.5
    sizes = pd.array(rng.integers(4, size=800), "Int64")
    X = pd.DataFrame({"date": dates, "is_member": is_member, "size": sizes})
    X.loc[::5, "size"] = pd.NA
    y = 2.0 * (dates.day_of_week >= 5) + 2 * is_member + X["size"].fillna(-1).to_numpy(float) / 2
    model = make_regressor().fit(X, y)
    assert model.oof_score_ > 0.95
    assert model.feature_importances_.min() > 0.15


def test_infinity_is_named(table, model):
    X, y = table
    with_infinity = X.assign(b=X.b.mask(X.index == 17, np.inf))
    with pytest.raises(ValueError, match="'b' contains infinity in row 17"):
        model.predict(with_infinity)
    with pytest.raises(ValueError, match="'b' contains infinity in row 17"):
        make_regressor().fit(with_infinity, y)
