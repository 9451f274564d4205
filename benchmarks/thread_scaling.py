"""Time the six standard workloads on 1, 2, 4, ... cores, in microseconds a step. Needs Linux."""

import argparse
import os

from harness import Harness
from peers import IMPLEMENTATIONS
from workloads import WORKLOADS_BY_NAME

DEFAULT_NAMES = [
    "chainrule",
    "JAX",
    "PyTorch",
    "chainrule mixed",
    "JAX bfloat16",
    "PyTorch bfloat16",
]


def measure_microseconds(names, workloads, cores, round_count, round_seconds):
    """Return the microseconds of a step on ``cores``, by (workload name, implementation name)."""
    os.sched_setaffinity(0, cores)  # the harness gives its workers the cores of this process
    results = {}
    with Harness(names) as harness:
        for workload in workloads:
            harness.prepare_workload(workload)
            epoch_seconds = harness.measure_seconds("train", None, round_count, round_seconds)
            for name, seconds in epoch_seconds.items():
                results[workload.name, name] = seconds / workload.step_count * 1e6
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=DEFAULT_NAMES, choices=IMPLEMENTATIONS, metavar="LIBRARY"
    )
    parser.add_argument(
        "--workloads", nargs="+", default=[*WORKLOADS_BY_NAME], choices=WORKLOADS_BY_NAME
    )
    parser.add_argument("--cores", nargs="+", type=int, default=[1, 2, 4, 8, 16])
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=0.1, help="the duration of a round")
    parser.add_argument("--quick", action="store_true", help="a smoke run")
    options = parser.parse_args()
    workloads = [WORKLOADS_BY_NAME[name] for name in options.workloads]
    if options.quick:
        vars(options).update(only=["chainrule"], cores=[1], rounds=1, seconds=0.01)
        workloads = [workloads[0].shorten()]

    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    cores = sorted(os.sched_getaffinity(0))
    print(f"| Cores | Library | {' | '.join(workload.name for workload in workloads)} |")
    print("|--:|---" + "|--:" * len(workloads) + "|")
    for core_count in options.cores:
        if core_count > len(cores):
            continue
        results = measure_microseconds(
            options.only, workloads, cores[:core_count], options.rounds, options.seconds
        )
        for name in options.only:
            cells = [f"{results[workload.name, name]:,.1f}" for workload in workloads]
            print(f"| {core_count} | {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
