"""The size limits of a table. ``docs/limits.md`` documents them."""

MAX_COLUMN_COUNT = 100_000
"""Of a file or a dense table. A sparse matrix has no column limit."""

MAX_LINE_LENGTH = 16_000_000
"""Characters in one line of a text file."""

MAX_COMPRESSION_RATIO = 500
"""Expanded over compressed size of a gzip file, beyond its first 16 MB."""

MAX_SHEET_CELL_COUNT = 20_000_000
"""Cells in the used range of one sheet."""

MAX_WORKBOOK_BYTES = 1_000_000_000
"""Expanded size of a workbook."""

MAX_ARRAY_BYTES = 4_000_000_000
"""Expanded size of the arrays in an .npz or .mat file."""

MAX_EXPANDED_CELL_COUNT = 50_000_000
"""Rows times columns of an ARFF or LIBSVM file, which may omit its zeros."""

MAX_CLASS_COUNT = 10_000
"""Classes of a tabular target, or labels of a multilabel one."""
