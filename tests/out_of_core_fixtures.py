"""Fixtures for tests of streams and Dask. A conftest.py imports those that its directory uses."""

import numpy as np
import polars as pl
import pytest

from chainrule.data.out_of_core import dataset, dispatch
from chainrule.training.sources import stream

__all__ = [
    "cluster",
    "dask_client",
    "parquet_directory",
    "small_blocks",
    "sorted_frame",
    "sorted_rows",
]


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a few thousand rows span many blocks, and make every memory map a stream."""
    monkeypatch.setattr(dataset, "BLOCK_BYTES", 40_000)
    monkeypatch.setattr(stream, "STRATUM_COUNT", 32)
    monkeypatch.setattr(dispatch, "MIN_STREAMED_BYTES", 0)


@pytest.fixture(scope="session")
def sorted_rows():
    """Return X and y of four overlapping classes, sorted by label."""
    rng = np.random.default_rng(0)
    y = np.sort(rng.integers(4, size=6007))
    return rng.normal(size=(4, 6))[y] * 0.8 + rng.normal(size=(len(y), 6)), y


@pytest.fixture(scope="session")
def sorted_frame(sorted_rows):
    """Return `sorted_rows` as the columns a to f and label."""
    X, y = sorted_rows
    return pl.DataFrame(X, schema=list("abcdef")).with_columns(label=y)


@pytest.fixture(scope="session")
def parquet_directory(sorted_frame, tmp_path_factory):
    """Return a directory that holds `sorted_frame` in files of unequal length, one empty."""
    directory = tmp_path_factory.mktemp("parquet")
    for index, rows in enumerate([slice(100), slice(0), slice(100, 4000), slice(4000, None)]):
        sorted_frame[rows].write_parquet(directory / f"{index}.parquet", row_group_size=500)
    (directory / "_SUCCESS").touch()
    return directory


@pytest.fixture(scope="session")
def dask_client():
    """Start a cluster of two workers on the loopback interface."""
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # for its health checks
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as local_cluster,
        distributed.Client(local_cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(dask_client):
    """Make `dask_client` the current client."""
    dask_client.wait_for_workers(2)
    with dask_client.as_current():
        yield dask_client
