"""``chainrule predict``: the predictions of a saved model for a table."""

from pathlib import Path
from typing import Annotated

import typer

from chainrule.cli.console import (
    open_standard_output,
    print_json,
    print_message,
    print_notes,
    show_progress,
)
from chainrule.cli.options import (
    Coverage,
    JsonFlag,
    ModelPath,
    Quantiles,
    TablePath,
    ThreadCount,
    limit_reader_threads,
    make_option,
    parse_quantiles,
)
from chainrule.cli.read_options import ReadOptionsFactory, add_read_options
from chainrule.workflow.output_paths import validate_output_path


@add_read_options
def predict(
    model_path: ModelPath,
    table_path: TablePath,
    make_read_options: ReadOptionsFactory,
    output_path: Annotated[
        Path | None,
        make_option(
            ".csv, .tsv, .gz, .parquet, .xlsx or .jsonl. Default: print CSV.",
            "PATH",
            "--output",
            "-o",
        ),
    ] = None,
    keep: Annotated[
        list[str] | None, make_option("A column to copy to the output. Repeatable.", "COLUMN")
    ] = None,
    keep_all: Annotated[bool, typer.Option("--keep-all", help="Copy every column.")] = False,
    coverage: Coverage = 0.9,
    quantiles: Quantiles = None,
    thread_count: ThreadCount = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict each row of a table, with probabilities or an interval."""
    limit_reader_threads(thread_count)
    levels = parse_quantiles(quantiles)

    from chainrule.tables.files.writing import validate_table_path, write_csv, write_json_array

    if output_path:
        validate_output_path(output_path, [model_path, table_path])
        validate_table_path(output_path)

    from chainrule.workflow.model_file import ModelFile
    from chainrule.workflow.prediction import FilePredictions

    model = ModelFile(model_path, thread_count)
    copied_columns = None if keep_all else keep or ()
    predictions = FilePredictions(
        model, table_path, make_read_options(), copied_columns, coverage, levels
    )
    if output_path:
        with show_progress("Predicting") as report_progress:
            predictions.save(output_path, report_progress)
    else:
        write_rows = write_json_array if as_json else write_csv
        with open_standard_output() as file:
            write_rows(predictions, file)
    print_notes(predictions.notes)
    if output_path:
        row_count = predictions.row_count
        print_message(f"Wrote {row_count:,} predictions to {output_path}.")
        if as_json:
            print_json({"output": output_path, "rows": row_count, "notes": predictions.notes})
