"""Bagged greedy selection of ensemble weights."""

import numpy as np
import pytest

from chainrule.estimators.tabular.weighting import weigh_candidates
from chainrule.formulas.losses import SquaredError


def test_weights_are_near_the_inverse_error_variances():
    rng = np.random.default_rng(0)
    targets = rng.normal(size=(4000, 1)).astype(np.float32)
    deviations = np.array([1, 2, 30])[:, None, None]
    outputs = (targets + deviations * rng.normal(size=(3, 4000, 1))).astype(np.float32)
    weights, _ = weigh_candidates(outputs, targets, None, SquaredError())
    assert weights.tolist() == pytest.approx([0.8, 0.2, 0], abs=0.05)


def test_a_rows_own_target_does_not_affect_its_output():
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(6, 40, 1)).astype(np.float32)
    targets = rng.normal(size=(40, 1)).astype(np.float32)
    before = weigh_candidates(outputs, targets, None, SquaredError()).outputs
    targets[7] = 100
    after = weigh_candidates(outputs, targets, None, SquaredError()).outputs
    assert after[7] == before[7]
    assert (after != before).any()
