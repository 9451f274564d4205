"""Compares the accuracy of mixed precision with that of float32, as means over several seeds."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from workloads import load_mnist

from chainrule import Network

PRECISIONS = "float32", "mixed"


def measure_mnist_accuracy(directory, precision, seed):
    X, y = load_mnist(directory, "train")
    test_X, test_y = load_mnist(directory, "t10k")
    network = Network([784, 256, 256, 10], precision=precision, seed=seed)
    network.fit(X, y, epochs=8, batch_size=128, schedule="cosine", progress=False)
    return 100 * np.mean(network.predict(test_X).argmax(axis=1) == test_y)


def generate_heavy_tailed_data(row_count, decade_count):
    """Return Student-t inputs with scales over ``decade_count`` decades, and noisy targets."""
    rng = np.random.default_rng(0)
    standardized = rng.standard_t(3, (row_count, 96))
    hidden = np.tanh(standardized @ rng.normal(0, 0.1, (96, 16)))
    y = hidden @ rng.normal(0, 0.4, 16) + rng.normal(0, 0.3, row_count)
    return standardized * np.logspace(-decade_count / 2, decade_count / 2, 96), y


def measure_regression_loss(row_count, decade_count, precision, seed):
    X, y = generate_heavy_tailed_data(row_count, decade_count)
    split = row_count * 3 // 4
    network = Network([96, 128, 128, 1], "elu", "huber", precision=precision, seed=seed)
    network.fit(X[:split], y[:split], epochs=15, batch_size=128, schedule="cosine", progress=False)
    return network.cost(X[split:], y[split:])


def print_comparison(label, measure, seed_count):
    cells = []
    for precision in PRECISIONS:
        values = [measure(precision, seed) for seed in range(seed_count)]
        cells.append(f"{np.mean(values):.4g} ± {np.std(values):.2g}")
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mnist", type=Path, help="the directory of MNIST's gzipped IDX files")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--quick", action="store_true", help="smoke run")
    options = parser.parse_args()
    row_count = 400 if options.quick else 40_000
    print(f"| Task | {' | '.join(PRECISIONS)} |\n|---|--:|--:|")
    if options.mnist:
        measure = partial(measure_mnist_accuracy, options.mnist)
        print_comparison("MNIST test accuracy, %", measure, options.seeds)
    for decade_count in 2, 4, 6:
        label = f"Regression test loss, input scales over {decade_count} decades"
        measure = partial(measure_regression_loss, row_count, decade_count)
        print_comparison(label, measure, options.seeds)


if __name__ == "__main__":
    main()
