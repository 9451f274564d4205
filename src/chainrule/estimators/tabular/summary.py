"""The result of ``summary()``: text in a terminal, and a table in a notebook."""

import html
from collections.abc import Sequence
from typing import Self

from chainrule.tables.columns import ColumnSummary
from chainrule.utils.array_types import FloatArray

_ALIGNMENTS = {
    "column": "left",
    "read as": "left",
    "missing": "right",
    "importance": "right",
    "detail": "left",
}


def _format_row(tag: str, cells: Sequence[str]) -> str:
    elements = [
        f'<{tag} style="text-align: {alignment}">{html.escape(cell)}</{tag}>'
        for cell, alignment in zip(cells, _ALIGNMENTS.values(), strict=True)
    ]
    return f"<tr>{''.join(elements)}</tr>"


class Summary(str):
    """A string that IPython and Jupyter display as a table."""

    _rows: list[tuple[str, ...]]

    @classmethod
    def create(cls, text: str, columns: Sequence[ColumnSummary], importances: FloatArray) -> Self:
        """Return ``text``, with ``columns`` and their ``importances`` for the HTML table."""
        summary = cls(text)
        summary._rows = [
            (column.name, column.kind, f"{column.missing:,}", f"{importance:.1%}", column.detail)
            for column, importance in zip(columns, importances, strict=True)
        ]
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        header = _format_row("th", list(_ALIGNMENTS))
        body = "".join(_format_row("td", row) for row in self._rows)
        # The classes stop MathJax from typesetting the text between two dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<thead>{header}</thead><tbody>{body}</tbody></table>"
        )
