"""``chainrule demo``: the other commands, run on a synthetic table."""

import shlex
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from chainrule.cli.console import print_message
from chainrule.cli.options import make_option

_COMMAND_LINES = [
    "train houses.csv --target price --model houses.safetensors --report houses.html",
    "evaluate houses.safetensors test.csv",
    "predict houses.safetensors new.csv --keep id",
]


def demo(
    context: typer.Context,
    directory: Annotated[
        Path | None,
        make_option("A new or empty directory. Default: a temporary one.", "PATH", "--folder"),
    ] = None,
) -> None:
    """Train, evaluate and predict on synthetic house sales."""
    directory = (directory or Path(tempfile.mkdtemp(prefix="chainrule-demo-"))).resolve()
    directory.mkdir(parents=True, exist_ok=True)
    if any(directory.iterdir()):
        raise ValueError(f"{directory} is not empty. Give --folder a new directory.")

    from chainrule.workflow.demo_data import write_house_sales

    write_house_sales(directory)
    print_message(f"Wrote synthetic house sales to {directory}.")
    root_command = context.find_root().command
    with chdir(directory):
        for command_line in _COMMAND_LINES:
            print_message(f"\n$ chainrule {command_line}", "bold cyan")
            with root_command.make_context("chainrule", shlex.split(command_line)) as subcontext:
                root_command.invoke(subcontext)
    print_message(f"\nOpen {(directory / 'houses.html').as_uri()} for the report.")
    print_message("For a table of your own: chainrule train FILE --target COLUMN")
