"""The reader of JSON Lines, and of a JSON array of records."""

import json
from collections.abc import Iterator
from itertools import batched

import polars as pl

from chainrule.tables.files.reader import FrameReader, ReadRequest
from chainrule.tables.files.text_stream import open_text

_BATCH_RECORD_COUNT = 20_000  # Python objects take many times the memory of a frame.


class JsonReader(FrameReader):
    """Read one object for each row. The key ``b`` of a nested object ``a`` is column ``a.b``."""

    format_name = "JSON records"

    def load_frame(self, request: ReadRequest) -> pl.DataFrame:
        frames = []
        for records in batched(_iter_records(request), _BATCH_RECORD_COUNT, strict=False):
            if not all(isinstance(record, dict) for record in records):
                raise _make_structure_error(request)
            key_count = len({key for record in records for key in record})
            request.validate_column_count(key_count)
            frames.append(pl.from_dicts(records, strict=False, infer_schema_length=None))
        if not frames:
            raise request.log.make_error("it has no records")
        frame = pl.concat(frames, how="diagonal_relaxed")
        if frame.height == 1 and all(dtype.is_nested() for dtype in frame.dtypes):
            raise _make_structure_error(request)
        while names := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
            frame = frame.unnest(names, separator=".")
        return frame


def _iter_records(request: ReadRequest) -> Iterator[dict[str, object]]:
    """Decode the file with Python's parser, which accepts the NaN that Python programs write."""
    with open_text(request) as stream:
        for line_number, line in enumerate(stream, 1):
            try:
                if line.lstrip().startswith("["):
                    yield from json.loads(line + "".join(stream))
                elif line.strip():
                    yield json.loads(line.rstrip())
            except json.JSONDecodeError as error:
                position = f"line {line_number + error.lineno - 1}, character {error.colno}"
                raise ValueError(f"{position}: {error.msg}") from None


def _make_structure_error(request: ReadRequest) -> ValueError:
    return request.log.make_error(
        "a JSON table needs an object for each row. In pandas, write it with orient='records'"
    )
