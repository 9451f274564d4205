"""The candidates that a fit tries, chosen from the effort and the size of the table.

docs/benchmarks/tables.md describes how they were selected.
"""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from chainrule.estimators.tabular.hyperparameters import Hyperparameters
from chainrule.estimators.tabular.plain import PlainNetwork

type Effort = Literal["fast", "default", "best"]

EFFORTS: tuple[Effort, ...] = ("fast", "default", "best")
SMALL_TABLE_ROWS = 2_000
FULL_EPOCH_ROWS = 10_000
MEDIUM_TABLE_ROWS = 30_000
LARGE_TABLE_ROWS = 300_000
MANY_OUTPUTS = 100
"""Above this, the output layer dominates the cost, and a table is planned like a large one."""

MIN_RACE_ROWS = 600
"""Candidates are compared on at least this many held-out rows, or on a third of the folds."""


class TableShape(NamedTuple):
    """All that a plan depends on. ``has_text`` also stands for sparse input."""

    row_count: int
    output_count: int
    has_text: bool


@dataclass(frozen=True)
class Candidate:
    """A named configuration of a network. ``cost`` is its training time relative to the others."""

    name: str
    settings: Hyperparameters | PlainNetwork
    cost: float = 1.0
    has_low_variance: bool = False


@dataclass(frozen=True)
class Bracket:
    """One round of successive halving.

    All ``candidates`` are trained on the first folds. Those with the highest ensemble weights are
    then trained on the other folds, up to a total cost of ``max_survivor_cost``.
    """

    candidates: tuple[Candidate, ...]
    max_survivor_cost: float


@dataclass(frozen=True)
class SearchPlan:
    """The brackets of a fit, and its default folds.

    Attributes
    ----------
    brackets : tuple of Bracket
    fold_count : int
        Each split holds out 1/``fold_count`` of the rows.
    split_count : int
    use_linear_model : bool
        Whether a linear model competes in the first bracket.
    use_derived_features : bool
        Whether to apply `add_derived_features`.
    """

    brackets: tuple[Bracket, ...]
    fold_count: int
    split_count: int
    use_linear_model: bool = False
    use_derived_features: bool = True


def plan_plain_network(network: PlainNetwork) -> SearchPlan:
    """Return the plan that trains one plain network on four fifths of the rows."""
    bracket = Bracket((Candidate("plain", network),), max_survivor_cost=1)
    return SearchPlan((bracket,), fold_count=5, split_count=1, use_derived_features=False)


def _make_standard_settings(row_count: int) -> Hyperparameters:
    """Return the settings that all candidates derive from. More rows need less regularization."""
    limits = SMALL_TABLE_ROWS, MEDIUM_TABLE_ROWS, LARGE_TABLE_ROWS
    size_class = sum(row_count > limit for limit in limits)
    is_small = size_class == 0
    return Hyperparameters(
        hidden_sizes=(128, 128) if size_class < 2 else (128, 128, 128),
        batch_size=min((128, 128, 256, 512)[size_class], max(8, row_count // 4)),
        epochs=30 * max(min(1, (row_count / FULL_EPOCH_ROWS) ** -0.45), 1 / 20),
        min_step_count=min(500, 100 + row_count) if is_small else 1000,
        dropout=(0.15, 0.1, 0.05, 0.0)[size_class],
        weight_decay=min(max(100 / row_count, 0.025), 0.2),
        frequency_scale=0.5 if is_small else 1.0,
    )


def _make_candidates(row_count: int) -> dict[str, Candidate]:
    standard = _make_standard_settings(row_count)
    large_batch = replace(standard, category_width_factor=4, scale_rate=3.0, learning_rate=0.1)
    if row_count <= MEDIUM_TABLE_ROWS:
        large_batch = large_batch.with_batch_factor(2)
    relu = replace(large_batch, activation="relu", hidden_sizes=(128, 128, 128))
    deep = replace(relu, frequency_scale=0.4, dropout=min(relu.dropout, 0.05), learning_rate=0.15)
    high_frequency = replace(
        standard, activation="silu", frequency_scale=5, frequency_count=12, category_width_factor=4
    )
    sine = replace(
        large_batch,
        activation="sine",
        learning_rate=standard.learning_rate,
        weight_decay=2 * standard.weight_decay,
        frequency_scale=2,
        scale_rate=standard.scale_rate,
    )
    deep_mixup = replace(deep, frequency_scale=1, use_mixup=True)
    regularized = replace(
        standard,
        hidden_sizes=(64, 64),
        dropout=0.3,
        input_dropout=0.1,
        frequency_scale=0.3,
        weight_decay=3 * standard.weight_decay,
        initial_alpha=0.5,
        tolerance=0.01,
    )
    steps = replace(
        large_batch,
        embedding="steps",
        frequency_count=16,
        frequency_scale=0.5,
        weight_decay=1.5 * standard.weight_decay,
    )
    wide = replace(
        relu,
        hidden_sizes=(256, 256),
        dropout=2 * standard.dropout,
        frequency_scale=2,
        frequency_count=16,
        category_width_factor=8,
    )
    sine_mixup = replace(sine, frequency_scale=1, use_mixup=True)
    long_high_frequency = replace(relu, frequency_scale=4, frequency_count=16)
    candidates = [
        Candidate("standard", standard),
        Candidate("high_frequency", high_frequency.with_length_factor(0.8)),
        Candidate("deep", deep.with_length_factor(2), 1.5),
        Candidate("sine", sine.with_length_factor(1.5), 1.3),
        Candidate("deep_mixup", deep_mixup.with_length_factor(2), 1.8),
        Candidate("regularized", regularized.with_length_factor(0.5), 0.4, has_low_variance=True),
        Candidate("steps", steps.with_length_factor(1.5), 1.5),
        Candidate("wide", wide.with_length_factor(2), 4),
        Candidate("deep_long", deep.with_length_factor(6), 5),
        Candidate("sine_mixup_long", sine_mixup.with_length_factor(4), 4),
        Candidate("high_frequency_long", long_high_frequency.with_length_factor(3), 3),
    ]
    return {candidate.name: candidate for candidate in candidates}


def plan_search(shape: TableShape, effort: Effort, *, has_time_limit: bool) -> SearchPlan:
    """Return the plan for a table.

    ``"best"`` continues the default search with more brackets, and so does the default while a
    time limit leaves time.
    """
    row_count, output_count, has_text = shape
    candidates = _make_candidates(row_count)

    def make_bracket(names: str, max_survivor_cost: float, length_factor: float = 1) -> Bracket:
        selected = [candidates[name] for name in names.split()]
        scaled = [_scale_length(candidate, length_factor) for candidate in selected]
        return Bracket(tuple(scaled), max_survivor_cost)

    is_extended = effort == "best" or has_time_limit
    if row_count <= MEDIUM_TABLE_ROWS and output_count <= MANY_OUTPUTS:
        if effort == "fast":
            bracket = make_bracket("high_frequency deep", 4, length_factor=0.3)
            return SearchPlan((bracket,), 6, 3 if row_count <= SMALL_TABLE_ROWS else 2, has_text)
        brackets = [make_bracket("high_frequency sine deep_mixup regularized", 3.5)]
        if is_extended:
            brackets.append(make_bracket("standard deep steps wide", 6))
            brackets.append(make_bracket("high_frequency_long sine_mixup_long deep_long", 9))
        fold_count = 6 if row_count <= FULL_EPOCH_ROWS else 5
        return SearchPlan(tuple(brackets), fold_count, fold_count, use_linear_model=True)

    use_linear_model = has_text and output_count <= MANY_OUTPUTS
    if effort == "fast":
        bracket = make_bracket("standard", 1, length_factor=0.3)
        return SearchPlan((bracket,), 10, 1, use_linear_model)
    if row_count <= LARGE_TABLE_ROWS and output_count <= MANY_OUTPUTS:
        brackets = [make_bracket("standard high_frequency deep", 3)]
        split_count = 3
    else:
        brackets = [make_bracket("standard", 1)]
        split_count = 2
    if is_extended:
        brackets.append(make_bracket("steps wide high_frequency_long", 4.5))
    return SearchPlan(tuple(brackets), 10, split_count, use_linear_model)


def _scale_length(candidate: Candidate, factor: float) -> Candidate:
    assert isinstance(candidate.settings, Hyperparameters)
    return replace(candidate, settings=candidate.settings.with_length_factor(factor))
