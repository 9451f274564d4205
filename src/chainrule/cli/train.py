"""``chainrule train``: a model from a table."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from chainrule.cli.console import (
    print_json,
    print_message,
    print_notes,
    print_result,
    print_warning,
    show_progress,
)
from chainrule.cli.options import (
    JsonFlag,
    TablePath,
    ThreadCount,
    limit_reader_threads,
    make_option,
)
from chainrule.cli.plain_network import explain_divergence, get_plain_network_arguments
from chainrule.cli.read_options import ReadOptionsFactory, add_read_options
from chainrule.cli.summaries import print_columns, print_out_of_fold_scores
from chainrule.workflow.output_paths import validate_output_path

if TYPE_CHECKING:
    from chainrule.workflow.training import TrainingRun
    from chainrule.workflow.training_table import TrainingTable

MAX_PRINTED_COLUMN_COUNT = 40


def _validate_positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise typer.BadParameter(f"it must be above 0 and finite, not {value:g}.")
    return value


@add_read_options
def train(
    table_path: TablePath,
    make_read_options: ReadOptionsFactory,
    targets: Annotated[
        list[str], make_option("The column to predict. Repeatable.", "COLUMN", "--target", "-t")
    ],
    model_path: Annotated[
        Path | None,
        make_option(
            "Where to save the model. Default: TABLE.safetensors.", "PATH", "--model", "-m"
        ),
    ] = None,
    report_path: Annotated[
        Path | None, make_option("Also write an HTML report.", "PATH", "--report")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None,
        make_option("classification or regression. Default: inferred.", "TASK"),
    ] = None,
    loss: Annotated[
        Literal["squared_error", "absolute_error", "poisson", "gamma", "tweedie"] | None,
        make_option(
            "For regression: squared_error (default), absolute_error, poisson, gamma or tweedie.",
            "NAME",
            "--loss",
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, make_option("A column to leave out. Repeatable.", "COLUMN")
    ] = None,
    category: Annotated[
        list[str] | None, make_option("A column to read as categories. Repeatable.", "COLUMN")
    ] = None,
    weight_column: Annotated[
        str | None, make_option("The weight of each row, such as its exposure.", "COLUMN")
    ] = None,
    time_column: Annotated[
        str | None, make_option("Score later rows with networks trained on earlier ones.", "COLUMN")
    ] = None,
    group_column: Annotated[
        str | None, make_option("Hold out the rows that share a value together.", "COLUMN")
    ] = None,
    effort: Annotated[
        Literal["fast", "default", "best"] | None, make_option("fast, default or best.", "EFFORT")
    ] = None,
    time_limit: Annotated[
        float | None,
        make_option("The maximum training time.", "SECONDS", callback=_validate_positive),
    ] = None,
    seed: Annotated[
        int, make_option("The same seed gives the same model.", "N", min=0, max=2**32 - 1)
    ] = 0,
    thread_count: ThreadCount = None,
    checkpoint_directory: Annotated[
        Path | None,
        make_option("Save progress here; the same command resumes.", "DIRECTORY", "--checkpoint"),
    ] = None,
    stream: Annotated[
        bool | None, typer.Option(help="Train from disk. Default: if the table exceeds memory.")
    ] = None,
    layers: Annotated[
        str | None, make_option("Train one plain network with these hidden layers: 64,32.", "SIZES")
    ] = None,
    activation: Annotated[
        str | None, make_option("With --layers: relu (default), sigmoid, tanh, ...", "NAME")
    ] = None,
    optimizer: Annotated[
        str | None,
        make_option("With --layers: adam (default), sgd, lbfgs, ...", "NAME", "--optimizer"),
    ] = None,
    l2: Annotated[
        float | None,
        make_option("With --layers: the L2 penalty. Default: 0.", "X", "--lambda", min=0),
    ] = None,
    epochs: Annotated[
        int | None, make_option("With --layers: passes over the rows.", "N", min=1)
    ] = None,
    learning_rate: Annotated[
        float | None, make_option("With --layers: the step size.", "X", callback=_validate_positive)
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a model on a table, and print its out-of-fold scores."""
    limit_reader_threads(thread_count)
    model_path = model_path or _get_default_model_path(table_path)
    validate_output_path(model_path, [table_path], ".safetensors")
    if report_path:
        validate_output_path(report_path, [table_path, model_path], ".html")
    if layers is not None and effort:
        raise ValueError("--effort selects the networks, so it cannot be combined with --layers.")
    if loss and task == "classification":
        raise ValueError("--loss is for regression, so it cannot go with --task classification.")
    if loss:
        task = "regression"
    if time_column and group_column:
        raise ValueError(
            "Give --time-column to predict the future, or --group-column to predict new groups,"
            " but not both."
        )
    plain_network = get_plain_network_arguments(
        layers,
        has_checkpoint=checkpoint_directory is not None,
        activation=activation,
        optimizer=optimizer,
        l2=l2,
        epochs=epochs,
        learning_rate=learning_rate,
    )
    if checkpoint_directory:
        checkpoint_directory.mkdir(exist_ok=True)

    from chainrule.workflow.training_table import ColumnOptions, TrainingFile

    columns = ColumnOptions(
        targets, drop or (), category or (), weight_column, time_column, group_column
    )
    file = TrainingFile(table_path, make_read_options(), columns, stream)
    if file.is_streamed:
        print_message("Training from disk. The columns are described from a sample.")
    try:
        table = file.read(task, loss, show_progress)
    finally:
        print_notes(file.notes)  # They can explain an error too.
    _print_table_summary(table, is_task_inferred=task is None)

    # This import loads scikit-learn, so an error in the table is reported before it.
    from chainrule.workflow.training import TrainingOptions, TrainingRun

    options = TrainingOptions(
        loss=loss,
        effort=effort or "default",
        time_limit=time_limit,
        seed=seed,
        thread_count=thread_count,
        plain_network=plain_network,
        checkpoint_directory=checkpoint_directory,
        record_training=report_path is not None,
    )
    with explain_divergence(layers is not None), show_progress("Training") as report_progress:
        run = TrainingRun(table, options, report_progress)
    run.save_model(model_path)
    if report_path:
        run.save_report(report_path)
    _print_run(run, model_path, report_path, as_json)


def _get_default_model_path(table_path: Path) -> Path:
    path = Path(Path(table_path.name.removesuffix(".gz")).stem + ".safetensors")
    if path.exists():
        raise ValueError(f"{path} exists. Give --model {path} to replace it, or a new name.")
    return path


def _print_table_summary(table: TrainingTable, *, is_task_inferred: bool) -> None:
    from chainrule.workflow.validation_splits import describe_validation

    column_count = len(table.file.column_names)
    print_message(
        f"Read {table.row_count:,} rows and {column_count:,} columns from {table.file.path}."
    )
    hint = ""
    if is_task_inferred and table.has_numeric_target and len(table.roles.targets) == 1:
        other_task = "classification" if table.task == "regression" else "regression"
        hint = f" (--task {other_task} overrides)"
    print_message(f"Task: {table.task}; {table.task_reason}{hint}.")
    for sentence in describe_validation(table.roles):
        print_message(sentence)


def _print_run(run: TrainingRun, model_path: Path, report_path: Path | None, as_json: bool) -> None:
    from chainrule.workflow.description import describe_columns

    columns = describe_columns(run.fitted) or []
    if as_json:
        paths = {"model": model_path, "report": report_path}
        details = {
            "columns": columns,
            "notes": run.table.file.log.notes,
            "seconds": run.fit_seconds,
        }
        print_json(paths | run.summarize() | details)
    else:
        print_result("")
        print_columns(columns, MAX_PRINTED_COLUMN_COUNT)
        print_result("")
        if run.scores:
            print_out_of_fold_scores(run.scores)
            print_result("")
    for warning in run.warnings:
        print_warning(warning)
    saved_paths = f"{model_path} and {report_path}" if report_path else model_path
    print_message(f"Trained in {run.fit_seconds:.1f} s. Saved {saved_paths}.")
