"""Measures compilation time, core contention, Ctrl-C latency, scaling in rows, and memory."""

import argparse
import importlib
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from dataclasses import replace

import numpy as np
import psutil
from peers import prepare_chainrule
from workloads import WORKLOADS_BY_NAME

import chainrule

SPAWN_CONTEXT = multiprocessing.get_context("spawn")


def select_workloads(quick, *names):
    return [WORKLOADS_BY_NAME[name] for name in (names[:1] if quick else names)]


def measure_seconds(function, *arguments):
    start_time = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start_time


def _measure_first_fit_overhead(workload, cache_directory):
    os.environ["CHAINRULE_CACHE_DIR"] = cache_directory
    importlib.import_module("chainrule.engines.native.program")  # exclude the import time
    train, _ = prepare_chainrule(workload.shorten(), n_threads=1)
    return measure_seconds(train, 1) - measure_seconds(train, 1)


def report_compilation(quick):
    deep = replace(
        WORKLOADS_BY_NAME["tiny"], name="six layers", sizes=(50, 300, 77, 128, 19, 64, 5)
    )
    for workload in [deep] if quick else [*select_workloads(quick, "default", "table"), deep]:
        with (
            tempfile.TemporaryDirectory() as cache_directory,
            SPAWN_CONTEXT.Pool(1, maxtasksperchild=1) as pool,
        ):
            cold_seconds, warm_seconds = (
                pool.apply(_measure_first_fit_overhead, (workload, cache_directory))
                for _ in range(2)
            )
        print(f"{workload.name}: {cold_seconds:.2f} s, or {warm_seconds:.2f} s from the disk cache")


def _time_fit(workload, n_threads, start_barrier, results):
    train, _ = prepare_chainrule(workload, n_threads=n_threads)
    train(1)
    start_barrier.wait()
    epoch_count = max(1, int(4e10 / (workload.flop_count + 2e6) / workload.step_count))
    results.put(measure_seconds(train, epoch_count))


def _spin_forever():
    while True:
        pass


def _time_concurrent_fits(workload, n_threads, fit_count, busy_count):
    """Return the seconds of the slowest of ``fit_count`` fits, beside ``busy_count`` busy loops."""
    results = SPAWN_CONTEXT.Queue()
    arguments = workload, n_threads, SPAWN_CONTEXT.Barrier(fit_count), results
    processes = [SPAWN_CONTEXT.Process(target=_spin_forever) for _ in range(busy_count)]
    processes += [SPAWN_CONTEXT.Process(target=_time_fit, args=arguments) for _ in range(fit_count)]
    for process in processes:
        process.start()
    try:
        return max(results.get() for _ in range(fit_count))
    finally:
        for process in processes:
            process.kill()


def report_contention(quick):
    if quick:
        print("Skipped: it starts 20 processes for each workload.")
        return
    print("Time with default threads, divided by the time with one thread:")
    loads = {"two fits": (2, 0), "beside two busy processes": (1, 2)}
    for workload in select_workloads(quick, "default", "mnist", "wide"):
        for label, load in loads.items():
            samples = [
                [_time_concurrent_fits(workload, n_threads, *load) for n_threads in (None, 1)]
                for _ in range(2)
            ]
            default_seconds, single_thread_seconds = np.min(samples, axis=0)
            print(f"{workload.name}, {label}: {default_seconds / single_thread_seconds:.2f}")


def report_interruption(quick):
    workloads = select_workloads(quick, "tiny", "wide")
    last = workloads[-1]
    workloads.append(replace(last, name=f"{last.name}, full batch", batch_size=last.row_count))
    for workload in workloads:
        train, _ = prepare_chainrule(workload)
        train(1)
        latencies = []
        for delay in np.linspace(0.1, 0.4, 1 if quick else 5):
            start_time = time.perf_counter()
            try:
                threading.Timer(delay, signal.raise_signal, [signal.SIGINT]).start()
                train(10**6)
            except KeyboardInterrupt:
                latencies.append(time.perf_counter() - start_time - delay)
        print(f"{workload.name}: Ctrl-C handled within {max(latencies):.3f} s")


def report_scaling(quick):
    row_counts = (400, 4000) if quick else (40_000, 400_000)
    for workload in select_workloads(quick, "tiny", "default", "course"):
        trains = [prepare_chainrule(replace(workload, row_count=count))[0] for count in row_counts]
        samples = [[measure_seconds(train, 2) for train in trains] for _ in range(5)]
        small_seconds, large_seconds = np.min(samples, axis=0)
        ratio = large_seconds / small_seconds
        print(f"{workload.name}: 10 times the rows take {ratio:.1f} times as long")


def report_memory(quick):
    rng = np.random.default_rng(0)
    activations = [*chainrule.activations.ACTIVATIONS]
    for fit_count in range(1, 2 if quick else 1001):
        sizes = rng.integers(2, 200, rng.integers(2, 6)).tolist()
        dtype = rng.choice(["float32", "float64"])
        dropout = rng.choice([0, 0.1])
        network = chainrule.Network(sizes, rng.choice(activations), dtype=dtype, dropout=dropout)
        X = rng.random((50, sizes[0]))
        network.fit(X, np.zeros(50), epochs=1, progress=False)
        network.predict(X)
        if fit_count in (1, 250, 500, 1000):
            megabytes = psutil.Process().memory_info().rss / 1e6
            print(f"after {fit_count} fits of different shapes: {megabytes:.0f} MB resident")


REPORTS = {
    "compilation": report_compilation,
    "contention": report_contention,
    "interruption": report_interruption,
    "scaling": report_scaling,
    "memory": report_memory,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=[*REPORTS], choices=REPORTS)
    parser.add_argument("--quick", action="store_true", help="smoke run")
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit SIG_IGN
    for name in options.only:
        print(f"\n{name}")
        REPORTS[name](options.quick)


if __name__ == "__main__":
    main()
