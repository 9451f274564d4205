"""Inference of a column's schema from its raw cells. Files and frames share it."""

import logging
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from chainrule.tables.cells import (
    BOOLEAN_TYPES,
    DATE_TYPES,
    DURATION_TYPES,
    NUMBER_TYPES,
    is_missing,
    to_label,
)
from chainrule.tables.log import ReadLog, quote_value
from chainrule.tables.options import ReadOptions
from chainrule.tables.parsing.dates import DateParts, build_date, detect_date_orders, split_date
from chainrule.tables.parsing.labels import choose_spelling, group_spellings, is_case_significant
from chainrule.tables.parsing.missing import (
    CODE_PATTERNS,
    MISSING_NUMBER_MARKERS,
    is_code,
    is_missing_label,
    normalize_markers,
)
from chainrule.tables.parsing.number_inference import infer_clock_schema, infer_number_schema
from chainrule.tables.parsing.numbers import PLAIN_NUMERAL
from chainrule.tables.raw_columns import Factorized, NestedCell, RawColumn
from chainrule.tables.schema import ColumnSchema

logger = logging.getLogger(__name__)

_MAX_SAMPLED_CELL_COUNT = 2_000
_MAX_EXACT_INTEGER = 2**53
_MAX_VERSION_NUMBER = 40
_VERSION = re.compile(r"\d{1,3}(?:\.(0|[1-9]\d?))?")
_MINOR_VERSION = re.compile(r"[1-9]\d*0")  # one that a float would alter
_VERSION_COLUMN_NAME = re.compile(r"version|release|build|section|chapter|\bver\b", re.I)
_DOTTED_DIGITS = re.compile(r"\d+(?:\.\d+)*")
_DOTTED_CODE = re.compile(r"\d+(?:\.\d+){2,}")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$)){4}")
_PADDED_DOTTED_DATE = re.compile(r"\d\d\.\d\d\.\d\d|.*\d{4}.*")

type CellCounts = dict[object, int]
"""The number of rows of each distinct cell. Strings are stripped, and no cell is missing."""


def infer_column_schema(
    column: RawColumn, options: ReadOptions, log: ReadLog, is_category: bool = False
) -> ColumnSchema:
    """Infer how to read a column.

    A column of numbers with a few stray words is a number column. Parsing then reports the
    words, whereas reading it as a category would silently discard the order of the numbers.

    Parameters
    ----------
    column : RawColumn
        The cells.
    options : ReadOptions
        Its ``missing``, ``dates`` and ``keep_case`` apply.
    log : ReadLog
        Receives a note for each assumption.
    is_category : bool
        Whether the user declared the column to be a category.
    """
    declared_markers = normalize_markers(options.missing)
    markers = (
        MISSING_NUMBER_MARKERS | declared_markers if declared_markers else MISSING_NUMBER_MARKERS
    )
    is_inferred = not (is_category or column.is_categorical)
    if is_inferred and (schema := _infer_without_factorizing(column, markers)):
        return schema
    if is_inferred and (schema := _infer_from_sample(column, markers, options, log)):
        return schema
    cells = column.factorized.values
    if any(isinstance(cell, NestedCell) for cell in cells):
        return ColumnSchema(column.name, "unused")
    row_counts = column.factorized.count_rows().tolist()
    if is_inferred:
        counts = _count_cells(column.factorized, markers)
        if schema := _infer_value_schema(column.name, counts, options, log):
            return schema
    label_counts: Counter[str] = Counter()
    for cell, row_count in zip(cells, row_counts, strict=True):
        label_counts[to_label(cell)] += row_count
    del label_counts[""]
    if not is_category and _is_free_text(label_counts):
        logger.debug("Column %r has %d strings that rarely repeat", column.name, len(label_counts))
        return ColumnSchema(column.name, "text")
    if column.is_categorical:  # the source has already decided which labels are distinct
        labels = (label for label in label_counts if label.lower() not in declared_markers)
        keep_case = options.keep_case or is_case_significant(group_spellings(label_counts, False))
        return ColumnSchema(
            column.name, "category", labels=tuple(sorted(labels)), keep_case=keep_case
        )
    return _infer_category_schema(column.name, label_counts, options, log)


def _infer_without_factorizing(column: RawColumn, markers: Collection[str]) -> ColumnSchema | None:
    """Infer the schema of a typed column, or of a column of plain numerals."""
    name = column.name
    values = column.typed_values
    if values is not None:
        match values.dtype.kind:
            case "b":
                return ColumnSchema(name, "boolean")
            case "M":
                return ColumnSchema(name, "date", time_zone=column.time_zone or "UTC")
            case "m":
                return ColumnSchema(name, "number", unit="h:mm")
            case "i" | "u" if len(values) and values.max() >= _MAX_EXACT_INTEGER:
                return None
        return ColumnSchema(name, "number")
    starts_with_numeral = any(map(PLAIN_NUMERAL.fullmatch, column.get_leading_strings(20)))
    if not starts_with_numeral or _may_be_codes(column):
        return None
    cast = column.cast_numerals(".")
    if cast and all(cell.strip().lower() in markers for cell in cast.remaining_cells.values):
        return ColumnSchema(name, "number")
    return None


def _infer_from_sample(
    column: RawColumn, markers: Collection[str], options: ReadOptions, log: ReadLog
) -> ColumnSchema | None:
    """Infer a schema of values from a sample. Parsing reports a cell that contradicts it."""
    sample = column.sample_rows()
    if sample is column or _may_be_codes(column):
        return None
    return _infer_value_schema(column.name, _count_cells(sample.factorized, markers), options, log)


def _may_be_codes(column: RawColumn) -> bool:
    """Return whether the first numerals of a column leave `_are_codes` possible."""
    strings = [string for string in column.get_leading_strings(20) if string[:1].isdigit()]
    if not strings:
        return False
    if _VERSION_COLUMN_NAME.search(column.name):
        return True
    if all(map(str.isdigit, strings)):
        lengths = set(map(len, strings))
        if max(lengths) >= 16 or (len(lengths) == 1 and max(lengths) >= 5):
            return True
        lines = "\n".join(["", *column.get_leading_strings(_MAX_SAMPLED_CELL_COUNT)])
        return re.search(r"\n0\d\d", lines) is not None
    return all(map(_is_version, strings))


def _is_version(string: str) -> bool:
    match = _VERSION.fullmatch(string)
    return match is not None and int(match[1] or 0) <= _MAX_VERSION_NUMBER


def _are_codes(name: str, labels: Collection[str]) -> bool:
    """Return whether numerals are identifiers, which would lose their identity as floats."""
    if all(label.isascii() and label.isdigit() for label in labels):
        padded_length = max((len(label) for label in labels if label[0] == "0"), default=0)
        if padded_length >= 5:  # postal and account codes
            return True
        may_collide = padded_length >= 3 or max(map(len, labels)) >= 16
        return may_collide and len(set(map(float, labels))) < len(labels)
    if _VERSION_COLUMN_NAME.search(name) and all(map(_DOTTED_DIGITS.fullmatch, labels)):
        fractions = {label.partition(".")[2] for label in labels} - {"", "0"}
        # Unlike measurements with a fixed number of places, 3.10 and 3.45 come with 3.9.
        if len(set(map(len, fractions))) > 1 and any(map(_MINOR_VERSION.fullmatch, fractions)):
            return True
    if all(map(_is_version, labels)):
        # Decimals either all have two places or have no trailing zero: 1.10 beside 1.9 is neither.
        has_trailing_zero = any(re.search(r"\.\d0$", label) for label in labels)
        has_one_place = any(re.search(r"\.[1-9]$", label) for label in labels)
        return has_trailing_zero and (has_one_place or bool(_VERSION_COLUMN_NAME.search(name)))
    return all(_IP_ADDRESS.fullmatch(label) for label in labels)


def _count_cells(cells: Factorized[object], markers: Collection[str]) -> CellCounts:
    counts: CellCounts = {}
    for cell, row_count in zip(cells.values, cells.count_rows().tolist(), strict=True):
        if isinstance(cell, str):
            cell = cell.strip()
            if cell.lower() in markers:
                continue
        elif is_missing(cell):
            continue
        counts[cell] = counts.get(cell, 0) + row_count
    return counts


def _infer_value_schema(
    name: str, counts: CellCounts, options: ReadOptions, log: ReadLog
) -> ColumnSchema | None:
    """Infer a schema of booleans, dates or numbers. Return None if the cells are labels."""
    if not counts:
        return ColumnSchema(name, "number")
    if all(isinstance(cell, BOOLEAN_TYPES) or _is_boolean_word(cell) for cell in counts):
        return ColumnSchema(name, "boolean")
    # A spreadsheet stores 10001 and 1.9 as floats, beside the strings "02134" and "1.10".
    has_strings = any(isinstance(cell, str) for cell in counts)
    may_be_codes = has_strings or all(isinstance(cell, int | np.integer) for cell in counts)
    if may_be_codes and _are_codes(name, set(map(to_label, counts))):
        return None
    if all(
        isinstance(cell, NUMBER_TYPES) and not isinstance(cell, DURATION_TYPES) for cell in counts
    ):
        return ColumnSchema(name, "number")
    stride = math.ceil(len(counts) / _MAX_SAMPLED_CELL_COUNT)
    sample = dict(list(counts.items())[::stride])
    if _are_dates(sample, options):
        return ColumnSchema(name, "date", time_zone=_find_time_zone(sample))
    if schema := infer_clock_schema(name, sample):
        return schema
    return infer_number_schema(name, sample, counts if stride > 1 else None, log)


def _is_boolean_word(cell: object) -> bool:
    return isinstance(cell, str) and cell.lower() in ("true", "false")


def _find_time_zone(cells: Iterable[object]) -> str:
    """Return the named zone that all typed cells share, as a column's dtype would; else UTC."""
    zones = {getattr(getattr(cell, "tzinfo", None), "key", None) for cell in cells}
    return (zones.pop() if len(zones) == 1 else None) or "UTC"


def _are_dates(counts: CellCounts, options: ReadOptions) -> bool:
    parts = {cell: split_date(cell) for cell in counts if isinstance(cell, str)}
    fields = {cell: part.fields for cell, part in parts.items() if isinstance(part, DateParts)}
    order = options.dates or next(iter(detect_date_orders(set(fields.values()))), "day-first")
    invalid_cells = {cell for cell in fields if build_date(fields[cell], order) is None}
    if invalid_cells and not all(date.has_day for date in fields.values()):
        return False  # seasons, such as 2012-13
    if _are_dotted_codes(list(fields), has_invalid_dates=bool(invalid_cells)):
        return False
    date_row_count = sum(
        row_count
        for cell, row_count in counts.items()
        if isinstance(cell, DATE_TYPES)
        or (isinstance(cell, str) and parts[cell] and cell not in invalid_cells)
    )
    return date_row_count >= 0.8 * sum(counts.values())


def _are_dotted_codes(strings: list[str], has_invalid_dates: bool) -> bool:
    """Return whether strings such as 3.10.12 are versions or clock times, rather than dates."""
    if not strings or not all(_DOTTED_CODE.fullmatch(text) and len(text) <= 8 for text in strings):
        return False
    if has_invalid_dates:
        return True
    if all(_PADDED_DOTTED_DATE.fullmatch(string) for string in strings):
        return False
    first_fields = {int(string.partition(".")[0]) for string in strings}
    return len(first_fields) < 8 or max(first_fields) <= 12


def _is_free_text(label_counts: Counter[str]) -> bool:
    """Return whether the strings repeat so rarely that a list of labels would be of no use."""
    rare_labels = [label for label, row_count in label_counts.items() if row_count < 3]
    rare_row_count = sum(label_counts[label] for label in rare_labels)
    if len(rare_labels) < 30 or rare_row_count < 0.2 * label_counts.total():
        return False
    sample = rare_labels[:_MAX_SAMPLED_CELL_COUNT]
    mean_word_count = sum(len(label.split()) for label in sample) / len(sample)
    # Chinese and Japanese have no spaces, but three bytes a character.
    mean_byte_count = sum(len(label.encode(errors="replace")) for label in sample) / len(sample)
    is_identifier = len(rare_labels) > 10_000 and rare_row_count >= 0.95 * label_counts.total()
    return mean_word_count >= 2 or mean_byte_count >= 20 or is_identifier


def _infer_category_schema(
    name: str, label_counts: Counter[str], options: ReadOptions, log: ReadLog
) -> ColumnSchema:
    declared_markers = normalize_markers(options.missing)
    labels = [label for label in label_counts if not is_missing_label(label, declared_markers)]
    for marker in CODE_PATTERNS:
        if marker in label_counts and "na" not in declared_markers and is_code(marker, labels):
            labels.append(marker)
            log.add_note(f"In column {quote_value(name)}, {marker!r} is a code, not missing.")
    groups = group_spellings(labels, options.keep_case)
    keep_case = options.keep_case or is_case_significant(groups)
    if keep_case:
        groups = group_spellings(labels, keep_case)
    if merged_groups := [sorted(group) for group in groups if len(group) > 1]:
        example = " and ".join(map(quote_value, min(merged_groups)[:2]))
        log.add_note(
            f"In column {quote_value(name)}, spellings such as {example} are read as one label."
        )
    spellings = sorted(choose_spelling(group, label_counts) for group in groups)
    return ColumnSchema(name, "category", labels=tuple(spellings), keep_case=keep_case)
