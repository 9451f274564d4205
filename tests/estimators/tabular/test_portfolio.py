"""The plans of the search, and the search itself."""

import numpy as np
import pytest
from table_factories import make_mixed_table

from chainrule import TabularRegressor
from chainrule.estimators.tabular.portfolio import EFFORTS, TableShape, plan_search


def estimate_epochs(plan):
    """Return an upper bound on the passes over the rows that a plan makes."""
    candidates = [candidate for bracket in plan.brackets for candidate in bracket.candidates]
    return plan.split_count * sum(candidate.settings.epochs for candidate in candidates)


@pytest.mark.parametrize("effort", EFFORTS)
def test_passes_decrease_as_rows_increase(effort):
    shapes = [TableShape(10**power, 1, False) for power in range(4, 9)]
    epochs = [estimate_epochs(plan_search(shape, effort, has_time_limit=False)) for shape in shapes]
    assert epochs == sorted(epochs, reverse=True)
    assert epochs[2] < epochs[0] / 10


@pytest.mark.parametrize("row_count", [100, 10_000, 100_000, 10**6])
def test_best_and_a_time_limit_continue_the_default_search(row_count):
    shape = TableShape(row_count, 2, False)
    default = plan_search(shape, "default", has_time_limit=False)
    best = plan_search(shape, "best", has_time_limit=False)
    assert best.brackets[:1] == default.brackets != best.brackets
    assert plan_search(shape, "default", has_time_limit=True) == best


def test_best_trains_every_bracket_and_reports_its_weights():
    X, y = make_mixed_table(40)
    model = TabularRegressor(effort="best", cv=2).fit(X, y)
    weights = {entry["name"]: entry["weight"] for entry in model.portfolio_}
    assert {"standard", "linear", "steps", "deep_long", "deep_mixup"} <= weights.keys()
    assert sum(weights.values()) == pytest.approx(1)
    assert model.member_weights_.sum() == pytest.approx(1)
    assert np.count_nonzero(model.member_weights_) == sum(
        e["member_count"] for e in model.portfolio_
    )
    assert model.score(*make_mixed_table(500, seed=1)) > 0.8


def test_selection_shows_no_skill_on_pure_noise():
    scores = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        scores.append(
            TabularRegressor().fit(rng.normal(size=(40, 5)), rng.normal(size=40)).oof_score_
        )
    assert np.mean(scores) < 0
