import io
import json
from contextlib import chdir, redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from chainrule.cli.app import main


class CommandResult(NamedTuple):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def table(self):
        assert self.status == 0, self.stderr
        return pl.read_csv(self.stdout.encode())

    @property
    def error(self):
        """The one line that a user error must end with."""
        assert self.status != 0
        assert "Traceback" not in self.stderr
        assert self.stderr.splitlines()[-1].startswith("Error: ")
        return self.stderr.splitlines()[-1]


def run_command(*arguments):
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8")
    stderr = io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = main([str(argument) for argument in arguments])
    stdout.flush()
    return CommandResult(status, stdout.buffer.getvalue().decode(), stderr.getvalue())


@pytest.fixture
def run(tmp_path):
    """Return a function that runs a command in an empty directory."""
    with chdir(tmp_path):
        yield run_command


@pytest.fixture(scope="session")
def houses():
    rng = np.random.default_rng(0)
    row_count = 120
    town = rng.integers(3, size=row_count)
    area = rng.uniform(20, 2000, row_count).round(2)
    rooms = rng.integers(1, 6, row_count)
    price = (50 * area + 40_000 * town + 9_000 * rooms + rng.normal(0, 3000, row_count)).round(1)
    return pl.DataFrame(
        {
            "town": np.array(["Bern", "Genève", "Zürich, Nord"])[town],
            "area": area,
            "rooms": pl.Series(rooms).scatter([4, 9, 30, 31], None),
            "sold": np.datetime64("2023-01-20") + rng.integers(500, size=row_count).astype("m8[D]"),
            "price": price,
        }
    )


def train_model(directory, frame, target):
    frame.write_csv(directory / "table.csv")
    options = "--target", target, "--effort", "fast", "--model", directory / "model.safetensors"
    result = run_command("train", directory / "table.csv", *options)
    assert result.status == 0, result.stderr
    return directory / "model.safetensors", directory / "table.csv"


@pytest.fixture(scope="session")
def regressor(tmp_path_factory, houses):
    """The paths of a model of prices and of its table."""
    return train_model(tmp_path_factory.mktemp("regressor"), houses, "price")


@pytest.fixture(scope="session")
def classifier(tmp_path_factory, houses):
    """The paths of a model whose names and labels look like code, and of its table."""
    label = pl.when(pl.col("price") > 120_000).then(pl.lit("=1+1")).otherwise(pl.lit("<script>"))
    frame = houses.with_columns(price=label).rename({"area": "[b]<i>area", "price": "=class"})
    return train_model(tmp_path_factory.mktemp("classifier"), frame, "=class")
