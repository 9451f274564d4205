"""Measure training on a local Dask cluster: speed, the cost of a round, and accuracy."""

import argparse
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
from distributed import Client, LocalCluster
from streaming import CLASS_COUNT, COLUMN_COUNT, MEGABYTE, generate_rows
from workloads import load_mnist

import chainrule

PARTITION_COUNT = 6


@contextmanager
def start_cluster(worker_count):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # for its health checks
    with LocalCluster(n_workers=worker_count, **options) as cluster, Client(cluster) as client:
        yield client


@contextmanager
def store_as_dask_array(X):
    """Yield X as a Dask array whose partitions the workers read from disk."""
    with tempfile.TemporaryDirectory() as directory:
        chunks = len(X) // PARTITION_COUNT, -1
        da.to_npy_stack(directory, da.from_array(X, chunks=chunks, name=False))
        yield da.from_npy_stack(directory)


def measure_epoch_seconds(X, y, batch_size):
    """Return the fastest epoch after the first, which distributes the rows and compiles."""
    times = []
    network = chainrule.Network([COLUMN_COUNT, 256, 256, 256, CLASS_COUNT], n_threads=1)
    callbacks = [lambda epoch: times.append(time.perf_counter())]
    network.fit(X, y, epochs=3, batch_size=batch_size, callbacks=callbacks)
    return np.diff(times).min()


def measure_speed(options):
    """Time a compute-bound job without Dask, and on one and two workers, in interleaved rounds."""
    y = np.arange(options.rows) % CLASS_COUNT
    X = generate_rows(y, 0)
    seconds = defaultdict(list)
    with store_as_dask_array(X) as dask_X, start_cluster(1) as one, start_cluster(2) as two:
        for _ in range(2):
            for batch_size in 256, None:
                durations = [measure_epoch_seconds(X, y, batch_size)]
                for client in one, two:
                    with client.as_current():
                        durations.append(measure_epoch_seconds(dask_X, y, batch_size))
                seconds[batch_size].append(durations)
    print("| Fastest epoch, s | No Dask | One worker | Two workers |\n|---|--:|--:|--:|")
    for title, batch_size in ("Batches of 256", 256), ("Full batch", None):
        cells = [f"{duration:.2f}" for duration in np.min(seconds[batch_size], axis=0)]
        print(f"| {title} | {' | '.join(cells)} |")


def measure_round(sizes, round_count, batch_size):
    """Return the milliseconds and the megabytes of one round, as table cells."""
    X = da.ones((2 * round_count, sizes[0]), dtype=np.float32)
    samples = []

    def record_sample(epoch):
        samples.append((time.perf_counter(), psutil.net_io_counters(True)["lo"].bytes_sent))

    network = chainrule.Network(sizes)
    network.fit(X, np.zeros(len(X)), epochs=9, batch_size=batch_size, callbacks=[record_sample])
    seconds, byte_count = np.median(np.diff(samples, axis=0), axis=0) / round_count
    return f"{seconds * 1e3:.0f} | {byte_count / MEGABYTE:.2f}"


def measure_rounds(options):
    """Measure the overhead of a round: two workers with almost no rows. Needs Linux."""
    all_sizes = [[20, 100, 3], [784, 128, 10], [784, 1024, 1024, 10]]
    print("| Layers | Parameters | Summed gradient, ms | MB | Average, ms | MB |")
    print("|---|--:|--:|--:|--:|--:|")
    with start_cluster(2), dask.config.set({"chainrule.local-steps": 1}):
        for sizes in all_sizes[:1] if options.quick else all_sizes:
            parameter_count = sum(array.size for array in chainrule.Network(sizes).model.parameters)
            gradient_cells = measure_round(sizes, 1, batch_size=None)
            average_cells = measure_round(sizes, 2 if options.quick else 16, batch_size=1)
            title = "-".join(map(str, sizes))
            print(f"| {title} | {parameter_count:,} | {gradient_cells} | {average_cells} |")


def measure_accuracy(options):
    """Train on MNIST, sorted by label, on one machine and on two workers."""
    X, y = load_mnist(options.data / "mnist", "train")
    X_test, y_test = load_mnist(options.data / "mnist", "t10k")
    order = y.argsort()

    def print_accuracy(title, inputs):
        accuracies = []
        for seed in range(3):
            network = chainrule.Network([784, 128, 10], seed=seed)
            network.fit(inputs, y[order], epochs=20)
            accuracies.append(100 * np.mean(network.predict(X_test).argmax(axis=1) == y_test))
        print(f"{title}: {np.mean(accuracies):.2f}%, from {np.round(accuracies, 2)}", flush=True)

    print_accuracy("one machine", X[order])
    with store_as_dask_array(X[order]) as dask_X, start_cluster(2):
        print_accuracy("two workers", dask_X)


MEASUREMENTS = {"speed": measure_speed, "rounds": measure_rounds, "accuracy": measure_accuracy}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", nargs="?", choices=MEASUREMENTS, default="rounds")
    parser.add_argument("--rows", type=int, default=150_000, help="for speed")
    parser.add_argument("--data", type=Path, help="for accuracy: the directory that holds mnist/")
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few seconds")
    options = parser.parse_args()
    if options.measurement == "accuracy" and options.data is None:
        parser.error("accuracy needs --data")
    MEASUREMENTS[options.measurement](options)


if __name__ == "__main__":
    main()
