"""The options that say how to read a file, shared by every command that takes a table."""

import functools
import inspect
import warnings
from annotationlib import Format
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from chainrule.cli.options import Command, make_option, set_parameters

if TYPE_CHECKING:
    from chainrule.tables.files import ReadOptions

type ReadOptionsFactory = Callable[[], ReadOptions]
"""Creates the `ReadOptions`. That imports polars, so a command validates its arguments first."""


def _make_read_options(
    sheet: Annotated[str | None, make_option("The workbook's sheet.", "NAME")] = None,
    header: Annotated[
        int | None, make_option("The line with the column names; 0 if none.", "LINE", min=0)
    ] = None,
    skip_line: Annotated[
        list[int] | None, make_option("A line to leave out. Repeatable.", "LINE", min=1)
    ] = None,
    separator: Annotated[
        str | None, make_option("The field separator, such as ';' or tab.", "CHAR")
    ] = None,
    decimal: Annotated[
        Literal[".", ","] | None, make_option("The decimal mark: . or ,", "MARK")
    ] = None,
    dates: Annotated[
        Literal["day-first", "month-first", "year-first"] | None,
        make_option("day-first, month-first or year-first.", "ORDER"),
    ] = None,
    missing: Annotated[
        list[str] | None, make_option("A value that means missing. Repeatable.", "VALUE")
    ] = None,
    encoding: Annotated[
        str | None, make_option("The text encoding, such as cp1251.", "NAME")
    ] = None,
    keep_case: Annotated[
        bool, typer.Option("--keep-case", help="Labels that differ in letter case are different.")
    ] = False,
) -> ReadOptions:
    from chainrule.tables.files import ReadOptions
    from chainrule.tables.log import TableWarning

    # A command prints the notes of its file, which an estimator's warnings would repeat.
    warnings.simplefilter("ignore", TableWarning)
    return ReadOptions(
        sheet=sheet,
        separator="\t" if separator in ("tab", "\\t") else separator,
        encoding=encoding,
        header=header,
        skip_lines=skip_line or (),
        decimal=decimal,
        dates=dates,
        missing=missing or (),
        keep_case=keep_case,
    )


def add_read_options(command: Command) -> Command:
    """Return `command` with the reading options, which it receives as ``make_read_options``."""
    command_parameters = dict(inspect.signature(command).parameters)
    del command_parameters["make_read_options"]
    # The return annotation cannot be evaluated, because polars is not imported yet.
    signature = inspect.signature(_make_read_options, annotation_format=Format.FORWARDREF)

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in signature.parameters}
        command(**arguments, make_read_options=functools.partial(_make_read_options, **values))

    set_parameters(run_command, [*command_parameters.values(), *signature.parameters.values()])
    return run_command
