"""Numbers in text: 1,234.5 and 1.234,5; (12), 12- and −12; $5, 5%, 5 kg, 1.5 million and 9:30."""

import itertools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from chainrule.tables.schema import ColumnSchema, DecimalMark

PLAIN_NUMERAL = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|infinity)", re.A | re.I)
CLOCK_UNITS = "h:mm", "m:ss"

MULTIPLIER_EXPONENTS = {
    word: exponent
    for exponent, words in {
        3: "k K thousand thousands tsd tausend mille 千",
        4: "万 萬",
        5: "lakh lakhs lac lacs",
        6: "m M MM mn mln mio mill million millions millionen millones milhões млн",
        7: "cr crore crores",
        8: "亿 億",
        9: "b B bn bln mrd billion billions milliard milliards milliarden млрд",
        12: "T tn trillion trillions",
    }.items()
    for word in words.split()
}
"""The power of ten of each multiplier. Those listed in lowercase only also match in other cases."""

_CURRENCY_SYMBOLS = "$¢-¥֏؋৳฿៛\u20a0-\u20cf"
_CURRENCY_CODES = "USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|RUB|KRW|Rs"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[{_CURRENCY_SYMBOLS}]|{_CURRENCY_CODES})"
_CURRENCY_PATTERN = re.compile(_CURRENCY)
_WORD = r"(?:%|°?[^\W\d_]+(?:/[^\W\d_]+)*[23]?|°)"
_NUMBER = re.compile(
    rf"(?P<opening>[-+(]?)\s*(?:(?P<prefix>{_CURRENCY})(?:(?<=s)\.)?\s*)?(?P<sign>[-(]?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?(?:[eE][-+]?[0-9]+)?)"
    rf"(?:(?P<space>\s*)(?P<word>{_CURRENCY}|{_WORD})\.?(?:\s*(?P<second_word>{_CURRENCY})"
    rf"|\s+(?P<unit>{_WORD}))?)?(?P<closing>[-)]?)"
)
_WELL_FORMED_DIGITS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"([1-9]\d{0,2}([,' ]\d{3})+|[1-9]\d?(,\d\d)+,\d{3}|\d*)(\.\d+)?([eE].*)?"),
    ",": re.compile(r"([1-9]\d{0,2}([.' ]\d{3})+|\d*)(,\d+)?([eE].*)?"),
}
_TO_PLAIN_DIGITS = {
    ".": str.maketrans("", "", ",' "),
    ",": str.maketrans(",", ".", ".' "),
}
_TO_ASCII_PUNCTUATION = str.maketrans("−–’", "--'")
_ORDINAL_SUFFIXES = frozenset({"st", "nd", "rd", "th"})
_MAX_NUMBER_LENGTH = 400  # the longest float in positional notation has 309 digits
_DECISIVE_CELL_COUNT = 25

_CLOCK = re.compile(
    r"(?:(?P<days>-?\d+) days?,? \+?)?(?P<sign>-?)(?P<first>\d{1,4})(?P<colon>:|\.(?=\d\d\.\d\d$))"
    r"(?P<second>[0-5]\d)(?:(?P=colon)(?P<third>[0-5]\d))?(?P<fraction>[.,]\d+)?"
    r"(?:\s*(?P<half>[ap])\.?m\.?)?|(?P<whole_days>-?\d+) days?",
    re.I,
)
_WHOLE_HOUR = re.compile(r"(\d\d?)(\s*[ap]\.?m\.?)", re.I)


class NumberParts(NamedTuple):
    """The parts of a number such as "-$1.5 million". An absent part is ""."""

    digits: str
    is_negative: bool
    currency: str
    multiplier: str
    unit: str
    is_suffix_attached: bool


def _find_multiplier(word: str) -> str:
    if word in MULTIPLIER_EXPONENTS:
        return word
    return word.lower() if len(word) > 1 and word.lower() in MULTIPLIER_EXPONENTS else ""


def split_number(text: str) -> NumberParts | None:
    """Split a stripped string into the parts of a number, or return None if it is none."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TO_ASCII_PUNCTUATION)
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    opening, currency, sign, digits, space, word, second_word, unit, closing = match.groups("")
    if ("(" in (opening, sign)) != (closing == ")"):
        return None
    is_negative = "-" in (opening, sign) or bool(closing)
    multiplier = ""
    if word:
        multiplier = _find_multiplier(word)
        if not multiplier and (second_word or unit):
            return None
        suffix = (second_word or unit) if multiplier else word
        is_currency = bool(_CURRENCY_PATTERN.fullmatch(suffix))
        # A capital right after the digits makes a code, such as 12C.
        is_code = not (space or multiplier or is_currency) and word[0].isupper()
        if is_code or word in _ORDINAL_SUFFIXES:
            return None
        unit = "" if is_currency else suffix
        currency = currency or (suffix if is_currency else "")
    return NumberParts(digits, is_negative, currency, multiplier, unit, not space)


def list_decimal_marks(digits: str) -> list[DecimalMark]:
    """Return the decimal marks with which ``digits`` are a well-formed number."""
    return [mark for mark, pattern in _WELL_FORMED_DIGITS.items() if pattern.fullmatch(digits)]


def detect_decimal_marks(strings: Iterable[str]) -> list[DecimalMark]:
    """Return the decimal mark that most ``strings`` need.

    The result is empty if no number has a point or a comma, and has both marks if every such
    number is ambiguous, like "1,234".
    """
    votes: Counter[DecimalMark] = Counter()
    is_ambiguous = False
    for string in itertools.islice(strings, 100_000):
        parts = split_number(string.strip()) if "." in string or "," in string else None
        if parts is None or not ("." in parts.digits or "," in parts.digits):
            continue
        marks = list_decimal_marks(parts.digits)
        is_ambiguous |= len(marks) == 2
        if len(marks) == 1:
            votes[marks[0]] += 1
            if votes.total() == _DECISIVE_CELL_COUNT:
                break
    if votes:
        return [","] if votes[","] > votes["."] else ["."]
    return [".", ","] if is_ambiguous else []


def convert_digits(parts: NumberParts, decimal_mark: DecimalMark, exponent: int) -> float | None:
    """Return the signed digits times ``10 ** exponent``, or None if they are malformed."""
    if not _WELL_FORMED_DIGITS[decimal_mark].fullmatch(parts.digits):
        return None
    numeral = parts.digits.translate(_TO_PLAIN_DIGITS[decimal_mark]).lower()
    mantissa, _, written_exponent = numeral.partition("e")
    value = float(f"{mantissa}e{int(written_exponent or 0) + exponent}")  # rounds only once
    return -value if parts.is_negative else value


def get_exponent(parts: NumberParts) -> int:
    """Return the power of ten that the multiplier or the percent sign stands for."""
    return MULTIPLIER_EXPONENTS.get(parts.multiplier, 0) - (2 if parts.unit == "%" else 0)


def are_units_equal(first_unit: str, second_unit: str) -> bool:
    """Return whether two units are equal, apart from a plural: "year" and "years"."""
    shorter, longer = sorted((first_unit, second_unit), key=len)
    is_plural = len(shorter) > 1 and longer in (f"{shorter}s", f"{shorter}es")
    return shorter == longer or is_plural


def parse_clock(text: str, clock_unit: str) -> float | None:
    """Return a time of day or a duration in seconds, or None if ``text`` is neither.

    ``clock_unit``, one of `CLOCK_UNITS`, tells what a time with only two fields means.
    """
    match = _CLOCK.fullmatch(text)
    if match is None and (hour := _WHOLE_HOUR.fullmatch(text)):
        match = _CLOCK.fullmatch(f"{hour[1]}:00{hour[2]}")
    if match is None:
        return None
    if match["whole_days"]:
        return int(match["whole_days"]) * 86400.0
    fields = [int(match["first"]), int(match["second"])]
    if match["third"]:
        fields.append(int(match["third"]))
    elif match["fraction"] or (clock_unit == "m:ss" and not match["half"]):
        fields.insert(0, 0)
    else:
        fields.append(0)
    hours, minutes, seconds = fields
    if match["half"]:
        if hours > 12:
            return None
        hours = hours % 12 + (12 if match["half"].lower() == "p" else 0)
    fraction = float((match["fraction"] or "0").replace(",", "."))
    total = hours * 3600 + minutes * 60 + seconds + fraction
    return int(match["days"] or 0) * 86400 + (-total if match["sign"] else total)


class InvalidCellError(Exception):
    """A cell does not match its column's schema. The argument says what it should be."""


class NumberParser:
    """Convert the strings of one number column.

    Attributes
    ----------
    currency : str
        The schema's currency, or else the first that a cell had.
    """

    def __init__(self, schema: ColumnSchema) -> None:
        self._schema = schema
        self.currency = schema.currency

    def parse(self, text: str, decimal_mark: DecimalMark) -> float:
        """Return the value of a stripped string, or raise `InvalidCellError`."""
        schema = self._schema
        if schema.unit in CLOCK_UNITS:
            seconds = 0.0 if text == "0" else parse_clock(text, schema.unit)
            if seconds is None:
                raise InvalidCellError("a time or a duration")
            return seconds
        if (decimal_mark == "." or "." not in text) and PLAIN_NUMERAL.fullmatch(text):
            return self.validate_bare_value(float(text))
        parts = split_number(text)
        if parts is None:
            raise InvalidCellError("a number")
        if (
            parts.multiplier
            and not parts.unit
            and parts.multiplier == _find_multiplier(schema.unit)
        ):
            parts = parts._replace(multiplier="", unit=schema.unit)  # "m" for meters
        value = convert_digits(parts, decimal_mark, get_exponent(parts))
        if value is None:
            raise InvalidCellError("a number")
        self._validate_affixes(parts)
        is_bare = not (parts.multiplier or parts.unit)
        return self.validate_bare_value(value) if is_bare else value

    def _validate_affixes(self, parts: NumberParts) -> None:
        schema = self._schema
        if parts.unit and not are_units_equal(parts.unit, schema.unit):
            raise InvalidCellError(f"a number in {schema.unit}" if schema.unit else "a number")
        if parts.multiplier and schema.unit and not parts.unit:  # "800m" among kilometers
            raise InvalidCellError(f"a number in {schema.unit}")
        if parts.multiplier and not schema.has_multipliers:
            raise InvalidCellError("a number on the column's scale, which has no multiplier")
        self.currency = self.currency or parts.currency
        if parts.currency and parts.currency != self.currency:
            raise InvalidCellError(f"in {self.currency}, the column's currency")

    def validate_bare_value(self, value: float) -> float:
        """Return the ``value`` of a number without a suffix, unless it needed the suffix."""
        schema = self._schema
        if not 0 < abs(value) < schema.min_bare_magnitude or math.isinf(value):
            return value
        if schema.unit == "%":
            raise InvalidCellError("a percentage like the column's other values")
        suffix = "a multiplier" if schema.has_multipliers else schema.unit
        raise InvalidCellError(f"written with {suffix} like the column's other values")
