"""``chainrule export``: a saved model as ONNX."""

from pathlib import Path
from typing import Annotated

import typer

import chainrule
from chainrule.cli.console import print_json, print_message, print_table
from chainrule.cli.options import Coverage, JsonFlag, ModelPath, Quantiles, parse_quantiles
from chainrule.workflow.output_paths import validate_output_path

_SIGNATURE_FIELDS = "role", "name", "type", "shape", "meaning"


def export(
    model_path: ModelPath,
    output_path: Annotated[Path, typer.Argument(help="The .onnx file to write.", metavar="OUTPUT")],
    coverage: Coverage = 0.9,
    quantiles: Quantiles = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a model, and its encoding of the columns, as ONNX."""
    validate_output_path(output_path, [model_path], ".onnx")
    levels = parse_quantiles(quantiles)

    from chainrule.export import describe_signature

    graph = chainrule.to_onnx(
        chainrule.load(model_path), output_path, coverage=coverage, quantiles=levels
    )
    signature = describe_signature(graph)
    if as_json:
        ports = [dict(zip(_SIGNATURE_FIELDS, port, strict=True)) for port in signature]
        print_json({"output": output_path, "ports": ports})
    else:
        print_table(_SIGNATURE_FIELDS, signature)
    print_message(f"Wrote {output_path}.")
