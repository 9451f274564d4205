"""The public `Report` class."""

import html
import os
from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from chainrule.estimators.fitted_model import inspect_model
from chainrule.report.classification import plot_classification
from chainrule.report.comparisons import plot_output_scores, plot_portfolio
from chainrule.report.evaluation import ModelEvaluation
from chainrule.report.importance import compute_importances, plot_importances
from chainrule.report.page import Page, PageContent
from chainrule.report.plots.base import Plot
from chainrule.report.predictions import ClassPredictions
from chainrule.report.recorder import TrainingRecorder
from chainrule.report.regression import plot_regression
from chainrule.report.training import plot_training
from chainrule.utils.atomic_write import write_atomically


class Report:
    """The scores of a fitted model on some rows, and the course of its training.

    Parameters
    ----------
    model : Network, MLP estimator or tabular estimator
    X, y
        Rows in memory, as for ``fit``.
    sample_weight : array-like of shape (row_count,), optional
        The weights of the rows in the scores. The plots count every row once.
    recorder : TrainingRecorder, optional
        The recorder of the fit. It adds the plots of δ and of the gradients.
    out_of_fold : bool, optional
        Whether to score the ``oof_prediction_`` of a tabular estimator instead of predicting `X`.
        By default it is scored if `y` reproduces ``oof_loss_``, which identifies the training rows.
    output : int, default=0
        The index of the output or label to report on, if the model has several.
    title : str, optional
        The heading of the page. By default, the name of the model's class.
    target : str, optional
        The name of `y`. By default that of its series or column, if it has one.
    notes : sequence of str
        Text to show beside the table of columns.
    warnings : sequence of str
        Text to show at the top of the page.

    Attributes
    ----------
    plots : dict of str to Plot
    scores : dict of str to float
    out_of_fold : bool
        Whether the scores and the plots of predictions are out of fold.
    """

    def __init__(
        self,
        model: object,
        X: Any,
        y: Any,
        *,
        sample_weight: ArrayLike | None = None,
        recorder: TrainingRecorder | None = None,
        out_of_fold: bool | None = None,
        output: int = 0,
        title: str | None = None,
        target: str | None = None,
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
    ) -> None:
        evaluation = ModelEvaluation(inspect_model(model), X, y, sample_weight, out_of_fold, output)
        predictions = evaluation.predictions
        output_names = _get_output_names(y, evaluation.output_count)
        target_name = str(target or output_names[output])
        if isinstance(predictions, ClassPredictions):
            prediction_plots = plot_classification(predictions)
        else:
            prediction_plots = plot_regression(predictions, target_name)
        if evaluation.output_count > 1:
            output_plot = plot_output_scores(evaluation.all_predictions, output_names)
            prediction_plots["outputs"] = output_plot
        importance_plot = plot_importances(compute_importances(evaluation))
        training_plots = plot_training(evaluation, recorder)
        if len(evaluation.model.portfolio) > 1:
            training_plots["portfolio"] = plot_portfolio(evaluation.model)
        self.title = str(title or type(model).__name__)
        self.out_of_fold = evaluation.is_out_of_fold
        self.scores, baseline = predictions.compute_scores()
        self.plots: dict[str, Plot] = {
            **prediction_plots,
            "importances": importance_plot,
            **training_plots,
        }
        content = PageContent(
            title=self.title,
            target_name=target_name,
            evaluation=evaluation,
            scores=self.scores,
            baseline=baseline,
            prediction_plots=prediction_plots,
            importance_plot=importance_plot,
            training_plots=training_plots,
            notes=[notes] if isinstance(notes, str) else list(notes),
            warnings=[warnings] if isinstance(warnings, str) else list(warnings),
        )
        self._page = Page(content)

    def __repr__(self) -> str:
        return f"<Report {self.title!r}, with the plots {', '.join(self.plots)}>"

    def to_html(self) -> str:
        """Return the page as one HTML document that contains its style and plots."""
        return self._page.document

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to `path`, atomically."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.to_html(), "utf-8")

    def _repr_html_(self) -> str:
        return (
            f'<iframe title="Training report" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 800px; border: 0"></iframe>'
        )


def _get_output_names(y: object, output_count: int) -> list[str]:
    """Return the name of a series, the column names of a frame, or y0, y1 and so on."""
    names = [str(name) for name in getattr(y, "columns", ())]
    if len(names) == output_count:
        return names
    if output_count == 1:
        return [str(getattr(y, "name", None) or "y")]
    return [f"y{index}" for index in range(output_count)]
