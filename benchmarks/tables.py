"""The accuracy and CPU time of the tabular estimators on public tables, beside CatBoost's.

    python benchmarks/tables.py --data DATA --suite tabarena --efforts fast default best
    python benchmarks/tables.py --data DATA --suite tables

DATA/SUITE/index.json lists the tables, and DATA/SUITE/peers.csv has CatBoost's errors on the same
splits; ``--catboost`` measures them again. Each fit uses one thread. Its CPU time includes the
prediction and, in the first fit, the compilation. docs/benchmarks/tables.md gives the protocols.
"""

import argparse
import json
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets, metrics
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

from chainrule import TabularClassifier, TabularRegressor

COVERAGE = 0.9
MIN_COVERAGE_TABLE_ROWS = 2000


class BaggedCatBoost:
    """The mean of 8 early-stopped fold models, as in TabArena; or CatBoost's defaults."""

    def __init__(self, is_regression, is_bagged):
        self.is_regression = is_regression
        self.is_bagged = is_bagged

    def fit(self, X, y):
        from catboost import CatBoostClassifier, CatBoostRegressor

        model_class = CatBoostRegressor if self.is_regression else CatBoostClassifier
        X = self.convert_text(X)
        options = {"thread_count": 1, "verbose": 0, "allow_writing_files": False}
        options["cat_features"] = list(X.select_dtypes(exclude="number"))
        if not self.is_bagged:
            self.models = [model_class(**options).fit(X, y)]
            return self
        options |= {"iterations": 3000, "learning_rate": 0.05, "early_stopping_rounds": 100}
        if not self.is_regression and y.max() > 1:
            options["one_hot_max_size"] = 16
        splitter_class = KFold if self.is_regression else StratifiedKFold
        self.models = [
            model_class(**options).fit(X.iloc[train], y[train], eval_set=(X.iloc[test], y[test]))
            for train, test in splitter_class(8, shuffle=True, random_state=0).split(X, y)
        ]
        return self

    def convert_text(self, X):
        text_columns = X.select_dtypes(exclude="number").columns
        return X.assign(**{name: X[name].fillna("missing").astype(str) for name in text_columns})

    def predict(self, X):
        return np.mean([model.predict(self.convert_text(X)) for model in self.models], axis=0)

    def predict_proba(self, X):
        return np.mean([model.predict_proba(self.convert_text(X)) for model in self.models], axis=0)


def iterate_splits(suite, y, is_regression, seed):
    """Yield (train, test) row indices."""
    if suite == "tabarena":
        splitter = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=seed)
        yield from list(splitter.split(y, y))[: 3 if len(y) <= 2500 else 1]
    else:
        order = np.random.default_rng(seed).permutation(len(y))
        train_count = min(len(y) * 3 // 4, 8000)
        yield order[:train_count], order[train_count : train_count + 10_000]


def compute_coverage_by_fifth(model, X, y):
    """Return the fraction of rows inside their interval, in each fifth of the predicted values."""
    lower, upper = model.predict_interval(X, COVERAGE).T
    is_covered = ((lower <= y) & (y <= upper))[model.predict(X).argsort()]
    return [float(fifth.mean()) for fifth in np.array_split(is_covered, 5)]


def measure_split(model, suite, task, X, y, train, test):
    start_time = time.process_time()
    model.fit(X.iloc[train], y[train])
    if task == "regression":
        error = metrics.root_mean_squared_error(y[test], model.predict(X.iloc[test]))
        loss = error
    else:
        probabilities = model.predict_proba(X.iloc[test])
        error = loss = metrics.log_loss(y[test], probabilities, labels=np.unique(y))
        if task == "binary" and suite == "tabarena":
            error = 1 - metrics.roc_auc_score(y[test], probabilities[:, 1])
    result = {"error": error, "loss": loss, "seconds": time.process_time() - start_time}
    result["oof_loss"] = getattr(model, "oof_loss_", np.nan)
    if hasattr(model, "predict_interval") and len(y) > MIN_COVERAGE_TABLE_ROWS:
        result["coverage"] = compute_coverage_by_fifth(model, X.iloc[test], y[test])
    return result


def measure_table(model_name, suite, task, X, y, seed):
    """Return the means over the splits of one table."""
    is_regression = task == "regression"
    y = y.to_numpy(float) if is_regression else np.unique(y, return_inverse=True)[1]
    results = []
    for train, test in iterate_splits(suite, y, is_regression, seed):
        if model_name == "catboost":
            model = BaggedCatBoost(is_regression, is_bagged=suite == "tabarena")
        else:
            model_class = TabularRegressor if is_regression else TabularClassifier
            model = model_class(effort=model_name, n_threads=1)
        results.append(measure_split(model, suite, task, X, y, train, test))
    means = {key: np.mean([result[key] for result in results], axis=0) for key in results[0]}
    portfolio = getattr(model, "portfolio_", [])
    return means | {"weights": {entry["name"]: entry["weight"] for entry in portfolio}}


def read_catboost_errors(directory, suite):
    peers = pd.read_csv(directory / "peers.csv")
    if suite == "tabarena":
        return dict(zip(peers["table"], peers["catboost_bag_error"], strict=True))
    peers = peers[peers["model"] == "catboost"]
    return dict(zip(peers["table"], peers["loss"], strict=True))


def iterate_tables(directory, names):
    """Yield the name, the task, X and y of each table."""
    for entry in json.loads((directory / "index.json").read_text()):
        if not names or entry["name"] in names:
            X = pd.read_csv(directory / entry["file"])
            y = X.pop(entry["target"])
            yield entry["name"], entry["task"], X, y


def format_row(name, ratio, result):
    coverage = " ".join(f"{fraction:.0%}" for fraction in result.get("coverage", []))
    weights = ", ".join(f"{key} {value:.2f}" for key, value in result["weights"].items() if value)
    oof_ratio = result["oof_loss"] / result["loss"]
    return (
        f"| {name} | {result['error']:.5g} | {ratio:.3f} | {result['seconds']:.1f} "
        f"| {oof_ratio:.2f} | {coverage} | {weights} |"
    )


def report_model(model_name, suite, tables, catboost_errors, seed):
    print(f"\n{model_name}\n")
    print("| Table | Error | Ratio | CPU s | Out-of-fold loss / test loss | Coverage | Weights |")
    print("| --- | --: | --: | --: | --: | --- | --- |")
    ratios = []
    total_seconds = 0.0
    for name, task, X, y in tables:
        result = measure_table(model_name, suite, task, X, y, seed)
        if model_name == "catboost" or name not in catboost_errors:
            catboost_errors[name] = result["error"]
        ratios.append(result["error"] / catboost_errors[name])
        total_seconds += result["seconds"]
        print(format_row(name, ratios[-1], result), flush=True)
    print(
        f"\nGeometric mean {statistics.geometric_mean(ratios):.3f}, "
        f"median {statistics.median(ratios):.3f}, worst {max(ratios):.3f}, "
        f"{total_seconds:.1f} CPU seconds."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, help="the directory that holds tabarena/ and tables/")
    parser.add_argument("--suite", choices=["tabarena", "tables"], default="tabarena")
    parser.add_argument("--efforts", nargs="*", default=["default"])
    parser.add_argument("--tables", nargs="+", help="by default, all")
    parser.add_argument("--catboost", action="store_true", help="measure CatBoost too")
    parser.add_argument("--seed", type=int, default=0, help="of the splits; peers.csv is for 0")
    parser.add_argument("--quick", action="store_true", help="a smoke run on a built-in table")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if arguments.quick:
        X, y = datasets.load_diabetes(return_X_y=True, as_frame=True)
        report_model("fast", "tables", [("diabetes", "regression", X, y)], {}, arguments.seed)
        return
    if arguments.data is None:
        parser.error("--data is required without --quick")
    directory = arguments.data / arguments.suite
    catboost_errors = {} if arguments.catboost else read_catboost_errors(directory, arguments.suite)
    model_names = ["catboost", *arguments.efforts] if arguments.catboost else arguments.efforts
    for model_name in model_names:
        tables = iterate_tables(directory, arguments.tables)
        report_model(model_name, arguments.suite, tables, catboost_errors, arguments.seed)


if __name__ == "__main__":
    main()
