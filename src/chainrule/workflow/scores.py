"""The scores of a model's predictions, accumulated block by block."""

from typing import TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from chainrule import metrics
from chainrule.estimators.fitted_model import FittedModel
from chainrule.report.predictions import find_class_indices
from chainrule.utils.array_types import FloatArray


class ScoreSummary(TypedDict):
    """Scores beside those of a constant prediction, as ``--json`` prints them."""

    rows: int
    score: metrics.Scores
    baseline: metrics.Scores


class ScoreAccumulator:
    """Scores of the predictions of `model`, in memory that is independent of the class count."""

    def __init__(self, model: FittedModel) -> None:
        self.row_count = 0
        self._model = model
        self._targets: list[NDArray[np.generic]] = []
        self._weights: list[FloatArray] = []
        self._outputs: list[FloatArray] = []
        # With more than two classes, each block's probabilities are reduced to weighted sums.
        self._score_sums: dict[str, float] = {"accuracy": 0.0, "log_loss": 0.0}

    def add(self, targets: pl.DataFrame, outputs: FloatArray, weights: pl.Series | None) -> None:
        """Add rows, with `outputs` as `FittedModel.predict_outputs` returns them."""
        row_weights = np.ones(len(targets))
        if weights is not None:
            row_weights = weights.cast(pl.Float64).to_numpy()
        self.row_count += len(targets)
        if not row_weights.any():
            return
        self._weights.append(row_weights)
        if self._model.task != "classification":
            self._targets.append(targets.cast(pl.Float64).to_numpy())
            self._outputs.append(outputs)
            return
        class_indices = self._find_class_indices(targets.to_series())
        self._targets.append(class_indices)
        if outputs.shape[1] == 2:
            self._outputs.append(outputs)
        scores, _ = metrics.score_classification(
            class_indices, _append_unseen_class(outputs), row_weights, include_ranking=False
        )
        for name, value in scores.items():
            self._score_sums[name] += value * float(row_weights.sum())

    def summarize(self) -> ScoreSummary | None:
        """Return the scores of all rows added, or None if no row has a positive weight."""
        if not self._weights:
            return None
        y = np.concatenate(self._targets)
        weights = np.concatenate(self._weights)
        if self._model.task == "classification":
            scores, baseline = self._score_classes(y.astype(np.intp), weights)
        elif self._model.task == "multilabel" and np.isin(y, (0, 1)).all():
            scores, baseline = metrics.score_multilabel(y, np.concatenate(self._outputs), weights)
        else:
            loss = self._model.members[0].architecture.loss
            outputs = np.concatenate(self._outputs)
            scores, baseline = metrics.score_regression(y, outputs, weights, loss)
        if not self._model.has_probabilities:
            scores = {"accuracy": scores["accuracy"]}
        return {"rows": self.row_count, "score": scores, "baseline": baseline}

    def _score_classes(
        self, class_indices: NDArray[np.intp], weights: FloatArray
    ) -> tuple[metrics.Scores, metrics.Scores]:
        if self._outputs and class_indices.max() < 2:
            outputs = np.concatenate(self._outputs)
            return metrics.score_classification(class_indices, outputs, weights)
        total_weight = float(weights.sum())
        scores = {name: value / total_weight for name, value in self._score_sums.items()}
        frequencies = np.bincount(class_indices, weights) / total_weight
        return scores, metrics.score_class_frequencies(frequencies)

    def _find_class_indices(self, y: pl.Series) -> NDArray[np.intp]:
        """Return the class index of each label. All unseen labels share one further index."""
        assert self._model.classes is not None
        # A file's labels such as 0.5 are parsed as numbers, while the classes are text.
        classes = pl.Series(self._model.classes.tolist()).cast(y.dtype)
        return find_class_indices(y.to_numpy(), classes.to_numpy())


def _append_unseen_class(probabilities: FloatArray) -> FloatArray:
    return np.pad(probabilities, ((0, 0), (0, 1)))
