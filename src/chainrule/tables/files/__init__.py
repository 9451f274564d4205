"""Tables in files.

A *reader* yields the raw cells of a format, block by block. For text files and workbooks, the
`layout` locates the table among the cells. `TableFile` skips aggregate rows, and infers and
applies the schema with the same code that reads data frames.
"""

from chainrule.tables.files.blocks import TableBlock
from chainrule.tables.files.table_file import TableFile, read_table
from chainrule.tables.files.writing import validate_table_path, write_csv, write_table
from chainrule.tables.log import FileError, ReadLog, quote_value
from chainrule.tables.options import ReadOptions
from chainrule.tables.schema import ColumnSchema, TableSchema

__all__ = [
    "ColumnSchema",
    "FileError",
    "ReadLog",
    "ReadOptions",
    "TableBlock",
    "TableFile",
    "TableSchema",
    "quote_value",
    "read_table",
    "validate_table_path",
    "write_csv",
    "write_table",
]
