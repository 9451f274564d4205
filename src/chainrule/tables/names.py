"""Column names: normalization, suggestions, and the names of stored row indices."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from chainrule.tables.log import ReadLog, quote_value

_ROW_INDEX_NAME = re.compile(r"|Unnamed: 0(\.\d+)?|__index_level_\d+__|level_0|row\.?names|\.\.\.1")


def normalize_name(name: str) -> str:
    """Return ``name`` in composed Unicode form, with single spaces and none at the ends."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold_name(name: str) -> str:
    """Return a key that ignores the case, spacing and Unicode form of ``name``."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_row_index_name(name: str) -> bool:
    """Return whether pandas, polars or R gives ``name`` to a row index that was written out."""
    return _ROW_INDEX_NAME.fullmatch(name) is not None


def make_unique_names(names: Iterable[str], log: ReadLog) -> list[str]:
    """Normalize the ``names`` of a header, and append a number to each repeated name."""
    # polars would take a name such as ^a$ for a regular expression.
    names = [
        name.lstrip("^") if name.endswith("$") else name for name in map(normalize_name, names)
    ]
    taken_names = set(names)
    last_numbers: dict[str, int] = {}
    unique_names = []
    for name in names:
        if name not in last_numbers:
            last_numbers[name] = 1
            unique_names.append(name)
            continue
        new_name = name
        while new_name in taken_names:
            last_numbers[name] += 1
            new_name = f"{name}_{last_numbers[name]}"
        taken_names.add(new_name)
        unique_names.append(new_name)
        if last_numbers[name] <= 4:
            log.add_note(
                f"Another column is named {quote_value(name)}:"
                f" it is read as {quote_value(new_name)}."
            )
    return unique_names


def suggest_name(name: object, candidates: Iterable[str]) -> str:
    """Return " Did you mean ...?" with the closest of the ``candidates``, or ""."""
    names_by_key = {fold_name(candidate): candidate for candidate in candidates}
    matches = difflib.get_close_matches(fold_name(str(name)), names_by_key, 1)
    return f" Did you mean {quote_value(names_by_key[matches[0]])}?" if matches else ""
