"""Measure reading and encoding tables, and the refusal of tables beyond the limits.

    python benchmarks/files.py [reading] [encoding] [limits] [--quick]

Each case of "limits" runs ``chainrule train`` or `read_table` in a process of its own, whose data
segment is capped at 2 GB (on Linux).
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter

from chainrule.tables import limits
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.files import read_table

MEMORY_CAP_BYTES = 2_000_000_000
SMALL_TABLE = "".join(f"{index % 17},{index % 17 * 2.5}\n" for index in range(50))
CHILD_PROGRAM = f"""
import atexit, resource, sys
atexit.register(lambda: print(open("/proc/self/status").read()))
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_CAP_BYTES},) * 2)
if sys.argv[1] == "read":
    from chainrule.tables.files import read_table
    read_table(sys.argv[2])
else:
    import runpy
    sys.argv[3:] = ["--target", "y", "--effort", "fast", "--threads", "2"]
    runpy.run_module("chainrule", run_name="__main__")
"""


def generate_table(row_count: int) -> pl.DataFrame:
    """Return 10 columns of floats, 4 of integers, 4 of labels and 1 of timestamps."""
    rng = np.random.default_rng(0)
    seconds = rng.integers(10**8, size=row_count).astype("m8[s]")
    return pl.DataFrame(
        {f"float_{index}": rng.normal(size=row_count).round(4) for index in range(10)}
        | {f"integer_{index}": rng.integers(100, size=row_count) for index in range(4)}
        | {f"label_{index}": rng.choice(["red", "green", "blue"], row_count) for index in range(4)}
        | {"time": np.datetime64("2020-01-01", "ms") + seconds}
    )


def measure_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the shortest of several runs."""
    return min(timeit.repeat(function, number=1, repeat=repeat_count))


def measure_reading(directory: Path, row_count: int) -> None:
    """Print the time of `read_table` for each format."""
    table = generate_table(row_count)
    table.write_csv(directory / "table.csv")
    table.write_csv(directory / "decimal_commas.csv", separator=";", decimal_comma=True)
    table.write_parquet(directory / "table.parquet")
    for name in "table.csv", "decimal_commas.csv", "table.parquet":
        seconds = measure_seconds(lambda name=name: read_table(directory / name), 1)
        print(f"read {row_count:,} rows of {name}: {seconds:.2f} s")


def measure_encoding(row_count: int) -> None:
    """Print the time of `TableEncoder.transform` for pandas frames of several lengths."""
    frame = generate_table(row_count).to_pandas()
    encoder = TableEncoder.fit(frame[:5000])
    for length, repeat_count in (1, 300), (10, 100), (row_count, 3):
        rows = frame[:length]
        seconds = measure_seconds(lambda rows=rows: encoder.transform(rows), repeat_count)
        print(f"encode {length:,} rows of a pandas frame: {1000 * seconds:.3f} ms")


def write_long_cell(path: Path, scale: float) -> None:
    row_count = int(200_000 * scale)
    notes = [f"comment {index}" for index in range(row_count)]
    notes[7] = "word " * 6000
    values = np.arange(row_count) % 97
    pl.DataFrame({"x": values / 7, "note": notes, "y": values * 1.5}).write_csv(path)


def write_sheet(path: Path, stray_cells: list[tuple[int, int]]) -> None:
    with xlsxwriter.Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_column(0, 0, ["x", *(index % 17 for index in range(100))])
        sheet.write_column(0, 1, ["y", *(index % 17 * 2.5 for index in range(100))])
        for row, column in stray_cells:
            sheet.write(row, column, "stray")


def write_wide_table(path: Path, column_count: int, row_count: int) -> None:
    names = ["y", *(f"x{index}" for index in range(1, column_count))]
    values = np.random.default_rng(0).normal(size=(row_count, column_count))
    np.savetxt(path, values, "%.2f", ",", header=",".join(names), comments="")


def write_padded_archive(path: Path, byte_count: int) -> None:
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("padding.npy", "w", force_zip64=True) as member,
    ):
        for _ in range(byte_count // 10**7 + 1):
            member.write(bytes(10**7))


def list_limit_cases(scale: float) -> list[tuple[str, str, Callable[[Path], object]]]:
    """Return the file name, the action and the writer of each case."""
    blank_lines = "\n" * int(20_000_000 * scale)
    diagonal = [(10 * index, 10 * index) for index in range(11, 1000)]
    return [
        ("stray_cell.xlsx", "train", lambda path: write_sheet(path, [(4999, 16383)])),
        ("long_cell.csv", "train", lambda path: write_long_cell(path, scale)),
        (
            "blank_lines.csv",
            "train",
            lambda path: path.write_text(f"x,y\n{SMALL_TABLE}{blank_lines}{SMALL_TABLE}"),
        ),
        ("wide.csv", "read", lambda path: write_wide_table(path, int(50_000 * scale), 100)),
        (
            "too_many_columns.csv",
            "train",
            lambda path: write_wide_table(path, limits.MAX_COLUMN_COUNT + 1, 10),
        ),
        (
            "too_long_line.csv",
            "train",
            lambda path: path.write_text("x,y\n1," + "2" * (10 * limits.MAX_LINE_LENGTH)),
        ),
        (
            "too_compressed.csv.gz",
            "train",
            lambda path: path.write_bytes(gzip.compress(b"x,y\n" + b"0,0\n" * 30_000_000)),
        ),
        ("too_many_cells.xlsx", "train", lambda path: write_sheet(path, diagonal)),
        (
            "too_large.xlsx",
            "train",
            lambda path: write_padded_archive(path, limits.MAX_WORKBOOK_BYTES),
        ),
        ("too_large.npz", "train", lambda path: write_padded_archive(path, limits.MAX_ARRAY_BYTES)),
    ]


def measure_limit_case(path: Path, action: str) -> None:
    """Print the time, the peak memory and the last message of one process."""
    start_time = time.perf_counter()
    command = [sys.executable, "-c", CHILD_PROGRAM, action, path.name]
    result = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=False)
    seconds = time.perf_counter() - start_time
    peak_megabytes = int(re.findall(r"VmHWM:\s*(\d+)", result.stdout)[0]) // 1000
    last_message = "".join(result.stderr.splitlines()[-1:])
    print(f"{action} {path.name}: {seconds:.1f} s, {peak_megabytes} MB. {last_message}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", choices=["reading", "encoding", "limits"])
    parser.add_argument("--quick", action="store_true", help="a smoke run of a few seconds")
    arguments = parser.parse_args()
    parts = arguments.parts or ["reading", "encoding", "limits"]
    row_count = 5_000 if arguments.quick else 500_000
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        if "reading" in parts:
            measure_reading(directory, row_count)
        if "encoding" in parts:
            measure_encoding(row_count)
        if "limits" in parts and sys.platform == "linux":
            cases = list_limit_cases(0.001)[3:4] if arguments.quick else list_limit_cases(1)
            for file_name, action, write_file in cases:
                write_file(directory / file_name)
                measure_limit_case(directory / file_name, action)


if __name__ == "__main__":
    main()
