"""`chainrule diagnose`: name the mistakes in a learner's own backpropagation."""

import dataclasses
from pathlib import Path
from typing import Annotated, Literal

import typer

from chainrule.cli.console import print_json, print_result
from chainrule.cli.options import JsonFlag, make_option

EXIT_STATUSES = {"correct": 0, "wrong": 1, "cannot tell": 3}


def diagnose(
    source: Annotated[
        str,
        typer.Argument(
            help="A .py or .ipynb file and a function, class or method; or forward,cost,backward.",
            metavar="FILE[:NAME]",
            show_default=False,
        ),
    ],
    notation: Annotated[
        Literal["theta", "batch", "unrolled"] | None, typer.Option(help="The signature.")
    ] = None,
    activation: Annotated[
        str | None, make_option("Of the hidden layers, such as tanh.", "NAME")
    ] = None,
    loss: Annotated[str | None, make_option("Such as squared_error.", "NAME")] = None,
    output_activation: Annotated[
        str | None, make_option("For a loss that includes none.", "NAME")
    ] = None,
    hidden_layers: Annotated[int | None, make_option("The only depth to try.", "N")] = None,
    order: Annotated[
        Literal["F", "C"] | None, typer.Option(help="Unrolled by columns (F) or by rows (C).")
    ] = None,
    examples: Annotated[
        Literal["rows", "columns", "single"] | None,
        typer.Option(help="Where X has its examples."),
    ] = None,
    reduction: Annotated[
        Literal["mean", "sum"] | None, typer.Option(help="How the cost combines the losses.")
    ] = None,
    penalty: Annotated[
        Literal["none", "lambda/m", "lambda"] | None,
        typer.Option(help="The factor of the squared weights."),
    ] = None,
    seed: Annotated[int, make_option("Seeds the probes.", "N")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Name the mistakes in your own backpropagation.

    It loads your code, calls it on small networks, and detects its convention. An option states
    a part of the convention, and makes a departure from it a mistake.

    The exit status is 0 if the code is correct, 1 if it is wrong and 3 for "cannot tell".
    """
    from chainrule.explain.diagnosis import api, loading

    with loading.load_code(*_parse_source(source)) as code:
        try:
            diagnosis = api.diagnose(
                code,
                notation,
                activation=activation,
                loss=loss,
                output_activation=output_activation,
                hidden_layers=hidden_layers,
                order=order,
                examples=examples,
                reduction=reduction,
                penalty=penalty,
                seed=seed,
            )
        except TypeError as error:  # the name is no function or network
            raise ValueError(str(error)) from error
    if as_json:
        print_json({"ok": diagnosis.ok, **dataclasses.asdict(diagnosis)})
    else:
        print_result(diagnosis.text)
    raise typer.Exit(EXIT_STATUSES[diagnosis.verdict])


def _parse_source(source: str) -> tuple[Path, list[str]]:
    """Split "FILE:NAME,NAME" into the path and the names. A path may contain a colon too."""
    if source.endswith((".py", ".ipynb")):
        return Path(source), []
    file_name, _, names = source.rpartition(":")
    if not file_name or not names:
        raise ValueError(f"Name a file and its function, such as ex4.py:cost, not {source!r}.")
    return Path(file_name), names.split(",")
