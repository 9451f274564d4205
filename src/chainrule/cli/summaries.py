"""The tables of scores and of columns that several commands print."""

from typing import TYPE_CHECKING, Any

from chainrule.cli.console import print_result, print_table
from chainrule.report.formatting import SCORE_DESCRIPTIONS, format_score

if TYPE_CHECKING:
    from chainrule.workflow.scores import ScoreSummary


def print_scores(summary: ScoreSummary, heading: str) -> None:
    """Print each score beside its baseline."""
    baseline = summary["baseline"]
    baseline_name = "always the mean" if "rmse" in baseline else "class frequencies"
    rows = [
        (
            SCORE_DESCRIPTIONS[name].name,
            format_score(name, value),
            format_score(name, baseline[name]),
        )
        for name, value in summary["score"].items()
    ]
    print_table(["", heading, f"baseline ({baseline_name})"], rows)


def print_out_of_fold_scores(summary: ScoreSummary) -> None:
    """Print the scores of a training run."""
    print_scores(summary, f"out of fold ({summary['rows']:,} rows)")


def print_columns(columns: list[dict[str, Any]], max_column_count: int | None = None) -> None:
    """Print the result of `describe_columns`; past `max_column_count`, only the most important."""
    shown_columns = columns
    if max_column_count is not None and len(columns) > max_column_count:
        by_importance = sorted(columns, key=lambda column: -column["importance"])
        shown_columns = by_importance[: max_column_count // 2]
    rows = [
        (
            column["name"],
            column["kind"],
            f"{column['missing']:,}" if column["missing"] else "",
            "" if column["kind"] == "left out" else f"{column['importance']:4.0%}",
            column["detail"],
        )
        for column in shown_columns
    ]
    print_table(["column", "read as", "missing", "importance", ""], rows)
    if len(shown_columns) < len(columns):
        unused_count = sum(column["kind"] == "left out" for column in columns)
        print_result(
            f"  ... of {len(columns):,} columns, {unused_count:,} left out;"
            " chainrule info lists all."
        )
