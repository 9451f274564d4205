"""A file as a table, read whole or block by block."""

import os
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from chainrule.tables.aggregates import MAX_SCANNED_COLUMN_COUNT, AggregateDetector
from chainrule.tables.files.blocks import BlockParser, TableBlock
from chainrule.tables.files.formats import find_reader_class
from chainrule.tables.files.reader import ReadRequest
from chainrule.tables.log import OptionSyntax, ReadLog, TableWarning, quote_value
from chainrule.tables.names import fold_name, is_row_index_name, suggest_name
from chainrule.tables.options import ReadOptions
from chainrule.tables.parsing.inference import infer_column_schema
from chainrule.tables.parsing.number_inference import note_possible_sentinel
from chainrule.tables.parsing.parser import TableParser
from chainrule.tables.raw_columns import RawColumn
from chainrule.tables.schema import ColumnSchema, TableSchema

_MAX_LISTED_NAME_COUNT = 20


class TableFile:
    """A table in a file. Opening it locates the header; the methods read the rows.

    Parameters
    ----------
    path : str or path
        The file. Its suffix selects the format.
    options : ReadOptions, optional
        Resolves what the file leaves ambiguous.
    expected_names : sequence of str
        Names that the table should have. They help to find its sheet and its header.
    schema : TableSchema, optional
        The schema of a training file, whose encoding applies unless ``options`` has one.
    option_syntax : {"keyword", "flag"}
        Whether messages name options as keywords of `read_table` or as command-line flags.

    Attributes
    ----------
    column_names : list of str
        The normalized, unique names of the columns.
    has_header : bool
        Whether the file names its columns.
    log : ReadLog
        Its ``notes`` report what reading skipped or assumed.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        options: ReadOptions | None = None,
        expected_names: Sequence[str] = (),
        *,
        schema: TableSchema | None = None,
        option_syntax: OptionSyntax = "keyword",
    ) -> None:
        self.path = Path(path)
        self.options = options or ReadOptions()
        if schema and not self.options.encoding:
            self.options = replace(self.options, encoding=schema.encoding)
        self._is_streamed_once = schema is not None  # a later table has no second pass
        self.log = ReadLog(self.path, option_syntax)
        if not self.path.is_file():
            problem = "it is not a regular file" if self.path.exists() else "no such file"
            raise self.log.make_error(problem)
        if not self.path.stat().st_size:
            raise self.log.make_error("it is empty")
        request = ReadRequest(self.path, self.options, expected_names, self.log)
        self._reader = find_reader_class(self.path, self.log)(request)
        self.column_names = self._reader.column_names
        self.has_header = self._reader.has_header
        self._names = frozenset(self.column_names)
        self._names_by_key = {fold_name(name): name for name in reversed(self.column_names)}
        self._expected_names = {self.find_column(name) for name in expected_names}
        # Totals that only a later block revealed. `read` and every later pass skip them.
        self._late_total_lines: list[int] = []

    @property
    def fraction_read(self) -> float:
        """The progress through the file at the latest block, from 0 to 1."""
        return self._reader.fraction_read

    def find_column(self, name: str) -> str | None:
        """Return the column that ``name`` means, in any case and spacing; "3" may mean column_3."""
        if name in self._names:
            return name
        return self._names_by_key.get(fold_name(name)) or self._names_by_key.get(f"column_{name}")

    def require_column(self, name: str) -> str:
        """Return the column that ``name`` means, or raise `FileError` with a suggestion."""
        if (column_name := self.find_column(name)) is not None:
            return column_name
        names = self.column_names
        if self.has_header:
            if len(names) >= _MAX_LISTED_NAME_COUNT:
                names = [*names[:12], "…", names[-1]]
            listing = ", ".join(quote_value(name, 40) for name in names)
            advice = suggest_name(name, self.column_names) or f" The columns are {listing}."
        else:
            advice = (
                f" No header was found, so the columns are column_0 to {names[-1]};"
                f" {self.log.format_option('header', 1)} says that line 1 has the names."
            )
        raise self.log.make_error(f"there is no column {quote_value(name)}.{advice}")

    def iter_raw_blocks(self) -> Iterator[TableBlock]:
        """Yield the data rows before parsing: strings, or the types of a typed format."""
        skipped_lines = sorted(self.options.skip_lines)
        self.log.clear_line_notes()
        self.log.add_line_note("Skipped as asked", skipped_lines)
        detector = AggregateDetector(self.options.decimal)
        for block in self._reader.iter_blocks():
            yield self._skip_aggregate_rows(_remove_lines(block, skipped_lines), detector)

    def _skip_aggregate_rows(self, block: TableBlock, detector: AggregateDetector) -> TableBlock:
        if block.frame.is_empty():
            return block
        first_line = block.lines[0]
        columns = block.get_raw_columns(self.column_names[:MAX_SCANNED_COLUMN_COUNT])
        lines = detector.find_lines(columns, block.lines.to_numpy(), self.fraction_read == 1)
        block = _remove_lines(block, self._late_total_lines)
        late_lines = [line for line in lines if line < first_line]
        if new_lines := sorted(set(late_lines).difference(self._late_total_lines)):
            self._late_total_lines += new_lines
            if self._is_streamed_once:
                option = self.log.format_option("skip_lines", *new_lines)
                raise self.log.make_error(
                    f"it is a total of other rows: give {option}", new_lines[0]
                )
        self.log.add_line_note("Skipped as a total or a mean of other rows", lines)
        return _remove_lines(block, lines)

    def read(
        self,
        drop: Collection[str] = (),
        categories: Collection[str] = (),
        sample: TableBlock | None = None,
    ) -> tuple[TableBlock, TableSchema]:
        """Infer the schema, and parse the table.

        Parameters
        ----------
        drop : collection of str
            Columns to leave out.
        categories : collection of str
            Columns to read as labels, whatever their cells look like.
        sample : TableBlock, optional
            Rows of `iter_raw_blocks` to read instead of the whole file.

        Returns
        -------
        table : TableBlock
            The values: numbers, booleans, datetimes, and strings for categories and text.
        schema : TableSchema
            One column for each column of ``table``.
        """
        dropped_names = set(map(self.require_column, drop))
        category_names = set(map(self.require_column, categories))
        block = sample or TableBlock.concat(list(self.iter_raw_blocks()))
        block = _remove_lines(block, self._late_total_lines)
        if block.frame.is_empty():
            raise self.log.make_error("it has a header but no rows")
        columns = []
        schemas = []
        for column in block.get_raw_columns(
            [n for n in self.column_names if n not in dropped_names]
        ):
            is_category = column.name in category_names
            column_schema = infer_column_schema(column, self.options, self.log, is_category)
            if column_schema.kind == "unused":
                self.log.add_note(f"Left out {quote_value(column.name)}: it has lists or records.")
            elif not is_category and self._is_stored_row_index(column, column_schema):
                self.log.add_note(f"Left out {quote_value(column.name)}: it is a stored row index.")
            else:
                columns.append(column)
                schemas.append(column_schema)
        options = self.options
        schema = TableSchema(
            tuple(schemas), self._reader.separator, tuple(options.missing), options.encoding
        )
        parser = self.create_parser(schema, is_training=True)
        table = parser.parse(block, [column.name for column in columns], columns)
        for series, column_schema in zip(table.frame, schemas, strict=True):
            if column_schema.kind == "number":
                note_possible_sentinel(series.to_numpy(), self.log)
        return table, parser.get_schema()

    def _is_stored_row_index(self, column: RawColumn, schema: ColumnSchema) -> bool:
        """Return whether an unnamed first column only numbers or names the rows."""
        if column.name != self._reader.index_column_name and not is_row_index_name(column.name):
            return False
        if column.name in self._expected_names or len(self.column_names) == 1:
            return False
        cells = column.factorized
        if schema.kind == "number":
            return all(str(cell).isdigit() for cell in cells.values)
        return schema.kind != "date" and len(cells.values) == len(cells.codes) > 10

    def create_parser(self, schema: TableSchema, is_training: bool = False) -> BlockParser:
        """Return a parser that applies ``schema`` to the blocks of `iter_raw_blocks`.

        ``is_training`` says that the schema was inferred from this file.
        """
        parser = TableParser(schema, self.log, self.options, self._reader.separator, is_training)
        return BlockParser(parser, schema)

    def blocks(self, schema: TableSchema) -> Iterator[TableBlock]:
        """Yield blocks of the columns of ``schema``, matched by name and read as it prescribes."""
        parser = self.create_parser(schema)
        used_columns = (column for column in schema.columns if column.kind != "unused")
        names = [self.require_column(column.name) for column in used_columns]
        return (parser.parse(block, names) for block in self.iter_raw_blocks())


def _remove_lines(block: TableBlock, lines: Sequence[int]) -> TableBlock:
    return block.filter(~block.lines.is_in(lines)) if lines else block


def read_table(
    path: str | os.PathLike[str],
    *,
    drop: Collection[str] = (),
    categories: Collection[str] = (),
    **options: Any,
) -> pl.DataFrame:
    """Read a file as the command line does.

    Parameters
    ----------
    path : str or path
        The file.
    drop : collection of str
        Columns to leave out.
    categories : collection of str
        Columns to read as labels, whatever their cells look like.
    **options
        The parameters of `ReadOptions`.

    Returns
    -------
    polars.DataFrame
        The values. One `TableWarning` reports what was skipped or assumed.

    Raises
    ------
    FileError
        The file is damaged, ambiguous or beyond a limit.
    """
    file = TableFile(path, ReadOptions(**options))
    table, _ = file.read(drop, categories)
    if file.log.notes:
        warnings.warn(f"{path}: {' '.join(file.log.notes)}", TableWarning, stacklevel=2)
    return table.frame
