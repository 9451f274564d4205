"""The fit time, memory and prediction speed of `TabularRegressor` on a large synthetic table.

    python benchmarks/tables_scale.py --rows 1000000 --columns 50
    python benchmarks/tables_scale.py --rows 1000000 --columns 10 --categories 100000

The peak memory is that of the process, with the frame and the libraries. Needs Linux or macOS.
"""

import argparse
import resource
import statistics
import sys
import time
import timeit

import numpy as np
import pandas as pd

from chainrule import TabularRegressor

NOISE_DEVIATION = 0.5


def make_table(row_count, column_count, category_count, seed):
    """Return a frame and a target with smooth terms, a product, a step, skew and missing values."""
    rng = np.random.default_rng(seed)
    numeric_count = column_count - 1 if category_count else column_count
    columns = {f"x{index}": rng.normal(size=row_count) for index in range(numeric_count)}
    skewed, first_factor, second_factor, stepped, *others = columns.values()
    y = np.sin(2 * skewed) + first_factor * second_factor + (stepped > 0.5)
    y += sum(0.1 * column for column in others[:20])
    np.exp(2 * skewed, out=skewed)
    if others:
        others[-1][rng.random(row_count) < 0.05] = np.nan
    if category_count:
        codes = rng.integers(category_count, size=row_count)
        labels = [f"shop {index}" for index in range(category_count)]
        columns["shop"] = pd.Categorical.from_codes(codes, labels)
        y += np.random.default_rng(0).normal(0, 0.5, category_count)[codes]
    return pd.DataFrame(columns, copy=False), y + rng.normal(0, NOISE_DEVIATION, row_count)


def get_peak_megabytes():
    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes / 1e6


def time_prediction(model, X, repeat_count):
    """Return the median seconds of ``model.predict(X)``."""
    return statistics.median(timeit.repeat(lambda: model.predict(X), number=1, repeat=repeat_count))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50, help="at least 5")
    parser.add_argument("--categories", type=int, default=0, help="in one of the columns")
    parser.add_argument("--effort", default="default")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--time-limit", type=float)
    parser.add_argument("--quick", action="store_true", help="a smoke run on a small table")
    arguments = parser.parse_args()
    if arguments.quick:
        vars(arguments).update(rows=150, columns=5, effort="fast")
    X, y = make_table(arguments.rows, arguments.columns, arguments.categories, seed=1)
    model = TabularRegressor(
        effort=arguments.effort, n_threads=arguments.threads, time_limit=arguments.time_limit
    )
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    model.fit(X, y)
    results = {
        "Fit, s": f"{time.perf_counter() - start_time:.1f}",
        "Fit, CPU s": f"{time.process_time() - start_cpu_time:.1f}",
        "Peak, MB": f"{get_peak_megabytes():.0f}",
        "Frame, MB": f"{X.memory_usage(deep=True).sum() / 1e6:.0f}",
    }
    X, y = make_table(min(arguments.rows, 100_000), arguments.columns, arguments.categories, seed=2)
    results |= {
        f"RMSE (noise {NOISE_DEVIATION})": f"{np.sqrt(np.mean((model.predict(X) - y) ** 2)):.3f}",
        "Predicted rows/s": f"{len(y) / time_prediction(model, X, 3):,.0f}",
        "One row, ms": f"{1000 * time_prediction(model, X[:1], 200):.2f}",
    }
    for cells in results, ["--:"] * len(results), results.values():
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
