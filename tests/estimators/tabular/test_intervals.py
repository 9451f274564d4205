"""Prediction intervals."""

import numpy as np
import pytest
from table_factories import make_mixed_table, make_regressor


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_have_their_nominal_coverage(regressor, coverage):
    X, y = make_mixed_table(3000, seed=1)
    lower, upper = regressor.predict_interval(X, coverage).T
    assert coverage - 0.03 < np.mean((lower <= y) & (y <= upper)) < coverage + 0.06


def test_interval_is_infinite_if_too_few_rows_were_held_out(mixed_table, regressor):
    assert regressor.predict_interval(mixed_table[0][:1], 0.9999).tolist() == [[-np.inf, np.inf]]


def test_coverage_must_be_a_fraction(mixed_table, regressor):
    with pytest.raises(ValueError, match="coverage"):
        regressor.predict_interval(mixed_table[0], 90)


@pytest.fixture(scope="module")
def heteroscedastic_fit():
    """Return a model and test rows whose noise depends on a column that the mean does not."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(9000, 2))
    y = 10 * X[:, 0] + np.exp(2.5 * X[:, 1]) * (rng.exponential(size=9000) - 1)
    return make_regressor(cv=3).fit(X[:3000], y[:3000]), X[3000:], y[3000:]


def test_intervals_cover_quiet_and_noisy_rows_alike(heteroscedastic_fit):
    model, X, y = heteroscedastic_fit
    lower, upper = model.predict_interval(X).T
    is_covered = ((lower <= y) & (y <= upper))[X[:, 1].argsort()]
    assert is_covered.reshape(3, -1).mean(axis=1) == pytest.approx([0.9] * 3, abs=0.05)


def test_quantiles_are_calibrated_and_never_cross(heteroscedastic_fit):
    model, X, y = heteroscedastic_fit
    levels = [1e-5, 0.001, 0.05, 0.3, 0.5, 0.5001, 0.8, 0.99, 0.999]
    quantiles = model.predict_quantiles(X, levels)
    assert (quantiles[:, 1:] >= quantiles[:, :-1]).all()
    assert (y[:, None] <= quantiles).mean(axis=0) == pytest.approx(levels, abs=0.035)


@pytest.mark.parametrize("quantiles", [0.5, [], [50]])
def test_invalid_quantiles_are_refused(mixed_table, regressor, quantiles):
    with pytest.raises(ValueError, match="quantiles must be"):
        regressor.predict_quantiles(mixed_table[0], quantiles)
