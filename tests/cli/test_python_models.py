"""The commands on models that were saved from Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import chainrule


def test_tabular_model_keeps_its_labels(run, houses):
    X = houses.drop("price").with_columns(town=pl.Series(["a", "A", "NA"] * 40))
    model = chainrule.TabularRegressor(effort="fast").fit(X, houses["price"])
    chainrule.save(model, "m")
    X.with_columns(houses["price"]).write_csv("t.csv")
    predicted = run("predict", "m", "t.csv").table["prediction"]
    np.testing.assert_allclose(predicted, model.predict(X), atol=0.01)
    assert "--target" in run("evaluate", "m", "t.csv").error
    r2 = run("evaluate", "m", "t.csv", "--target", "price", "--json").json["score"]["r2"]
    assert r2 == pytest.approx(model.score(X, houses["price"]))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_model_without_names_takes_columns_in_order(run):
    X = np.random.default_rng(0).normal(size=(30, 4))
    y = np.arange(30) % 3
    np.savez("t.npz", X=X, y=y)
    network = chainrule.Network([4, 5, 3], engine="array")
    mlp = chainrule.MLPClassifier((5,), max_iter=2).fit(X, y)
    for model, labels in (network, network.predict(X).argmax(axis=1)), (mlp, mlp.predict(X)):
        chainrule.save(model, "m")
        assert list(run("predict", "m", "t.npz", "--keep", "y").table["prediction"]) == list(labels)
        score = run("evaluate", "m", "t.npz", "--target", "y", "--json").json["score"]
        assert score["accuracy"] == np.mean(labels == y)
        assert run("info", "m", "--json").json["layers"] == [4, 5, 3]
    assert "exactly 4 columns" in run("predict", "m", "t.npz").error
    Path("missing.csv").write_text("1,2,3,4\n5,,7,8\n")
    assert "line 2: 'column_1' is missing" in run("predict", "m", "missing.csv").error


@pytest.mark.parametrize("zone", ["Europe/Oslo", "-03:30", None, "from a file"])
def test_time_zones_are_read_as_in_python(run, zone):
    times = pd.date_range("2020", periods=120, freq="31h", tz="Asia/Tokyo")
    table = pd.DataFrame({"t": times, "y": times.hour})
    table.to_csv("t.csv", index=False)
    table.to_parquet("t.parquet")
    if zone == "from a file":
        run("train", "t.csv", "--target", "y", "--effort", "fast")
    else:
        X = pd.DataFrame({"t": times.tz_convert(zone)})
        chainrule.save(chainrule.TabularRegressor(effort="fast").fit(X, table.y), "t.safetensors")
    expected = chainrule.load("t.safetensors").predict(table)
    for file in "t.csv", "t.parquet":
        predictions = run("predict", "t.safetensors", file).table["prediction"]
        np.testing.assert_allclose(predictions, expected, atol=1e-3)
