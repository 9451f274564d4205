"""Parquet and array files keep their types."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
from polars.testing import assert_frame_equal

from chainrule.tables.encoder import TableEncoder
from chainrule.tables.files import FileError, TableFile, read_table, reader


def test_parquet_keeps_its_types_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CELL_COUNT", 8)
    frame = pl.DataFrame(
        {
            "number": [1.5, None, 3],
            "long": [10**17, None, 2 * 10**17 + 1],
            "flag": [True, False, None],
            "day": [datetime(2024, 1, 31)] * 3,
        }
    )
    kinds = pl.Series("kind", ["1", "2", "1"], pl.Categorical)
    frame.with_columns(kinds, nested=[1]).write_parquet(tmp_path / "t [1].parquet")
    file = TableFile(tmp_path / "t [1].parquet")
    assert_frame_equal(file.read()[0].frame, frame.with_columns(kinds.cast(pl.String)))
    assert file.log.notes == ["Left out 'nested': it has lists or records."]


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "M", "2M", "W", "W-WED", "D", "h"]
)
def test_pandas_periods_are_their_start_times(tmp_path, frequency):
    periods = pd.PeriodIndex(["1965-03-04", None, "2020-11-30"], freq=frequency)
    pd.DataFrame({"period": periods}).to_parquet(tmp_path / "t.parquet")
    times = read_table(tmp_path / "t.parquet")["period"].to_numpy()
    np.testing.assert_array_equal(times, periods.to_timestamp().to_numpy())


def test_intervals_and_fixed_offsets_encode_as_in_their_frame(tmp_path, encode):
    frame = pd.DataFrame(
        {
            "band": pd.arrays.IntervalArray.from_tuples([(0.0, 1.5), (1.5, 3.0), None] * 4),
            "time": pd.date_range("2020", periods=12, freq="17h", tz="+05:30"),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    encoder = TableEncoder.fit(frame)
    assert table.row(0) == ("(0.0, 1.5]", datetime(2020, 1, 1))
    np.testing.assert_array_equal(encode(encoder, table), encode(encoder, frame))
    assert TableEncoder.fit(pa.table(frame[["time"]])).columns == encoder.columns[1:]


def test_stored_pandas_index_is_not_a_column(tmp_path):
    pd.DataFrame({"x": [1.5, 2.5, 0.5]}, index=[7, 2, 4]).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").columns == ["x"]


@pytest.mark.parametrize("name", ["t.npz", "t.mat"])
def test_arrays_are_read_side_by_side(tmp_path, name):
    arrays = {"X": np.arange(6.0).reshape(3, 2), "y": np.array([7, 8, 9]), "rate": np.array(0.1)}
    if name == "t.npz":
        np.savez(tmp_path / name, **arrays)
    else:
        scipy.io.savemat(tmp_path / name, arrays)
    file = TableFile(tmp_path / name)
    values = file.read()[0].frame.to_dict(as_series=False)
    assert values == {"X_0": [0, 2, 4], "X_1": [1, 3, 5], "y": [7, 8, 9]}
    assert "'rate'" in file.log.notes[0]


def test_pickles_in_an_npz_file_are_not_loaded(tmp_path):
    np.savez(tmp_path / "t.npz", X=np.array([{}, {}], dtype=object))
    with pytest.raises(FileError, match="cannot be read"):
        TableFile(tmp_path / "t.npz")
