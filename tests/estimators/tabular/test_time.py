"""Time-ordered folds, and trends beyond the training dates."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit
from table_factories import make_regressor

DAYS = np.arange(1100)
DATES = pd.DataFrame({"date": pd.date_range("2020", periods=len(DAYS))})
NOISE = np.random.default_rng(0).normal(size=len(DAYS))


def test_model_trains_on_the_newest_rows_after_scoring_on_ordered_folds():
    y = 20.0 * (DAYS > 900) + NOISE
    model = make_regressor(cv=TimeSeriesSplit(3)).fit(DAYS[:1000, None] // 2, y[:1000])
    assert model.oof_loss_ > 5  # no fold can foresee the step
    assert model.predict(DAYS[1000:, None] // 2).mean() == pytest.approx(20, abs=2.5)


@pytest.mark.parametrize("slope", [0.05, -0.05])
def test_steady_trend_continues_with_its_weekly_cycle(slope):
    y = slope * (DAYS - 500) + 3.0 * (DAYS % 7 == 0) + NOISE
    predictions = make_regressor().fit(DATES[:800], y[:800]).predict(DATES[800:])
    assert np.sqrt(np.mean((predictions - y[800:]) ** 2)) < 2.5  # a flat forecast has 8.7


def test_past_step_is_not_extrapolated():
    y = 10.0 * (DAYS > 400) + NOISE
    predictions = make_regressor().fit(DATES[:800], y[:800]).predict(DATES[1000:])
    assert predictions.mean() == pytest.approx(10, abs=1)
