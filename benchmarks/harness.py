"""Times several libraries side by side. Needs Linux.

Each library runs in its own process, which is suspended while another is timed, so that no idle
thread pool spins on the cores. Rounds are interleaved, and each library's fastest round counts.
Every peer runs twice, on one core and on all cores, and the faster run counts.
"""

import math
import multiprocessing
import os
import signal
import time
from itertools import compress
from multiprocessing.connection import Connection
from typing import NamedTuple

from peers import IMPLEMENTATIONS
from threadpoolctl import threadpool_limits

from chainrule import DivergenceError


def _serve_requests(name, cores, connection):
    os.sched_setaffinity(0, cores)
    os.environ["OMP_NUM_THREADS"] = str(len(cores))
    threadpool_limits(len(cores))  # NumPy has already read the environment
    while True:
        task, argument = connection.recv()
        if task == "prepare":
            train, predict = IMPLEMENTATIONS[name](argument)
            X, _ = argument.generate_data()
            connection.send({"train": train is not None, "predict": predict is not None})
            continue
        repeat_count, row_count = argument
        start_time = time.perf_counter()
        if task == "train":
            try:
                train(repeat_count)
            except DivergenceError as error:
                connection.send(error)
                continue
        else:
            for _ in range(repeat_count):
                predict(X[:row_count])
        connection.send((time.perf_counter() - start_time) / repeat_count)


class _Worker(NamedTuple):
    name: str
    process: multiprocessing.Process
    connection: Connection

    def send_request(self, task, argument):
        os.kill(self.process.pid, signal.SIGCONT)
        self.connection.send((task, argument))

    def receive_response(self):
        response = self.connection.recv()
        os.kill(self.process.pid, signal.SIGSTOP)
        return response

    def request(self, task, argument):
        """Resume the process for one task, and return its response."""
        return _request_concurrently([self], task, argument)[0]


def _request_concurrently(workers, task, argument):
    """Have all ``workers`` do a task, and return their responses. Raise any `DivergenceError`."""
    for worker in workers:
        worker.send_request(task, argument)
    responses = [worker.receive_response() for worker in workers]
    for response in responses:
        if isinstance(response, DivergenceError):
            raise response
    return responses


def _calibrate_repeat_count(worker, task, row_count, round_seconds):
    """Return how many repeats of ``task`` take about ``round_seconds``.

    It takes the best of several estimates, since an early call may still compile, and per-call
    overhead distorts a short one.
    """
    estimate = worker.request(task, (1, row_count))
    if estimate < 2 * round_seconds:
        for _ in range(2):
            repeat_count = math.ceil(round_seconds / 5 / estimate)
            estimate = min(estimate, worker.request(task, (repeat_count, row_count)))
    return math.ceil(round_seconds / estimate)


class Harness:
    """A context manager that owns the worker processes of the implementations in ``names``."""

    def __init__(self, names):
        for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "OMP_NUM_THREADS":
            os.environ.pop(variable, None)  # where set, these slow the peers down
        cores = sorted(os.sched_getaffinity(0))
        context = multiprocessing.get_context("spawn")
        self._workers = []
        for name in names:
            core_counts = {len(cores)} if name.startswith("chainrule") else {1, len(cores)}
            for core_count in core_counts:
                connection, child_connection = context.Pipe()
                arguments = name, cores[:core_count], child_connection
                process = context.Process(target=_serve_requests, args=arguments)
                process.start()
                child_connection.close()
                self._workers.append(_Worker(name, process, connection))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self._workers:
            worker.process.kill()

    def prepare_workload(self, workload):
        """Have every worker build its model and data for ``workload``."""
        self._supported_tasks = _request_concurrently(self._workers, "prepare", workload)

    def measure_seconds(self, task, row_count=None, round_count=3, round_seconds=0.3):
        """Return each implementation's seconds for one epoch, or to predict ``row_count`` rows."""
        workers = list(compress(self._workers, (tasks[task] for tasks in self._supported_tasks)))
        _request_concurrently(workers, task, (1, row_count))  # compiles and warms up
        schedule = [
            (worker, _calibrate_repeat_count(worker, task, row_count, round_seconds))
            for worker in workers
        ]
        best_seconds = {}
        for _ in range(round_count):
            for worker, repeat_count in schedule:
                seconds = worker.request(task, (repeat_count, row_count))
                best_seconds[worker.name] = min(seconds, best_seconds.get(worker.name, math.inf))
        return best_seconds


def compute_speedup(seconds, name="chainrule"):
    """Return the fastest peer in ``seconds``, and its time divided by that of ``name``."""
    peer = min((other for other in seconds if not other.startswith("chainrule")), key=seconds.get)
    return peer, seconds[peer] / seconds[name]
