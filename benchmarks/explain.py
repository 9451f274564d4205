"""Measure the time of `diagnose` and of rendering the walkthrough page."""

import argparse
import runpy
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

import chainrule

LEARNERS_DIRECTORY = Path(__file__).parents[1] / "tests/explain/diagnosis/learners"
CORRECT_CODE = {
    "stanford": ["backprop_in_loop", "backprop_unrolled"],
    "specialization": ["L_model_backward", "backward_propagation_with_regularization"],
    "nielsen": ["Network"],
    "cs231n": ["TwoLayerNet"],
    "tutorials": ["backprop_with_mish"],
}
# The layer sizes and the number of rows.
PAGES = [([2, 3, 2], 4), ([64, 25, 10], 1797), ([400, 25, 10], 5000), ([784, 512, 512, 10], 10000)]


def measure_median_seconds(function, repeat_count):
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def load_diagnosis_cases():
    """Return the code to diagnose, by a name for the printed table."""
    cases = {}
    for module_name, names in CORRECT_CODE.items():
        namespace = runpy.run_path(str(LEARNERS_DIRECTORY / f"{module_name}.py"))
        cases |= {f"{module_name}.{name}": namespace[name] for name in names}
    backprop = cases["stanford.backprop_in_loop"]

    def flip_sign(thetas, X, Y, lam):
        cost, gradients = backprop(thetas, X, Y, lam)
        return cost, [-gradient for gradient in gradients]

    def transpose_gradients(thetas, X, Y, lam):
        cost, gradients = backprop(thetas, X, Y, lam)
        return cost, [gradient.T for gradient in gradients]

    return cases | {"a flipped sign": flip_sign, "no layout fits": transpose_gradients}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="run a smoke test")
    is_quick = parser.parse_args().quick
    repeat_count = 1 if is_quick else 3
    case_limit = 1 if is_quick else None

    for name, code in list(load_diagnosis_cases().items())[:case_limit]:
        seconds = measure_median_seconds(partial(chainrule.diagnose, code), repeat_count)
        print(f"diagnose, {name}: {seconds:.2f} s")
    rng = np.random.default_rng(0)
    for sizes, row_count in PAGES[:case_limit]:
        X = rng.normal(size=(row_count, sizes[0]))
        y = rng.integers(sizes[-1], size=row_count)
        trace = chainrule.Network(sizes, l2=1).backprop(X, y)
        kilobytes = len(trace.to_html().encode()) / 1000
        seconds = measure_median_seconds(trace.to_html, repeat_count)
        print(f"page, {sizes} on {row_count} rows: {seconds:.2f} s, {kilobytes:.0f} kB")


if __name__ == "__main__":
    main()
