"""Times the six standard workloads through each library's public interface, and prints a table."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from harness import Harness, compute_speedup
from peak import measure_peak_flops
from peers import IMPLEMENTATIONS
from workloads import WORKLOADS_BY_NAME

DEFAULT_NAMES = ["chainrule", "JAX", "PyTorch", "PyTorch compiled", "scikit-learn"]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=DEFAULT_NAMES, choices=IMPLEMENTATIONS, metavar="LIBRARY"
    )
    parser.add_argument(
        "--workloads", nargs="*", default=[*WORKLOADS_BY_NAME], choices=WORKLOADS_BY_NAME
    )
    parser.add_argument("--mnist", type=Path, help="also train on the MNIST in this directory")
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--seconds", type=float, default=0.1, help="duration of each round")
    parser.add_argument("--json", type=Path, help="also write the microseconds to this file")
    parser.add_argument("--quick", action="store_true", help="smoke run")
    options = parser.parse_args()
    if options.quick:
        vars(options).update(
            only=["chainrule", "scikit-learn"], workloads=["tiny"], rounds=1, seconds=0.01
        )
    return options


def main():
    options = parse_options()
    workloads = [WORKLOADS_BY_NAME[name] for name in options.workloads]
    if options.quick:
        workloads = [workload.shorten() for workload in workloads]
    if options.mnist:
        mnist = WORKLOADS_BY_NAME["mnist"]
        workloads.append(replace(mnist, name="real mnist", mnist_directory=options.mnist))
    own_names = [name for name in options.only if name.startswith("chainrule")]
    compared_names = own_names if own_names != options.only else []

    peak_flops = measure_peak_flops(options.quick)
    print(f"Peak: {peak_flops / 1e9:.0f} GFLOP/s in float32. Microseconds per step:\n")
    headers = [*options.only, *(f"Speedup of {name}" for name in compared_names)]
    print(f"| Workload | {' | '.join(headers)} | Fraction of peak |")
    print("|---" + "|--:" * (len(headers) + 1) + "|")
    results = {}
    with Harness(options.only) as harness:
        for workload in workloads:
            harness.prepare_workload(workload)
            seconds = harness.measure_seconds("train", None, options.rounds, options.seconds)
            times = {name: seconds[name] / workload.step_count * 1e6 for name in options.only}
            results[workload.name] = times
            cells = [f"{time:.1f}" if time < 100 else f"{time:,.0f}" for time in times.values()]
            cells += [f"{compute_speedup(times, name)[1]:.2f}x" for name in compared_names]
            peak_fraction = workload.flop_count / peak_flops / times[options.only[0]] * 1e6
            print(f"| {workload.name} | {' | '.join(cells)} | {peak_fraction:.0%} |", flush=True)

    standard_results = [results[name] for name in options.workloads]
    for own_name in compared_names if standard_results else []:
        mean = geometric_mean(compute_speedup(times, own_name)[1] for times in standard_results)
        print(f"\nGeometric mean of {own_name}: {mean:.2f}x the fastest peer")
        for peer in options.only:
            if peer not in own_names:
                mean = geometric_mean(times[peer] / times[own_name] for times in standard_results)
                print(f"  {mean:.1f}x {peer}")
    if options.json:
        options.json.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
