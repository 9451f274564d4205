"""Resolution of the column names that a user gives in options."""

from collections.abc import Iterable

from chainrule.tables.files import TableFile


def split_column_names(option_values: Iterable[str]) -> list[str]:
    """Return every name that the values of a repeatable option may mean, with no file at hand."""
    return list(
        dict.fromkeys(name for value in option_values for name in (value, *value.split(",")))
    )


def resolve_column_names(file: TableFile, option_values: Iterable[str]) -> list[str]:
    """Return the columns of `file` that the values of a repeatable option name.

    The value ``a,b`` names two columns, unless one column has that name.
    """
    names = []
    for value in option_values:
        names += [value] if file.find_column(value) else value.split(",")
    return list(dict.fromkeys(map(file.require_column, names)))
