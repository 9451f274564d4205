"""The entry point: the subcommands, and the handling of errors."""

import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import chainrule
from chainrule.cli.console import print_message, print_warning
from chainrule.cli.demo import demo
from chainrule.cli.diagnose import diagnose
from chainrule.cli.evaluate import evaluate
from chainrule.cli.explain import explain
from chainrule.cli.export import export
from chainrule.cli.info import info
from chainrule.cli.options import add_verbose_option
from chainrule.cli.predict import predict
from chainrule.cli.train import train

INTERRUPTED_STATUS = 130

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in train, predict, evaluate, info, export, explain, diagnose, demo:
    app.command()(add_verbose_option(command))


@app.callback(invoke_without_command=True)
def _handle_global_options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Train a neural network on a table, and predict with it. Try: chainrule demo"""
    if version:
        print("chainrule", chainrule.__version__)
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user error prints one line, not a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The encoding of a terminal may lack δ, or the characters of a label.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print_warning(str(message))
            status = app(arguments, prog_name="chainrule", standalone_mode=False)
    except typer.TyperException as error:
        return _report_error(error.format_message(), error.exit_code)
    except OSError as error:
        return _report_error(
            f"{error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except MemoryError:
        return _report_error("out of memory")
    except (ValueError, ArithmeticError, ImportError) as error:
        return _report_error(str(error))
    if status == INTERRUPTED_STATUS:
        print_message("Interrupted.")
    return status or 0


def run() -> None:
    """Run `main` as the whole process, and exit with its status."""
    # Importing scikit-learn creates a million objects that live until exit. Scanning them for
    # cycles, during the import and at exit, would take much of a short command's time.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def _report_error(message: str, status: int = 1) -> int:
    print_message("Error: " + " ".join(message.splitlines()), "red")
    return status
