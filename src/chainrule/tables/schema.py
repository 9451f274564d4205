"""The schema of a table: how the cells of each column are converted to values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

from chainrule.tables.parsing.labels import LabelMatcher
from chainrule.utils.versioned_pickle import VersionedPickle

type ColumnKind = Literal["number", "boolean", "date", "category", "text", "unused"]
type DecimalMark = Literal[".", ","]
type DateOrder = Literal["day-first", "month-first", "year-first"]


@dataclass(frozen=True)
class ColumnSchema(VersionedPickle):
    """How the cells of one column are converted to values.

    Attributes
    ----------
    name : str
        The column name.
    kind : {"number", "boolean", "date", "category", "text", "unused"}
        Durations and times of day are numbers, in seconds. A "text" column has strings that
        rarely repeat, so it has no ``labels``. An "unused" column is never read.
    decimal_mark : {".", ","} or None
        The decimal mark of the training data, if it had one.
    unit : str
        The suffix of the numbers, such as "kg" or "%"; or "h:mm" or "m:ss" for clock notation.
    currency : str
        The currency symbol or code of the numbers.
    has_multipliers : bool
        Whether the numbers may have a multiplier, such as "k" or "million".
    min_bare_magnitude : float
        A nonzero number without a suffix is refused below this magnitude: among cells such as
        "120k", a bare "85" is probably on another scale.
    date_order : {"day-first", "month-first", "year-first"} or None
        The order of the date fields in the training data, if it needed one.
    max_year : int or None
        The latest year that a two-digit year can mean.
    time_zone : str or None
        The zone to which a time with a UTC offset is converted. None keeps its local time.
    labels : tuple of str
        The canonical spelling of each label of a category.
    keep_case : bool
        Whether labels that differ only in letter case are different labels.
    """

    name: str
    kind: ColumnKind
    decimal_mark: DecimalMark | None = None
    unit: str = ""
    currency: str = ""
    has_multipliers: bool = False
    min_bare_magnitude: float = 0.0
    date_order: DateOrder | None = None
    max_year: int | None = None
    time_zone: str | None = "UTC"
    labels: tuple[str, ...] = ()
    keep_case: bool = False

    @cached_property
    def label_matcher(self) -> LabelMatcher:
        """The index of the ``labels``."""
        return LabelMatcher(self.labels, self.keep_case)


@dataclass(frozen=True)
class TableSchema(VersionedPickle):
    """The schemas of a table's columns, and the conventions of its training file.

    Attributes
    ----------
    columns : tuple of ColumnSchema
        One for each column.
    separator : str or None
        The field separator, if the table was a delimited text file.
    missing : tuple of str
        The cell values that the user declared as missing.
    encoding : str or None
        The text encoding that the user declared.
    """

    columns: tuple[ColumnSchema, ...]
    separator: str | None = None
    missing: tuple[str, ...] = ()
    encoding: str | None = None

    @cached_property
    def _columns_by_name(self) -> dict[str, ColumnSchema]:
        return {column.name: column for column in self.columns}

    def __getitem__(self, name: str) -> ColumnSchema:
        return self._columns_by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._columns_by_name

    def select(self, names: Iterable[str]) -> Self:
        """Return the schema of the named columns, in the order of ``names``."""
        return replace(self, columns=tuple(self[name] for name in names))

    def to_dict(self) -> dict[str, Any]:
        """Return the schema as plain Python values."""
        return _get_fields(self) | {"columns": [_get_fields(column) for column in self.columns]}

    @classmethod
    def from_dict(cls, state: Mapping[str, Any]) -> Self:
        """Build a schema from the result of `to_dict`."""
        columns = tuple(
            ColumnSchema(**(column | {"labels": tuple(column["labels"])}))
            for column in state["columns"]
        )
        return cls(columns, state["separator"], tuple(state["missing"]), state["encoding"])


def _get_fields(schema: ColumnSchema | TableSchema) -> dict[str, Any]:
    return {field.name: getattr(schema, field.name) for field in fields(schema)}
