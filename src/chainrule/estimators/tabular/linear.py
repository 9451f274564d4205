"""The linear candidate: a penalized generalized linear model, stored as a network."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from chainrule.engines.model import Model
from chainrule.estimators.tabular.architecture import build_linear_architecture
from chainrule.estimators.tabular.folds import Fold
from chainrule.estimators.tabular.held_out import compute_row_losses
from chainrule.estimators.tabular.initialization import allocate_model
from chainrule.estimators.tabular.inputs import EncodedDataset
from chainrule.estimators.tabular.linear_solver import LinearFeatures, LinearProblem, LinearSolution
from chainrule.estimators.tabular.time_budget import TimeBudget
from chainrule.estimators.tabular.training_data import TrainingData
from chainrule.formulas.losses import Loss, SquaredError
from chainrule.utils.array_types import FloatArray, IndexArray

PENALTIES = 10 ** -np.arange(0, 9, 0.6)
MAX_STALLED_PENALTIES = 2
"""The search stops after this many consecutive penalties that do not lower the loss."""

MAX_EXHAUSTIVE_CELLS = 100_000
"""A small or exactly solvable problem tries all penalties, since collinearity causes stalls."""

_DENSE_BRANCHES = ("linear", "binary")


class PenaltySearch(NamedTuple):
    """The best penalty, and raw outputs for the held-out rows of each searched fold."""

    penalty: float
    held_out_outputs: list[FloatArray]


def _count_features(data: TrainingData) -> dict[str, int]:
    """Return the width of each matrix that the model reads, by branch name."""
    widths = {
        name: data.training.matrices[name].shape[1] for name in (*_DENSE_BRANCHES, "categorical")
    }
    return {name: width for name, width in widths.items() if width}


def has_features(data: TrainingData) -> bool:
    """Return whether the encoded table has a feature for the linear model."""
    return bool(_count_features(data))


def _select_features(dataset: EncodedDataset, rows: IndexArray) -> LinearFeatures:
    matrices = dataset.matrices
    return LinearFeatures(
        np.hstack([matrices[name][rows] for name in _DENSE_BRANCHES], dtype=np.float64),
        matrices["categorical"][rows],
    )


def _create_problem(data: TrainingData, rows: IndexArray) -> LinearProblem:
    targets, weights = data.training.take_targets(rows)
    features = _select_features(data.training, rows)
    return LinearProblem(features, targets, weights, data.loss, data.prior)


def search_penalty(data: TrainingData, folds: Sequence[Fold], budget: TimeBudget) -> PenaltySearch:
    """Lower the penalty step by step on ``folds``, until the held-out loss stops decreasing.

    If there are several folds, the outputs of each use the penalty that is best on the others.
    """
    validation = data.validation
    problems = [_create_problem(data, fold.train) for fold in folds]
    held_out_rows = [fold.held_out for fold in folds]
    features = [_select_features(validation, rows) for rows in held_out_rows]

    def sum_losses(outputs: FloatArray, rows: IndexArray) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            losses = compute_row_losses(data.loss, outputs, validation.targets[rows])
        weights = 1.0 if validation.sample_weights is None else validation.sample_weights[rows]
        return float(np.nan_to_num((losses * weights).sum(), nan=1e300, posinf=1e300))

    dense_size = len(folds[0].train) * features[0].dense.shape[1] * len(data.prior)
    is_exact = isinstance(data.loss, SquaredError) and len(data.prior) == 1
    is_exhaustive = not features[0].sparse.shape[1] and (
        is_exact or dense_size <= MAX_EXHAUSTIVE_CELLS
    )
    max_stalled_count = len(PENALTIES) if is_exhaustive else MAX_STALLED_PENALTIES
    outputs = []  # by penalty and fold
    losses = []
    for penalty in PENALTIES:
        solutions = [problem.solve(penalty) for problem in problems]
        outputs.append(list(map(LinearSolution.predict_raw, solutions, features, strict=True)))
        losses.append(list(map(sum_losses, outputs[-1], held_out_rows, strict=True)))
        totals = np.sum(losses, axis=1)
        stalled_count = len(totals) - 1 - int(totals.argmin())
        if stalled_count >= max_stalled_count or budget.remaining_seconds <= 0:
            break
    best_index = int(totals.argmin())
    indices = [best_index]
    if len(folds) > 1:
        indices = (totals[:, None] - np.array(losses)).argmin(axis=0).tolist()
    selected = [outputs[index][fold_index] for fold_index, index in enumerate(indices)]
    return PenaltySearch(float(PENALTIES[best_index]), [z.astype(np.float32) for z in selected])


def predict_held_out_rows(data: TrainingData, fold: Fold, penalty: float) -> FloatArray:
    """Fit the training rows of ``fold``, and return raw outputs for its held-out rows."""
    solution = _create_problem(data, fold.train).solve(penalty)
    return solution.predict_raw(_select_features(data.validation, fold.held_out)).astype(np.float32)


def fit_linear_member(data: TrainingData, rows: IndexArray, penalty: float) -> Model:
    """Fit ``rows``. Return a network whose branches hold the weights, and whose trunk adds them."""
    solution = _create_problem(data, rows).solve(penalty)
    widths = _count_features(data)
    blocks = np.split(solution.weights, np.cumsum(list(widths.values()))[:-1])
    return build_linear_member(dict(zip(widths, blocks, strict=True)), solution.bias, data.loss)


def build_linear_member(
    branch_weights: Mapping[str, FloatArray], bias: FloatArray, loss: Loss
) -> Model:
    """Return the network that computes ``bias`` + Σ matrix @ weights over the named branches."""
    input_counts = {name: len(weights) for name, weights in branch_weights.items()}
    model = allocate_model(build_linear_architecture(input_counts, len(bias), loss), None)
    identities = np.tile(np.eye(len(bias)), (len(branch_weights), 1))
    model.assign_parameters([*branch_weights.values(), identities, bias])
    return model
