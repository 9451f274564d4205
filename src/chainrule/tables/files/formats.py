"""The reader of each file suffix."""

import pkgutil
import re
from pathlib import Path

from chainrule.tables.files.reader import TableReader
from chainrule.tables.log import ReadLog

# Paths, so that reading a CSV file does not import the libraries of the other formats.
_READER_PATHS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook:WorkbookReader"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet:ParquetReader"),
    **dict.fromkeys([".npz", ".mat"], "arrays:ArrayReader"),
    **dict.fromkeys(
        [".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"], "statistical:StatisticalReader"
    ),
}
_DELIMITED_READER_PATH = "delimited:DelimitedReader"
_LIBSVM_READER_PATH = "libsvm:LibsvmReader"
# The text formats, whose suffix may be followed by ".gz".
_TEXT_READER_PATHS = {
    **dict.fromkeys([".csv", ".tsv"], _DELIMITED_READER_PATH),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], "json_records:JsonReader"),
    **dict.fromkeys([".libsvm", ".svm", ".svmlight"], _LIBSVM_READER_PATH),
    ".arff": "arff:ArffReader",
}
_UNSUPPORTED_SUFFIXES = frozenset(
    {".safetensors", ".onnx", ".npy", ".zip", ".pdf", ".html", ".xml"}
    | {".feather", ".arrow", ".orc", ".avro", ".h5", ".hdf5", ".pkl", ".pickle", ".rds", ".rdata"}
    | {".sqlite", ".db", ".numbers", ".bz2", ".xz", ".zst", ".7z", ".rar", ".tar"}
)
_LIBSVM_PREFIX = re.compile(rb"[\d.eE+-]+( +qid:\d+)?( +\d+:[\d.eE+-]+){2}")
_PREFIX_BYTES = 256


def find_reader_class(path: Path, log: ReadLog) -> type[TableReader]:
    """Return the reader for the suffix of ``path``. An unknown suffix means delimited text."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise log.make_error(
            "a table must be CSV, TSV, Parquet, Excel, JSON Lines, ARFF, LIBSVM, Stata, SPSS, SAS,"
            " .npz or .mat"
        )
    text_suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    reader_path = _READER_PATHS.get(suffix) or _TEXT_READER_PATHS.get(text_suffix)
    if reader_path is None:
        # Published LIBSVM files have any suffix or none, and "3:1" must not be read as a time.
        with path.open("rb") as file:
            is_libsvm = _LIBSVM_PREFIX.match(file.read(_PREFIX_BYTES))
        reader_path = _LIBSVM_READER_PATH if is_libsvm else _DELIMITED_READER_PATH
    reader_class: type[TableReader] = pkgutil.resolve_name(f"{__package__}.{reader_path}")
    return reader_class
