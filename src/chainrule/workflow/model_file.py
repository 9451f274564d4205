"""A saved model, and the reading of a table for it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

import chainrule
from chainrule.estimators.fitted_model import FittedModel, inspect_model
from chainrule.tables.files import (
    ColumnSchema,
    ReadOptions,
    TableBlock,
    TableFile,
    TableSchema,
    quote_value,
)

# The key, in a model file's metadata, of what `chainrule train` recorded.
METADATA_KEY = "chainrule train"
MAX_BLOCK_OUTPUT_COUNT = 1 << 22  # rows times classes


class ModelBlock(NamedTuple):
    """One block of a file: its unparsed cells, and the parsed features and labels of each row.

    `labels` has the fields that the caller asked for, such as the targets and the weight.
    """

    raw: TableBlock
    features: pl.DataFrame
    labels: TableBlock


class ModelFile:
    """A model from ``chainrule train``, or any that `chainrule.save` wrote.

    Attributes
    ----------
    estimator : object
    fitted : FittedModel
    training_metadata : dict
        What ``chainrule train`` recorded. It is empty for a model saved from Python.
    target_names : list of str
        The target columns of the training file, if there was one.
    weight_name : str or None
        Its column of row weights.
    """

    def __init__(self, path: Path, thread_count: int | None = None) -> None:
        self.path = path
        self.estimator = chainrule.load(path)
        self.estimator.n_threads = thread_count
        self.fitted = inspect_model(self.estimator)
        self.training_metadata: dict[str, Any] = chainrule.load_metadata(path).get(METADATA_KEY, {})
        target = self.training_metadata.get("target", [])
        self.target_names: list[str] = [target] if isinstance(target, str) else target
        self.weight_name: str | None = self.training_metadata.get("weight_column")
        self._label_schema = TableSchema(())
        if self.training_metadata:
            self._label_schema = TableSchema.from_dict(self.training_metadata["schema"])
        self._schema = _get_feature_schema(self.fitted)
        self._feature_names = [column.name for column in self._schema.columns]

    def open_table(
        self, path: Path, options: ReadOptions, target_names: Sequence[str] = ()
    ) -> TableFile:
        """Open a table that should have this model's columns, and perhaps `target_names`."""
        expected_names = [*self._feature_names, *(target_names or self.target_names)]
        return TableFile(path, options, expected_names, schema=self._schema, option_syntax="flag")

    def iter_blocks(
        self,
        file: TableFile,
        target_fields: Sequence[str] = (),
        weight_field: str | None = None,
        ignored_fields: Sequence[str] = (),
    ) -> Iterator[ModelBlock]:
        """Read `file` as the training data was read, one block at a time.

        A model without column names takes, in order, the fields that no argument names.
        """
        label_fields = [*target_fields, *filter(None, [weight_field])]
        feature_fields = self._find_feature_fields(file, {*label_fields, *ignored_fields})
        for field in label_fields:
            if field in feature_fields:
                message = f"column {quote_value(field)} is an input of the model"
                raise file.log.make_error(f"{message}, so it cannot be a target or weight")
        label_columns = [self._get_target_schema(index) for index in range(len(target_fields))]
        if weight_field is not None:
            label_columns.append(self._get_weight_schema(file, weight_field))
        columns = (*self._schema.columns, *label_columns)
        parser = file.create_parser(replace(self._schema, columns=columns))
        feature_count = len(feature_fields)
        for raw_block in file.iter_raw_blocks():
            block = parser.parse(raw_block, [*feature_fields, *label_fields])
            features = block.frame[:, :feature_count]
            if self.fitted.encoder is None:
                _require_complete_rows(file, features, block.lines)
            labels = pl.DataFrame(
                {field: block.frame[:, i] for i, field in enumerate(label_fields, feature_count)}
            )
            for rows in iter_row_slices(len(block.lines), self.fitted):
                lines = block.lines[rows]
                raw = TableBlock(raw_block.frame[rows], lines)
                yield ModelBlock(raw, features[rows], TableBlock(labels[rows], lines))

    def _find_feature_fields(self, file: TableFile, other_fields: set[str]) -> list[str]:
        """Return the name in `file` of each feature."""
        fields = file.column_names
        if self.fitted.feature_names is None:
            feature_count = self.fitted.feature_count
            if len(fields) != feature_count:
                fields = [field for field in fields if field not in other_fields]
            if len(fields) != feature_count:
                raise file.log.make_error(
                    f"the model has no column names, so it takes exactly {feature_count} columns"
                    f" in order, not {len(fields)}"
                )
            return fields
        if file.has_header or self.training_metadata.get("has_header", True):
            return [file.require_column(name) for name in self._feature_names]
        # In a file with no header and no target, the columns after the target have lower numbers.
        names = self.training_metadata["names"]
        if len(fields) == len(names) - len(self.target_names):
            names = [name for name in names if name not in self.target_names]
        if len(fields) != len(names):
            raise file.log.make_error(
                f"it has {len(fields)} columns and no header, and the training file had"
                f" {len(names)} with the target"
            )
        return [fields[names.index(name)] for name in self._feature_names]

    def _get_target_schema(self, index: int) -> ColumnSchema:
        if self.target_names:
            return self._label_schema[self.target_names[index]]
        name = f"(target {index + 1})"
        classes = self.fitted.classes
        if self.fitted.task != "classification" or classes is None or classes.dtype.kind in "iuf":
            return ColumnSchema(name, "number")
        if classes.dtype.kind == "b":
            return ColumnSchema(name, "boolean")
        return ColumnSchema(name, "category", labels=tuple(map(str, classes)))

    def _get_weight_schema(self, file: TableFile, field: str) -> ColumnSchema:
        if self.weight_name is not None and file.find_column(self.weight_name) == field:
            return self._label_schema[self.weight_name]
        return ColumnSchema("(weight)", "number")

    def to_model_input(self, features: pl.DataFrame) -> Any:
        """Return the features of a block as the model's ``predict`` takes them."""
        takes_frames = self.fitted.feature_names is not None or self.fitted.encoder is not None
        return features if takes_frames else features.to_numpy()


def iter_row_slices(row_count: int, fitted: FittedModel) -> Iterator[slice]:
    """Yield at least one slice of the rows, each small enough to hold the model's outputs."""
    output_count = fitted.members[0].architecture.output_count
    step = max(MAX_BLOCK_OUTPUT_COUNT // output_count, 1)
    for start in range(0, max(row_count, 1), step):
        yield slice(start, start + step)


def _get_feature_schema(fitted: FittedModel) -> TableSchema:
    """Return the schema of the columns that a file must have."""
    names = fitted.feature_names or [f"column_{index}" for index in range(fitted.feature_count)]
    if fitted.encoder is None or fitted.encoder.sparse_matrix_feature:
        return TableSchema(tuple(ColumnSchema(name, "number") for name in names))
    # Without names, a column that the model does not use still holds its position.
    columns = [
        replace(column, name=name, kind="text" if column.kind == "unused" else column.kind)
        for name, column in zip(names, fitted.encoder.schema.columns, strict=True)
        if column.kind != "unused" or not fitted.feature_names
    ]
    return replace(fitted.encoder.schema, columns=tuple(columns))


def _require_complete_rows(file: TableFile, features: pl.DataFrame, lines: pl.Series) -> None:
    for column in features:
        if column.has_nulls():
            message = f"{quote_value(column.name)} is missing, and this model needs every value"
            raise file.log.make_error(message, lines[column.is_null().arg_true()[0]])
