"""Strings that mean a missing value."""

import re
from collections.abc import Collection, Iterable

MISSING_MARKERS = frozenset(
    {"", "?", "na", "n/a", "nan", "null", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
"""In lowercase. They are missing in any column, with the exceptions of `is_missing_label`."""

MISSING_NUMBER_MARKERS = MISSING_MARKERS | {
    "-",
    "--",
    "–",
    "—",
    ".",
    "..",
    "none",
    "missing",
    "n.a.",
    "0000-00-00",
}
"""In lowercase. The additional ones could be labels, so they are missing only among values."""

# Sodium, given names, an abbreviation: no program writes a missing value in these spellings.
_LABELS_RESEMBLING_MARKERS = frozenset({"Na", "Nan", "Nat", "NAT", "nat"})
_ANSWERS = frozenset({"YES", "NO", "TRUE", "FALSE", "PASS", "FAIL", "no", "ok"})

CODE_PATTERNS = {"NA": re.compile(r"[A-Z]{2,5}"), "na": re.compile(r"[a-z]{2}")}
"""For each marker that can also be a code: the form of the other codes of its column."""


def normalize_markers(markers: Iterable[str]) -> frozenset[str]:
    """Return user-declared missing markers in the form in which cells are compared with them."""
    return frozenset(marker.strip().lower() for marker in markers)


def is_missing_label(label: str, declared_markers: Collection[str]) -> bool:
    """Return whether a stripped ``label`` means a missing value in a column of labels."""
    lowercase_label = label.lower()
    if lowercase_label in declared_markers:
        return True
    return lowercase_label in MISSING_MARKERS and label not in _LABELS_RESEMBLING_MARKERS


def is_code(marker: str, other_labels: Collection[str]) -> bool:
    """Return whether "NA" or "na" is a code, such as Namibia or North America, like the others."""
    codes = {label for label in other_labels if CODE_PATTERNS[marker].fullmatch(label)}
    return len(codes) >= 0.8 * len(other_labels) and bool(codes - _ANSWERS)
