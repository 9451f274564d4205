"""Errors and notes about a table, worded for the interface that reads it."""

import os
import shlex
from collections.abc import Sequence
from typing import Literal

from chainrule.data.errors import RowError

type OptionSyntax = Literal["flag", "keyword", "estimator"]
"""How advice names an option: as a command-line flag, or as a keyword of `read_table` or of an
estimator."""

_LISTED_LINE_COUNT = 3
_REPEATABLE_OPTIONS = frozenset({"categories", "drop", "missing", "skip_lines"})
_FLAG_NAMES = {"categories": "category", "skip_lines": "skip-line"}


class FileError(ValueError):
    """A file cannot be read as a table. The message names the location and the remedy."""


class TableWarning(UserWarning):
    """A part of a table was skipped, left out or read under an assumption."""


def quote_value(value: object, max_length: int = 60) -> str:
    """Return a cell or a column name in quotes, truncated to ``max_length`` characters."""
    text = str(value)
    return repr(text if len(text) <= max_length else text[:max_length] + "…")


class ReadLog:
    """Collect the notes about one table, and build its errors.

    Parameters
    ----------
    path : str or path, optional
        The file. Omit it for a table in memory, whose rows are counted from 0.
    option_syntax : {"flag", "keyword", "estimator"}
        How advice names an option.

    Attributes
    ----------
    location : str
        The prefix of error messages: the path, and the sheet if there are several.
    row_noun : {"line", "row"}
        What messages call a row.
    """

    def __init__(
        self, path: str | os.PathLike[str] | None = None, option_syntax: OptionSyntax = "estimator"
    ) -> None:
        self.is_file = path is not None
        self.location = str(path or "")
        self.row_noun: Literal["line", "row"] = "line" if self.is_file else "row"
        self._option_syntax = option_syntax
        self._notes: dict[str, None] = {}
        self._line_notes: dict[str, tuple[int, list[int]]] = {}

    def format_option(self, name: str, *values: str | int) -> str:
        """Return the option ``name`` as the user would type it, or "" if the interface lacks it."""
        if self._option_syntax == "flag":
            flag = f"--{_FLAG_NAMES.get(name, name)}"
            return " ".join(f"{flag} {shlex.quote(str(value))}" for value in values) or flag
        if self._option_syntax == "estimator":
            return f"categorical={list(values)!r}" if name == "categories" else ""
        if not values:
            return f"{name}="
        return f"{name}={list(values) if name in _REPEATABLE_OPTIONS else values[0]!r}"

    def make_error(self, message: str, line: int | None = None) -> ValueError:
        """Return an error that prefixes ``message`` with the file and the ``line`` or row."""
        if not self.is_file:
            return ValueError(message) if line is None else RowError("In ", line, f": {message}")
        position = "" if line is None else f", {self.row_noun} {line}"
        return FileError(f"{self.location}{position}: {message}")

    def add_note(self, message: str) -> None:
        """Record a note, unless it is already recorded."""
        self._notes[message] = None

    def add_line_note(self, message: str, lines: Sequence[int]) -> None:
        """Record that ``message`` applies to these ``lines``, in addition to earlier ones."""
        if not len(lines):
            return
        line_count, listed_lines = self._line_notes.get(message, (0, []))
        listed_lines = [*listed_lines, *lines[:_LISTED_LINE_COUNT]][:_LISTED_LINE_COUNT]
        self._line_notes[message] = (line_count + len(lines), listed_lines)

    def clear_line_notes(self) -> None:
        """Start a new pass over the table, so that no line is counted twice."""
        self._line_notes.clear()

    @property
    def notes(self) -> list[str]:
        """The notes, one sentence each."""
        notes = list(self._notes)
        for message, (line_count, listed_lines) in self._line_notes.items():
            noun = self.row_noun if line_count == 1 else f"{self.row_noun}s"
            listing = ", ".join(map(str, listed_lines))
            if line_count > len(listed_lines):
                listing += f" and {line_count - len(listed_lines):,} more"
            notes.append(f"{message}: {noun} {listing}.")
        return notes
