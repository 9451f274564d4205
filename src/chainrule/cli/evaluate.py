"""``chainrule evaluate``: the scores of a saved model on a table."""

from typing import Annotated

from chainrule.cli.console import print_json, print_notes, show_progress
from chainrule.cli.options import (
    JsonFlag,
    ModelPath,
    TablePath,
    ThreadCount,
    limit_reader_threads,
    make_option,
)
from chainrule.cli.read_options import ReadOptionsFactory, add_read_options
from chainrule.cli.summaries import print_scores


@add_read_options
def evaluate(
    model_path: ModelPath,
    table_path: TablePath,
    make_read_options: ReadOptionsFactory,
    targets: Annotated[
        list[str] | None,
        make_option("The true values. Default: as in training.", "COLUMN", "--target", "-t"),
    ] = None,
    weight_column: Annotated[
        str | None, make_option("The weight of each row. Default: as in training.", "COLUMN")
    ] = None,
    thread_count: ThreadCount = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model on a table that has the true values."""
    limit_reader_threads(thread_count)

    from chainrule.workflow.evaluation import evaluate_file
    from chainrule.workflow.model_file import ModelFile

    model = ModelFile(model_path, thread_count)
    with show_progress("Scoring") as report_progress:
        summary, notes = evaluate_file(
            model, table_path, make_read_options(), targets or (), weight_column, report_progress
        )
    print_notes(notes)
    if as_json:
        print_json({**summary, "notes": notes})
    else:
        print_scores(summary, f"on {summary['rows']:,} rows")
