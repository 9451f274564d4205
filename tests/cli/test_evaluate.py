"""`chainrule evaluate`."""

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import chainrule
from chainrule.tables.files import read_table


def test_scores_match_sklearn(run, classifier):
    table = read_table(classifier[1])
    probabilities = chainrule.load(classifier[0]).predict_proba(table)
    y = table["=class"] == "=1+1"
    assert y.mean() > 0.5  # The average precision is that of the other, rarer class.
    assert run("evaluate", *classifier, "--json").json["score"] == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, probabilities[:, 1] > 0.5),
            "log_loss": metrics.log_loss(y, probabilities),
            "average_precision": metrics.average_precision_score(~y, probabilities[:, 0]),
            "auc": metrics.roc_auc_score(y, probabilities[:, 1]),
        }
    )


def test_unseen_label_counts_as_wrong(run, classifier):
    read_table(classifier[1]).with_columns(pl.lit("new").alias("=class")).write_csv("t.csv")
    result = run("evaluate", classifier[0], "t.csv", "--json")
    assert result.json["score"]["accuracy"] == 0
    assert "training did not see" in result.stderr


def test_multiclass_scores_are_accumulated_over_blocks(run, regressor, houses, monkeypatch):
    monkeypatch.setattr("chainrule.workflow.model_file.MAX_BLOCK_OUTPUT_COUNT", 50)
    options = "-t", "town", "--layers", 0, "--epochs", 20, "--json"
    out_of_fold = run("train", regressor[1], *options).json["out_of_fold"]["score"]
    model = chainrule.load("table.safetensors")
    assert out_of_fold["log_loss"] == pytest.approx(model.oof_loss_, rel=1e-4)
    result = run("evaluate", "table.safetensors", regressor[1], "--weight-column", "area").error
    assert "is an input of the model" in result
    weights = pl.Series("w", np.arange(120) // 20)
    houses.with_columns(weights).write_csv("t.csv")
    result = run("evaluate", "table.safetensors", "t.csv", "--weight-column", "w", "--json").json
    y = houses["town"]
    assert result["score"] == pytest.approx(
        {
            "accuracy": model.score(houses, y, weights),
            "log_loss": metrics.log_loss(y, model.predict_proba(houses), sample_weight=weights),
        },
        rel=1e-5,
    )
