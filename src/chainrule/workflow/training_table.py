"""Reading a file for training: the roles of its columns, the task, and where the rows are kept."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from chainrule.tables.files import ReadOptions, TableBlock, TableFile, TableSchema, quote_value
from chainrule.workflow.columns import resolve_column_names, split_column_names
from chainrule.workflow.progress import ProgressFactory
from chainrule.workflow.spooling import SpooledDataset, fits_in_memory, sample_raw_rows
from chainrule.workflow.targets import (
    RequestedTask,
    Task,
    convert_yes_no_targets,
    find_rows_with_target,
    has_numeral_labels,
    infer_task,
    to_class_labels,
    validate_target_range,
)
from chainrule.workflow.weights import validate_weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that the options of ``chainrule train`` name, as the user wrote them."""

    targets: Sequence[str]
    dropped: Sequence[str] = ()
    categories: Sequence[str] = ()
    weight: str | None = None
    time: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class ColumnRoles:
    """The names of a file's columns, by what training does with them."""

    features: list[str]
    targets: list[str]
    categories: list[str]
    weight: str | None
    time: str | None
    group: str | None

    @property
    def used(self) -> set[str]:
        """The columns that must be read."""
        return {*self.features, *self.targets, *filter(None, [self.weight, self.time, self.group])}


@dataclass(frozen=True)
class TrainingTable:
    """The parsed rows of a training file that have a target, in memory or on disk."""

    file: TableFile
    schema: TableSchema
    roles: ColumnRoles
    rows: pl.DataFrame | SpooledDataset
    task: Task
    task_reason: str
    has_numeric_target: bool

    @property
    def row_count(self) -> int:
        """The number of rows to train on."""
        return self.rows.row_count if isinstance(self.rows, SpooledDataset) else len(self.rows)


class TrainingFile:
    """A file that is open for training. Opening it reads the header and resolves the columns.

    Attributes
    ----------
    is_streamed : bool
        Whether `read` keeps the rows on disk: as `stream` says, or else if they exceed memory.
    """

    def __init__(
        self, path: Path, read_options: ReadOptions, columns: ColumnOptions, stream: bool | None
    ) -> None:
        target_names = split_column_names(columns.targets)
        self._file = TableFile(path, read_options, target_names, option_syntax="flag")
        self._roles = _resolve_roles(self._file, columns)
        self.is_streamed = not fits_in_memory(self._file) if stream is None else stream
        if self.is_streamed and (columns.time or columns.group):
            option = "--time-column" if columns.time else "--group-column"
            raise self._file.log.make_error(
                f"{option} needs the table in memory. Give --no-stream, or train on fewer rows"
            )

    @property
    def notes(self) -> list[str]:
        """What reading has left out or assumed so far."""
        return self._file.log.notes

    def read(
        self, requested_task: RequestedTask, loss: str | None, start_progress: ProgressFactory
    ) -> TrainingTable:
        """Infer the schema and the task, and parse the rows, whose targets must suit `loss`."""
        if self.is_streamed:
            with start_progress("Sampling") as report_progress:
                raw_rows = sample_raw_rows(self._file, report_progress)
        else:
            raw_rows = TableBlock.concat(list(self._file.iter_raw_blocks()))
        block, schema = self._parse(raw_rows, requested_task)
        # Reading leaves out a stored row index and nested columns.
        feature_names = [name for name in self._roles.features if name in schema]
        self._roles = replace(self._roles, features=feature_names)
        target_names = self._roles.targets
        rows: pl.DataFrame | SpooledDataset
        if self.is_streamed:
            rows = self._spool(schema, block.frame.columns, loss, start_progress)
            sample = convert_yes_no_targets(block, target_names, self._file.log).frame
            targets = pl.concat([sample[target_names].drop_nulls(), rows.distinct_targets])
        else:
            rows = self._select_rows(block, loss)
            targets = rows[target_names]
        task, reason = infer_task(targets, requested_task, self._file.log)
        if task == "classification":
            if isinstance(rows, SpooledDataset):
                rows.convert_target_to_labels()
            else:
                rows = rows.with_columns(to_class_labels(targets.to_series()))
        elif self.is_streamed:
            reason += " in a sample of the rows"
        is_numeric = all(dtype.is_numeric() for dtype in targets.dtypes)
        return TrainingTable(self._file, schema, self._roles, rows, task, reason, is_numeric)

    def _parse(
        self, raw_rows: TableBlock, requested_task: RequestedTask
    ) -> tuple[TableBlock, TableSchema]:
        roles = self._roles
        used_names = roles.used
        unused_names = [name for name in self._file.column_names if name not in used_names]
        categories = [*roles.categories, *filter(None, [roles.group])]
        target_cells = raw_rows.frame[roles.targets[0]]
        if len(roles.targets) == 1 and has_numeral_labels(target_cells, requested_task):
            logger.debug("Reading the labels of %r as text", target_cells.name)
            categories.append(target_cells.name)
        block, schema = self._file.read(unused_names, categories, raw_rows)
        for name in used_names.difference(roles.features, block.frame.columns):
            raise self._file.log.make_error(f"column {quote_value(name)} cannot be read as values")
        return block, schema

    def _select_rows(self, block: TableBlock, loss: str | None) -> pl.DataFrame:
        """Return the rows that have a target, in time order if there is a time column."""
        roles = self._roles
        log = self._file.log
        block = block.filter(find_rows_with_target(block, roles.targets, log))
        block = convert_yes_no_targets(block, roles.targets, log)
        validate_target_range(block, roles.targets, loss, log)
        if self._file.options.keep_case:  # The estimator does not merge categorical labels.
            names = [name for name in roles.features if block.frame[name].dtype == pl.String]
            block = replace(block, frame=block.frame.cast(dict.fromkeys(names, pl.Categorical)))
        if roles.weight:
            validate_weights(block.frame[roles.weight], block.lines, log)
        for name in filter(None, [roles.time, roles.group]):
            if block.frame[name].has_nulls():
                line = block.lines[block.frame[name].is_null().arg_true()[0]]
                message = f"{quote_value(name)} is missing, and validation needs it in every row"
                raise log.make_error(message, line)
        if roles.time is None:
            return block.frame
        times = block.frame[roles.time]
        if not (times.dtype.is_temporal() or times.dtype.is_numeric()):
            raise log.make_error(
                f"--time-column needs dates or numbers, but column {quote_value(roles.time)} has"
                f" the value {quote_value(str(times[0]))}"
            )
        return block.frame.sort(times, maintain_order=True)

    def _spool(
        self,
        schema: TableSchema,
        column_names: list[str],
        loss: str | None,
        start_progress: ProgressFactory,
    ) -> SpooledDataset:
        dataset = SpooledDataset(self._roles.targets, self._roles.weight)
        parser = self._file.create_parser(schema, is_training=True)
        with start_progress("Reading") as report_progress:
            for raw_block in self._file.iter_raw_blocks():
                dataset.append(self._select_rows(parser.parse(raw_block, column_names), loss))
                report_progress(self._file.fraction_read)
        return dataset


def _resolve_roles(file: TableFile, columns: ColumnOptions) -> ColumnRoles:
    targets = resolve_column_names(file, columns.targets)
    dropped = resolve_column_names(file, columns.dropped)
    weight, time, group = (
        None if name is None else file.require_column(name)
        for name in (columns.weight, columns.time, columns.group)
    )
    for name in targets:
        if name in dropped:
            raise ValueError(f"{quote_value(name)} is the target, so it cannot be dropped.")
        if name in (weight, time, group):
            raise ValueError(f"{quote_value(name)} is the target, so it can have no other role.")
    # The time column stays a feature unless it is dropped, because it carries trend and season.
    excluded = {*targets, *dropped, weight, group}
    features = [name for name in file.column_names if name not in excluded]
    if not features:
        raise file.log.make_error("it has no column to learn from, only the target")
    categories = resolve_column_names(file, columns.categories)
    return ColumnRoles(features, targets, categories, weight, time, group)
