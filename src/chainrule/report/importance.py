"""How much each column moves the predictions."""

from typing import NamedTuple

import numpy as np

from chainrule.data.validation import is_sparse
from chainrule.engines.model import Model
from chainrule.report.evaluation import ModelEvaluation
from chainrule.report.plots.bar import BarPlot
from chainrule.report.predictions import ClassPredictions
from chainrule.utils.array_types import FloatArray

MAX_BAR_COUNT = 20


class Importances(NamedTuple):
    """The name of each column of X, and its fraction of the total importance."""

    names: list[str]
    fractions: FloatArray


def compute_importances(evaluation: ModelEvaluation) -> Importances:
    """Return the importances of the fit if it has any, and a first-order estimate otherwise."""
    model = evaluation.model
    names = model.feature_names or [f"x{index}" for index in range(model.feature_count)]
    if model.feature_importances is not None:
        return Importances(names, model.feature_importances)
    return Importances(names, _estimate_from_gradients(evaluation))


def _estimate_from_gradients(evaluation: ModelEvaluation) -> FloatArray:
    """Return the normalized mean of |slope of the output × distance from the column's mean|."""
    (X,) = evaluation.encode_sample().inputs
    if is_sparse(X):
        X = X.toarray()
    member = evaluation.model.members[0]
    # On so few rows the array engine finishes before the native engine has compiled.
    network = Model(member.architecture, member.parameters, "array")
    logits = network.compute_activations([X])[0]
    class_count = logits.shape[1]
    is_classifier = isinstance(evaluation.predictions, ClassPredictions)
    if is_classifier and evaluation.output_count == 1 and class_count > 1:
        # Differentiate the logit of the predicted class minus the mean logit.
        seeds = (logits == logits.max(axis=1, keepdims=True)) - 1 / class_count
    else:
        seeds = np.full(len(logits), evaluation.output_index)
    slopes = network.compute_input_gradients([X], seeds.astype(logits.dtype))[0]
    effects = np.abs(slopes * (X - X.mean(axis=0))).mean(axis=0, dtype=np.float64)
    return np.asarray(effects / (effects.sum() or 1))


def plot_importances(importances: Importances) -> BarPlot:
    """Plot the most important columns."""
    names, fractions = importances
    bar_count = min(int(np.count_nonzero(fractions)) or 1, MAX_BAR_COUNT)
    order = np.argsort(-fractions, kind="stable")[:bar_count]
    caption = (
        "Each column's share of how far the columns move the predictions. It shows what the model"
        " uses, not what causes the outcome; correlated columns can substitute for one another."
    )
    if len(names) > bar_count == MAX_BAR_COUNT:
        remainder = max(1 - fractions[order].sum(), 0)
        caption += f" The other {len(names) - bar_count:,} have {remainder:.0%} in total."
    return BarPlot("Column importance", caption, [names[i] for i in order], fractions[order])
