"""The prediction speed of a default `TabularClassifier` on a pandas frame, beside CatBoost's.

    python benchmarks/tables_prediction.py --data DATA

Both are fitted on the first 8,000 rows of a table, and predict on one thread, in alternation.
"""

import argparse
import statistics
import timeit
import warnings
from functools import partial
from pathlib import Path

from sklearn.datasets import load_iris
from tables import BaggedCatBoost, iterate_tables

from chainrule import TabularClassifier

TRAINING_ROW_COUNT = 8000


def measure_seconds(calls, round_count):
    """Return the median seconds of each call."""
    rounds = [[timeit.timeit(call, number=1) for call in calls] for _ in range(round_count)]
    return [statistics.median(durations) for durations in zip(*rounds, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, help="the directory that holds tables/")
    parser.add_argument("--table", default="adult", help="a classification table")
    parser.add_argument("--effort", default="default")
    parser.add_argument("--quick", action="store_true", help="a smoke run, without CatBoost")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if arguments.quick:
        X, y = load_iris(return_X_y=True, as_frame=True)
        arguments.effort = "fast"
    elif arguments.data is None:
        parser.error("--data is required without --quick")
    else:
        [(_, _, X, y)] = iterate_tables(arguments.data / "tables", [arguments.table])
    training = X[:TRAINING_ROW_COUNT], y[:TRAINING_ROW_COUNT]
    model = TabularClassifier(effort=arguments.effort).fit(*training).set_params(n_threads=1)
    predictors = {f"chainrule, {len(model.members_)} members": (model.predict_proba, X)}
    if not arguments.quick:
        catboost = BaggedCatBoost(is_regression=False, is_bagged=False).fit(*training)
        predict = partial(catboost.models[0].predict_proba, thread_count=1)
        predictors["CatBoost"] = predict, catboost.convert_text(X)

    row_calls = [partial(predict, frame[:1]) for predict, frame in predictors.values()]
    table_calls = [partial(predict, frame) for predict, frame in predictors.values()]
    print("| Model | One row, ms | Rows a second |\n| --- | --: | --: |")
    for name, row_seconds, table_seconds in zip(
        predictors, measure_seconds(row_calls, 1000), measure_seconds(table_calls, 5), strict=True
    ):
        print(f"| {name} | {1000 * row_seconds:.2f} | {len(X) / table_seconds:,.0f} |")


if __name__ == "__main__":
    main()
