"""Each course's convention is detected without options, and its planted mistakes are named."""

import numpy as np
import pytest
from explain.diagnosis.learners import cs231n, nielsen, specialization, stanford

import chainrule

PLANAR = "specialization:backward_propagation"
DEEP = "specialization:L_model_backward"
REGULARIZED = "specialization:backward_propagation_with_regularization"
NIELSEN = "nielsen:Network"
TWO_LAYER = "cs231n:TwoLayerNet"
UNROLLED = "stanford:backprop_unrolled"
LOOP = "stanford:backprop_in_loop"
SUMMED = {"J = J / m": "pass", "Delta1 / m, Delta2 / m": "Delta1, Delta2"}

# The code, replacements that keep it correct, and expected fields of its convention.
CONVENTIONS = [
    (LOOP, {}, {"activation": "sigmoid", "reduction": "mean", "penalty": "λ/(2m)·ΣΘ²"}),
    (LOOP, SUMMED, {"reduction": "sum"}),
    (LOOP, {"lam / (2 * m)": "lam / 2", "lam / m *": "lam *"}, {"penalty": "λ/2·ΣΘ²"}),
    (LOOP, {"J = 0": "J = lam = 0"}, {"penalty": "none"}),
    (LOOP, {"[:, 1:]": ""}, {"penalty": "λ/(2m)·ΣΘ², the biases included"}),
    (LOOP, {"return J, [D1, D2]": "return D1, D2"}, {"loss": "sigmoid_cross_entropy"}),
    (LOOP, {"m = len(X)\n": "X, Y, m = X.T, Y.T, X.shape[1]\n"}, {"examples": "columns"}),
    (LOOP, {"np.r_[1, X[t]]": "X[t]"}, {"targets": "one-hot targets; X includes its 1s"}),
    ("stanford:backprop_in_float32", {}, {"examples": "rows"}),
    ("stanford:backprop_without_numpy", {}, {"examples": "rows"}),
    ("stanford:backprop_batch", {}, {"activation": "relu", "output_activation": "softmax"}),
    (UNROLLED, {}, {"order": "F", "targets": "labels that count from 1"}),
    (UNROLLED, {'"F"': '"C"', "y - 1": "y"}, {"order": "C", "targets": "labels that count from 0"}),
    (UNROLLED, {"y - 1": "y[:, 0] - 1"}, {"targets": "labels that count from 1, in a matrix"}),
    ("stanford:compute_cost", {}, {"order": "F", "penalty": "λ/(2m)·ΣΘ²"}),
    (
        DEEP,
        {
            "Y, caches):": "Y, caches, lambd=0.7):",
            "/ A_prev.shape[1]": "/ A_prev.shape[1] + lambd * W",
            "def compute_cost_with_": "def with_",
        },
        {"penalty": "λ/2·ΣW²"},
    ),
    ("cs231n:loss", {}, {"functions": "loss(X, y, reg)", "penalty": "λ·ΣW²"}),
    ("tutorials:LayeredNetwork", {}, {"functions": "loss(x, t), gradient(x, t)"}),
    ("stanford:backprop_with_global_sizes", {}, {"order": "F"}),
    (
        UNROLLED,
        {"eye(labels)": "eye(10)"},
        {"targets": "labels that count from 1; 10 classes only"},
    ),
    ("specialization:L_model_forward", {}, {"examples": "columns", "activation": "relu"}),
    (PLANAR, {}, {"examples": "columns", "activation": "tanh", "penalty": "none"}),
    (DEEP, {}, {"activation": "relu", "loss": "sigmoid_cross_entropy"}),
    (REGULARIZED, {}, {"penalty": "λ/(2m)·ΣW²"}),
    ("specialization:propagate", {}, {"activation": None, "output_activation": "sigmoid"}),
    (NIELSEN, {}, {"examples": "single", "loss": "squared_error"}),
    ("nielsen:Network.backprop", {}, {"examples": "single"}),
    ("nielsen:Network.update_mini_batch", {}, {"reduction": "mean"}),
    ("nielsen:Network2", {}, {"functions": "feedforward(a), cost.fn(a, y), backprop(x, y)"}),
    (TWO_LAYER, {}, {"targets": "labels that count from 0", "penalty": "λ·ΣW²"}),
    ("cs231n:FullyConnectedNet", {}, {"penalty": "λ/2·ΣW²"}),
    ("cs231n:svm_loss_vectorized", {}, {"loss": None, "penalty": "λ·ΣW²"}),
    ("tutorials:backward_prop", {}, {"examples": "columns", "output_activation": "softmax"}),
    ("tutorials:StatefulNetwork", {}, {"reduction": "2 × sum", "activation": "tanh"}),
    ("tutorials:backprop_with_mish", {}, {"activation": None}),
]

# The code, the replacements that break it, and the expected kind and quantity.
PLANTED_MISTAKES = [
    ("stanford:compute_gradient", {"*args)[0]": "*args)[0] / 2"}, "factor", "the cost J"),
    (PLANAR, {" / m": ""}, "factor", "∂C/∂W[2]"),
    (PLANAR, {"m = X.shape[1]": "m = X.shape[0]"}, "factor", "∂C/∂W[2]"),
    (PLANAR, {" / Y.shape[1])": ")"}, "factor", "the cost C"),
    (PLANAR, {'cache["A2"] - Y': 'Y - cache["A2"]'}, "sign", "∂C/∂W[2]"),
    (PLANAR, {' * (1 - cache["A1"] ** 2)': ""}, "slope_missing", "δ[1]"),
    (PLANAR, {'cache["A1"] ** 2': 'cache["Z1"] ** 2'}, "slope_of_z", "δ[1]"),
    (PLANAR, {'cache["A1"] ** 2': 'np.tanh(cache["A1"]) ** 2'}, "slope_of_a", "δ[1]"),
    (PLANAR, {"dZ1 @ X.T": "X @ dZ1.T"}, "transposed", "∂C/∂W[1]"),
    (PLANAR, {"dZ1.sum(axis=1": "dZ1.sum(axis=0"}, "shape", "∂C/∂b[1]"),
    (PLANAR, {'@ X + parameters["b1"]\n': "@ X\n"}, "forward", "Z[1]"),
    (DEEP, {"dA * AL * (1 - AL)": "dA"}, "slope_missing", "δ[2]"),
    (DEEP, {"(1 - Y) / (1 - AL) - Y / AL": "AL - Y"}, "extra_output_slope", "δ[2]"),
    (DEEP, {"dA * (Z > 0)": "dA * (dA > 0)"}, "wrong_slope", "δ[1]"),
    (REGULARIZED, {"lambd / m * W": "lambd * W"}, "penalty_without_m", "the penalty in ∂C/∂W[3]"),
    (REGULARIZED, {" + lambd / m * W": ""}, "penalty_in_cost_only", "the penalty in ∂C/∂W[3]"),
    (NIELSEN, {" * sigmoid_prime(zs[index - 1])": ""}, "slope_missing", "δ[1]"),
    (NIELSEN, {"prime(zs[index - 1])": "prime(activations[index])"}, "slope_of_a", "δ[1]"),
    (NIELSEN, {"sigmoid_prime(z)\n": "sigmoid_prime(a)\n"}, "slope_of_a", "δ[2]"),
    (NIELSEN, {"(a - y)": "(y - a)"}, "sign", "∂C/∂W[2]"),
    (NIELSEN, {"delta @ a.T": "a @ delta.T"}, "transposed", "∂C/∂W[2]"),
    (NIELSEN, {"activations[-1] + b": "activations[-1]"}, "forward", "Z[1]"),
    (
        "nielsen:Network2",
        {"return a - y": "return (a - y) * a * (1 - a)"},
        "extra_output_slope",
        "δ[2]",
    ),
    ("nielsen:Network.update_mini_batch", {"total + new": "new"}, "not_accumulated", "∂C/∂W[2]"),
    (TWO_LAYER, {"2 * reg * W": "reg * W"}, "factor", "the penalty in ∂C/∂W[2]"),
    (TWO_LAYER, {"probs / len(y)": "probs"}, "factor", "∂C/∂W[2]"),
    (TWO_LAYER, {"dhidden[hidden <= 0] = 0": ""}, "slope_missing", "δ[1]"),
    (TWO_LAYER, {"axis=1, keepdims": "axis=0, keepdims"}, "softmax_axis", "A[2]"),
    (TWO_LAYER, {"y] -= 1": "y] -= 0"}, "output_error", "δ[2]"),
    (
        TWO_LAYER,
        {"loss += reg": "loss += 0"},
        "penalty_in_gradient_only",
        "the penalty in the cost C",
    ),
    (
        TWO_LAYER,
        {"dscores.sum(axis=0)": "dscores.sum(0) + 2 * reg * b2"},
        "bias_penalised",
        "the penalty in ∂C/∂W[2]",
    ),
    ("tutorials:backward_prop", {"dZ1.sum(axis=1)": "dZ1.sum()"}, "shape", "∂C/∂b[1]"),
    ("tutorials:backprop_with_mish", {"**2) / 2": "**2)"}, "factor", "∂C/∂W[2]"),
]


@pytest.mark.parametrize(("reference", "replacements", "expected"), CONVENTIONS)
def test_convention_is_detected(reference, replacements, expected, load_learner):
    result = chainrule.diagnose(load_learner(reference, replacements))
    assert result.ok, result
    assert {field: getattr(result.convention, field) for field in expected} == expected


@pytest.mark.parametrize(("reference", "replacements", "kind", "quantity"), PLANTED_MISTAKES)
def test_planted_mistake_is_named(reference, replacements, kind, quantity, load_learner):
    result = chainrule.diagnose(load_learner(reference, replacements))
    assert [(mistake.kind, mistake.quantity) for mistake in result.mistakes] == [
        (kind, quantity)
    ], result


@pytest.mark.parametrize("seed", range(1, 9))
def test_other_seeds_raise_no_false_alarm(seed):
    for code in stanford.backprop_batch, cs231n.FullyConnectedNet, specialization.L_model_backward:
        assert chainrule.diagnose(code, seed=seed).ok


def test_formulas_follow_the_detected_convention(load_learner):
    planar = chainrule.diagnose(load_learner(PLANAR, {" * (1 - cache": " + 0 * (1 - cache"}))
    assert "δ[1] = (W[2].T @ δ[2]) * g'(Z[1])" in planar.text
    two_layer = chainrule.diagnose(load_learner(TWO_LAYER, {"2 * reg * W1": "0"}))
    assert "∂C/∂W[1] = A[0].T @ δ[1] + 2λ·W[1]" in two_layer.text


def test_bias_gradient_without_keepdims_gets_a_note(load_learner):
    assert "keepdims" not in chainrule.diagnose(load_learner(PLANAR)).text
    assert "keepdims" in chainrule.diagnose(load_learner(PLANAR, {", keepdims=True": ""})).text


def test_functions_can_be_listed_in_any_order():
    functions = [
        specialization.backward_propagation,
        specialization.forward_propagation,
        specialization.compute_cost,
    ]
    result = chainrule.diagnose(functions)
    assert result.ok
    assert "compute_cost(A2, Y)" in result.convention.functions


def test_object_of_any_size_is_checked_and_left_unchanged():
    network = nielsen.Network([784, 30, 30, 10])
    weights = [matrix.copy() for matrix in network.weights]
    assert chainrule.diagnose(network.backprop).ok
    assert chainrule.diagnose(network.update_mini_batch).ok
    assert network.sizes == [784, 30, 30, 10]
    for actual, expected in zip(network.weights, weights, strict=True):
        np.testing.assert_array_equal(actual, expected)
