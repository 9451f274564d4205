"""The options of `chainrule train` that give a column a role: target, weight, time and group."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import chainrule

FAST = "--effort", "fast"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def train(run, frame, *options):
    frame.write_csv("t.csv")
    return run("train", "t.csv", "-m", "m.safetensors", "--json", *options)


def get_r2(result):
    return result.json["out_of_fold"]["score"]["r2"]


def test_group_column_prevents_memorizing_groups(run, rng):
    patient = np.repeat(np.arange(90), 8)
    columns = {"patient": patient, "site": [f"site {index}" for index in patient]}
    frame = pl.DataFrame(columns | {"y": rng.normal(size=90)[patient]})
    assert get_r2(train(run, frame, "-t", "y", *FAST)) > 0.8
    result = train(run, frame, "-t", "y", *FAST, "--group-column", "Patient")
    assert get_r2(result) < 0.2
    assert [column["name"] for column in result.json["columns"]] == ["site"]
    assert run("info", "m.safetensors", "--json").json["group_column"] == "patient"


def test_time_column_scores_only_future_rows(run, rng):
    day = np.repeat(np.arange(30), 10)
    columns = {"day": np.datetime64("2024-01-01") + day.astype("m8[D]")}
    columns |= {"batch": [f"batch {index}" for index in day], "y": rng.normal(size=30)[day]}
    frame = pl.DataFrame(columns).sample(fraction=1, shuffle=True, seed=0)
    options = "--time-column", "day", "--drop", "day", "--report", "r.html"
    result = train(run, frame, "-t", "y", *FAST, *options)
    assert get_r2(result) < 0.2
    assert result.json["out_of_fold"]["rows"] == 250
    assert run("predict", "m.safetensors", "t.csv").table.height == 300


def test_weight_column_weights_training_and_scores(run, rng):
    x = rng.normal(size=300)
    weight = np.where(np.arange(300) % 2, 1.0, 0.001)
    frame = pl.DataFrame({"x": x, "w": weight, "y": np.where(weight == 1, x, -x)})
    result = train(run, frame, "-t", "y", *FAST, "--weight-column", "w", "--report", "r.html")
    assert get_r2(result) > 0.9
    assert [column["name"] for column in result.json["columns"]] == ["x"]
    assert "The scores use the row weights" in Path("r.html").read_text("utf-8")
    expected = chainrule.load("m.safetensors").score(frame, frame["y"], weight)
    evaluation = run("evaluate", "m.safetensors", "t.csv", "--json").json
    assert evaluation["score"]["r2"] == pytest.approx(expected)
    frame.drop("w").write_csv("unweighted.csv")
    evaluation = run("evaluate", "m.safetensors", "unweighted.csv", "--json").json
    assert evaluation["score"]["r2"] < 0
    assert "every row counts once" in evaluation["notes"][0]


def test_several_numeric_targets(run, rng):
    x = rng.normal(size=200)
    frame = pl.DataFrame({"x": x, "a": 2 * x, "b": 100 - x})
    result = train(run, frame, "-t", "a,b", *FAST, "--report", "r.html")
    assert result.json["target"] == ["a", "b"]
    table = run("predict", "m.safetensors", "t.csv").table
    assert table.columns == ["prediction_a", "low_a", "high_a", "prediction_b", "low_b", "high_b"]
    assert (table["prediction_b"] - frame["b"]).abs().median() < 0.1
    assert run("evaluate", "m.safetensors", "t.csv", "--json").json["score"]["r2"] > 0.95
    assert "2 outputs" in run("evaluate", "m.safetensors", "t.csv", "-t", "a").error


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["1.1", "1.10", "1.2"], ["--task", "classification"]),
        (["1.1", "1.10", "1.2"], []),
        (["1.10", "1.20"], []),
    ],
)
def test_labels_that_look_like_numbers_keep_their_spelling(run, labels, options):
    index = np.arange(90) % len(labels)
    frame = pl.DataFrame({"x": index + np.arange(90) / 999, "version": np.array(labels)[index]})
    assert train(run, frame, "-t", "version", *FAST, *options).status == 0
    assert chainrule.load("m.safetensors").classes_.tolist() == labels
    assert run("evaluate", "m.safetensors", "t.csv", "--json").json["score"]["accuracy"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--weight-column", "rooms"], "line 6: the weight 'rooms' must be a number"),
        (["--weight-column", "town"], "line 2: the weight 'town' must be a number"),
        (["--weight-column", "price"], "is the target"),
        (["--time-column", "town"], "--time-column needs dates or numbers"),
        (["--group-column", "rooms"], "line 6: 'rooms' is missing"),
        (["--time-column", "sold", "--group-column", "town"], "not both"),
        (["--time-column", "sold", "--stream"], "--time-column needs the table in memory"),
        (["-t", "town"], "several targets must be numbers or yes/no values"),
    ],
)
def test_invalid_role_is_refused(run, regressor, options, message):
    assert message in run("train", regressor[1], "-t", "price", *options).error
