"""Users' text in a plot: never markup, on one line, and truncated to fit."""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from chainrule.report.plots.theme import FONT_SIZE

# Text properties that stop Matplotlib from interpreting `$...$` and backslashes.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

MAX_LABEL_LENGTH = 100
_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def replace_invalid_characters(text: str) -> str:
    """Replace the characters that XML and UTF-8 cannot hold with U+FFFD."""
    return _INVALID_XML_CHARACTERS.sub("\ufffd", text)


@contextmanager
def ignore_missing_glyphs() -> Iterator[None]:
    """Silence Matplotlib's warnings about glyphs, where its font only measures the text."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from")
        yield


def measure_text(text: str) -> float:
    """Return the width in points of `text` in DejaVu Sans, which is wider than most fonts."""
    return sum(map(_measure_character, text))


def measure_widest(labels: Iterable[str]) -> float:
    """Return the width in points of the widest label."""
    return max(map(measure_text, labels), default=0.0)


@lru_cache(maxsize=4096)
def _measure_character(character: str) -> float:
    font = FontProperties(family="DejaVu Sans", size=FONT_SIZE)
    with ignore_missing_glyphs():
        # The difference includes the side bearings, and gives a space its width.
        enclosed, _, _ = text_to_path.get_text_width_height_descent(f"|{character}|", font, False)
        enclosure, _, _ = text_to_path.get_text_width_height_descent("||", font, False)
    return float(enclosed - enclosure)


def truncate_label(text: str, max_width: float) -> str:
    """Return `text` on one line of at most `max_width` points.

    The middle is removed, because long names often differ only at their ends.
    """
    line = re.sub(r"[\t\r\n]", " ", replace_invalid_characters(text))
    if len(line) <= MAX_LABEL_LENGTH and measure_text(line) <= max_width:
        return line
    for length in range(min(len(line), MAX_LABEL_LENGTH), 1, -1):
        suffix_length = length // 3
        truncated = f"{line[: length - suffix_length]}…{line[len(line) - suffix_length :]}"
        if measure_text(truncated) <= max_width:
            return truncated
    return "…"


def quote_label(label: str) -> str:
    """Return a class label in quotation marks, short enough to be part of an axis label."""
    return f"“{truncate_label(label, 110)}”"
