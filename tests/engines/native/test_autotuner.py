import pytest

from chainrule.engines.native.autotuner import ThreadAutotuner


def simulate_calls(autotuner, parallel_time, call_count=1000):
    """Return the fraction of parallel calls. A serial call takes 1 ms, and waking threads 3."""
    modes = [False]
    for _ in range(call_count):
        wake_up_time = 0 if modes[-1] else 3
        modes.append(autotuner.is_parallel)
        milliseconds = parallel_time + wake_up_time if autotuner.is_parallel else 1.0
        autotuner.record_call(milliseconds / 1000, work=1)
    return sum(modes) / call_count


@pytest.mark.parametrize("initial_time", [0.6, 4])
def test_autotuner_tracks_the_faster_mode(initial_time):
    autotuner = ThreadAutotuner()
    for parallel_time in initial_time, 0.6, 4, 0.6:
        expected = int(parallel_time < 1)
        assert simulate_calls(autotuner, parallel_time) == pytest.approx(expected, abs=0.45)
        assert simulate_calls(autotuner, parallel_time) == pytest.approx(expected, abs=0.1)


def test_stall_during_the_first_trial_does_not_disable_the_threads():
    autotuner = ThreadAutotuner()
    simulate_calls(autotuner, parallel_time=500, call_count=10)
    assert simulate_calls(autotuner, parallel_time=0.6) > 0.8


def test_trials_stay_rare_while_the_threads_stall():
    autotuner = ThreadAutotuner()
    simulate_calls(autotuner, parallel_time=20, call_count=5000)
    assert simulate_calls(autotuner, parallel_time=20, call_count=20_000) < 0.002
