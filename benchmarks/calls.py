"""Times single calls of `Network` beside their PyTorch equivalents, and prints a table.

Each library gets its better time of one thread and all threads.
"""

import argparse
import math
import time

import numpy as np

import chainrule
from chainrule.utils.cores import count_available_cores

IDLE_SECONDS = 0.03  # lets the other library's threads stop spinning
SMALL = (20, 100, 3)
LARGE = (784, 512, 512, 10)
VARYING_ROW_COUNTS = range(1, 129)
# The method, the layer sizes, and the row counts that consecutive calls cycle through.
CASES = [
    ("train_batch", (4, 64, 64, 2), VARYING_ROW_COUNTS),
    ("train_batch", SMALL, VARYING_ROW_COUNTS),
    ("train_batch", (54, 256, 256, 7), VARYING_ROW_COUNTS),
    ("train_batch", LARGE, VARYING_ROW_COUNTS),
    ("fit", SMALL, VARYING_ROW_COUNTS),
    ("backprop", SMALL, [64]),
    ("backprop", LARGE, [1]),
    ("backprop", LARGE, [32]),
    ("backprop", LARGE, [256]),
    ("backprop", LARGE, [2048]),
]


def prepare_chainrule(method, sizes, thread_count):
    network = chainrule.Network(sizes, n_threads=thread_count)
    if method == "fit":
        return lambda X, y: network.fit(X, y, epochs=1, progress=False)
    return getattr(network, method)


def prepare_pytorch(method, sizes, thread_count):
    import torch

    torch.set_num_threads(thread_count)
    module = chainrule.Network(sizes).to_torch()
    optimizer = torch.optim.Adam(module.parameters(), fused=True)

    def run_call(X, y):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(torch.from_numpy(X)), torch.from_numpy(y))
        loss.backward()
        if method != "backprop":
            optimizer.step()
        return loss.item()

    return run_call


def measure_microseconds(run_call, batches, seconds):
    """Return the mean time of a call, after a warm-up."""
    for batch in batches[:3] * 2:
        run_call(*batch)
    start_time = time.perf_counter()
    call_count = 0
    while time.perf_counter() < start_time + seconds:
        for batch in batches:
            run_call(*batch)
        call_count += len(batches)
    return (time.perf_counter() - start_time) / call_count * 1e6


def compare_libraries(libraries, method, sizes, batches, round_count, seconds):
    """Return each library's best time over interleaved rounds and thread counts."""
    best_times = [math.inf] * len(libraries)
    for thread_count in {1, count_available_cores()}:
        calls = [prepare(method, sizes, thread_count) for prepare in libraries]
        for _ in range(round_count):
            for index, run_call in enumerate(calls):
                time.sleep(IDLE_SECONDS)
                microseconds = measure_microseconds(run_call, batches, seconds)
                best_times[index] = min(best_times[index], microseconds)
    return best_times


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.05, help="duration of each round")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--method", choices=["train_batch", "fit", "backprop"])
    parser.add_argument("--quick", action="store_true", help="smoke run, without PyTorch")
    options = parser.parse_args()
    cases = [case for case in CASES if options.method in (None, case[0])]
    libraries = [prepare_chainrule] if options.quick else [prepare_chainrule, prepare_pytorch]
    rng = np.random.default_rng(0)
    print("Microseconds per call:\n\n| Call | Layers | Rows | chainrule | PyTorch | Speedup |")
    print("|---|---|---|--:|--:|--:|")
    for method, sizes, row_counts in cases[:1] if options.quick else cases:
        batches = [
            (
                rng.standard_normal((count, sizes[0]), np.float32),
                rng.integers(sizes[-1], size=count),
            )
            for count in rng.permutation(row_counts)[:32]
        ]
        times = compare_libraries(
            libraries, method, sizes, batches, options.rounds, options.seconds
        )
        rows = " to ".join(map(str, sorted({min(row_counts), max(row_counts)})))
        print(
            f"| `{method}` | {'-'.join(map(str, sizes))} | {rows} | {times[0]:,.0f} | "
            f"{times[-1]:,.0f} | {times[-1] / times[0]:.1f}x |",
            flush=True,
        )


if __name__ == "__main__":
    main()
