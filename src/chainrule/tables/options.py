"""Options that resolve what a file leaves ambiguous."""

from collections.abc import Sequence
from dataclasses import dataclass

from chainrule.tables.schema import DateOrder, DecimalMark


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a file. Every option but the encoding is inferred if it is omitted.

    Parameters
    ----------
    sheet : str, optional
        The name of a workbook's sheet.
    separator : str, optional
        The character between fields.
    encoding : str, default "utf-8"
        The text encoding, such as "cp1252".
    header : int, optional
        The number of the line with the column names, counted from 1; 0 if there is none.
    skip_lines : sequence of int
        The numbers of lines to skip, counted from 1.
    decimal : {".", ","}, optional
        The decimal mark.
    dates : {"day-first", "month-first", "year-first"}, optional
        The order of the fields in dates such as 01/02/03.
    missing : sequence of str
        Additional cell values that mean a missing value.
    keep_case : bool
        Whether labels that differ only in letter case are different labels.
    """

    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    header: int | None = None
    skip_lines: Sequence[int] = ()
    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    missing: Sequence[str] = ()
    keep_case: bool = False

    def __post_init__(self) -> None:
        separator = self.separator
        if separator is not None and not (
            len(separator) == 1 and separator.isascii() and separator not in '"\r\n'
        ):
            raise ValueError(f"the separator must be one character, not {separator!r}")
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"the decimal mark must be '.' or ',', not {self.decimal!r}")
        if self.dates not in (None, "day-first", "month-first", "year-first"):
            raise ValueError(f"dates are day-first, month-first or year-first, not {self.dates!r}")
        # A single string is a sequence too, and would be read as one marker per character.
        markers = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        object.__setattr__(self, "missing", tuple(map(str, markers)))
