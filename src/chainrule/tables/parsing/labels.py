"""Labels of a category: which spellings are one label, and which are different."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cached_property

from chainrule.tables.cells import to_label
from chainrule.tables.parsing.missing import is_missing_label

_INTEGER_WITH_ZERO_FRACTION = re.compile(r"(-?\d+)\.0+")
_INTEGER_WITH_LEADING_ZEROS = re.compile(r"(-?)0+(\d+)")
_FORMULA_PREFIXES = "'=", "'+", "'-", "'@"  # an apostrophe keeps a spreadsheet from running them
# Short answers and abbreviations that people type in either case.
_CASE_INSENSITIVE_WORDS = frozenset(
    ["y", "n", "m", "f", "t", "w", "j", "no", "ok", "ja", "si", "on", "up", "mr", "ms", "dr"]
)


def normalize_label(label: str, keep_case: bool) -> str:
    """Return a key that is equal for spellings of one label: "New  York" and "new york."."""
    if not label.isascii():
        label = unicodedata.normalize("NFKC", label)
    key = " ".join(label.replace("\0", " ").split())
    if key.startswith(_FORMULA_PREFIXES):
        key = key[1:]
    if key.endswith(".") and key[-2:-1].isalnum():
        key = key[:-1]
    elif key.endswith("0") and (match := _INTEGER_WITH_ZERO_FRACTION.fullmatch(key)):
        key = match[1]
    return key if keep_case else key.lower()


def group_spellings(labels: Iterable[str], keep_case: bool) -> list[list[str]]:
    """Group the ``labels`` that are spellings of one label."""
    groups = defaultdict(list)
    for label in labels:
        groups[normalize_label(label, keep_case)].append(label)
    return list(groups.values())


def is_case_significant(spelling_groups: Iterable[list[str]]) -> bool:
    """Return whether case distinguishes labels, as in AA and Aa, or CO and Co, or a and A."""
    for group in spelling_groups:
        if len(group) == 1:
            continue
        spellings = {normalize_label(label, keep_case=True) for label in group}
        word = normalize_label(group[0], keep_case=False)
        if len(spellings) == 1 or word in _CASE_INSENSITIVE_WORDS:
            continue
        letters = [character for character in word if character.isalpha()]
        mixed_case_spellings = spellings - {word, word.upper()}
        unusual_spellings = mixed_case_spellings - {word.title(), word.capitalize()}
        if (
            len(set(letters)) == 1
            or letters[::2] == letters[1::2]  # genotypes
            or (len(letters) == 2 and mixed_case_spellings)
            or len(unusual_spellings) > 1
        ):
            return True
    return False


def choose_spelling(spellings: list[str], counts: Mapping[str, int]) -> str:
    """Return the most frequent spelling. Ties prefer "Oslo" to "Oslo." and to "OSLO"."""
    if len(spellings) > 1:
        spellings = [max(spellings, key=lambda label: (counts[label], -len(label), label))]
    return unicodedata.normalize("NFC", spellings[0])


def _format_numeric_key(value: object) -> str | None:
    """Return seven significant digits, on which a float32 and a float64 of one number agree."""
    try:
        number = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError:
        return None
    return None if number.is_integer() and abs(number) >= 1e7 else f"{number:.7g}"


class LabelMatcher:
    """Match cells to the labels of a category column.

    A cell matches the label that equals it, or else the only label that is a spelling of it.
    """

    def __init__(self, labels: Iterable[str], keep_case: bool) -> None:
        self._labels = frozenset(labels)
        self._keep_case = keep_case

    def _index_labels(self, get_key: Callable[[str], str | None]) -> dict[str | None, str | None]:
        """Return the label for each key, or None where several labels share the key."""
        index: dict[str | None, str | None] = {None: None}
        for label in self._labels:
            key = get_key(label)
            index[key] = None if key in index else label
        return index

    def _get_spelling_key(self, label: str) -> str:
        return normalize_label(label, self._keep_case)

    def _get_unpadded_key(self, label: str) -> str:
        """Return a key without leading zeros, which spreadsheets drop from postal codes."""
        key = self._get_spelling_key(label)
        match = _INTEGER_WITH_LEADING_ZEROS.fullmatch(key)
        return match[1] + match[2] if match else key

    @cached_property
    def _labels_by_spelling(self) -> dict[str | None, str | None]:
        return self._index_labels(self._get_spelling_key)

    @cached_property
    def _labels_by_unpadded_key(self) -> dict[str | None, str | None]:
        return self._index_labels(self._get_unpadded_key)

    @cached_property
    def _labels_by_number(self) -> dict[str | None, str | None]:
        return self._index_labels(_format_numeric_key)

    def match(self, cell: object, declared_markers: Collection[str] = ()) -> str | None:
        """Return the label of ``cell``: "" if it is missing, and None if it is unknown."""
        label = to_label(cell)
        if label in self._labels:
            return label
        if is_missing_label(label, declared_markers):
            return ""
        return (
            self._labels_by_spelling.get(self._get_spelling_key(label))
            or self._labels_by_unpadded_key.get(self._get_unpadded_key(label))
            or (
                None
                if isinstance(cell, str)
                else self._labels_by_number.get(_format_numeric_key(cell))
            )
        )
