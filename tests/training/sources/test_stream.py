"""Training from memory maps, Parquet files and Dask collections on one machine."""

import tracemalloc

import numpy as np
import polars as pl
import pytest

from chainrule import Network
from chainrule.data.out_of_core.dataset import StoredExamples
from chainrule.engines.job import Examples
from chainrule.training.sources import stream
from chainrule.training.sources.stream import StreamSource

pytestmark = pytest.mark.usefixtures("small_blocks")


def create_network():
    return Network([6, 16, 4], l2=0.5, dtype=np.float64)


def create_memory_map(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.fixture(params=["memory_map", "fortran", "directory", "glob", "lazy_frame", "dask"])
def streamed_rows(request, sorted_rows, parquet_directory, tmp_path):
    """Return X and y for each kind of stream."""
    X, y = sorted_rows
    match request.param:
        case "memory_map":
            return create_memory_map(X, tmp_path / "X.npy"), create_memory_map(
                y, tmp_path / "y.npy"
            )
        case "fortran":
            return create_memory_map(np.asfortranarray(X), tmp_path / "X.npy"), list(y)
        case "directory":
            return parquet_directory, "label"
        case "glob":
            return f"{parquet_directory}/*.parquet", "label"
        case "lazy_frame":
            return pl.scan_parquet(parquet_directory / "*.parquet").drop("label"), y
    return pytest.importorskip("dask.array").from_array(X, chunks=(1000, 4)), y


def test_sorted_rows_train_as_well_as_in_memory(sorted_rows, streamed_rows):
    options = {"epochs": 8, "batch_size": 32, "schedule": "cosine", "learning_rate": 0.01}
    streamed = create_network()
    streamed.fit(*streamed_rows, **options)
    in_memory = create_network()
    in_memory.fit(*sorted_rows, **options)
    assert streamed.cost(*sorted_rows) == pytest.approx(in_memory.cost(*sorted_rows), rel=0.01)
    assert streamed.state.step == in_memory.state.step


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": None, "clip_norm": 0.1},
        {"optimizer": "lbfgs"},
        {"batch_size": 50, "shuffle": False},
        {"batch_size": 2000, "shuffle": False},  # larger than a block
    ],
    ids=str,
)
def test_unshuffled_stream_gives_the_in_memory_result(sorted_rows, streamed_rows, options):
    weights = np.r_[np.zeros(2000), np.linspace(0, 2, len(sorted_rows[1]) - 2000)]
    streamed = create_network()
    history = streamed.fit(*streamed_rows, weights, epochs=3, **options)
    in_memory = create_network()
    expected = in_memory.fit(*sorted_rows, weights, epochs=3, **options)
    assert history.cost == pytest.approx(expected.cost)
    np.testing.assert_allclose(streamed.weights[0], in_memory.weights[0], atol=1e-10)


@pytest.mark.parametrize(
    ("row_count", "block_row_count", "batch_size"), [(1, 5, 1), (1000, 64, 7), (5003, 900, 128)]
)
def test_epoch_uses_each_row_once_in_whole_batches(row_count, block_row_count, batch_size):
    excluded_rows = np.arange(1, row_count, 9)
    stored = StoredExamples(
        len, lambda rows: Examples([rows]), row_count, block_row_count, 1, excluded_rows
    )
    source = StreamSource(stored).with_shuffling(3)
    first_epoch, second_epoch = (
        [block.inputs[0][order] for block, order in source.iterate_blocks(index, batch_size)]
        for index in (0, 1)
    )
    assert sorted(np.concatenate(first_epoch)) == sorted({*range(row_count)} - {*excluded_rows})
    assert all(len(rows) % batch_size == 0 for rows in first_epoch[:-1])
    assert ({*first_epoch[0]} != {*second_epoch[0]}) == (row_count > 1)


def test_memory_does_not_grow_with_the_row_count(tmp_path):
    X = create_memory_map(np.ones((20_000, 100), np.uint8), tmp_path / "X.npy")
    y = np.zeros(len(X))
    network = Network([100, 2])
    network.fit(X[:1000], y[:1000], epochs=1, batch_size=32)
    tracemalloc.start()
    network.fit(X, y, epochs=1, batch_size=32)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    float32_bytes = X.size * 4
    assert peak_bytes < float32_bytes / 8


def test_prediction_and_validation_read_files(
    sorted_rows, sorted_frame, parquet_directory, tmp_path
):
    network = create_network()
    history = network.fit(*sorted_rows, epochs=1, validation=(parquet_directory, "label"))
    network.l2 = 0
    assert history.validation_loss == pytest.approx([network.cost(*sorted_rows)])
    path = tmp_path / "[not a pattern].parquet"
    sorted_frame.drop("label").write_parquet(path)
    np.testing.assert_allclose(network.predict(path), network.predict(sorted_rows[0]))


def test_invalid_data_is_named_before_any_training(sorted_frame, parquet_directory, tmp_path):
    network = create_network()
    incomplete_frame = sorted_frame.with_columns(c=pl.when(pl.row_index() != 5000).then("c"))
    incomplete_frame.write_parquet(tmp_path / "null.pq")
    sorted_frame[:0].write_parquet(tmp_path / "empty.pq")
    sorted_frame.drop("a").write_parquet(tmp_path / "narrow.pq")
    (tmp_path / "text.csv").write_text("a,b\n1,2\n" * 9)
    for arguments, message in [
        ((tmp_path / "null.pq", "label"), "null.pq: X contains NaN in row 5000, column 2"),
        ((parquet_directory, "lable"), "no column 'lable'. Its columns are 'a'"),
        ((parquet_directory, [0, 1]), r"6007 rows, but y has shape \(2,\)"),
        ((tmp_path / "absent", "label"), "there are none at"),
        ((tmp_path / "empty.pq", "label"), "X has no rows"),
        ((tmp_path / "text.csv", "a"), "Cannot read .*text.csv"),
        ((tmp_path, "label"), "narrow.pq has a column 'a'"),
        ((sorted_frame.lazy().with_columns(w=0), "label", "w"), "Every sample_weight is zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            network.fit(*arguments)
    assert np.array_equal(network.weights[0], create_network().weights[0])


def test_result_does_not_depend_on_how_blocks_are_read(parquet_directory, monkeypatch):
    histories = []
    for core_count in 1, 3, 4:  # with 4, a core is free for a reader thread
        monkeypatch.setattr(stream, "count_available_cores", lambda count=core_count: count)
        histories.append(Network([6, 4], n_threads=3).fit(parquet_directory, "label", epochs=2))
    assert histories[0] == histories[1] == histories[2]
