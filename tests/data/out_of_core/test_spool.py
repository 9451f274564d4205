"""Temporary files, memory maps and prefetching."""

import signal
import threading

import numpy as np
import pytest
from scipy import sparse

from chainrule.data.out_of_core.memory_map import gather_rows
from chainrule.data.out_of_core.prefetch import prefetch_items
from chainrule.data.out_of_core.spool import ExampleSpool
from chainrule.engines.job import Examples


def test_spool_holds_dense_and_sparse_rows():
    dense = np.random.default_rng(0).random((50, 3))
    csr = sparse.random(50, 9, 0.1, "csr", random_state=0)
    all_zero = sparse.csr_matrix((50, 9))
    spool = ExampleSpool()
    for rows in slice(20), slice(20, 20), slice(20, 50):
        spool.append(Examples([dense[rows], csr[rows], all_zero[rows]], dense[rows, 0].copy()))
    row_indices = np.r_[45:50, 3, 3, 10:30]
    spool.request_rows(row_indices)
    examples = spool.read_rows(row_indices)
    assert np.array_equal(examples.inputs[0], dense[row_indices])
    assert np.array_equal(examples.inputs[1].toarray(), csr[row_indices].toarray())
    assert examples.inputs[2].nnz == 0
    assert np.array_equal(examples.targets, dense[row_indices, 0])
    assert examples.sample_weights is None


def test_failed_write_names_the_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "chainrule.data.out_of_core.spool.get_temporary_directory", lambda: tmp_path
    )
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=f"rows in {tmp_path}: File too large. Set TMPDIR"):
            ExampleSpool().append(Examples([np.ones((100, 100))]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("mode", ["c", "r+"])
def test_gather_preserves_unsaved_changes_to_a_memory_map(tmp_path, mode):
    np.save(tmp_path / "X.npy", np.zeros((5000, 3)))
    X = np.load(tmp_path / "X.npy", mmap_mode=mode)[7:]
    X[:] = 1
    assert gather_rows(X, np.r_[4000:4993, 0:5]).all()
    assert X.all()


def test_prefetch_is_one_item_ahead():
    events = [threading.Event() for _ in range(3)]

    def produce_items():
        for index, event in enumerate(events):
            event.set()
            yield index

    items = prefetch_items(produce_items())
    assert next(items) == 0
    assert events[1].wait(timeout=10)
    assert not events[2].is_set()
