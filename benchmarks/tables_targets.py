"""The tabular estimators on free text, counts and claims, beside the usual tool for each.

    python benchmarks/tables_targets.py

The text is real: the docstrings of the installed SciPy, labeled with their subpackage. The counts
and claims are simulated insurance policies. Each model has its default settings and one thread.
"""

import argparse
import ast
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from sklearn import metrics
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from chainrule import TabularClassifier, TabularRegressor

SUBPACKAGES = ["interpolate", "linalg", "optimize", "signal", "sparse", "spatial", "stats"]
TWEEDIE_POWERS = {"poisson": 1.0, "tweedie": 1.5}


def load_docstrings(subpackages):
    """Return the distinct first paragraphs of docstrings, and the subpackage of each."""
    labels_by_text = {}
    for name in subpackages:
        for path in sorted((Path(scipy.__file__).parent / name).rglob("*.py")):
            if "tests" in path.parts:
                continue
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    paragraph = (ast.get_docstring(node) or "").partition("\n\n")[0]
                    if len(paragraph.split()) >= 4:
                        labels_by_text[paragraph] = name
    return pd.DataFrame({"text": list(labels_by_text)}), np.array(list(labels_by_text.values()))


def simulate_policies(row_count, seed):
    """Return features, exposures, claim counts and claim amounts, with interactions and a step."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 85, row_count),
            "power": rng.gamma(6, 15, row_count),
            "density": rng.lognormal(6, 1.5, row_count),
            "vehicle_age": rng.poisson(7, row_count),
            "region": pd.Categorical(rng.integers(20, size=row_count)),
            "color": pd.Categorical(rng.integers(8, size=row_count)),
        }
    )
    region_effects = np.random.default_rng(0).normal(0, 0.25, 20)[X.region.cat.codes]
    log_rates = -3 + 1.2 * np.exp((18 - X.age) / 8) + 0.12 * np.log(X.density) + region_effects
    log_rates += 0.006 * (X.power - 90) * (X.age < 35) - 0.4 * (X.vehicle_age > 10)
    exposures = rng.uniform(0.1, 1, row_count)
    counts = rng.poisson(np.exp(log_rates) * exposures)
    return X, exposures, counts, rng.gamma(1.5 * counts, 800 * np.exp(X.power / 200))


def fit_and_time(model, *arguments):
    start_time = time.process_time()
    model.fit(*arguments)
    return time.process_time() - start_time


def compare_on_text(subpackages, effort):
    X, X_test, y, y_test = train_test_split(*load_docstrings(subpackages), random_state=0)
    print(f"\nText: {len(y):,} training rows, {len(subpackages)} classes\n")
    print("| Model | Accuracy | Log-loss | CPU s |\n| --- | --: | --: | --: |")
    tuned = GridSearchCV(LogisticRegression(), {"C": [1, 10, 100]}, scoring="neg_log_loss", cv=3)
    contestants = {
        "chainrule": (TabularClassifier(effort=effort, n_threads=1), ["text"]),
        "TF-IDF, logistic regression": (
            make_pipeline(TfidfVectorizer(), LogisticRegression()),
            "text",
        ),
        "The same, with C tuned": (make_pipeline(TfidfVectorizer(), tuned), "text"),
    }
    for name, (model, columns) in contestants.items():
        seconds = fit_and_time(model, X[columns], y)
        accuracy = metrics.accuracy_score(y_test, model.predict(X_test[columns]))
        loss = metrics.log_loss(y_test, model.predict_proba(X_test[columns]))
        print(f"| {name} | {accuracy:.3f} | {loss:.3f} | {seconds:.1f} |")


def compare_on_policies(row_count, effort, include_lightgbm):
    X, exposures, counts, amounts = simulate_policies(row_count, seed=1)
    X_test, test_exposures, test_counts, test_amounts = simulate_policies(5 * row_count, seed=2)
    print(f"\nPolicies: {row_count:,} training rows, with the exposure as the weight\n")
    print("| Loss | Model | Deviance explained | Predicted / actual training total | CPU s |")
    print("| --- | --- | --: | --: | --: |")
    totals = {"poisson": (counts, test_counts), "tweedie": (amounts, test_amounts)}
    for loss, (train_totals, test_totals) in totals.items():
        models = {"chainrule": TabularRegressor(loss=loss, effort=effort, n_threads=1)}
        if include_lightgbm:
            from lightgbm import LGBMRegressor

            models["LightGBM"] = LGBMRegressor(objective=loss, n_jobs=1, verbose=-1)
            models["LightGBM, 4 leaves"] = LGBMRegressor(
                objective=loss, num_leaves=4, n_jobs=1, verbose=-1
            )
        for name, model in models.items():
            seconds = fit_and_time(model, X, train_totals / exposures, exposures)
            predictions = model.predict(X_test)
            score = metrics.d2_tweedie_score(
                test_totals / test_exposures,
                predictions,
                sample_weight=test_exposures,
                power=TWEEDIE_POWERS[loss],
            )
            balance = (
                np.average(predictions, weights=test_exposures)
                * exposures.sum()
                / train_totals.sum()
            )
            print(f"| {loss} | {name} | {score:.2%} | {balance:.3f} | {seconds:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--policies", type=int, default=10_000, help="the number of training rows")
    parser.add_argument("--quick", action="store_true", help="a smoke run without LightGBM")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if arguments.quick:
        compare_on_text(["cluster", "fft"], "fast")
        compare_on_policies(150, "fast", include_lightgbm=False)
    else:
        compare_on_text(SUBPACKAGES, "default")
        compare_on_policies(arguments.policies, "default", include_lightgbm=True)


if __name__ == "__main__":
    main()
