"""Measure the cost of a report and of an ONNX export, and ONNX Runtime's agreement and speed.

python benchmarks/report_and_onnx.py --data DIRECTORY [--tables adult letter]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl

import chainrule


def time_call(function, repeat_count=1):
    """Return the result of ``function()`` and its shortest duration in seconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return result, min(durations)


def measure_table(X, y, is_classification, effort):
    """Fit on one thread. Return the formatted figures, by column header."""
    estimator_class = (
        chainrule.TabularClassifier if is_classification else chainrule.TabularRegressor
    )
    model = estimator_class(effort=effort, n_threads=1)
    recorder = chainrule.TrainingRecorder()
    _, fit_seconds = time_call(lambda: model.fit(X, y, callbacks=[recorder]))
    page, report_seconds = time_call(
        lambda: chainrule.Report(model, X, y, recorder=recorder).to_html()
    )
    onnx_bytes, export_seconds = time_call(lambda: chainrule.to_onnx(model).SerializeToString())

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_bytes, options, ["CPUExecutionProvider"])
    output_names = ["probabilities" if is_classification else "prediction"]
    all_inputs = chainrule.onnx_inputs(model, X)
    first_inputs = chainrule.onnx_inputs(model, X[:1])
    (actual,), onnx_seconds = time_call(lambda: session.run(output_names, all_inputs))
    _, onnx_row_seconds = time_call(lambda: session.run(output_names, first_inputs), 50)
    predict = model.predict_proba if is_classification else model.predict
    expected, predict_seconds = time_call(lambda: predict(X), 2)
    return {
        "Rows": f"{len(X):,}",
        "Fit": f"{fit_seconds:.1f} s",
        "Report": f"{report_seconds:.2f} s",
        "Page": f"{len(page.encode()) / 1e3:.0f} kB",
        "Export": f"{export_seconds:.2f} s",
        "ONNX file": f"{len(onnx_bytes) / 1e6:.1f} MB",
        "Relative error": f"{np.abs(actual - expected).max() / np.abs(expected).max():.1e}",
        "ONNX Runtime, one row": f"{onnx_row_seconds * 1e3:.2f} ms",
        "ONNX Runtime, all rows": f"{onnx_seconds:.2f} s",
        "chainrule, all rows": f"{predict_seconds:.2f} s",
    }


def load_tables(options):
    """Yield the name, X, y and whether the task is classification, for each selected table."""
    if options.quick:
        X = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 3)))
        yield "random", X, X[:, 0] > 0, True
        return
    directory = options.data / "tables"
    for entry in json.loads((directory / "index.json").read_text("utf-8")):
        if not options.tables or entry["name"] in options.tables:
            table = pl.read_csv(directory / entry["file"], infer_schema_length=None)
            X = table.drop(entry["target"])
            yield entry["name"], X, table[entry["target"]], entry["task"] != "regression"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="the directory that contains tables/")
    source.add_argument("--quick", action="store_true", help="a smoke run on a random table")
    parser.add_argument("--tables", nargs="*", help="the names of the tables; by default, all")
    options = parser.parse_args()
    effort = "fast" if options.quick else "default"
    for index, (name, X, y, is_classification) in enumerate(load_tables(options)):
        figures = measure_table(X, y, is_classification, effort)
        if index == 0:
            print(f"| Table | {' | '.join(figures)} |")
            print("|---" + "|--:" * len(figures) + "|")
        print(f"| {name} | {' | '.join(figures.values())} |", flush=True)


if __name__ == "__main__":
    main()
