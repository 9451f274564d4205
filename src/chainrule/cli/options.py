"""The arguments and options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import typer

type Command = Callable[..., None]


def make_option(description: str, metavar: str, *names: str, **settings: Any) -> Any:
    """Return a Typer option that takes a value, which its help calls `metavar`."""
    return typer.Option(*names, help=description, metavar=metavar, **settings)


def _validate_coverage(value: float) -> float:
    if not 0 < value < 1:
        raise typer.BadParameter(f"it must be between 0 and 1, such as 0.9, not {value:g}.")
    return value


ModelPath = Annotated[Path, typer.Argument(help="A saved model.", metavar="MODEL")]
TablePath = Annotated[
    Path, typer.Argument(help="CSV, Excel, Parquet, JSON Lines, ARFF, Stata, ...", metavar="TABLE")
]
ThreadCount = Annotated[
    int | None, make_option("The thread limit. Default: every core.", "N", "--threads", min=1)
]
Coverage = Annotated[
    float,
    make_option(
        "The fraction of true values that intervals contain.",
        "FRACTION",
        callback=_validate_coverage,
    ),
]
Quantiles = Annotated[
    str | None, make_option("Also give these quantiles of the target: 0.1,0.5,0.9.", "LEVELS")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
VerboseFlag = Annotated[
    bool, typer.Option("--verbose", "-v", help="Log the library's decisions on standard error.")
]


def parse_quantiles(text: str | None) -> list[float]:
    """Return the distinct levels that ``--quantiles`` lists."""
    if text is None:
        return []
    with suppress(ValueError):
        levels = list(dict.fromkeys(map(float, text.split(","))))
        if all(0 < level < 1 for level in levels):
            return levels
    raise ValueError(f"--quantiles takes levels between 0 and 1, such as 0.1,0.9, not {text!r}.")


def limit_reader_threads(thread_count: int | None) -> None:
    """Apply ``--threads`` to polars, which reads the limit when it is first imported."""
    if thread_count:
        os.environ["POLARS_MAX_THREADS"] = str(thread_count)


def set_parameters(command: Command, parameters: Iterable[inspect.Parameter]) -> None:
    """Replace the signature of `command`, from which Typer derives its options."""
    signature = inspect.Signature(list(parameters))
    command.__signature__ = signature  # type: ignore[attr-defined]
    command.__annotations__ = {name: p.annotation for name, p in signature.parameters.items()}


def add_verbose_option(command: Command) -> Command:
    """Return `command` with the option ``--verbose``."""

    @functools.wraps(command)
    def run_command(*, verbose: bool, **arguments: Any) -> None:
        if not verbose:
            return command(**arguments)
        with _log_to_standard_error():
            return command(**arguments)

    option = inspect.Parameter(
        "verbose", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=VerboseFlag
    )
    parameters = inspect.signature(command, eval_str=True).parameters
    set_parameters(run_command, [*parameters.values(), option])
    return run_command


@contextmanager
def _log_to_standard_error() -> Iterator[None]:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(relativeCreated)6d ms %(name)s: %(message)s"))
    logger = logging.getLogger("chainrule")
    previous_level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
