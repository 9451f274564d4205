"""The search over candidates: successive halving on the folds, then ensemble weights."""

import logging
import math
import time
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

import numpy as np

from chainrule.engines.model import Model
from chainrule.estimators.tabular import linear
from chainrule.estimators.tabular.folds import Fold
from chainrule.estimators.tabular.held_out import compute_row_losses
from chainrule.estimators.tabular.member_trainer import MemberTask, MemberTrainer, TrainedMember
from chainrule.estimators.tabular.portfolio import MIN_RACE_ROWS, Bracket, Candidate, SearchPlan
from chainrule.estimators.tabular.weighting import Weighting, weigh_candidates
from chainrule.training.loop import History
from chainrule.utils.array_types import Float64Array, FloatArray, IndexArray

logger = logging.getLogger(__name__)

LINEAR_NAME = "linear"
MAX_LOW_VARIANCE_LOSS_RATIO = 1.03
"""A low-variance candidate whose loss exceeds the best one by more than this is dropped.

Out of fold it would still get weight, for canceling the noise of single members. For new rows, the
mean over the folds cancels that noise anyway.
"""


class CandidateSummary(TypedDict):
    """An entry of ``portfolio_``. The loss is that on the folds where all were compared."""

    name: str
    weight: float
    member_count: int
    validation_loss: float


class SearchResult(NamedTuple):
    """The members of an ensemble, and its raw out-of-fold ``outputs`` for the ``scored_rows``."""

    members: list[Model]
    member_weights: Float64Array
    histories: list[History]
    portfolio: list[CandidateSummary]
    scored_rows: IndexArray
    outputs: FloatArray


@dataclass(eq=False)
class _Entrant:
    """A candidate, or the linear model if ``candidate`` is None, with its results by fold index."""

    candidate: Candidate | None
    members: dict[int, TrainedMember] = field(default_factory=dict)
    outputs: dict[int, FloatArray | None] = field(default_factory=dict)
    race_loss: float = math.nan

    @property
    def name(self) -> str:
        return self.candidate.name if self.candidate else LINEAR_NAME

    @property
    def cost(self) -> float:
        return self.candidate.cost if self.candidate else 0.0

    @property
    def has_low_variance(self) -> bool:
        return self.candidate is None or self.candidate.has_low_variance

    def has_folds(self, fold_indices: Iterable[int]) -> bool:
        return all(index in self.outputs for index in fold_indices)

    def summarize(self, weight: float) -> CandidateSummary:
        member_count = max(len(self.members), 1) if weight else 0
        return CandidateSummary(
            name=self.name, weight=weight, member_count=member_count, validation_loss=self.race_loss
        )


def _count_race_folds(folds: Sequence[Fold]) -> int:
    """Return the number of leading folds on which all candidates are compared."""
    row_counts = np.cumsum([len(fold.held_out) for fold in folds])
    return max(min(int(np.searchsorted(row_counts, MIN_RACE_ROWS)) + 1, len(folds) // 3), 1)


def count_search_tasks(plan: SearchPlan, folds: Sequence[Fold]) -> int:
    """Estimate the number of networks that `run_search` trains, for progress reports."""
    race_fold_count = _count_race_folds(folds)
    task_count = 0
    for bracket in plan.brackets:
        task_count += len(bracket.candidates) * race_fold_count
        task_count += min(len(bracket.candidates), 3) * (len(folds) - race_fold_count)
    return task_count


class _Search:
    """The state of `run_search`."""

    def __init__(self, trainer: MemberTrainer, folds: Sequence[Fold], seed: int) -> None:
        self._trainer = trainer
        self._data = trainer.data
        self._folds = folds
        self._seed = seed
        self._race_folds = list(range(_count_race_folds(folds)))
        self._scored_folds = list(range(len(folds)))
        self._entrants: list[_Entrant] = []
        self._survivors: list[_Entrant] = []
        self._race_outputs = np.empty(0, np.float32)
        self._penalty = 0.0
        self._start_time = time.time()

    def run_first_bracket(self, bracket: Bracket, use_linear_model: bool) -> None:
        """Run a bracket fold by fold, so that a time limit leaves comparable candidates."""
        entrants = [_Entrant(candidate) for candidate in bracket.candidates]
        if len(entrants) == 1 and not use_linear_model:
            self._race_folds = self._scored_folds
        self._train([(entrant, index) for index in self._race_folds for entrant in entrants])
        entrants = [entrant for entrant in entrants if entrant.has_folds([0])]
        self._race_folds = self._find_common_folds(entrants)
        if use_linear_model and self._can_fit_linear_model():
            entrants.append(self._race_linear_model())
        survivors = self._select_survivors(entrants, bracket.max_survivor_cost)
        self._train([(entrant, index) for index in self._scored_folds for entrant in survivors])
        self._scored_folds = self._find_common_folds(survivors)
        self._survivors = survivors

    def run_later_bracket(self, bracket: Bracket) -> None:
        """Run a bracket candidate by candidate, and keep those that finish in time."""
        entrants = [_Entrant(candidate) for candidate in bracket.candidates]
        self._train([(entrant, index) for entrant in entrants for index in self._race_folds])
        entrants = [entrant for entrant in entrants if entrant.has_folds(self._race_folds)]
        survivors = self._select_survivors(entrants, bracket.max_survivor_cost)
        self._train([(entrant, index) for entrant in survivors for index in self._scored_folds])
        self._survivors += [
            entrant for entrant in survivors if entrant.has_folds(self._scored_folds)
        ]

    def has_time_for(self, bracket: Bracket) -> bool:
        """Return whether the race and one survivor of ``bracket`` should end within the limit."""
        spent_cost = sum(entrant.cost * len(entrant.members) for entrant in self._entrants)
        costs = [candidate.cost for candidate in bracket.candidates]
        race_fold_count = len(self._race_folds)
        needed_cost = sum(costs) * race_fold_count
        needed_cost += min(costs) * (len(self._scored_folds) - race_fold_count)
        needed_seconds = (time.time() - self._start_time) * needed_cost / spent_cost
        return needed_seconds < self._trainer.budget.remaining_seconds

    def _find_common_folds(self, entrants: Sequence[_Entrant]) -> list[int]:
        return sorted(set.intersection(*(set(entrant.outputs) for entrant in entrants)))

    def _train(self, requests: Sequence[tuple[_Entrant, int]]) -> None:
        """Train each entrant on the fold with the paired index, unless that is already done."""
        requests = [(entrant, index) for entrant, index in requests if index not in entrant.outputs]
        network_requests = []
        tasks = []
        for entrant, index in requests:
            if entrant.candidate is not None:
                name = f"{entrant.name}-{index}"
                seed = zlib.crc32(name.encode(), self._seed) >> 1
                network_requests.append((entrant, index))
                tasks.append(MemberTask(name, entrant.candidate.settings, self._folds[index], seed))
        members = self._trainer.train_in_parallel(tasks)
        for (entrant, index), member in zip(network_requests, members, strict=True):
            if member is not None:
                entrant.members[index] = member
                entrant.outputs[index] = member.held_out_outputs
        for entrant, index in requests:
            if entrant.candidate is None and self._trainer.budget.remaining_seconds > 0:
                fold = self._folds[index]
                entrant.outputs[index] = linear.predict_held_out_rows(
                    self._data, fold, self._penalty
                )

    def _can_fit_linear_model(self) -> bool:
        has_held_out_rows = all(len(fold.held_out) for fold in self._folds)
        return (
            has_held_out_rows
            and linear.has_features(self._data)
            and self._trainer.budget.remaining_seconds > 0
        )

    def _race_linear_model(self) -> _Entrant:
        folds = [self._folds[index] for index in self._race_folds]
        self._penalty, outputs = linear.search_penalty(self._data, folds, self._trainer.budget)
        logger.info("The linear model uses the penalty %.2g.", self._penalty)
        return _Entrant(None, outputs=dict(zip(self._race_folds, outputs, strict=True)))

    def _select_survivors(self, entrants: list[_Entrant], max_cost: float) -> list[_Entrant]:
        """Return those of the new ``entrants`` that get the highest weights among all so far."""
        for entrant in entrants:
            entrant.race_loss = self._compute_race_loss(entrant)
        rivals = [*entrants, *self._entrants]
        self._entrants += entrants
        max_loss = MAX_LOW_VARIANCE_LOSS_RATIO * min(rival.race_loss for rival in rivals)
        rivals = [
            rival for rival in rivals if not (rival.has_low_variance and rival.race_loss > max_loss)
        ]
        race_rows, weighting = self._weigh(rivals, self._race_folds)
        self._race_outputs = weighting.outputs
        entrants = [entrant for entrant in entrants if entrant in rivals]
        weights = weighting.weights[: len(entrants)]
        survivors = []
        if len(race_rows) < MIN_RACE_ROWS:  # the race is noisy, so the first candidate continues
            survivors = [entrant for entrant in entrants if entrant is self._entrants[0]]
        for index in np.argsort(-weights, kind="stable"):
            entrant = entrants[index]
            total_cost = entrant.cost + sum(survivor.cost for survivor in survivors)
            # A low-variance rival is close to the best, and too cheap to drop for a noisy weight.
            is_useful = weights[index] > 0 or entrant.has_low_variance
            if is_useful and entrant not in survivors and total_cost <= max_cost:
                survivors.append(entrant)
        logger.info(
            "Weights after the race: %s. Continuing with %s.",
            {
                entrant.name: round(weight, 2)
                for entrant, weight in zip(entrants, weights.tolist(), strict=True)
            },
            [survivor.name for survivor in survivors],
        )
        return survivors

    def _find_held_out_rows(self, fold_indices: Sequence[int]) -> IndexArray:
        return np.unique(np.concatenate([self._folds[index].held_out for index in fold_indices]))

    def _average_outputs(
        self, entrant: _Entrant, fold_indices: Sequence[int], rows: IndexArray
    ) -> FloatArray:
        """Return, for the sorted ``rows``, the mean raw output of the folds that hold each out."""
        sums = np.zeros((len(rows), len(self._data.prior)), np.float32)
        counts = np.zeros((len(rows), 1), np.float32)
        for index in fold_indices:
            if (outputs := entrant.outputs[index]) is not None:
                positions = rows.searchsorted(self._folds[index].held_out)
                sums[positions] += outputs
                counts[positions] += 1
        sums /= counts
        return sums

    def _weigh(
        self, entrants: Sequence[_Entrant], fold_indices: Sequence[int]
    ) -> tuple[IndexArray, Weighting]:
        rows = self._find_held_out_rows(fold_indices)
        outputs = np.stack(
            [self._average_outputs(entrant, fold_indices, rows) for entrant in entrants]
        )
        targets, weights = self._data.validation.take_targets(rows)
        return rows, weigh_candidates(outputs, targets, weights, self._data.loss)

    def _compute_race_loss(self, entrant: _Entrant) -> float:
        rows = self._find_held_out_rows(self._race_folds)
        if not len(rows):
            return math.nan
        targets, weights = self._data.validation.take_targets(rows)
        outputs = self._average_outputs(entrant, self._race_folds, rows)
        with np.errstate(over="ignore", invalid="ignore"):
            losses = compute_row_losses(self._data.loss, outputs, targets)
        return float(np.average(losses, weights=weights))

    def finish(self) -> SearchResult:
        """Weigh the survivors, and collect their members."""
        rows, (weights, outputs) = self._weigh(self._survivors, self._scored_folds)
        race_rows = self._find_held_out_rows(self._race_folds)
        if len(race_rows) < len(rows) and len(self._survivors) < len(self._entrants):
            # These rows chose the survivors, so the survivors' outputs on them would be biased.
            outputs[rows.searchsorted(race_rows)] = self._race_outputs

        entrant_weights = dict(zip(self._survivors, weights.tolist(), strict=True))
        first_member = self._entrants[0].members[0]
        # Callbacks followed the first member, so it stays, if need be with weight 0.
        members = {first_member.model: (0.0, first_member.history)}
        for entrant, weight in entrant_weights.items():
            if weight and entrant.candidate is None:
                train_rows = np.unique(np.concatenate([fold.train for fold in self._folds]))
                model = linear.fit_linear_member(self._data, train_rows, self._penalty)
                members[model] = weight, History()
            elif weight:
                for member in entrant.members.values():
                    members[member.model] = weight / len(entrant.members), member.history
        return SearchResult(
            members=list(members),
            member_weights=np.array([weight for weight, _ in members.values()]),
            histories=[history for _, history in members.values()],
            portfolio=[
                entrant.summarize(entrant_weights.get(entrant, 0.0)) for entrant in self._entrants
            ],
            scored_rows=rows,
            outputs=outputs,
        )


def run_search(
    trainer: MemberTrainer, plan: SearchPlan, folds: Sequence[Fold], seed: int
) -> SearchResult:
    """Train the candidates of ``plan`` on ``folds``, as far as the time budget allows."""
    search = _Search(trainer, folds, seed)
    first_bracket, *later_brackets = plan.brackets
    search.run_first_bracket(first_bracket, plan.use_linear_model)
    for bracket in later_brackets:
        if not search.has_time_for(bracket):
            logger.info("The time limit leaves no room for another bracket.")
            break
        search.run_later_bracket(bracket)
    return search.finish()
