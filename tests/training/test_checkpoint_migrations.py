"""Checkpoints that 33cc55e wrote resume to the results that it gave."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from training.released_runs import EPOCH_COUNT, INTERRUPTED_EPOCH, RUNS

RELEASED_DIRECTORY = Path(__file__).parent / "released" / "33cc55e"


def copy_checkpoint(name, directory):
    return shutil.copyfile(RELEASED_DIRECTORY / f"{name}.checkpoint", directory / "run.checkpoint")


@pytest.mark.parametrize("name", RUNS)
def test_released_checkpoint_resumes(name, tmp_path):
    path = copy_checkpoint(name, tmp_path)
    epochs = []
    result = RUNS[name](checkpoint=path, callbacks=[epochs.append])
    assert epochs[0].number == INTERRUPTED_EPOCH < EPOCH_COUNT
    expected = np.load(RELEASED_DIRECTORY / "expected.npz")[name]
    np.testing.assert_allclose(result, expected, rtol=0, atol=1e-10)
    # The file now has the current format, and holds the finished run.
    np.testing.assert_array_equal(RUNS[name](checkpoint=path, callbacks=[epochs.append]), result)


@pytest.mark.parametrize(
    ("name", "changed_options", "difference"),
    [
        ("network", {"learning_rate": 0.5}, "optimizer"),
        ("network", {"patience": 2}, "stopping rule"),
        ("network", {"train_biases": False}, "network"),
        ("network_early_stopping", {"patience": 5}, "stopping rule"),
        ("network_validation", {"clip_norm": 1}, "clip_norm"),
        ("network_custom", {"schedule": "cosine"}, "schedule"),
    ],
)
def test_released_checkpoint_of_another_run_is_rejected(
    name, changed_options, difference, tmp_path
):
    path = copy_checkpoint(name, tmp_path)
    with pytest.raises(ValueError, match=f"differs in its {difference}\\."):
        RUNS[name](checkpoint=path, **changed_options)
