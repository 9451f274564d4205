"""Checks of an .xlsx file's XML for what calamine would not report, or not survive.

calamine allocates the whole rectangle around a sheet's cells, and gives a formula without a
stored result as an empty cell.
"""

import io
import posixpath
import re
import zipfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from chainrule.tables.limits import MAX_SHEET_CELL_COUNT, MAX_WORKBOOK_BYTES
from chainrule.tables.log import ReadLog

_CELL_START = rb'<(?:\w+:)?c (?:[^>]*? )?r="'
_FILLED_CELL_END = rb'"[^>/]*>'
_FILLED_CELL_COLUMN = re.compile(_CELL_START + rb"([A-Z]+)\d+" + _FILLED_CELL_END)
_FILLED_CELL_ROW = re.compile(_CELL_START + rb"[A-Z]+(\d+)" + _FILLED_CELL_END)
_FILLED_CELL = re.compile(
    _CELL_START + rb"([A-Z]+)(\d+)" + _FILLED_CELL_END + rb".*?</(?:\w+:)?c>", re.S
)
_FORMULA_CELL = re.compile(
    rb'r="([A-Z]+\d+)"([^>]*)>\s*<(?:\w+:)?f\b(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)'
    rb"\s*(?:<(?:\w+:)?v(?: [^>/]*)?>([^<]*))?"
)
_MAX_UNTRIMMED_CELL_COUNT = 2_000_000
_MAX_STRAY_CELL_COUNT = 100


def validate_expanded_size(path: Path, log: ReadLog) -> None:
    """Raise `FileError` if a zipped workbook expands beyond the limit."""
    with zipfile.ZipFile(path) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
    if byte_count > MAX_WORKBOOK_BYTES:
        raise log.make_error(
            f"it expands to {byte_count:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}."
            " Save the table as CSV or Parquet"
        )


def validate_cell_count(row_count: int, column_count: int, log: ReadLog) -> None:
    """Raise `FileError` if the used range of a sheet is beyond the limit."""
    if row_count * column_count > MAX_SHEET_CELL_COUNT:
        raise log.make_error(
            f"a sheet spans {row_count:,} rows and {column_count:,} columns, and the limit is"
            f" {MAX_SHEET_CELL_COUNT:,} cells. Save the table as CSV or Parquet"
        )


def _parse_column_letters(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number


def _find_dense_extent(cell_counts: dict[int, int]) -> int:
    """Return the last row or column number before a wide gap that only a few cells follow."""
    numbers = sorted(cell_counts)
    extent = numbers[-1]
    stray_cell_count = 0
    for previous_number, number in zip(numbers[-2::-1], numbers[::-1], strict=False):
        stray_cell_count += cell_counts[number]
        if stray_cell_count > min(_MAX_STRAY_CELL_COUNT, sum(cell_counts.values()) // 4):
            break
        if number > 2 * previous_number + 10:
            extent = previous_number
    return extent


class XlsxInspector:
    """Inspect the sheets of an .xlsx or .xlsm file before calamine loads them.

    Attributes
    ----------
    stray_rows : dict
        By sheet name: the rows of the far outlying cells that `prepare_source` removed.
    uncalculated_cells : dict
        By sheet name: the first formula cell, such as "B2", that has no stored result.
    """

    def __init__(self, path: Path, log: ReadLog) -> None:
        self._path = path
        self._log = log
        self.stray_rows: dict[str, list[int]] = {}
        self.uncalculated_cells: dict[str, str] = {}

    def prepare_source(self, sheet_names: list[str]) -> Path | io.BytesIO:
        """Inspect the named sheets. Return the file, or a copy without far outlying cells."""
        trimmed_sheets = {}
        with zipfile.ZipFile(self._path) as archive:
            workbook_xml = archive.read("xl/workbook.xml")
            needs_calculation = b'fullCalcOnLoad="1"' in workbook_xml
            for name, member in _find_sheet_members(archive, workbook_xml).items():
                if name in sheet_names:
                    xml = archive.read(member)
                    self._find_uncalculated_formula(name, xml, needs_calculation)
                    if trimmed_xml := self._remove_stray_cells(name, xml):
                        trimmed_sheets[member] = trimmed_xml
            if not trimmed_sheets:
                return self._path
            source = io.BytesIO()
            with zipfile.ZipFile(source, "w") as copy:
                for member in archive.namelist():
                    copy.writestr(member, trimmed_sheets.get(member) or archive.read(member))
        source.seek(0)
        return source

    def _find_uncalculated_formula(self, name: str, xml: bytes, needs_calculation: bool) -> None:
        if b"</f>" not in xml and b":f>" not in xml:
            return
        first_reference = None
        are_all_zero = True
        for match in _FORMULA_CELL.finditer(xml):
            reference, attributes, result = match.groups()
            if not result and b't="str"' not in attributes:  # a string result may be empty
                self.uncalculated_cells[name] = reference.decode()
                return
            first_reference = first_reference or reference
            are_all_zero &= result == b"0"
        # XlsxWriter stores 0 for every result, and asks the spreadsheet to calculate them.
        if first_reference and are_all_zero and needs_calculation:
            self.uncalculated_cells[name] = first_reference.decode()

    def _remove_stray_cells(self, name: str, xml: bytes) -> bytes | None:
        letter_counts = Counter(match[1] for match in _FILLED_CELL_COLUMN.finditer(xml))
        column_counts = {_parse_column_letters(key): count for key, count in letter_counts.items()}
        last_row_match = re.compile(rb'row r="(\d+)"').match(xml, xml.rfind(b'row r="'))
        last_row = int(last_row_match[1]) if last_row_match else 1 << 20
        area = last_row * max(column_counts, default=0)
        if area <= max(_MAX_UNTRIMMED_CELL_COUNT, 2 * letter_counts.total()):
            validate_cell_count(last_row, max(column_counts, default=0), self._log)
            return None
        row_count = _find_dense_extent(Counter(int(m[1]) for m in _FILLED_CELL_ROW.finditer(xml)))
        column_count = _find_dense_extent(column_counts)
        validate_cell_count(row_count, column_count, self._log)
        stray_rows = self.stray_rows.setdefault(name, [])

        def remove_if_stray(match: re.Match[bytes]) -> bytes:
            if int(match[2]) <= row_count and _parse_column_letters(match[1]) <= column_count:
                return match[0]
            stray_rows.append(int(match[2]))
            return b""

        return _FILLED_CELL.sub(remove_if_stray, xml)


def _find_sheet_members(archive: zipfile.ZipFile, workbook_xml: bytes) -> dict[str, str]:
    """Return the path in the archive of each sheet, by sheet name."""
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {element.get("Id"): element.get("Target", "") for element in relationships}
    members = {}
    for sheet in ElementTree.fromstring(workbook_xml).iterfind(".//{*}sheet"):
        identifier = next(value for key, value in sheet.items() if key.endswith("}id"))
        member = posixpath.normpath(posixpath.join("/xl", targets[identifier]))
        members[sheet.get("name", "")] = member.lstrip("/")
    return members
