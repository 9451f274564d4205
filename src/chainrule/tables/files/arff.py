"""The reader of Weka's ARFF files."""

import re
from collections.abc import Iterable, Iterator

import arff
import polars as pl

from chainrule.tables.files.reader import FrameReader, ReadRequest
from chainrule.tables.files.text_stream import open_text

_ATTRIBUTE = re.compile(r"""\s*@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(.*)""", re.IGNORECASE)


class ArffReader(FrameReader):
    """Read dense or sparse ARFF. A nominal attribute is a category, whatever its values."""

    format_name = "ARFF"

    def load_frame(self, request: ReadRequest) -> pl.DataFrame:
        with open_text(request) as stream:
            dataset = arff.load(_rewrite_attribute_types(stream), return_type=arff.DENSE_GEN)
            attributes = dataset["attributes"]
            request.validate_column_count(len(attributes))
            rows = []
            for row in dataset["data"]:
                rows.append(row)
                request.validate_cell_count(len(rows) * len(attributes))
        schema = {name: _get_dtype(attribute_type) for name, attribute_type in attributes}
        return pl.DataFrame(rows, schema, orient="row")


def _rewrite_attribute_types(lines: Iterable[str]) -> Iterator[str]:
    """Replace the two types that liac-arff mishandles: it refuses DATE, and truncates INTEGER."""
    for line in lines:
        if match := _ATTRIBUTE.match(line):
            name, attribute_type = match.groups()
            attribute_type = re.sub(r"(?i)^date\b.*", "string", attribute_type)
            attribute_type = re.sub(r"(?i)^(integer|real)\b.*", "numeric", attribute_type)
            yield f"@attribute {name} {attribute_type}"
        else:
            yield line


def _get_dtype(attribute_type: str | list[str]) -> pl.DataType:
    if isinstance(attribute_type, list):
        return pl.Categorical()
    return pl.String() if attribute_type == "STRING" else pl.Float64()
