"""Migrations of table schemas from format 1, so that a model reads cells as it was trained to.

In format 1, the encoder had no schema. The command line kept one in the file's metadata.
"""

import math
from typing import Any

_TRAINING_KEY = "chainrule train"
_MAX_YEAR = 2069
_MISSING_MARKERS = "na", "nan", "nat"  # format 1 matched them in any letter case
_REQUIRED_UNITS = frozenset({"%", "k", "K", "M", "mn", "bn"})


def add_encoder_schema(fields: dict[str, Any]) -> dict[str, Any]:
    """Derive the schema of a `TableEncoder` from its summaries, lookups and time zones."""
    from chainrule.tables.schema import ColumnSchema, TableSchema

    time_zones = fields.pop("zones")
    labels = {lookup.column_index: getattr(lookup, "labels", ()) for lookup in fields["lookups"]}
    columns = tuple(
        ColumnSchema(
            summary.name,
            "unused" if summary.kind == "left out" else summary.kind,
            time_zone=time_zones.get(summary.name),
            labels=tuple(filter(None, labels.get(index, ()))),
        )
        for index, summary in enumerate(fields["columns"])
    )
    return fields | {"schema": TableSchema(columns)}


def _convert_column(column: dict[str, Any]) -> dict[str, Any]:
    """Convert a column of the metadata. A multiplier stays a unit: "120k" was read as 120."""
    kind = column["kind"]
    return {
        "name": column["name"],
        "kind": "category" if kind == "text" else kind,
        "decimal_mark": column["style"] if kind == "number" else None,
        "unit": column["unit"],
        "min_bare_magnitude": math.inf if column["unit"] in _REQUIRED_UNITS else 0.0,
        "date_order": column["style"] if kind == "date" else None,
        "max_year": _MAX_YEAR,
        "time_zone": column["zone"],
        "labels": column["labels"],
        "keep_case": column["keep_case"],
    }


def migrate_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Convert the command line's schema in the metadata of a model file, if it has one."""
    if _TRAINING_KEY not in metadata:
        return metadata
    training = metadata[_TRAINING_KEY]
    schema = {
        "columns": [_convert_column(column) for column in training["schema"]["columns"]],
        "separator": training["schema"]["separator"],
        "missing": (*training["schema"]["missing"], *_MISSING_MARKERS),
        "encoding": None,
    }
    return metadata | {_TRAINING_KEY: training | {"schema": schema}}


def move_schema_to_encoder(model: Any, migrated_metadata: dict[str, Any]) -> None:
    """Give the encoder of a model that the command line trained the schema of its file."""
    from chainrule.tables.schema import TableSchema

    if _TRAINING_KEY in migrated_metadata and hasattr(model, "encoder_"):
        schema = TableSchema.from_dict(migrated_metadata[_TRAINING_KEY]["schema"])
        model.encoder_ = model.encoder_.with_schema(schema)
