"""Times training with skip connections and normalization beside the peers, and prints a table."""

import argparse
from dataclasses import replace

from harness import Harness, compute_speedup
from workloads import WORKLOADS_BY_NAME

DEFAULT = WORKLOADS_BY_NAME["default"]
TWO_LAYERS = replace(DEFAULT, sizes=(20, 100, 100, 3))
TABLE = WORKLOADS_BY_NAME["table"]
WORKLOADS = [
    replace(DEFAULT, normalization="layer"),
    replace(DEFAULT, normalization="rms"),
    replace(TWO_LAYERS, residual=True),
    replace(TWO_LAYERS, residual=True, normalization="layer"),
    replace(TABLE, residual=True),
    replace(TABLE, residual=True, normalization="layer"),
    replace(TABLE, residual=True, normalization="rms"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["chainrule", "JAX", "PyTorch"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.2, help="duration of each round")
    parser.add_argument("--quick", action="store_true", help="smoke run")
    options = parser.parse_args()
    workloads = WORKLOADS
    if options.quick:
        vars(options).update(only=["chainrule"], rounds=1, seconds=0.01)
        workloads = [WORKLOADS[3].shorten()]
    print("Microseconds per step:\n")
    print(f"| Layers | Batch | Options | {' | '.join(options.only)} | Speedup |")
    print("|---|--:|---" + "|--:" * (len(options.only) + 1) + "|")
    with Harness(options.only) as harness:
        for workload in workloads:
            harness.prepare_workload(workload)
            seconds = harness.measure_seconds("train", None, options.rounds, options.seconds)
            features = ["residual" if workload.residual else None, workload.normalization]
            cells = [
                "-".join(map(str, workload.sizes)),
                str(workload.batch_size),
                ", ".join(filter(None, features)),
                *(f"{seconds[name] / workload.step_count * 1e6:,.0f}" for name in options.only),
                f"{compute_speedup(seconds)[1]:.2f}x" if len(seconds) > 1 else "",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
