"""The report as one HTML document, with no script and no external resource."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import jinja2
import numpy as np

import chainrule
from chainrule.estimators.fitted_model import FittedModel
from chainrule.metrics import Scores
from chainrule.report.evaluation import ModelEvaluation
from chainrule.report.formatting import SCORE_DESCRIPTIONS, format_count, format_score
from chainrule.report.plots.base import Plot
from chainrule.report.plots.inline_svg import render_inline_svg
from chainrule.report.plots.text import replace_invalid_characters
from chainrule.report.plots.theme import PALETTE, PLOT_WIDTH
from chainrule.report.predictions import ClassPredictions

VISIBLE_COLUMN_COUNT = 15  # The rest of the table of columns is collapsed.
MAX_LISTED_COLUMN_COUNT = 1_000


class PageContent(NamedTuple):
    """Everything that the page shows. The plots are grouped by section."""

    title: str
    target_name: str
    evaluation: ModelEvaluation
    scores: Scores
    baseline: Scores
    prediction_plots: Mapping[str, Plot]
    importance_plot: Plot
    training_plots: Mapping[str, Plot]
    notes: Sequence[str]
    warnings: Sequence[str]


class Page:
    """The page of a report. It copies what it needs, and keeps no reference to the model or X."""

    def __init__(self, content: PageContent) -> None:
        self._variables = content._asdict()
        evaluation = self._variables.pop("evaluation")
        self._variables |= _describe_rows(evaluation)
        self._variables |= _describe_columns(evaluation.model)
        self._variables["model_facts"] = _describe_model(evaluation.model)

    @cached_property
    def document(self) -> str:
        """The HTML document. Drawing its plots takes most of the time of a report."""
        return replace_invalid_characters(_load_template().render(self._variables))


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("chainrule.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["thousands"] = "{:,}".format
    environment.globals.update(
        format_count=format_count,
        format_score=format_score,
        render_inline_svg=render_inline_svg,
        palette=PALETTE,
        plot_width=PLOT_WIDTH,
        score_descriptions=SCORE_DESCRIPTIONS,
        version=chainrule.__version__,
    )
    return environment.get_template("report.html.jinja")


def _describe_model(model: FittedModel) -> dict[str, str]:
    """Return the rows of the page's table about the model."""
    members = model.weighted_members
    member_count = len(members)
    # The linear members of an ensemble have no hidden layer.
    networks = [member for member in members if len(member.architecture.trunk) > 1]
    layer_descriptions = dict.fromkeys(
        " → ".join(f"{layer.output_count:,}" for layer in member.architecture.trunk[:-1])
        for member in networks
    )
    loss_name = type(model.members[0].architecture.loss).__name__
    return {
        "Kind": type(model.estimator).__name__,
        "Networks": f"{member_count}, averaged" if member_count > 1 else "1",
        "Hidden units": "; ".join(layer_descriptions) or "none",
        "Parameters": f"{model.count_trained_parameters():,}",
        "Loss": re.sub(r"(?<=[a-z])(?=[A-Z])", " ", loss_name).lower(),
        **model.settings,
    }


def _describe_rows(evaluation: ModelEvaluation) -> dict[str, object]:
    """Return the template's variables about what was scored."""
    predictions = evaluation.predictions
    return {
        "class_count": len(predictions.class_names)
        if isinstance(predictions, ClassPredictions)
        else 0,
        "output_index": evaluation.output_index,
        "output_count": evaluation.output_count,
        "row_count": evaluation.row_count,
        "scored_row_count": len(predictions.actual),
        "is_out_of_fold": evaluation.is_out_of_fold,
        "is_weighted": predictions.sample_weight is not None,
    }


def _describe_columns(model: FittedModel) -> dict[str, object]:
    """Return the template's variables about the columns, which it lists by importance."""
    columns = [] if model.encoder is None else list(model.encoder.columns)
    if model.feature_importances is not None:
        columns = [columns[i] for i in np.argsort(-model.feature_importances, kind="stable")]
    unused_columns = [column for column in columns if column.kind == "left out"]
    is_short = len(columns) <= VISIBLE_COLUMN_COUNT + 2
    visible_count = len(columns) if is_short else VISIBLE_COLUMN_COUNT
    return {
        "column_count": len(columns),
        "used_column_count": model.feature_count - len(unused_columns),
        "visible_columns": columns[:visible_count],
        "collapsed_columns": columns[visible_count:MAX_LISTED_COLUMN_COUNT],
        "unused_columns": unused_columns,
    }
