"""Measure what the command line adds to the library: start-up, `train` and a large `predict`.

    python benchmarks/command_line.py --data DIRECTORY   # DIRECTORY/tables/adult.csv.gz

Every figure is from a new process. Peak memory needs Linux or macOS.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

CHAINRULE = [sys.executable, "-m", "chainrule"]
FIT_SCRIPT = """
import json, sys, time, polars, chainrule
table = polars.read_csv(sys.argv[1], null_values="?")
model = chainrule.TabularClassifier(effort=sys.argv[2])
start_time = time.perf_counter()
model.fit(table.drop("income"), table["income"])
print(json.dumps({"seconds": time.perf_counter() - start_time}))
"""


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float
    stdout: str


def measure_command(*command):
    """Run `command`, and exit with its messages if it fails."""
    with tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True) as process:
            stdout = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        if status:
            stderr.seek(0)
            sys.exit(stderr.read())
    units_per_megabyte = 1e6 if sys.platform == "darwin" else 1e3
    return Measurement(seconds, usage.ru_maxrss / units_per_megabyte, stdout)


def time_help(repeat_count):
    seconds = min(measure_command(*CHAINRULE, "--help").seconds for _ in range(3 * repeat_count))
    print(f"--help: {seconds:.2f} s")


def time_train(commands, repeat_count):
    """Fits vary by more than the overhead, so each run's own fit is subtracted from its total."""
    for name, command in commands.items():
        runs = [measure_command(*command) for _ in range(repeat_count)]
        total = min(run.seconds for run in runs)
        overhead = min(run.seconds - json.loads(run.stdout)["seconds"] for run in runs)
        print(f"{name}: {total:.1f} s in total, {overhead:.2f} s outside fit", flush=True)


def time_predict(table_path, model_path, row_count):
    header, *lines = gzip.decompress(table_path.read_bytes()).splitlines(keepends=True)
    input_path = model_path.with_name("large.csv")
    output_path = model_path.with_name("predictions.csv")
    with input_path.open("wb") as file:
        file.write(header)
        for start in range(0, row_count, len(lines)):
            file.writelines(lines[: row_count - start])
    run = measure_command(*CHAINRULE, "predict", model_path, input_path, "--output", output_path)
    with output_path.open("rb") as file:
        assert sum(1 for _ in file) == row_count + 1
    print(
        f"predict, {row_count:,} rows ({input_path.stat().st_size / 1e6:,.0f} MB):"
        f" {run.seconds:.2f} s, {run.peak_megabytes:.0f} MB at the peak"
    )


def write_small_table(path):
    rows = (f"{20 + index % 47},{'high' if index % 47 > 30 else 'low'}\n" for index in range(200))
    path.write_bytes(gzip.compress(("age,income\n" + "".join(rows)).encode()))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, help="the directory that contains tables/")
    source.add_argument("--quick", action="store_true", help="a smoke run on a small table")
    steps = ["help", "train", "script", "report", "predict"]
    parser.add_argument("--only", nargs="+", choices=steps)
    parser.add_argument("--effort", default="default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000_000])
    options = parser.parse_args()
    if options.quick:
        parser.set_defaults(effort="fast", repeats=1, rows=[500], only=["help", "train", "predict"])
        options = parser.parse_args()
    steps = options.only or steps
    with tempfile.TemporaryDirectory() as directory:
        if options.quick:
            table_path = write_small_table(Path(directory, "small.csv.gz"))
        else:
            table_path = options.data / "tables" / "adult.csv.gz"
        model_path = Path(directory, "model.safetensors")
        train = [*CHAINRULE, "train", table_path, "--target", "income", "--model", model_path]
        train += ["--effort", options.effort, "--json"]
        commands = {
            "train": train,
            "script": [sys.executable, "-c", FIT_SCRIPT, table_path, options.effort],
            "report": [*train, "--report", Path(directory, "report.html")],
        }
        if "help" in steps:
            time_help(options.repeats)
        time_train({name: commands[name] for name in commands if name in steps}, options.repeats)
        if "predict" in steps:
            if not model_path.exists():
                measure_command(*train)
            for row_count in options.rows:
                time_predict(table_path, model_path, row_count)


if __name__ == "__main__":
    main()
