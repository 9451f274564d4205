"""Measure training from disk under a memory limit, beside training in memory. Needs Linux."""

import argparse
import multiprocessing
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import chainrule

COLUMN_COUNT = 50
CLASS_COUNT = 10
CLUSTERS_PER_CLASS = 8
FILE_COUNT = 10
MEGABYTE = 1e6
MIN_EVICTED_BYTES = 20 * MEGABYTE
MODES = ["memory", "shuffled", "sorted", "memmap"]


def generate_rows(labels, seed):
    """Return rows of a fixed problem, in which each class is a mixture of Gaussian clusters."""
    shape = CLASS_COUNT, CLUSTERS_PER_CLASS, COLUMN_COUNT
    centers = np.random.default_rng(0).normal(0, 0.45, shape).astype(np.float32)
    rng = np.random.default_rng([1, seed])
    noise = rng.standard_normal((len(labels), COLUMN_COUNT), np.float32)
    return noise + centers[labels, rng.integers(CLUSTERS_PER_CLASS, size=len(labels))]


def write_data(directory, row_count):
    """Write the problem as shuffled Parquet files, as sorted ones, and as one sorted array."""
    import polars as pl

    file_row_count = row_count // FILE_COUNT
    labels = np.random.default_rng(2).integers(CLASS_COUNT, size=file_row_count * FILE_COUNT)
    directory.mkdir(exist_ok=True)
    np.save(directory / "y.npy", np.sort(labels).astype(np.int8))
    shape = len(labels), COLUMN_COUNT
    array = np.lib.format.open_memmap(directory / "X.npy", "w+", np.float32, shape)
    for name, y in ("shuffled", labels), ("sorted", np.sort(labels)):
        (directory / name).mkdir(exist_ok=True)
        for index in range(FILE_COUNT):
            rows = slice(index * file_row_count, (index + 1) * file_row_count)
            X = generate_rows(y[rows], index)
            if name == "sorted":
                array[rows] = X
            frame = pl.DataFrame(X, orient="row").with_columns(label=y[rows])
            frame.write_parquet(directory / name / f"{index}.parquet")
    array.flush()
    os.sync()  # dirty pages could not be evicted


def train_network(mode, options, result_queue):
    X = options.directory / mode
    y = "label"
    if mode in ("memory", "memmap"):
        X = np.load(options.directory / "X.npy", mmap_mode="r" if mode == "memmap" else None)
        y = np.load(options.directory / "y.npy")
    sizes = [COLUMN_COUNT, *options.hidden, CLASS_COUNT]
    network = chainrule.Network(sizes, n_threads=options.threads)
    times = [time.perf_counter()]
    callbacks = [lambda epoch: times.append(time.perf_counter())]
    network.fit(X, y, epochs=options.epochs, batch_size=256, schedule="cosine", callbacks=callbacks)
    status = Path("/proc/self/status").read_text().split()
    peak_bytes = int(status[status.index("VmHWM:") + 1]) * 1024
    test_labels = np.arange(200_000) % CLASS_COUNT
    test_loss = network.cost(generate_rows(test_labels, FILE_COUNT), test_labels)
    result_queue.put((times[-1] - times[0], np.diff(times)[1:].mean(), peak_bytes, test_loss))


def evict_cached_files(pid):
    """Drop a process's large files from the page cache, as a limit that counts the cache would."""
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if link.is_file() and link.stat().st_size > MIN_EVICTED_BYTES:
                with link.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_mode(mode, options):
    """Train in a new process, which is killed if a stream exceeds the memory limit."""
    context = multiprocessing.get_context("spawn")
    result_queue = context.SimpleQueue()
    process = context.Process(target=train_network, args=(mode, options, result_queue))
    process.start()
    while process.is_alive():
        if mode != "memory":
            if psutil.Process(process.pid).memory_info().rss > options.limit * MEGABYTE:
                process.kill()
            evict_cached_files(process.pid)
        process.join(0.5)
    if process.exitcode:
        raise SystemExit(f"{mode} exceeded the memory limit, or failed.")
    return result_queue.get()


def run_benchmark(options):
    if not (options.directory / "sorted").exists():
        write_data(options.directory, options.rows)
    parquet_bytes = sum(path.stat().st_size for path in options.directory.glob("sorted/*"))
    print(f"{parquet_bytes / MEGABYTE:,.0f} MB of Parquet, limit {options.limit} MB\n")
    print("| Mode | Whole fit, s | Later epochs, s | Peak memory, MB | Test loss |")
    print("|---|--:|--:|--:|--:|")
    for mode in options.modes:
        fit_seconds, epoch_seconds, peak_bytes, test_loss = measure_mode(mode, options)
        print(
            f"| {mode} | {fit_seconds:.1f} | {epoch_seconds:.2f} | {peak_bytes / MEGABYTE:,.0f} "
            f"| {test_loss:.4f} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, help="keeps the data: 600 bytes a row")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--limit", type=int, default=500, help="of a stream's memory, in MB")
    parser.add_argument("--modes", nargs="*", choices=MODES, default=MODES)
    parser.add_argument("--hidden", nargs="+", type=int, default=[64, 64])
    parser.add_argument("--threads", type=int)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few seconds")
    options = parser.parse_args()
    if options.quick:
        options.rows = 5000
        options.modes = ["sorted"]
    with tempfile.TemporaryDirectory() as temporary_directory:
        options.directory = options.directory or Path(temporary_directory)
        run_benchmark(options)


if __name__ == "__main__":
    main()
