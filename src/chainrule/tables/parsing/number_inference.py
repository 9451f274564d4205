"""Inference of whether a column of strings has numbers, and of their unit, currency and scale."""

import math
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from chainrule.tables.cells import DURATION_TYPES, NUMBER_TYPES
from chainrule.tables.log import ReadLog, quote_value
from chainrule.tables.parsing.missing import MISSING_NUMBER_MARKERS
from chainrule.tables.parsing.numbers import (
    MULTIPLIER_EXPONENTS,
    PLAIN_NUMERAL,
    NumberParts,
    are_units_equal,
    convert_digits,
    get_exponent,
    list_decimal_marks,
    parse_clock,
    split_number,
)
from chainrule.tables.schema import ColumnSchema
from chainrule.utils.array_types import Float64Array

_MAX_SCALE_LEVEL_COUNT = 20  # a rating scale or a count has few distinct numbers
_MAX_MAGNITUDE_RATIO = 100  # between numbers with and without a suffix
_ALPHANUMERIC_CODE = re.compile(r"[A-Za-z][\w./ -]*\d.*|\d+[A-Z]\w*|\d+(?:[-./]\d+){2,}.*")
_TWO_FIELD_CLOCK = re.compile(r"(\d+):\d\d")
_MINUTES_WITH_FRACTION = re.compile(r"\d+:\d\d[.,]\d+")
_BARE_NUMBER = NumberParts("", False, "", "", "", True)
_UNITS_RESEMBLING_MULTIPLIERS = frozenset({"m", "M", "K", "b", "B", "T", "MM"})

type NumberCells = dict[object, NumberParts]


def infer_clock_schema(name: str, counts: Mapping[object, int]) -> ColumnSchema | None:
    """Return the schema of a column of times of day or durations, or None if it is not one."""
    cells = [
        cell
        for cell in counts
        if isinstance(cell, DURATION_TYPES)
        or (isinstance(cell, str) and parse_clock(cell, "h:mm") is not None)
    ]
    strings = [cell for cell in cells if isinstance(cell, str)]
    if sum(counts[cell] for cell in cells) < 0.8 * sum(counts.values()):
        return None
    if len(strings) == len(cells) and all(string.endswith(("day", "days")) for string in strings):
        return None  # a number with a unit
    dotted_strings = [string for string in strings if ":" not in string and "." in string]
    if any(len(string) != len("18.00.00") for string in dotted_strings):
        return None  # versions
    return ColumnSchema(name, "number", unit="m:ss" if _are_minutes_first(strings) else "h:mm")


def _are_minutes_first(strings: list[str]) -> bool:
    """Return whether the times with two fields are minutes and seconds, as the others show."""
    if any(map(_MINUTES_WITH_FRACTION.fullmatch, strings)):  # lap times: 1:24 beside 1:23.5
        return True
    leading_fields = [int(match[1]) for match in map(_TWO_FIELD_CLOCK.fullmatch, strings) if match]
    hours = [string.partition(":")[0] for string in strings if string.count(":") == 2]
    if not hours or not leading_fields:
        return False
    # Race results mix 59:30 with 1:02:03, and track lengths 3:45 with 1:02:03.
    return max(leading_fields) > 24 or set(hours) <= {"0", "1", "2"}


def _split_numbers(cells: Iterable[object]) -> NumberCells:
    """Return the parts of each cell that is a number."""
    numbers: NumberCells = {}
    for cell in cells:
        if isinstance(cell, NUMBER_TYPES):
            numbers[cell] = _BARE_NUMBER
        elif isinstance(cell, str):
            parts = split_number(cell)
            if parts and list_decimal_marks(parts.digits):
                numbers[cell] = parts
            elif PLAIN_NUMERAL.fullmatch(cell):
                numbers[cell] = _BARE_NUMBER
    return numbers


def _resolve_ambiguous_multiplier(numbers: NumberCells) -> NumberCells:
    """Read a suffix as a unit if it is all that the column has, as in "1.80 m" or "300 K"."""
    suffixes = {parts.multiplier for parts in numbers.values()}
    if len(suffixes) > 1 or not suffixes <= _UNITS_RESEMBLING_MULTIPLIERS:
        return numbers
    if any(parts.currency or parts.unit or parts.is_suffix_attached for parts in numbers.values()):
        return numbers
    return {
        cell: parts._replace(multiplier="", unit=parts.multiplier)
        for cell, parts in numbers.items()
    }


def _fits_unit(parts: NumberParts, unit: str) -> bool:
    """Return whether a number can be in ``unit``. Beside "5km", the m of "800m" is a unit too."""
    if parts.unit:
        return are_units_equal(parts.unit, unit)
    return not (unit and parts.multiplier)


def _find_most_frequent(values: Iterable[tuple[str, int]]) -> str:
    """Return the value with the most rows. Ties prefer the first in the column."""
    counts: Counter[str] = Counter()
    for value, row_count in values:
        counts[value] += row_count
    return max(counts, key=counts.__getitem__, default="")


def is_missing_with_unit(text: str, unit: str, currency: str) -> bool:
    """Return whether ``text`` is a missing marker with the column's affixes, such as "null kW"."""
    marker = text.removesuffix(unit).removeprefix(currency).removesuffix(currency).strip()
    return marker.lower() in MISSING_NUMBER_MARKERS


def _are_numbers_with_stray_words(number_counts: list[int], word_counts: Mapping[str, int]) -> bool:
    """Return whether the words are mistakes among numbers, rather than labels of a category."""
    if not word_counts:
        return True
    number_fraction = sum(number_counts) / (sum(number_counts) + sum(word_counts.values()))
    code_row_counts = [
        row_count for word, row_count in word_counts.items() if _ALPHANUMERIC_CODE.fullmatch(word)
    ]
    if len(code_row_counts) > 3 or sum(code_row_counts) > max(0.1 * sum(number_counts), 1):
        return False
    has_few_words = number_fraction >= 0.5 and len(word_counts) <= 10
    if len(number_counts) > _MAX_SCALE_LEVEL_COUNT:
        return number_fraction >= 0.95 or has_few_words or len(word_counts) <= 3
    # Frequent words beside a few numbers are levels of a scale: 1, 2, "3+"; "1 stop", "non-stop".
    return has_few_words and max(word_counts.values()) < 3


def _compute_min_bare_magnitude(numbers: NumberCells, unit: str) -> float:
    """Return the magnitude below which a number without a suffix is on a doubtful scale."""
    if unit == "%" or unit in MULTIPLIER_EXPONENTS:
        return math.inf
    bare_magnitudes: list[float] = []
    suffixed_magnitudes: list[float] = []
    for cell, parts in numbers.items():
        marks = list_decimal_marks(parts.digits)
        value = convert_digits(parts, marks[0], get_exponent(parts)) if parts.digits else cell
        if magnitude := abs(float(value)):  # type: ignore[arg-type]
            has_suffix = parts.multiplier or parts.unit
            (suffixed_magnitudes if has_suffix else bare_magnitudes).append(magnitude)
    if not suffixed_magnitudes:
        return 0.0
    exponents = [get_exponent(parts) for parts in numbers.values() if parts.multiplier]
    if exponents:
        if max(bare_magnitudes, default=0) * _MAX_MAGNITUDE_RATIO > min(suffixed_magnitudes):
            return 0.0  # "950" beside "1.2k"
        return min(*suffixed_magnitudes, 10.0 ** min(exponents))
    # A suffix that is not a known multiplier may still be one: "2 milhões" beside "750000".
    if bare_magnitudes:
        ratio = statistics.median(bare_magnitudes) / statistics.median(suffixed_magnitudes)
        if ratio > _MAX_MAGNITUDE_RATIO:
            return math.inf
    return 0.0


def infer_number_schema(
    name: str, counts: Mapping[object, int], all_cells: Iterable[object] | None, log: ReadLog
) -> ColumnSchema | None:
    """Return the schema of a number column, or None if the cells are labels.

    Parameters
    ----------
    name : str
        The column name.
    counts : mapping
        The number of rows of each distinct cell, or of a sample of the distinct cells.
    all_cells : iterable or None
        All distinct cells, if ``counts`` is a sample. They are searched for a rare multiplier.
    log : ReadLog
        Receives a note about a unit, a multiplier, or numbers that are read as labels.
    """
    numbers = _split_numbers(counts)
    if not numbers:
        return None
    numbers = _resolve_ambiguous_multiplier(numbers)
    unit = _find_most_frequent((parts.unit, counts[cell]) for cell, parts in numbers.items())
    numbers = {cell: parts for cell, parts in numbers.items() if _fits_unit(parts, unit)}
    currency = _find_most_frequent(
        (parts.currency, counts[cell]) for cell, parts in numbers.items() if parts.currency
    )
    word_counts = {
        str(cell): row_count
        for cell, row_count in counts.items()
        if cell not in numbers and not is_missing_with_unit(str(cell), unit, currency)
    }
    number_counts = [counts[cell] for cell in numbers]
    if _are_letter_codes(numbers):
        return None
    if not _are_numbers_with_stray_words(number_counts, word_counts):
        if 3 * sum(number_counts) >= sum(word_counts.values()):
            log.add_note(
                f"Column {quote_value(name)} mixes numbers with {quote_value(min(word_counts))}:"
                " it is read as categories."
            )
        return None
    # A sample may miss the few cells that have a multiplier.
    suffixed_cells = (cell for cell in all_cells or () if str(cell)[-1].isalpha())
    if not unit:
        numbers |= {c: p for c, p in _split_numbers(suffixed_cells).items() if p.multiplier}
    example = next((cell for cell, parts in numbers.items() if parts.multiplier), None)
    if example is not None:
        factor = 10 ** get_exponent(numbers[example])
        log.add_note(
            f"In column {quote_value(name)}, the suffix of {quote_value(example)} multiplies it"
            f" by {factor:,}."
        )
    if unit not in ("", "%"):
        log.add_note(f"Column {quote_value(name)} is read as numbers in {quote_value(unit)}.")
    has_suffix = bool(unit) or example is not None
    return ColumnSchema(
        name,
        "number",
        unit=unit,
        currency=currency,
        has_multipliers=example is not None,
        min_bare_magnitude=_compute_min_bare_magnitude(numbers, unit) if has_suffix else 0.0,
    )


def _are_letter_codes(numbers: NumberCells) -> bool:
    """Return whether cells such as 1B and 2B, or 4K and 8K, are a few codes."""
    multipliers = {parts.multiplier for parts in numbers.values()} - {""}
    if len(multipliers) != 1 or not multipliers <= {"b", "B", "K", "M", "T"}:
        return False
    return len(numbers) <= _MAX_SCALE_LEVEL_COUNT and all(
        len(parts.digits) == 1 and not parts.currency
        for parts in numbers.values()
        if parts.multiplier
    )


def note_possible_sentinel(values: Float64Array, log: ReadLog) -> None:
    """Note a number such as -999 that recurs far below all others, as a missing marker would."""
    minimum = float(np.fmin.reduce(values, initial=0.0))
    if minimum > -99 or not minimum.is_integer() or np.count_nonzero(values == minimum) < 3:
        return
    other_values = values[values > minimum]
    if (other_values > minimum / 4).all() and len(np.unique(other_values[:10_000])) > 2:
        option = log.format_option("missing", str(int(minimum)))
        remedy = f"give {option}" if option else "replace it with NaN"
        log.add_note(f"If {int(minimum)} stands for a missing value, {remedy}.")
