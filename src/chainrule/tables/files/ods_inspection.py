"""The merged cells and the size of OpenDocument sheets, which calamine does not report."""

import zipfile
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree

from chainrule.tables.files.xlsx_inspection import validate_cell_count
from chainrule.tables.log import ReadLog

type CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The row and column indices of the first and of the last cell."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE}number-{attribute}", 1))


def inspect_ods(
    path: Path, sheet_names: Collection[str], log: ReadLog
) -> dict[str, list[CellRange]]:
    """Return the merged ranges by sheet name. Raise `FileError` if a named sheet is too large."""
    ranges_by_sheet = {}
    ranges: list[CellRange] = []
    row_index = row_count = column_count = 0
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        for _, element in ElementTree.iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                next_row_index = row_index + _get_count(element, "rows-repeated")
                column_index = 0
                for cell in element:
                    bottom = row_index + _get_count(cell, "rows-spanned") - 1
                    right = column_index + _get_count(cell, "columns-spanned") - 1
                    if (bottom, right) != (row_index, column_index):
                        ranges.append(((row_index, column_index), (bottom, right)))
                    column_index += _get_count(cell, "columns-repeated")
                    if cell.get(_VALUE_TYPE):
                        row_count = next_row_index
                        column_count = max(column_count, column_index)
                row_index = next_row_index
                element.clear()
            elif element.tag == f"{_TABLE}table":
                name = element.get(f"{_TABLE}name", "")
                if name in sheet_names:
                    validate_cell_count(row_count, column_count, log)
                ranges_by_sheet[name] = ranges
                ranges = []
                row_index = row_count = column_count = 0
    return ranges_by_sheet
