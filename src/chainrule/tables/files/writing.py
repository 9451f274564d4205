"""Writing a table, one block at a time. Every value is preserved, and text stays text."""

import gzip
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

import polars as pl

from chainrule.tables.files.value_formatting import format_values
from chainrule.tables.files.workbook_writer import write_workbook
from chainrule.tables.log import FileError

_SUFFIXES = ".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx", ".jsonl"

type BinaryFile = IO[bytes] | gzip.GzipFile


def validate_table_path(path: Path) -> None:
    """Raise `FileError` unless the suffix of `path` is that of a format that can be written."""
    if not path.name.lower().endswith(_SUFFIXES):
        raise FileError(f"{path}: the name must end in one of {', '.join(_SUFFIXES)}")


def write_table(blocks: Iterable[pl.DataFrame], file: IO[bytes], name: str) -> None:
    """Write `blocks`, which have the same columns, to `file` in the format of `name`'s suffix."""
    validate_table_path(Path(name))
    lowercase_name = name.lower()
    separator = "\t" if lowercase_name.endswith((".tsv", ".tsv.gz")) else ","
    match Path(lowercase_name).suffix:
        case ".xlsx":
            write_workbook(blocks, file, name)
        case ".parquet":
            _write_parquet(blocks, file, name)
        case ".jsonl":
            file.writelines(_format_json_lines(block).encode() for block in blocks)
        case ".gz":
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as compressed:
                write_csv(blocks, compressed, separator)
        case _:
            write_csv(blocks, file, separator)


def write_csv(blocks: Iterable[pl.DataFrame], file: BinaryFile, separator: str = ",") -> None:
    """Write UTF-8 text, with an apostrophe before what a spreadsheet would run as a formula."""
    for index, block in enumerate(blocks):
        if index == 0:
            header = _escape_formulas(pl.Series(block.columns)).to_frame().transpose()
            file.write(header.write_csv(separator=separator, include_header=False).encode())
        cells = pl.DataFrame([_to_csv_column(column) for column in block])
        file.write(cells.write_csv(separator=separator, include_header=False).encode())


def write_json_array(blocks: Iterable[pl.DataFrame], file: BinaryFile) -> None:
    """Write one JSON array with an object for each row."""
    is_first_block = True
    for block in blocks:
        if block.is_empty():
            continue
        file.write(b"[\n" if is_first_block else b",\n")
        file.write(_format_json_lines(block).rstrip("\n").replace("\n", ",\n").encode())
        is_first_block = False
    file.write(b"[]\n" if is_first_block else b"\n]\n")


def _format_json_lines(block: pl.DataFrame) -> str:
    unsupported = block.select(pl.selectors.by_dtype(pl.Duration, pl.Time, pl.Binary))
    return block.with_columns(map(format_values, unsupported)).write_ndjson()


def _to_csv_column(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _escape_formulas(column.cast(pl.String))
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return column
    return format_values(column)


def _escape_formulas(texts: pl.Series) -> pl.Series:
    is_formula = texts.str.contains(r"^\s*[-=+@].")
    if not is_formula.any():
        return texts
    is_signed_number = texts.str.contains(r"^[-+][\d.,]+([eE][-+]?\d+)?%?$")
    return ("'" + texts).zip_with(is_formula & ~is_signed_number, texts).alias(texts.name)


def _write_parquet(blocks: Iterable[pl.DataFrame], file: IO[bytes], name: str) -> None:
    # polars cannot append to a Parquet file, but it can stream many files into one.
    with tempfile.TemporaryDirectory() as directory:
        part_paths: list[Path] = []
        try:
            for block in blocks:
                part_paths.append(Path(directory, f"{len(part_paths)}.parquet"))
                block.write_parquet(part_paths[-1], compression="lz4")
            pl.scan_parquet(part_paths, glob=False).sink_parquet(file)
        except (OSError, pl.exceptions.ComputeError) as error:
            # An I/O error of polars has no errno, and names no file.
            raise OSError(f"Cannot write {name}: {str(error).splitlines()[0]}") from None
