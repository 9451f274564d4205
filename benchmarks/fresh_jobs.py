"""Times training and prediction on workloads generated from a seed, against the fastest peer."""

import argparse
from statistics import geometric_mean

from harness import Harness, compute_speedup
from workloads import Workload, generate_workloads

from chainrule import DivergenceError

# torch.compile takes half a minute for each workload, so it is timed only on request.
DEFAULT_NAMES = ["chainrule", "JAX", "PyTorch", "scikit-learn", "ONNX Runtime"]


def describe_workload(workload):
    """Return the table cells that identify ``workload``."""
    settings = [workload.activation, workload.loss, workload.optimizer, workload.dtype]
    if workload.dropout:
        settings.append("dropout")
    sizes = "-".join(map(str, workload.sizes))
    return [workload.name, sizes, str(workload.batch_size), ", ".join(settings)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, nargs="+", default=range(30), help="workload indices")
    parser.add_argument("--only", nargs="+", default=DEFAULT_NAMES, metavar="LIBRARY")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.1, help="duration of each round")
    parser.add_argument("--quick", action="store_true", help="smoke run")
    options = parser.parse_args()
    generated_workloads = generate_workloads(options.seed)
    workloads = [generated_workloads[index] for index in options.jobs]
    if options.quick:
        workloads = [Workload("quick", (5, 8, 3), 16, 32)]
        vars(options).update(only=["chainrule", "scikit-learn"], seconds=0.01)

    speedups = {"train": [], "predict": []}
    print("| Job | Layers | Batch | Settings | Step, µs | Speedup | Prediction, µs | Speedup |")
    print("|--:|---|--:|---|--:|---|--:|---|")
    with Harness(options.only) as harness:
        for workload in workloads:
            harness.prepare_workload(workload)
            cells = describe_workload(workload)
            for task, batch_count in ("train", workload.step_count), ("predict", 1):
                try:
                    seconds = harness.measure_seconds(
                        task, workload.batch_size, options.rounds, options.seconds
                    )
                except DivergenceError:
                    cells.append("diverged, so not timed")
                    break
                peer, speedup = compute_speedup(seconds)
                speedups[task].append(speedup)
                cells.append(f"{seconds['chainrule'] / batch_count * 1e6:,.0f}")
                cells.append(f"{speedup:.2f}x {peer}")
            print(f"| {' | '.join(cells)} |", flush=True)
    for task, values in speedups.items():
        print(
            f"{task}: geometric mean {geometric_mean(values):.2f}x, minimum {min(values):.2f}x, "
            f"{sum(value < 0.95 for value in values)} of {len(values)} below 0.95x"
        )


if __name__ == "__main__":
    main()
