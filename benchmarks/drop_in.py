"""Time the same calls on scikit-learn's MLPClassifier and on chainrule's, and print a table."""

import os

# These slow NumPy's matmuls on some machines, which would favor chainrule.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import argparse
import importlib
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV

MODULE_NAMES = "sklearn.neural_network", "chainrule"
PAUSE_SECONDS = 0.15  # lets the other library's threads stop spinning

NEW_PROCESS_SCRIPT = """
import warnings
from sklearn.datasets import load_{dataset_name}
from {module_name} import MLPClassifier
warnings.simplefilter("ignore")
MLPClassifier(random_state=0).fit(*load_{dataset_name}(return_X_y=True))
"""


class Case(NamedTuple):
    title: str
    prepare_call: Callable  # from the estimator class and a dtype, returns the call to time
    repeat_count: int = 1


def load_data(dtype):
    X, y = load_digits(return_X_y=True)
    return X.astype(dtype), y


def prepare_fit(estimator_class, dtype, **parameters):
    X, y = load_data(dtype)
    return lambda: estimator_class(random_state=0, **parameters).fit(X, y)


def prepare_partial_fit(estimator_class, dtype):
    X, y = load_data(dtype)
    model = estimator_class(random_state=0).partial_fit(X[:32], y[:32], classes=np.arange(10))
    return partial(model.partial_fit, X[:32], y[:32])


def prepare_prediction(estimator_class, dtype, row_count):
    X, y = load_data(dtype)
    model = estimator_class(max_iter=5, random_state=0).fit(X, y)
    row_indices = np.random.default_rng(0).integers(len(X), size=row_count)
    return partial(model.predict_proba, X[row_indices])


def prepare_sparse_epoch(estimator_class, dtype):
    rng = np.random.default_rng(0)
    X = sparse.random_array((10_000, 50_000), density=0.002, dtype=dtype, rng=rng).tocsr()
    y = rng.integers(20, size=10_000)
    return lambda: estimator_class(max_iter=1, random_state=0).fit(X, y)


def prepare_grid_search(estimator_class, dtype):
    X, y = load_data(dtype)
    grid = {"alpha": [1e-4, 1e-2], "hidden_layer_sizes": [(50,), (100,)]}
    return lambda: GridSearchCV(estimator_class(random_state=0), grid, cv=3, n_jobs=2).fit(X, y)


CASES = {
    "fit": Case("fit, digits, defaults", prepare_fit),
    "lbfgs": Case("fit, digits, lbfgs", partial(prepare_fit, solver="lbfgs")),
    "early_stopping": Case(
        "fit, digits, early stopping", partial(prepare_fit, early_stopping=True)
    ),
    "partial_fit": Case("partial_fit, 32 rows", prepare_partial_fit, 100),
    "one_row": Case("predict_proba, 1 row", partial(prepare_prediction, row_count=1), 500),
    "many_rows": Case(
        "predict_proba, 100,000 rows", partial(prepare_prediction, row_count=100_000), 2
    ),
    "sparse": Case("one epoch, sparse 10,000 × 50,000", prepare_sparse_epoch),
    "grid_search": Case("grid search, 4 settings × 3 folds, n_jobs=2", prepare_grid_search),
}


def measure_seconds(calls, round_count, repeat_count=1):
    """Return the median seconds of each call, over interleaved rounds after a warm-up round."""
    durations = [[] for _ in calls]
    for _ in range(round_count + 1):
        for call_durations, call in zip(durations, calls, strict=True):
            time.sleep(PAUSE_SECONDS)
            start_time = time.perf_counter()
            for _ in range(repeat_count):
                call()
            call_durations.append((time.perf_counter() - start_time) / repeat_count)
    return [median(call_durations[1:]) for call_durations in durations]


def print_row(title, dtype, sklearn_seconds, chainrule_seconds):
    cells = [
        f"{float(f'{seconds * 1e3:.3g}'):,g}" for seconds in (sklearn_seconds, chainrule_seconds)
    ]
    speedup = sklearn_seconds / chainrule_seconds
    print(f"| {title} | {dtype} | {' | '.join(cells)} | {speedup:.1f}x |", flush=True)


def measure_new_processes(round_count):
    """Time a whole process. Python's bytecode is cached, as after an ordinary install."""
    with tempfile.TemporaryDirectory() as cache_directory:
        environment = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache_directory}
        run = partial(subprocess.run, env=os.environ | environment, check=True)
        for dataset_name in "iris", "digits":
            scripts = [
                NEW_PROCESS_SCRIPT.format(module_name=name, dataset_name=dataset_name)
                for name in MODULE_NAMES
            ]
            calls = [partial(run, [sys.executable, "-c", script]) for script in scripts]
            title = f"new process: import and fit, {dataset_name}"
            print_row(title, "float64", *measure_seconds(calls, round_count))


def main():
    case_names = [*CASES, "new_process"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=case_names, choices=case_names)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few seconds")
    options = parser.parse_args()
    if options.quick:
        options.only = ["partial_fit", "one_row"]
        options.rounds = 1
    warnings.simplefilter("ignore")
    os.environ["PYTHONWARNINGS"] = "ignore"  # for the grid search's workers
    classes = [importlib.import_module(name).MLPClassifier for name in MODULE_NAMES]
    print("| Call | dtype | scikit-learn, ms | chainrule, ms | Speedup |\n|---|---|--:|--:|--:|")
    for name in options.only:
        if name == "new_process":
            measure_new_processes(options.rounds)
            continue
        case = CASES[name]
        for dtype in "float64", "float32":
            calls = [case.prepare_call(estimator_class, dtype) for estimator_class in classes]
            print_row(case.title, dtype, *measure_seconds(calls, options.rounds, case.repeat_count))


if __name__ == "__main__":
    main()
