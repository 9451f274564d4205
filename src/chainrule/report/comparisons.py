"""The plots that compare the parts of a model: its outputs, and the candidates of its ensemble."""

from collections.abc import Sequence

import numpy as np

from chainrule.estimators.fitted_model import FittedModel
from chainrule.report.plots.bar import BarPlot
from chainrule.report.predictions import Predictions

MAX_BAR_COUNT = 20


def plot_output_scores(predictions: Sequence[Predictions], names: Sequence[str]) -> BarPlot:
    """Plot one score of each output of a model that has several, the lowest first."""
    all_scores = [output.compute_scores()[0] for output in predictions]
    if "r2" in all_scores[0]:
        score_name = "r2"
        caption = "R², the fraction of each output's variance that is explained, or 0 if negative."
    elif all("auc" in scores for scores in all_scores):
        score_name = "auc"
        caption = "The ROC AUC of each label; 50% is a random order."
    else:
        score_name = "accuracy"
        caption = "The accuracy of each label."
    values = np.array([max(scores[score_name], 0) for scores in all_scores])
    order = np.argsort(values, kind="stable")[:MAX_BAR_COUNT]
    if len(order) < len(values):
        caption += f" These are the lowest {len(order)} of {len(values):,}."
    caption += " The other plots describe one output."
    return BarPlot("All outputs", caption, [names[int(index)] for index in order], values[order])


def plot_portfolio(model: FittedModel) -> BarPlot:
    """Plot the ensemble weight of each candidate that the fit tried."""
    candidates = sorted(model.portfolio, key=lambda candidate: -candidate["weight"])
    names = [candidate["name"].replace("_", " ") for candidate in candidates]
    weights = np.array([candidate["weight"] for candidate in candidates])
    caption = (
        "Training tried these kinds of model, and weighted them by their error on held-out rows."
        " One with no weight was dropped."
    )
    return BarPlot("Ensemble weights", caption, names, weights)
