"""Finding the files of a Parquet dataset, and giving them one schema."""

import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from chainrule.data.parquet import scan_parquet_file, translate_read_errors

SUFFIXES = ".parquet", ".parq", ".pq"

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_DATETIME_PATTERN = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?$"


def scan_parquet_dataset(pattern: str | os.PathLike[str]) -> dict[str, pl.LazyFrame]:
    """Return a scan of each file that a path, a directory or a glob ``pattern`` names.

    The files are in natural order. All scans have the columns of the first file, with types that
    hold the values of every file.
    """
    if pattern == "":  # Path would take it for the working directory
        raise ValueError("X must be data or name Parquet files, but it is an empty string.")
    root = Path(pattern).expanduser()
    paths = _find_files(root)
    hive_columns = _parse_hive_columns(root, paths) if root.is_dir() else []
    scans = {}
    common_frame = pl.DataFrame()
    for index, path in enumerate(paths):
        with translate_read_errors(path):
            scan = scan_parquet_file(path)
            stored_names = scan.collect_schema().names()
            scans[str(path)] = scan = scan.with_columns(
                pl.lit(column[index], column.dtype).alias(column.name)
                for column in hive_columns
                if column.name not in stored_names
            )
            empty_frame = scan.collect_schema().to_frame()
            if index == 0:
                common_frame = empty_frame
            _require_compatible_schema(empty_frame.schema, path, common_frame.schema, paths[0])
            frames = [common_frame, empty_frame[common_frame.columns]]
            common_frame = pl.concat(frames, how="vertical_relaxed")
    columns = pl.selectors.by_name(common_frame.columns)
    return {name: scan.select(columns).cast(common_frame.schema) for name, scan in scans.items()}


def _find_files(root: Path) -> list[Path]:
    if root.is_file():
        return [root]
    if root.is_dir():
        candidates = [
            path
            for path in root.rglob("*")
            if path.suffix.lower() in SUFFIXES and not _is_hidden(path.relative_to(root))
        ]
    else:
        candidates = [Path(name) for name in glob.glob(str(root), recursive=True)]
    paths = sorted(filter(Path.is_file, candidates), key=_get_natural_sort_key)
    if not paths:
        raise ValueError(f"X must be data or name Parquet files, but there are none at '{root}'.")
    return paths


def _is_hidden(path: Path) -> bool:
    """Return whether ``path`` has a name that writers use for logs and unfinished files."""
    return any(name[0] in "._" and "=" not in name for name in path.parts)


def _get_natural_sort_key(path: Path) -> list[tuple[str, str]]:
    """Return a key that sorts part.2 before part.10."""
    return [(re.sub(r"\d+", lambda match: match[0].zfill(20), name), name) for name in path.parts]


def _parse_hive_columns(root: Path, paths: Sequence[Path]) -> list[pl.Series]:
    """Return, for each key of directories such as ``year=2024``, its value for each file."""
    values_by_file = []
    for path in paths:
        pairs = [name.split("=", 1) for name in path.parent.relative_to(root).parts if "=" in name]
        values_by_file.append({unquote(key): unquote(value) for key, value in pairs})
    for path, values in zip(paths, values_by_file, strict=True):
        if unshared_keys := values.keys() ^ values_by_file[0].keys():
            raise ValueError(
                f"Only one of {paths[0]} and {path} has a column {min(unshared_keys)!r}."
            )
    return [
        _convert_hive_values(pl.Series(key, [values[key] for values in values_by_file]))
        for key in values_by_file[0]
    ]


def _convert_hive_values(texts: pl.Series) -> pl.Series:
    """Give ``texts`` another type only if that preserves the spelling: 007 and 1.10 are labels."""
    texts = texts.replace(_HIVE_NULL, None)
    candidates = (
        texts.cast(pl.Int64, strict=False),
        texts.cast(pl.Float64, strict=False),
        texts.str.to_date("%Y-%m-%d", strict=False),
    )
    for converted in candidates:
        if converted.cast(pl.String).equals(texts):
            return converted
    if texts.str.contains(_DATETIME_PATTERN).all():
        return texts.str.to_datetime(time_unit="us")
    if texts.str.to_lowercase().is_in(["true", "false"]).all():
        return texts.str.to_lowercase() == "true"
    return texts.cast(pl.Categorical)  # exact labels, which no later inference converts


def _require_compatible_schema(
    schema: pl.Schema, path: Path, common_schema: pl.Schema, first_path: Path
) -> None:
    if unshared_names := schema.keys() ^ common_schema.keys():
        raise ValueError(
            f"Only one of {first_path} and {path} has a column {min(unshared_names)!r}."
        )
    for name, dtype in schema.items():
        common_dtype = common_schema[name]
        if pl.Null not in (dtype, common_dtype) and _get_kind(dtype) != _get_kind(common_dtype):
            raise ValueError(
                f"The column {name!r} is {dtype} in {path}, but {common_dtype} in the files "
                "before it."
            )


def _get_kind(dtype: pl.DataType) -> str:
    """Return the group of types among which widening preserves the meaning of a value."""
    if dtype.is_numeric() or dtype == pl.Boolean:
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return str(dtype.base_type()) if dtype.is_temporal() else "other"
