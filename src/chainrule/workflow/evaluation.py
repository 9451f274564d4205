"""The scores of a saved model on a file that has the true values."""

from collections.abc import Sequence
from pathlib import Path

from chainrule.report.formatting import format_count
from chainrule.tables.files import ReadOptions, quote_value
from chainrule.workflow.columns import resolve_column_names, split_column_names
from chainrule.workflow.model_file import ModelFile
from chainrule.workflow.progress import ProgressCallback
from chainrule.workflow.scores import ScoreAccumulator, ScoreSummary
from chainrule.workflow.targets import convert_yes_no_targets, find_rows_with_target
from chainrule.workflow.weights import validate_weights


def evaluate_file(
    model: ModelFile,
    path: Path,
    read_options: ReadOptions,
    target_columns: Sequence[str],
    weight_column: str | None,
    report_progress: ProgressCallback,
) -> tuple[ScoreSummary, list[str]]:
    """Return the scores of `model` on the file at `path`, and the notes on reading it.

    `target_columns` and `weight_column` default to those of the training file.
    """
    if not (target_columns or model.target_names):
        raise ValueError(
            f"{model.path} was not trained from a file. Name the true values with --target."
        )
    file = model.open_table(path, read_options, split_column_names(target_columns))
    target_fields = resolve_column_names(file, target_columns or model.target_names)
    fitted = model.fitted
    output_count = fitted.members[0].architecture.output_count
    expected_count = len(model.target_names) or (
        1 if fitted.task == "classification" else output_count
    )
    if len(target_fields) != expected_count:
        raise ValueError(
            f"{model.path} has {format_count(expected_count, 'output')}, but --target names"
            f" {format_count(len(target_fields), 'column')}."
        )
    weight_field = None
    if weight_column is not None:
        weight_field = file.require_column(weight_column)
    elif model.weight_name is not None:
        weight_field = file.find_column(model.weight_name)
        if weight_field is None:
            name = quote_value(model.weight_name)
            file.log.add_note(f"There is no weight column {name}, so every row counts once.")
    accumulator = ScoreAccumulator(fitted)
    for block in model.iter_blocks(file, target_fields, weight_field):
        has_target = find_rows_with_target(block.labels, target_fields, file.log)
        labels = convert_yes_no_targets(block.labels.filter(has_target), target_fields, file.log)
        report_progress(file.fraction_read)
        if labels.frame.is_empty():
            continue
        outputs = fitted.predict_outputs(model.to_model_input(block.features.filter(has_target)))
        weights = None
        if weight_field is not None:
            weights = labels.frame[weight_field]
            validate_weights(weights, labels.lines, file.log)
        accumulator.add(labels.frame[target_fields], outputs, weights)
    summary = accumulator.summarize()
    if summary is None:
        raise file.log.make_error(
            "no row has a true value and a weight above 0"
            if weight_field
            else "no row has a true value"
        )
    return summary, file.log.notes
