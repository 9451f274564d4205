"""Ensemble weights from out-of-fold outputs, by bagged greedy selection (Caruana et al., 2004).

The rows are cut into random parts. The greedy selection runs on several halves of those parts,
and the weights are the mean of its results, which overfits a small table less than a single run.
The out-of-fold output of a row uses only the halves that exclude it, so that the choice of the
weights does not bias the score.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from chainrule.estimators.tabular.held_out import compute_row_losses
from chainrule.formulas.losses import Loss
from chainrule.utils.array_types import Float64Array, FloatArray

PART_COUNT = 8
GREEDY_STEP_COUNT = 10
MAX_SELECTION_CELLS = 50_000
"""The selection uses a sample of at most this many rows times outputs."""

MIN_WEIGHT = 0.04
"""A candidate with less weight would cost prediction time for no measurable gain."""


class Weighting(NamedTuple):
    """Weights of shape (candidates,) that sum to 1, and unbiased (rows, outputs) raw outputs."""

    weights: Float64Array
    outputs: FloatArray


def _select_greedily(
    compute_loss: Callable[[tuple[int, ...]], float], candidate_count: int
) -> Float64Array:
    """Add the most useful candidate repeatedly, with replacement. Return the best weights seen."""
    counts = (0,) * candidate_count
    visited = []
    for _ in range(GREEDY_STEP_COUNT):
        extensions = [
            (*counts[:index], counts[index] + 1, *counts[index + 1 :])
            for index in range(candidate_count)
        ]
        counts = min(extensions, key=compute_loss)
        visited.append(counts)
    best_counts = np.array(min(visited, key=compute_loss), np.float64)
    return np.asarray(best_counts / best_counts.sum())


def weigh_candidates(
    outputs: FloatArray, targets: FloatArray, sample_weights: FloatArray | None, loss: Loss
) -> Weighting:
    """Weigh candidates by raw out-of-fold ``outputs`` of shape (candidates, rows, outputs)."""
    candidate_count, row_count, output_count = outputs.shape
    if candidate_count == 1 or row_count < PART_COUNT:
        return Weighting(np.full(candidate_count, 1 / candidate_count), outputs.mean(axis=0))
    ranks = np.random.default_rng(0).permutation(row_count)
    part_indices = ranks % PART_COUNT
    sample = np.flatnonzero(ranks < max(MAX_SELECTION_CELLS // output_count, 16 * PART_COUNT))
    sample_outputs = outputs[:, sample]
    sample_targets = targets[sample]
    row_weights = 1.0 if sample_weights is None else sample_weights[sample]

    @functools.cache  # the runs on different halves mostly visit the same mixtures
    def compute_part_losses(counts: tuple[int, ...]) -> Float64Array:
        weights = np.array(counts, np.float32) / sum(counts)
        with np.errstate(over="ignore", invalid="ignore"):
            losses = compute_row_losses(
                loss, np.tensordot(weights, sample_outputs, 1), sample_targets
            )
        sums = np.bincount(part_indices[sample], losses * row_weights, PART_COUNT)
        return np.asarray(np.nan_to_num(sums, nan=1e300, posinf=1e300))

    # Half h contains part p if is_in_half[h, p]. Each part is in half of them.
    distances = (np.arange(PART_COUNT) - np.arange(PART_COUNT)[:, None]) % PART_COUNT
    is_in_half = distances < PART_COUNT // 2

    def select_on_half(is_included: Float64Array) -> Float64Array:
        return _select_greedily(
            lambda counts: float(compute_part_losses(counts) @ is_included), candidate_count
        )

    half_weights = np.array([select_on_half(row) for row in is_in_half.astype(np.float64)])
    part_weights = (~is_in_half.T) @ half_weights / (PART_COUNT // 2)
    unbiased_outputs = np.einsum(
        "rc,cro->ro", part_weights[part_indices].astype(np.float32), outputs
    )
    weights = half_weights.mean(axis=0)
    weights[weights < min(MIN_WEIGHT, weights.max())] = 0
    return Weighting(weights / weights.sum(), unbiased_outputs)
