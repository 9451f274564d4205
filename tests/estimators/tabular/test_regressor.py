"""Targets of `TabularRegressor`."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
from table_factories import make_mixed_table, make_regressor

from chainrule import TabularRegressor


def test_diabetes_is_level_with_linear_regression():
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True), random_state=0)
    linear_score = LinearRegression().fit(X, y).score(X_test, y_test)
    assert TabularRegressor().fit(X, y).score(X_test, y_test) > linear_score - 0.04


def test_outputs_of_different_scales():
    X, y = make_mixed_table(500)
    Y = pd.DataFrame({"large": y * 1e6, "small": X.weak * 1e-6})
    model = make_regressor().fit(X, Y)
    assert r2_score(Y, model.predict(X), multioutput="raw_values").min() > 0.9
    assert model.predict_interval(X[:7]).shape == (7, 2, 2)
    assert model.attributions(X[:7]).shape == (7, 5, 2)


@pytest.mark.parametrize(("scale", "shift"), [(1e-4, 0), (1, 1e4), (1e-4, 1e4)])
def test_scale_of_the_target_has_no_effect(mixed_table, regressor, scale, shift):
    X, y = mixed_table
    predictions = make_regressor(cv=3).fit(X, y * scale + shift).predict(X)
    differences = (predictions - shift) / scale - regressor.predict(X)
    assert np.abs(differences).mean() < 0.01 * y.std()


def test_missing_target_is_named(mixed_table):
    X, y = mixed_table
    with pytest.raises(ValueError, match="y contains NaN in row 23"):
        make_regressor().fit(X, np.where(np.arange(len(y)) == 23, np.nan, y))


def make_claims(row_count, seed):
    """Return features, compound Poisson-gamma amounts that are mostly 0, and their expectation."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    rates = 0.1 * np.exp(0.8 * X[:, 0] - 0.4 * X[:, 1])
    return X, rng.gamma(rng.poisson(rates) * 2.0, 500), 1000 * rates


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "tweedie"])
def test_mean_of_a_zero_inflated_target_is_unbiased_and_nonnegative(loss):
    X, y, _ = make_claims(4000, seed=0)
    model = make_regressor(loss=loss).fit(X, y)
    X_test, _, expected = make_claims(4000, seed=1)
    predictions = model.predict(X_test)
    assert predictions.mean() == pytest.approx(y.mean(), rel=0.07)
    assert r2_score(expected, predictions) > 0.6
    assert predictions.min() >= 0
    assert model.predict_interval(X_test).min() >= 0


def test_exposure_is_a_weight_on_the_rate():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2))
    exposure = rng.uniform(0.05, 5, 2000)
    rates = np.exp(0.5 * X[:, 0])
    counts = rng.poisson(rates * exposure)
    predictions = make_regressor(loss="poisson").fit(X, counts / exposure, exposure).predict(X)
    assert predictions @ exposure == pytest.approx(counts.sum(), rel=1e-3)
    assert r2_score(rates, predictions) > 0.9


@pytest.mark.parametrize(("loss", "factor"), [("gamma", 1), ("absolute_error", np.log(2))])
def test_gamma_predicts_the_mean_and_absolute_error_the_median(loss, factor):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2000, 2))
    means = 100 * np.exp(2 * X[:, 0])
    predictions = make_regressor(loss=loss).fit(X, rng.exponential(means)).predict(X)
    assert np.mean(predictions / means) == pytest.approx(factor, rel=0.1)
