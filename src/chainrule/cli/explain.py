"""`chainrule explain`: backpropagation step by step, for an example or a saved model and a row."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from chainrule.cli.console import print_message, print_notes, print_result
from chainrule.cli.options import make_option
from chainrule.cli.read_options import ReadOptionsFactory, add_read_options
from chainrule.workflow.output_paths import validate_output_path


@add_read_options
def explain(
    make_read_options: ReadOptionsFactory,
    source: Annotated[
        str,
        typer.Argument(
            help="A saved model, or xor, mazur, digits, vanishing, exploding, dead or residual.",
            metavar="MODEL|EXAMPLE",
        ),
    ] = "xor",
    table_path: Annotated[
        Path | None, typer.Argument(help="The table with the model's row.", metavar="TABLE")
    ] = None,
    row: Annotated[int, make_option("The row, from 1.", "N", min=1)] = 1,
    target: Annotated[
        str | None, make_option("The column of true values, if not as in training.", "COLUMN")
    ] = None,
    truth: Annotated[
        str | None, make_option("The row's true value itself; a,b for two outputs.", "VALUE")
    ] = None,
    output_path: Annotated[
        Path | None,
        make_option("The page. Default: NAME-explained.html.", "PATH", "--output", "-o"),
    ] = None,
    notation: Annotated[
        Literal["batch", "theta"] | None, typer.Option(help="The notation to start in.")
    ] = None,
    learning_rate: Annotated[
        float | None, make_option("Of the update that is shown.", "RATE")
    ] = None,
    prints_text: Annotated[bool, typer.Option("--text", help="Print the steps as text.")] = False,
    opens_page: Annotated[bool, typer.Option("--open", help="Open the page in a browser.")] = False,
) -> None:
    """Show backpropagation step by step, as a page or as text."""
    from chainrule.explain.examples import EXAMPLES

    if output_path is None and (opens_page or not prints_text):
        output_path = Path(f"{Path(source).stem}-explained.html")
    if output_path:
        validate_output_path(output_path, [Path(source), table_path], ".html")
    if table_path is not None:
        from chainrule.workflow.explanation import explain_row

        read_options = make_read_options()
        walkthrough, notes = explain_row(Path(source), table_path, read_options, row, target, truth)
        print_notes(notes)
    elif source in EXAMPLES:
        if (row, target, truth) != (1, None, None):
            raise ValueError("--row, --target and --truth are for a saved model and a table.")
        walkthrough = EXAMPLES[source]()
    elif Path(source).is_file():
        raise ValueError(f"Give a table too: chainrule explain {source} TABLE --row N")
    else:
        raise ValueError(f"{source} is no file, and none of the examples {', '.join(EXAMPLES)}.")

    if notation is not None:
        walkthrough = replace(walkthrough, notation=notation)
    if learning_rate is not None:
        walkthrough = replace(walkthrough, learning_rate=learning_rate)
    if prints_text:
        print_result(walkthrough.render_text())
    if output_path:
        walkthrough.save_page(output_path)
        print_message(f"Wrote {output_path}.")
        if opens_page:
            typer.launch(str(output_path))
