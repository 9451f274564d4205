"""A write that fails ends with one line that names the file."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("resource")

# Writes past the limit fail as they do on a full disk.
RUN_WITH_FILE_SIZE_LIMIT = """
import resource, sys
from chainrule.cli.app import run
byte_count = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, byte_count))
run()
"""


def run_with_limit(byte_count, *arguments, directory, stdout=subprocess.PIPE):
    """Return the lines of standard error of a command that must fail."""
    command = [sys.executable, "-B", "-c", RUN_WITH_FILE_SIZE_LIMIT, byte_count, *arguments]
    result = subprocess.run(
        list(map(str, command)), cwd=directory, stdout=stdout, stderr=subprocess.PIPE, text=True
    )
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    return result.stderr.splitlines()


@pytest.mark.parametrize("name", ["p.csv.gz", "p.parquet", "p.xlsx"])
def test_failed_write_of_predictions(regressor, name, tmp_path):
    arguments = "predict", *regressor, "--keep-all", "--output", name
    (message,) = run_with_limit(500, *arguments, directory=tmp_path)
    assert message.startswith(f"Error: Cannot write {name}: ")
    assert "too large" in message
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_failed_write_to_standard_output(regressor, tmp_path, monkeypatch, unbuffered):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with (tmp_path / "p.csv").open("w") as file:
        lines = run_with_limit(500, "predict", *regressor, directory=tmp_path, stdout=file)
    assert lines == ["Error: Cannot write standard output: File too large."]


def test_failed_write_of_model(regressor, tmp_path):
    arguments = "train", regressor[1], "-t", "price", "--layers", 2, "--epochs", 1
    lines = run_with_limit(500, *arguments, directory=tmp_path)
    assert lines[-1].startswith("Error: Cannot write table.safetensors: ")
    assert os.listdir(tmp_path) == []
