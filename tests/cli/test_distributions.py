"""Losses, quantiles and multilabel targets on the command line."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import chainrule

FAST = "--effort", "fast"


def test_poisson_loss_is_trained_and_scored(run):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    frame = pl.DataFrame({"x": x, "claims": rng.poisson(np.exp(0.5 * x - 0.5))})
    frame.write_csv("t.csv")
    options = "-t", "claims", "--loss", "poisson", "--report", "r.html", "--json"
    result = run("train", "t.csv", *FAST, *options).json
    assert result["task"] == "regression"  # Few integers would otherwise be classes.
    assert "Deviance" in Path("r.html").read_text("utf-8")
    assert run("info", "t.safetensors", "--json").json["loss"] == "Poisson"
    table = run("predict", "t.safetensors", "t.csv").table
    assert table["low"].min() >= 0
    expected = metrics.mean_poisson_deviance(frame["claims"], table["prediction"])
    score = run("evaluate", "t.safetensors", "t.csv", "--json").json["score"]
    assert score["deviance"] == pytest.approx(expected, rel=1e-4)


def test_target_outside_range_of_loss_names_its_line(run):
    Path("t.csv").write_text("x,y\n1,2\n2,0\n3,-1.5\n4,7\n")
    error = run("train", "t.csv", "-t", "y", "--loss", "gamma").error
    assert "line 3: 'y' is 0" in error
    assert "--loss tweedie" in error
    assert "line 4: 'y' is -1.5" in run("train", "t.csv", "-t", "y", "--loss", "tweedie").error


def test_quantiles_match_estimator(run, regressor, classifier, houses):
    table = run("predict", *regressor, "--quantiles", "0.25,0.5").table
    assert table.columns == ["prediction", "low", "high", "quantile_0.25", "quantile_0.5"]
    expected = chainrule.load(regressor[0]).predict_quantiles(houses, [0.25, 0.5])
    np.testing.assert_allclose(table[:, 3:], expected, atol=0.01)
    assert "'quantile_0.9999'" in run("predict", *regressor, "--quantiles", "0.9999").stderr
    assert "between 0 and 1" in run("predict", *regressor, "--quantiles", "25,50").error
    assert "needs a TabularRegressor" in run("predict", *classifier, "--quantiles", "0.5").error


def test_export_takes_quantiles(run, regressor):
    pytest.importorskip("onnx")
    ports = run("export", regressor[0], "m.onnx", "--quantiles", "0.1,0.9", "--json").json["ports"]
    assert "quantiles" in [port["name"] for port in ports]


@pytest.mark.parametrize("options", [(), ("--stream",)])
def test_multilabel_targets(run, options):
    x = np.random.default_rng(0).normal(size=(2, 300))
    columns = {"a": x[0], "b": x[1], "sport": np.where(x[0] + x[1] > 0, "yes", "no")}
    frame = pl.DataFrame(columns | {"news": (x[0] - x[1] > 1).astype(int)})
    frame.write_csv("t.csv")
    result = run(
        "train", "t.csv", "-t", "sport,news", *FAST, "--report", "r.html", "--json", *options
    )
    assert result.json["task"] == "multilabel"
    assert result.json["out_of_fold"]["score"]["auc"] > 0.95
    assert "All outputs" in Path("r.html").read_text("utf-8")
    table = run("predict", "t.safetensors", "t.csv").table
    assert table.columns[:2] == ["prediction_sport", "probability_sport"]
    is_correct = (table["prediction_sport"] == (frame["sport"] == "yes")) & (
        table["prediction_news"] == (frame["news"] == 1)
    )
    assert is_correct.mean() > 0.9
    score = run("evaluate", "t.safetensors", "t.csv", "--json").json["score"]
    assert score["accuracy"] == pytest.approx(is_correct.mean())
