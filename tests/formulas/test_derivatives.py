"""The hand-derived derivative of every built-in formula matches finite differences."""

import math

import numpy as np
import pytest
from factories import generate_targets

from chainrule import Network, check_gradients
from chainrule.formulas.activations import ACTIVATIONS
from chainrule.formulas.losses import LOSSES

X = np.random.default_rng(0).normal(size=(7, 4))
LABELS = np.array([0, 1, 2, 2, 1, 0, 1])
SAMPLE_WEIGHTS = np.random.default_rng(1).random(7)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_derivative(name, engine):
    network = Network([4, 6, 5, 3], name, l2=0.3, engine=engine)
    check = check_gradients(network, X, LABELS)
    assert check.ok, check
    assert len(check.tensors["W1"].numeric) >= 20


@pytest.mark.parametrize("name", LOSSES)
def test_loss_gradient(name, engine):
    network = Network([4, 5, 3], "tanh", name, engine=engine)
    targets = generate_targets(network.loss, np.random.default_rng(1), 7, 3)
    check = check_gradients(network, X, targets, SAMPLE_WEIGHTS)
    assert check.ok, check


@pytest.mark.parametrize(("z", "expected_cost"), [(-40, 40), (40, math.exp(-40))])
def test_cost_is_exact_for_saturated_outputs(engine, z, expected_cost):
    network = Network.from_thetas([[[z, 0.0]]], engine=engine)
    assert network.cost([[0.0]], [1]) == pytest.approx(expected_cost, rel=1e-12, abs=0)


@pytest.mark.parametrize("formula", [*ACTIVATIONS.values(), *LOSSES.values()])
def test_built_in_formula_declares_its_equation(formula):
    assert vars(formula)["equation"]
