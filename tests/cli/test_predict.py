"""`chainrule predict`."""

import os
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import chainrule
from chainrule.tables.files import delimited, read_table


def test_predictions_and_intervals_match_estimator(run, regressor, houses):
    table = run("predict", *regressor, "--coverage", 0.8).table
    model = chainrule.load(regressor[0])
    assert table.columns == ["prediction", "low", "high"]
    np.testing.assert_allclose(table["prediction"], model.predict(houses), atol=0.01)
    np.testing.assert_allclose(table["low", "high"], model.predict_interval(houses, 0.8), atol=0.01)


def test_columns_match_by_name_without_target(run, regressor, houses):
    ids = pl.Series("id", [f"{n:03}" for n in range(len(houses))])
    houses.select("sold", "rooms", ids, "area", "town", prediction=0).write_csv("new.csv")
    result = run("predict", regressor[0], "new.csv", "--keep", "id,prediction")
    assert result.stdout.startswith("id,input_prediction,prediction,low,high\n000,0,")
    assert result.table[:, 2:].equals(run("predict", *regressor).table)


def test_result_is_independent_of_block_size(run, regressor, monkeypatch):
    rows = run("predict", *regressor, "--keep-all", "--json").json
    scores = run("evaluate", *regressor, "--json").json
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", 500)
    monkeypatch.setattr("chainrule.workflow.model_file.MAX_BLOCK_OUTPUT_COUNT", 7)
    assert run("predict", *regressor, "--keep-all", "--json").json == rows
    assert run("evaluate", *regressor, "--json").json == scores


@pytest.mark.parametrize("name", ["p.csv", "p.tsv.gz", "p.parquet", "p.xlsx"])
def test_labels_stay_text_in_every_format(run, classifier, name):
    assert run("predict", *classifier, "-o", name, "--json").json["rows"] == 120
    table = read_table(name)
    assert table.columns == ["prediction", "probability_<script>", "probability_=1+1"]
    assert set(table["prediction"]) == {"<script>", "'=1+1" if "sv" in name else "=1+1"}
    np.testing.assert_allclose(table[:, 1] + table[:, 2], 1, atol=1e-6)


def test_empty_table_gives_header_only(run, regressor, houses):
    houses.clear().write_csv("none.csv")
    assert run("predict", regressor[0], "none.csv").stdout == "prediction,low,high\n"
    assert run("predict", regressor[0], "none.csv", "--json").json == []
    assert "no row" in run("evaluate", regressor[0], "none.csv").error


def test_error_in_late_block_preserves_existing_output(run, regressor, houses, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", 500)
    Path("new.csv").write_text(houses.write_csv() + "Bern,large,1,2024-01-01,1\n", "utf-8")
    Path("p.csv").write_text("earlier")
    assert "line 122: 'large'" in run("predict", regressor[0], "new.csv", "-o", "p.csv").error
    assert Path("p.csv").read_text() == "earlier"
    assert sorted(os.listdir()) == ["new.csv", "p.csv"]


def test_errors_name_their_cause(run, regressor, houses):
    model, table = regressor
    houses.rename({"area": "areas"}).write_csv("renamed.csv")
    assert "Did you mean 'areas'" in run("predict", model, "renamed.csv").error
    assert "Cannot write" in run("predict", model, table, "-o", table).error
    assert "must end in" in run("predict", model, table, "-o", "p.doc").error
    assert "--coverage" in run("predict", model, table, "--coverage", 90).error
    assert "not a model" in run("predict", table, model).error
    assert "no such file" in run("predict", model, "absent.csv").error
    assert "absent" in run("info", "absent").error


def test_output_can_be_predicted_repeatedly(run, regressor):
    model, table = regressor
    for name in "1.csv", "2.csv", "3.csv":
        assert run("predict", model, table, "--keep-all", "--output", name).status == 0
        table = name
    output = pl.read_csv(table)
    assert output["prediction"].equals(output["input_input_prediction"])
    assert output["prediction"].equals(output["input_prediction"])
