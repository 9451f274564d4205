import numpy as np
import pytest
import xlsxwriter

from chainrule.tables.files import ReadOptions, TableBlock, TableFile, TableSchema


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def open_file(tmp_path):
    """Return a function that writes text or bytes to a file, and opens it as a table."""

    def write_and_open(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return TableFile(path, ReadOptions(**options), option_syntax="flag")

    return write_and_open


@pytest.fixture
def read_values(open_file):
    """Return a function that reads the text of a file as a dictionary of columns."""

    def read(content, name="table.csv", **options):
        table, _ = open_file(content, name, **options).read()
        return table.frame.to_dict(as_series=False)

    return read


def format_column(cells):
    return "x;other\n" + "".join(f"{cell};a\n" for cell in cells)


@pytest.fixture
def read_cells(read_values):
    """Return a function that reads cells as the column x of a semicolon-separated file."""
    return lambda cells, **options: read_values(format_column(cells), header=1, **options)["x"]


@pytest.fixture
def read_later_values(open_file):
    """Return a function that reads a second file by the stored schema of a training file."""

    def read(training_content, later_content, **options):
        _, schema = open_file(training_content, "training.csv", **options).read()
        blocks = open_file(later_content).blocks(TableSchema.from_dict(schema.to_dict()))
        return TableBlock.concat(list(blocks)).frame.to_dict(as_series=False)

    return read


@pytest.fixture
def read_later_cells(read_later_values):
    def read(training_cells, later_cells, **options):
        contents = format_column(training_cells), format_column(later_cells)
        return read_later_values(*contents, **options)["x"]

    return read


@pytest.fixture
def write_workbook(tmp_path):
    """Return a function that writes sheets of rows, by name, and returns the path."""

    def write(**sheets):
        path = tmp_path / "table.xlsx"
        with xlsxwriter.Workbook(path) as workbook:
            for name, rows in sheets.items():
                sheet = workbook.add_worksheet(name)
                for row_index, row in enumerate(rows):
                    sheet.write_row(row_index, 0, row)
        return path

    return write


@pytest.fixture
def encode():
    """Return a function that encodes a table as one dense matrix."""

    def encode_densely(encoder, X):
        numbers, flags, slots, _ = encoder.transform(X)
        return np.hstack([numbers, flags, slots.toarray()])

    return encode_densely
