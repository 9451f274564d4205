"""The reader of CSV, TSV and other delimited text files."""

import csv
import io
import itertools
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from chainrule.tables.files.blocks import TableBlock, make_line_numbers
from chainrule.tables.files.header import Row
from chainrule.tables.files.layout import HEAD_ROW_COUNT, Layout
from chainrule.tables.files.reader import ReadRequest, TableReader
from chainrule.tables.files.text_stream import TextStream, make_encoding_error, open_text
from chainrule.tables.limits import MAX_COLUMN_COUNT, MAX_LINE_LENGTH

BLOCK_CHARACTER_COUNT = 1 << 22

_MAX_HEAD_CHARACTER_COUNT = 1 << 22
_MIN_HEAD_LINE_COUNT = 8
_MAX_SNIFFED_LINE_LENGTH = 20_000
_SEPARATORS = "\t;|,"  # a comma may be a decimal mark, so it loses ties


class DelimitedReader(TableReader):
    """Read a delimited text file a few megabytes at a time. Cells are strings, or null if empty."""

    separator: str

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        # The csv module has one limit for the process, of 131,072 characters by default.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))
        self._skipped_lines = frozenset(request.options.skip_lines)
        with open_text(request) as stream:
            first_line, lines = self._read_head(stream)
            if lines and "\0" in lines[0]:
                raise make_encoding_error(request)
            self.separator = request.options.separator or _detect_separator(lines, request)
            for line in lines:
                if line.count(self.separator) > 2 * MAX_COLUMN_COUNT and self.separator != " ":
                    request.validate_column_count(line.count(self.separator) + 1)
            head, _ = self._parse_rows(lines, stream, first_line)
        self._log.clear_line_notes()  # reading the blocks records them
        self._layout = Layout.detect(head, request)
        self.column_names = list(self._layout.names.values())
        self.has_header = self._layout.has_header
        self.index_column_name = self._layout.index_column_name

    def _read_head(self, stream: TextStream) -> tuple[int, list[str]]:
        """Return the number of the first line that is not blank, and some lines from it on."""
        first_line = 1
        while (text := stream.read_block(1 << 10)).isspace():
            first_line += text.count("\n")
        lines = io.StringIO(text).readlines()
        character_count = len(text)
        filled_line_count = sum(not line.isspace() for line in lines)
        min_line_count = self._request.options.header or 0
        for line in stream:
            lines.append(line)
            character_count += len(line)
            filled_line_count += not line.isspace()
            is_large = character_count > _MAX_HEAD_CHARACTER_COUNT or len(lines) > 100_000
            if filled_line_count >= min_line_count + HEAD_ROW_COUNT or (
                is_large and len(lines) >= min_line_count + _MIN_HEAD_LINE_COUNT
            ):
                break
        return first_line, lines

    def iter_blocks(self) -> Iterator[TableBlock]:
        layout = self._layout
        # Each column of a block has a fixed cost, so wide tables get larger blocks.
        block_length = BLOCK_CHARACTER_COUNT * min(1 + layout.field_count // 128, 3)
        with open_text(self._request) as stream:
            stream.skip_lines(layout.first_line - 1)
            line = layout.first_line
            while not stream.is_exhausted:
                text = stream.read_block(block_length)
                if stream.is_exhausted:
                    text = text.rstrip("\n")
                if grid := self._parse_regular_block(text, line):
                    line += grid.frame.height
                else:
                    grid, line = self._parse_irregular_block(text, stream, line)
                self.fraction_read = stream.fraction_read
                yield layout.extract_table(grid, self._log)

    def _parse_regular_block(self, text: str, first_line: int) -> TableBlock | None:
        """Parse with polars if each line is one complete row, as in most blocks."""
        separator = self.separator
        field_count = self._layout.field_count
        data = text.encode()
        line_count = data.count(b"\n") + (not data.endswith(b"\n"))
        quote_count = data.count(b'"') if b'"' in data else 0
        # polars would silently pad a short row, so every separator must be accounted for.
        quoted_separator_count = data.count(separator.encode()) - line_count * (field_count - 1)
        if (
            not text
            or separator == " "
            or quoted_separator_count < 0
            or (quote_count and (quote_count % 2 or f'{separator} "' in text))
            or any(first_line <= line < first_line + line_count for line in self._skipped_lines)
        ):
            return None
        schema = dict.fromkeys(map(str, range(field_count)), pl.String)
        try:
            # The empty first line keeps polars from taking text such as "x^" for compressed data.
            frame = pl.read_csv(
                b"\n" + data, has_header=False, separator=separator, schema=schema, skip_lines=1
            )
        except pl.exceptions.PolarsError:
            return None
        if quote_count:
            counts = frame.select(pl.all().str.count_matches(separator, literal=True).sum())
            quoted_separator_count -= sum(counts.row(0))
        if frame.height != line_count or quoted_separator_count:
            return None
        if self._layout.has_cells_beyond_header(frame):
            return None
        return TableBlock(frame, make_line_numbers(first_line, line_count))

    def _parse_irregular_block(
        self, text: str, stream: TextStream, first_line: int
    ) -> tuple[TableBlock, int]:
        """Parse with the csv module. Return the grid and the number of the next line."""
        rows, next_line = self._parse_rows(io.StringIO(text).readlines(), stream, first_line)
        if stream.is_exhausted:
            del rows[len(rows) - self._layout.count_footnote_rows(rows, self._log) :]
        return self._layout.build_grid(rows, self._log), next_line

    def _parse_rows(
        self, lines: list[str], following_lines: Iterable[str], first_line: int
    ) -> tuple[list[Row], int]:
        """Parse ``lines``, and as many ``following_lines`` as an open quote needs.

        Return the rows that are neither blank nor skipped, and the number of the next line.
        """
        numbered_lines = enumerate(itertools.chain(lines, following_lines), first_line)
        rows = []
        empty_lines = array("q")
        line = first_line - 1
        stop_line = first_line + len(lines)
        while line + 1 < stop_line:
            line, text = next(numbered_lines)
            if text.isspace():
                empty_lines.append(line)
            elif line in self._skipped_lines:
                continue
            elif '"' not in text and self.separator != " ":
                rows.append(Row(line, text.rstrip("\n").split(self.separator)))
            else:
                cells, line_count = self._parse_quoted_row(text, numbered_lines, line)
                rows.append(Row(line, cells))
                line += line_count - 1
        self._log.add_line_note("Skipped as empty", empty_lines)
        return rows, line + 1

    def _parse_quoted_row(
        self, text: str, numbered_lines: Iterator[tuple[int, str]], line: int
    ) -> tuple[list[str], int]:
        """Return the cells of the row that starts with ``text``, and its number of lines."""
        consumed_lines = [text]

        def iter_lines() -> Iterator[str]:
            yield text
            for number, next_text in numbered_lines:
                consumed_lines.append("\n" if number in self._skipped_lines else next_text)
                yield consumed_lines[-1]

        try:
            cells = next(_create_csv_reader(iter_lines(), self.separator))
            if len(consumed_lines) > 1:  # only a quote that is closed properly may span lines
                next(_create_csv_reader(consumed_lines, self.separator, is_strict=True))
                self._log.add_line_note("Read a quoted cell that runs over several lines", [line])
        except csv.Error:
            option = self._log.format_option("skip_lines", line)
            message = f"a quote is never closed. Correct the line or give {option}"
            raise self._log.make_error(message, line) from None
        return cells, len(consumed_lines)


def _create_csv_reader(
    lines: Iterable[str], separator: str, is_strict: bool = False
) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=is_strict)


def _count_split_lines(lines: list[str], separator: str) -> int:
    """Return how many ``lines`` the ``separator`` splits into about the typical field count."""
    truncated_lines = (line[:_MAX_SNIFFED_LINE_LENGTH] for line in lines)
    field_counts = [len(cells) for cells in _create_csv_reader(truncated_lines, separator) if cells]
    frequencies = Counter(field_counts)
    typical_count = max(frequencies, key=lambda count: (frequencies[count], count), default=0)
    if typical_count < 2:
        return 0
    return sum(count > 1 and 2 * count > typical_count for count in field_counts)


def _detect_separator(lines: list[str], request: ReadRequest) -> str:
    """Return the separator that Excel's "sep=" line states, or that splits the most lines."""
    if lines and (match := re.fullmatch(r"sep=([^\n])\n", lines[0])):
        return match[1]
    if lines and re.fullmatch(r'"[^"]*"( "[^"]*")+\n', lines[0]):  # the default of R's write.table
        return " "
    try:
        counts = {separator: _count_split_lines(lines, separator) for separator in _SEPARATORS}
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)
        if ".csv" not in request.path.name.lower() and _count_split_lines(lines, " "):
            return " "
    except csv.Error:
        pass  # parsing reports the line of the quote that is never closed
    return ","
