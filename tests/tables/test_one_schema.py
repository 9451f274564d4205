"""One table encodes identically from every file format and every container."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from chainrule.tables.encoder import TableEncoder
from chainrule.tables.files import TableFile

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

ROW_COUNT = 90
WORDS = [
    "the",
    "a",
    "quick",
    "slow",
    "red",
    "fox",
    "dog",
    "jumps",
    "sleeps",
    "over",
    "under",
    "naïve",
    "東京",
]


def generate_columns(rng):
    """Return lists of Python values: typed cells, and text as people write it."""

    def choose(options):
        return [options[index] for index in rng.integers(len(options), size=ROW_COUNT)]

    start = datetime.datetime(1990, 1, 1)
    minutes = rng.integers(20_000_000, size=ROW_COUNT).tolist()
    times = [start + datetime.timedelta(minutes=minute) for minute in minutes]
    amounts = rng.lognormal(7, 2, ROW_COUNT).tolist()
    return {
        "float": rng.normal(0, 10.0 ** rng.integers(-3, 6), ROW_COUNT).round(6).tolist(),
        "integer": rng.integers(-50, 50, ROW_COUNT).tolist(),
        "boolean": choose([True, False]),
        "date": [time.date() for time in times],
        "timestamp": times,
        "time": [time.time() for time in times],
        "duration": [datetime.timedelta(minutes=minute % 5000) for minute in minutes],
        "label": choose(["Oslo", "oslo ", "Lima", "São Paulo", "?", "a, b"]),
        "country": choose(["NA", "ZA", "DE"]),
        "postal code": choose(["02134", "10001", "94110"]),
        "version": choose(["1.1", "1.10", "1.2"]),
        "price": [f"${amount:,.2f}" for amount in amounts],
        "percent": [f"{amount % 100:.1f}%" for amount in amounts],
        "followers": [f"{amount / 1000:.1f}k" for amount in amounts],
        "weight": [f"{amount:.0f} kg" for amount in amounts],
        "US date": [f"{time:%m/%d/%Y}" for time in times],
        "birthday": [f"{time:%d %b %y}" for time in times],
        "clock": [f"{time:%H:%M}" for time in times],
        "review": [" ".join(rng.choice(WORDS, 8)) for _ in range(ROW_COUNT)],
        "id": [f"u{index}" for index in range(ROW_COUNT)],
    }


def generate_table(seed):
    rng = np.random.default_rng(seed)
    columns = generate_columns(rng)
    table = {}
    for name in rng.choice(list(columns), 10, replace=False).tolist():
        is_missing = rng.random(ROW_COUNT) < rng.choice([0, 0.1])
        table[name] = [None if is_missing[row] else cell for row, cell in enumerate(columns[name])]
    return table


def write_files(table, directory):
    pd.DataFrame(table, dtype=object).to_csv(directory / "t.csv", index=False)
    pl.DataFrame(table).write_parquet(directory / "t.parquet")
    workbook = openpyxl.Workbook()
    for row in list(table), *zip(*table.values(), strict=True):
        workbook.active.append(row)
    workbook.save(directory / "t.xlsx")
    return [directory / f"t.{suffix}" for suffix in ("csv", "parquet", "xlsx")]


@pytest.mark.parametrize("seed", range(6))
def test_random_table_encodes_identically_from_every_source(seed, tmp_path, encode):
    table = generate_table(seed)
    records = pl.DataFrame(table).to_dicts()
    containers = [pd.DataFrame(table), pl.DataFrame(table), pl.DataFrame(table).to_arrow(), records]
    paths = write_files(table, tmp_path)
    encoders = [TableEncoder.fit(container) for container in containers]
    for path in paths:
        block, schema = TableFile(path).read()
        encoders.append(TableEncoder.fit(block.frame).with_schema(schema))
    expected = encode(encoders[0], table)

    for encoder in encoders:
        assert encoder.columns == encoders[0].columns
        for container in containers:
            np.testing.assert_array_equal(encode(encoder, container), expected)
    for encoder in encoders[0], encoders[-3], encoders[-1]:
        for path in paths:
            [block] = TableFile(path).blocks(encoder.schema)
            np.testing.assert_array_equal(encode(encoder, block.frame), expected)


@pytest.mark.parametrize("seed", range(3))
def test_few_rows_encode_like_rows_of_a_long_table(seed, encode):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(generate_columns(rng)).drop(columns=["review", "time", "duration"])
    frame.loc[::7, ["float", "timestamp", "country", "price", "US date"]] = None
    frame["code"] = pd.Categorical(rng.integers(3, size=ROW_COUNT))
    encoder = TableEncoder.fit(frame[:60])
    expected = encode(encoder, frame)
    for start in range(0, ROW_COUNT, 4):
        for rows in slice(start, start + 1), slice(start, start + 5):
            block = frame[rows]
            for X in block, block.iloc[:, ::-1], block.to_dict("records"), block.to_numpy():
                np.testing.assert_allclose(encode(encoder, X), expected[rows], rtol=0, atol=1e-7)
