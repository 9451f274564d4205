"""`chainrule train`."""

from pathlib import Path

import polars as pl
import pytest

import chainrule

FAST = "--effort", "fast"


def test_prints_columns_and_scores(run, regressor):
    result = run("train", regressor[1], "--target", "Price", *FAST)
    assert "Task: regression" in result.stderr
    assert all(text in result.stdout for text in ("category", "date", "out of fold", "baseline"))
    assert isinstance(chainrule.load("table.safetensors"), chainrule.TabularRegressor)


def test_scores_match_estimator(run, regressor):
    result = run("train", regressor[1], "-t", "price", *FAST, "--seed", 3, "--json").json
    model = chainrule.load(result["model"])
    scores = result["out_of_fold"]
    assert model.random_state == 3
    assert scores["score"]["rmse"] == pytest.approx(model.oof_loss_)
    assert scores["score"]["rmse"] < scores["baseline"]["rmse"] / 2
    assert run("info", result["model"], "--json").json["out_of_fold"] == scores


def test_few_integers_are_classes_unless_overridden(run, regressor):
    command = "train", regressor[1], "-t", "rooms", *FAST, "-m", "m.safetensors", "--json"
    result = run(*command)
    assert (result.json["task"], result.json["rows"]) == ("classification", 116)
    assert "target is missing: lines 6, 11, 32 and 1 more" in result.stderr
    assert run("info", "m.safetensors", "--json").json["classes"] == [1, 2, 3, 4, 5]
    assert run("evaluate", "m.safetensors", regressor[1], "--json").json["rows"] == 116
    assert run(*command, "--task", "regression").json["task"] == "regression"


def test_drop_and_category_options(run, regressor):
    options = "--drop", "Sold,town", "--category", "rooms", "--json"
    columns = run("train", regressor[1], "-t", "price", *FAST, *options).json["columns"]
    assert [(c["name"], c["kind"]) for c in columns] == [("area", "number"), ("rooms", "category")]


def test_leak_is_reported(run, houses):
    houses.with_columns(tax=pl.col("price").sqrt().round(1)).write_csv("t.csv")
    result = run("train", "t.csv", "-t", "price", *FAST, "--json")
    assert result.json["leaks"] == ["tax"]
    assert "--drop tax" in result.stderr


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs"])
def test_plain_network_follows_its_options(run, regressor, optimizer):
    command = "train", regressor[1], "-t", "price", "-m", "m.safetensors", "--json"
    command += "--layers", "7,5", "--activation", "tanh", "--optimizer", optimizer
    weak_penalty_r2 = run(*command, "--lambda", 0.1, "--epochs", 400).json["out_of_fold"]["score"][
        "r2"
    ]
    facts = run("info", "m.safetensors", "--json").json
    assert (facts["networks"], facts["layers"][1:]) == (1, [7, 5, 1])
    assert run("evaluate", "m.safetensors", regressor[1], "--json").json["score"]["r2"] > 0.8
    strong_penalty_r2 = run(*command, "--lambda", 1e4, "--epochs", 400).json["out_of_fold"][
        "score"
    ]["r2"]
    assert strong_penalty_r2 < 0.2 < 0.8 < weak_penalty_r2


def test_report_escapes_names_and_labels(run, classifier):
    assert run("train", classifier[1], "-t", "=class", *FAST, "--report", "r.html").status == 0
    page = Path("r.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<i>area" not in page


def test_sgd_is_an_optimizer_name(run, regressor):
    options = "--layers", 8, "--optimizer", "sgd", "--json"
    assert (
        run("train", regressor[1], "-t", "price", *options).json["out_of_fold"]["score"]["r2"] > 0.8
    )
