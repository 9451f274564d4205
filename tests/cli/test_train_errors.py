"""`chainrule train` refuses invalid input, and loses no file."""

import os
from pathlib import Path

import pytest

FAST = "--effort", "fast"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Missing option '--target'"),
        (["-t", "prize"], "Did you mean 'price'?"),
        (["-t", "price", "--drop", "twon"], "Did you mean 'town'?"),
        (["-t", "price", "--drop", "price"], "is the target"),
        (["-t", "sold"], "holds dates"),
        (["-t", "town", "--task", "regression"], "has the label 'Bern'"),
        (["-t", "price", "--effort", "most"], "'most'"),
        (["-t", "price", "--time-limit", "0"], "--time-limit"),
        (["-t", "price", "--lambda", "1"], "--layers"),
        (["-t", "price", "--layers", "8,x"], "'8,x'"),
        (["-t", "price", "--layers", "8", "--activation", "sigmod"], "--activation must be"),
        (["-t", "price", "--layers", "8", "--optimizer", "adm"], "--optimizer must be"),
        (["-t", "price", "--layers", "8", "--lambda", "inf"], "--lambda must be finite"),
        (
            ["-t", "price", "--layers", "8", "--optimizer", "lbfgs", "--learning-rate", "1"],
            "--learning-rate cannot be combined",
        ),
        (
            ["-t", "price", "--layers", "8", "--optimizer", "sgd", "--learning-rate", "1e9"],
            "Lower --learning-rate",
        ),
        (["-t", "price", "--model", "nowhere/m"], "Cannot write nowhere/m"),
        (["-t", "price", "--report", "."], "Cannot write ."),
        (["-t", "price", "--model", "same", "--report", "same"], "Cannot write same"),
    ],
)
def test_error_is_one_line_and_writes_nothing(run, regressor, options, message):
    assert message in run("train", regressor[1], *options).error
    assert os.listdir() == []


def test_output_never_replaces_input_or_unrelated_file(run, houses):
    houses.write_csv("t.csv")
    os.link("t.csv", "link.safetensors")
    for name in "other.csv", "t.safetensors":
        Path(name).write_text("mine")
    for options, message in [
        ([], "t.safetensors exists"),
        (["-m", "./t.csv"], "also uses it as t.csv"),
        (["-m", "link.safetensors"], "also uses it as t.csv"),
        (["-m", "other.csv"], "is not a .safetensors file"),
    ]:
        assert message in run("train", "t.csv", "-t", "price", *options).error
    assert Path("t.csv").read_text("utf-8") == houses.write_csv()
    assert Path("other.csv").read_text() == Path("t.safetensors").read_text() == "mine"


def test_interrupt_preserves_existing_model(run, regressor, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    Path("m.safetensors").write_text("earlier")
    monkeypatch.setattr(os, "fsync", interrupt)  # It runs just before the file is replaced.
    result = run("train", regressor[1], "-t", "price", *FAST, "-m", "m.safetensors")
    assert (result.status, result.stderr.splitlines()[-1]) == (130, "Interrupted.")
    assert os.listdir() == ["m.safetensors"]
    assert Path("m.safetensors").read_text() == "earlier"
