"""Export of links, quantiles, multilabel targets and derived features of the tabular estimators."""

import numpy as np
import pandas as pd
import pytest

from chainrule import Network, TabularClassifier, TabularRegressor, to_onnx

LEVELS = [0.1, 0.5, 0.95]


@pytest.mark.parametrize("loss", ["squared_error", "tweedie"])
def test_nonnegative_predictions_and_quantiles_match(export_and_run, assert_close, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = rng.poisson(np.exp(X[:, 0])) * rng.gamma(2, size=400)
    model = TabularRegressor(effort="fast", loss=loss).fit(X, y)
    outputs = export_and_run(model, 2 * X, quantiles=LEVELS)
    assert_close(outputs["prediction"], model.predict(2 * X))
    assert_close(outputs["interval"], model.predict_interval(2 * X))
    assert_close(outputs["quantiles"], model.predict_quantiles(2 * X, LEVELS))
    assert outputs["quantiles"].min() >= 0
    widths = np.diff(outputs["interval"])
    assert widths.max() > 2 * widths.min()

    shapes = [value.shape for value in export_and_run(model, X[:0], quantiles=LEVELS).values()]
    assert shapes == [(0,), (0, 2), (0, 3)]


@pytest.mark.filterwarnings("ignore:Possible leak")
def test_multilabel_outputs_match(export_and_run, assert_close, X):
    model = TabularClassifier(effort="fast").fit(X, X[:, :3] > 0)
    outputs = export_and_run(model, X)
    assert outputs["label"].tolist() == model.predict(X).tolist()
    assert_close(outputs["probabilities"], model.predict_proba(X))
    assert [value.shape for value in export_and_run(model, X[:0]).values()] == [(0, 3), (0, 3)]


def test_trend_continues_past_the_training_dates(export_and_run, assert_close):
    frame = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=900)})
    y = np.arange(400) + np.random.default_rng(0).normal(size=400)
    model = TabularRegressor(effort="fast").fit(frame[:400], y)
    predictions = export_and_run(model, frame)["prediction"]
    assert_close(predictions, model.predict(frame))
    assert predictions[-1] > 700
    assert export_and_run(model, frame[:0])["prediction"].shape == (0,)


def test_difference_of_two_columns_matches(export_and_run, assert_close):
    rng = np.random.default_rng(0)
    billed = rng.lognormal(6, 1, 400)
    is_underpaid = rng.random(400) < 0.4
    paid = billed - is_underpaid * rng.uniform(0.01, 1, 400)
    frame = pd.DataFrame({"billed": billed, "paid": paid})
    model = TabularClassifier(effort="fast").fit(frame, is_underpaid)
    assert model.encoder_.numeric_features[-1].subtracted_column_index is not None
    frame.loc[::9, "paid"] = np.nan
    assert_close(export_and_run(model, frame)["probabilities"], model.predict_proba(frame))


def test_quantiles_of_another_model_are_refused():
    with pytest.raises(ValueError, match="quantiles needs a TabularRegressor"):
        to_onnx(Network([4, 1], loss="squared_error"), quantiles=LEVELS)
