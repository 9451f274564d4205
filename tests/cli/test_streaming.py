"""`chainrule train` on a table that exceeds memory."""

import numpy as np
import polars as pl
import pytest

import chainrule
from chainrule.estimators.tabular import streaming
from chainrule.tables.files import delimited
from chainrule.workflow import spooling

ROW_COUNT = 6_000


@pytest.fixture(autouse=True)
def _limit_memory(monkeypatch):
    monkeypatch.setattr(spooling, "MAX_SMALL_FILE_BYTES", 0)
    monkeypatch.setattr(spooling, "MAX_SAMPLE_CELL_COUNT", 0)
    monkeypatch.setattr(spooling, "get_memory_limit", lambda: 1_000_000)
    monkeypatch.setattr(streaming, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(streaming, "MIN_SAMPLE_ROWS", 1500)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", 50_000)


@pytest.fixture(scope="module")
def frame():
    """A table that is sorted by label, so that no block is representative."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, ROW_COUNT))
    town = rng.integers(3, size=ROW_COUNT)
    label = np.digitize(x[0] + x[1] * (town - 1), [-0.6, 0.6]) + 0.5
    columns = {"a": x[0], "b": x[1], "town": np.array(["x", "y", "z"])[town], "label": label}
    return pl.DataFrame(columns).sort("label")


@pytest.fixture
def train(run, frame):
    table = frame.with_columns(label=pl.when(pl.row_index() != 5000).then("label"))
    table.write_csv("table.csv", separator=";", decimal_comma=True)
    command = "train", "table.csv", "-t", "label", "--task", "classification"
    return lambda *options: run(*command, "-m", "m.safetensors", "--json", *options)


def compute_accuracy(frame):
    return chainrule.load("m.safetensors").score(frame, frame["label"].cast(pl.String))


def test_table_that_exceeds_memory_is_streamed(train, frame):
    assert "from disk" not in train("--effort", "fast", "--no-stream").stderr
    in_memory_accuracy = compute_accuracy(frame)
    result = train("--effort", "fast")
    assert "Training from disk" in result.stderr
    assert result.json["rows"] == ROW_COUNT - 1
    assert result.json["notes"] == ["Left out because the target is missing: line 5002."]
    assert 500 < result.json["out_of_fold"]["rows"] < 700
    assert result.json["out_of_fold"]["score"]["accuracy"] > 0.9
    assert compute_accuracy(frame) == pytest.approx(in_memory_accuracy, abs=0.015)


def test_plain_network_streams_and_resumes(train):
    def train_weights(*options):
        assert train("--layers", "8", "--learning-rate", "0.01", *options).status == 0
        return chainrule.load("m.safetensors").members_[0].parameters[-2].tolist()

    train_weights("--epochs", "2", "--checkpoint", "progress")
    resumed_weights = train_weights("--epochs", "4", "--checkpoint", "progress")
    assert resumed_weights == train_weights("--epochs", "4")
