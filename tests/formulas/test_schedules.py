import numpy as np
import pytest

from chainrule import schedules


@pytest.mark.parametrize(
    ("schedule", "progress", "expected"),
    [
        (schedules.Linear(warmup=0.1, hold=0.5), [0.05, 0.3, 0.75, 1], [0.5, 1, 0.5, 0]),
        (schedules.Cosine(), [0, 0.5, 1], [1, 0.5, 0]),
        (schedules.Steps(every=0.4, factor=0.1), [0.05, 0.3, 0.75, 1], [1, 1, 0.1, 0.01]),
        (schedules.Exponential(final=0.01), [0, 0.5, 1], [1, 0.1, 0.01]),
    ],
)
def test_schedule_values(schedule, progress, expected):
    assert schedule(np.array(progress)) == pytest.approx(expected)
