"""Terminal output: results on standard output, and messages on standard error."""

import io
import json
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

# A user's text could otherwise send escape sequences to the terminal.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def print_message(message: str, style: str = "") -> None:
    """Print `message` on standard error, in a Rich `style`."""
    _print_text(message, style, stderr=True)


def print_warning(message: str) -> None:
    """Print a warning on standard error."""
    print_message(f"Warning: {message}", "yellow")


def print_notes(notes: Iterable[str]) -> None:
    """Print on standard error what reading a file left out or assumed."""
    for note in notes:
        print_message(f"Note: {note}", "yellow")


def print_result(text: str, style: str = "") -> None:
    """Print `text` on standard output, in a Rich `style`."""
    _print_text(text, style, stderr=False)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print `rows` in aligned columns on standard output."""
    from rich.cells import cell_len, set_cell_size

    cells = [[" ".join(str(cell).splitlines()) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = ["  ".join(["", *map(set_cell_size, row, widths, strict=True)]) for row in cells]
    print_result(lines[0].rstrip(), "dim")
    print_result("\n".join(line.rstrip() for line in lines[1:]))


def print_json(result: Mapping[str, object]) -> None:
    """Print `result` as strict JSON, in which NaN and infinity are null."""
    print(json.dumps(_to_strict_json(result), indent=2, default=str))


@contextmanager
def open_standard_output() -> Iterator[BinaryIO]:
    """Yield standard output as a binary file. The error of a failed write names it."""
    try:
        if isinstance(sys.stdout.buffer, io.RawIOBase):
            # Under PYTHONUNBUFFERED a write can be partial without raising an error.
            with open(sys.stdout.fileno(), "wb", closefd=False) as file:
                yield file
        else:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
    except OSError as error:
        # Typer ends quietly on a broken pipe, as in `chainrule predict ... | head`.
        if error.filename or isinstance(error, BrokenPipeError):
            raise
        # Python would otherwise try to write the buffered bytes again at exit, and report that.
        with suppress(OSError):
            sys.stdout.close()
        raise OSError(f"Cannot write standard output: {error.strerror}.") from None


@contextmanager
def show_progress(description: str) -> Iterator[Callable[[float], None]]:
    """Draw a progress bar if standard error is a terminal. Yields a function of the fraction."""
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.progress import Progress

    columns = Progress.get_default_columns()
    with Progress(*columns, "left", console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=1.0)
        yield lambda fraction: progress.update(task, completed=fraction)


def _print_text(text: str, style: str, *, stderr: bool) -> None:
    """Print `text` literally: never as Rich markup."""
    text = _CONTROL_CHARACTERS.sub("?", text)
    stream = sys.stderr if stderr else sys.stdout
    if not style or not stream.isatty():
        print(text, file=stream, flush=True)  # Importing Rich takes 30 ms.
        return
    from rich.console import Console
    from rich.text import Text

    Console(file=stream, soft_wrap=True).print(Text(text, style))


def _to_strict_json(value: object) -> object:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _to_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
