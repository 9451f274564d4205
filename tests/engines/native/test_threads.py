"""Thread-count independence, and safety with Python threads, forks and interrupts."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from factories import make_branched_architecture, make_branched_examples, make_random_model

from chainrule import MLPClassifier, Network
from chainrule.engines.native.program import NativeProgram
from chainrule.jit.compiler import function_cache
from chainrule.jit.function import FunctionBuilder
from chainrule.jit.target import Machine, get_target
from chainrule.training.config import TrainingConfig
from chainrule.training.loop import run_epochs
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Trainer
from chainrule.utils.cores import count_available_cores

X = np.random.default_rng(0).normal(size=(1300, 40)).astype(np.float32)
Y = X[:, :5].argmax(axis=1)

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX threads and fork")
ignore_fork_warning = pytest.mark.filterwarnings("ignore:.*fork")


def fit_and_serialize(n_threads=2, batch_size=200):
    network = Network([40, 150, 33, 5], l2=0.1, dropout=0.1, n_threads=n_threads)
    costs = network.fit(X, Y, epochs=2, batch_size=batch_size).cost
    return np.concatenate([costs, network.predict(X).ravel(), [network.cost(X, Y)]]).tobytes()


@requires_posix
@pytest.mark.parametrize("batch_size", [3, 37, 200, None])
def test_results_are_bit_identical_for_any_thread_count(eager_threads, batch_size):
    assert len({fit_and_serialize(count, batch_size) for count in (1, 2, 3, 5)}) == 1
    assert eager_threads >= {1, 2, 3, 5}


@requires_posix
def test_branches_and_sparse_input_are_bit_identical_for_any_thread_count(eager_threads):
    def train(n_threads):
        architecture = make_branched_architecture(category_count=900)
        model = make_random_model(architecture, np.float32, "native", n_threads=n_threads)
        source = InMemorySource(make_branched_examples(architecture, 150, np.float32), seed=1)
        (cost,) = run_epochs(Trainer(model, TrainingConfig(batch_size=64, l2=1)), source, 1).cost
        return cost, *(array.tobytes() for array in model.parameters)

    assert train(1) == train(2) == train(7)
    assert eager_threads >= {1, 2, 7}


@requires_posix
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_mlp_estimator_is_bit_identical_for_any_thread_count(eager_threads):
    serial = MLPClassifier(max_iter=2, random_state=0, n_threads=1).fit(X, Y)
    assert eager_threads == {1}
    parallel = MLPClassifier(max_iter=2, random_state=0, n_threads=2).fit(X, Y)
    assert 2 in eager_threads
    assert parallel.loss_curve_ == serial.loss_curve_
    np.testing.assert_array_equal(parallel.coefs_[0], serial.coefs_[0])


def test_python_threads_predict_and_train_concurrently(eager_threads):
    network = Network([40, 64, 5])
    with ThreadPoolExecutor(4) as pool:
        predictions = list(pool.map(network.predict, np.split(X, 13)))
        np.testing.assert_array_equal(np.concatenate(predictions), network.predict(X))
        assert set(pool.map(fit_and_serialize, [2] * 4)) == {fit_and_serialize()}


@requires_posix
@ignore_fork_warning
def test_fork_while_another_thread_compiles(eager_threads):
    expected = fit_and_serialize()
    should_stop = threading.Event()

    def compile_repeatedly():
        while not should_stop.is_set():
            function_cache.cache_clear()
            FunctionBuilder(Machine(get_target(), X.dtype), "empty").compile()

    with ThreadPoolExecutor(1) as pool:
        pool.submit(compile_repeatedly)
        try:
            with multiprocessing.get_context("fork").Pool(2) as children:
                results = children.map_async(fit_and_serialize, [2, 2]).get(timeout=100)
        finally:
            should_stop.set()
    assert results == [expected] * 2


@requires_posix
@ignore_fork_warning
def test_forked_child_does_not_wait_for_its_parents_workers(eager_threads):
    network = Network([40, 64, 5], n_threads=2)
    for _ in range(3):  # the autotuner's first calls are always parallel
        expected = network.predict(X)
        child_pid = os.fork()
        if child_pid == 0:
            signal.alarm(60)
            os._exit(0 if np.array_equal(network.predict(X), expected) else 1)
        assert os.waitpid(child_pid, 0)[1] == 0


@requires_posix
def test_idle_workers_exit(eager_threads):
    def get_thread_ids():
        return {thread.id for thread in psutil.Process().threads()}

    initial_ids = get_thread_ids()
    Network([40, 64, 5], n_threads=6).predict(X)
    assert 6 in eager_threads
    deadline = time.monotonic() + 60
    while get_thread_ids() - initial_ids and time.monotonic() < deadline:
        time.sleep(0.01)
    assert get_thread_ids() <= initial_ids


def test_joblib_workers_use_only_their_fraction_of_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (core_count,) = joblib.Parallel(n_jobs=2)([joblib.delayed(count_available_cores)()])
    assert core_count <= max(1, joblib.cpu_count() // 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert count_available_cores() == 1


def test_keyboard_interrupt_leaves_a_usable_network():
    network = Network([40, 300, 5])
    timer = threading.Timer(0.02, signal.raise_signal, [signal.SIGINT])

    def schedule_interrupt(epoch):
        if epoch.number == 5:
            timer.start()

    with pytest.raises(KeyboardInterrupt):
        network.fit(X, Y, epochs=10**6, callbacks=[schedule_interrupt])
    assert (network.predict(X).argmax(axis=1) == Y).mean() > 0.5
    assert len(network.fit(X, Y, epochs=1).cost) == 1


@pytest.mark.parametrize("clip_norm", [None, 1.0])
def test_threads_that_train_one_network_never_share_a_running_program(monkeypatch, clip_norm):
    network = Network([40, 8, 5], engine="native")
    run = NativeProgram.run
    barrier = threading.Barrier(2, timeout=60)
    running_programs = []

    def fit(row_count):
        network.fit(X[:row_count], Y[:row_count], epochs=1, batch_size=20, clip_norm=clip_norm)

    def run_simultaneously(program, *arguments):
        running_programs.append(program)
        barrier.wait()
        assert running_programs[-1] is not running_programs[-2]
        barrier.wait()
        return run(program, *arguments)

    fit(40)
    monkeypatch.setattr(NativeProgram, "run", run_simultaneously)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(fit, [21, 40]))
