"""The parsers of category and text columns."""

import numpy as np

from chainrule.tables.cells import (
    to_label,
)
from chainrule.tables.log import quote_value
from chainrule.tables.parsing.column_parser import ColumnParser
from chainrule.tables.parsing.errors import make_cell_error
from chainrule.tables.parsing.missing import (
    is_missing_label,
)
from chainrule.tables.raw_columns import Factorized, NestedCell, RawColumn


class CategoryColumnParser(ColumnParser):
    """Convert cells to the schema's spelling of their labels. Unknown labels stay as they are."""

    def parse(self, column: RawColumn) -> Factorized[str]:
        cells = column.factorized
        matcher = self.schema.label_matcher
        labels = [matcher.match(cell, self._context.declared_markers) for cell in cells.values]
        if None in labels:
            unknown_codes = [code for code, label in enumerate(labels) if label is None]
            rows = np.flatnonzero(np.isin(cells.codes, unknown_codes))
            if any(isinstance(cells.values[code], NestedCell) for code in unknown_codes):
                raise make_cell_error(column, rows, "a label")
            if self.schema.labels and not self._context.is_training:
                message = f"Column {quote_value(column.name)} has a value that training did not see"
                self._context.log.add_line_note(
                    message, [self._context.lines[row] for row in rows.tolist()]
                )
            for code in unknown_codes:
                labels[code] = to_label(cells.values[code])
        return Factorized(labels, cells.codes)  # type: ignore[arg-type]


class TextColumnParser(ColumnParser):
    """Convert cells to stripped strings."""

    def parse(self, column: RawColumn) -> Factorized[str]:
        markers = self._context.declared_markers
        strings = map(to_label, column.factorized.values)
        values = ["" if is_missing_label(string, markers) else string for string in strings]
        return Factorized(values, column.factorized.codes)
