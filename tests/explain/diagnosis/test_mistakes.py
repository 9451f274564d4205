"""Mistakes planted in the functions of Stanford's course, diagnosed without options."""

import pytest

import chainrule

LOOP = "stanford:backprop_in_loop"
VECTORIZED = "stanford:backprop_vectorized"
BATCH = "stanford:backprop_batch"
UNROLLED = "stanford:backprop_unrolled"

HIDDEN_ERROR = "(Theta2.T @ d3)[1:] * sigmoid_gradient(z2)"
MEAN_GRADIENTS = "Delta1 / m, Delta2 / m"
SQUARED_WEIGHTS = "np.sum(Theta1[:, 1:] ** 2) + np.sum(Theta2[:, 1:] ** 2)"

# The function, the replacements that break it, and the expected kind, quantity and layer.
PLANTED_MISTAKES = {
    "no 1/m in the gradient": (LOOP, {MEAN_GRADIENTS: "Delta1, Delta2"}, "factor", "D(2)", 2),
    "no 1/m in one layer": (LOOP, {"Delta1 / m": "Delta1"}, "factor", "D(1)", 1),
    "no 1/m in the cost": (LOOP, {"J = J / m": "pass"}, "factor", "the cost J", None),
    "twice the error": (LOOP, {"a3 - Y[t]": "2 * (a3 - Y[t])"}, "factor", "D(2)", 2),
    "log10": (LOOP, {"np.log(": "np.log10("}, "factor", "the cost J", None),
    "mean of db": (BATCH, {"dZ.sum(": "dZ.mean("}, "factor", "∂C/∂b[2]", 2),
    "λΘ": (LOOP, {"lam / m *": "lam *"}, "penalty_without_m", "the penalty in D(2)", 2),
    "λW": (BATCH, {"lam / m * W": "lam * W"}, "penalty_without_m", "the penalty in ∂C/∂W[2]", 2),
    "no half": (LOOP, {"(2 * m)": "m"}, "factor", "the penalty in the cost J", None),
    "bias in D": (VECTORIZED, {"decay[:, 0] = 0": ""}, "bias_penalised", "the penalty in D(2)", 2),
    "row for column": (
        VECTORIZED,
        {"decay[:, 0]": "decay[0]"},
        "bias_penalised",
        "the penalty in D(2)",
        2,
    ),
    "ones for zeros": (
        VECTORIZED,
        {"decay[:, 0] = 0": "decay[:, 0] = 1"},
        "bias_penalised",
        "the penalty in D(2)",
        2,
    ),
    "bias in J": (
        LOOP,
        {SQUARED_WEIGHTS: "np.sum(Theta1**2) + np.sum(Theta2**2)"},
        "bias_penalised",
        "the penalty in the cost J",
        None,
    ),
    "penalty in J alone": (
        VECTORIZED,
        {" + lam * decay": ""},
        "penalty_in_cost_only",
        "the penalty in D(2)",
        2,
    ),
    "penalty in D alone": (
        LOOP,
        {SQUARED_WEIGHTS: "0"},
        "penalty_in_gradient_only",
        "the penalty in the cost J",
        None,
    ),
    "y - a": (LOOP, {"a3 - Y[t]": "Y[t] - a3"}, "sign", "D(2)", 2),
    "negative cost": (VECTORIZED, {"= -np.sum": "= np.sum"}, "sign", "the cost J", None),
    "transposed": (LOOP, {"[D1, D2]": "[D1.T, D2.T]"}, "transposed", "D(2)", 2),
    "transposed sum": (LOOP, {"outer(d2, a1)": "outer(a1, d2)"}, "transposed", "D(1)", 1),
    "transposed dW": (
        BATCH,
        {"layer_input.T @ dZ": "dZ.T @ layer_input"},
        "transposed",
        "∂C/∂W[2]",
        2,
    ),
    "transposed, reshaped": (
        LOOP,
        {"outer(d2, a1)": "outer(a1, d2).reshape(Theta1.shape)"},
        "transposed",
        "D(1)",
        1,
    ),
    "unrolled by rows": (UNROLLED, {'flatten("F")': "flatten()"}, "unrolling", "D(2)", 2),
    "read by rows": (UNROLLED, {', order="F"': ""}, "unrolling", "D(2)", 2),
    "no g'": (LOOP, {" * sigmoid_gradient(z2)": ""}, "slope_missing", "δ(2)", 2),
    "no ReLU mask": (BATCH, {" * (layer_input > 0)": ""}, "slope_missing", "δ[1]", 1),
    "g'(a)": (LOOP, {"gradient(z2)": "gradient(a2[1:])"}, "slope_of_a", "δ(2)", 2),
    "z(1 - z)": (LOOP, {"sigmoid_gradient(z2)": "z2 * (1 - z2)"}, "slope_of_z", "δ(2)", 2),
    "g for g'": (LOOP, {"sigmoid_gradient(z2)": "sigmoid(z2)"}, "wrong_slope", "δ(2)", 2),
    "extra g'": (
        LOOP,
        {"a3 - Y[t]": "(a3 - Y[t]) * sigmoid_gradient(z3)"},
        "extra_output_slope",
        "δ(3)",
        3,
    ),
    "extra softmax slope": (
        BATCH,
        {"(P - np.float32(Y))": "(P - Y) * P * (1 - P)"},
        "extra_output_slope",
        "δ[2]",
        2,
    ),
    "bias kept, crash": (LOOP, {"d3)[1:]": "d3)"}, "bias_not_dropped", "δ(2)", 2),
    "bias kept, extra row": (
        VECTORIZED,
        {"inputs[n]))[1:]": "inputs[n]))"},
        "bias_not_dropped",
        "δ(2)",
        2,
    ),
    "bias kept to the end": (
        LOOP,
        {HIDDEN_ERROR: "Theta2.T @ d3 * a2 * (1 - a2)", "D1[:, 1:] +=": "D1[1:, 1:] +="},
        "bias_not_dropped",
        "δ(2)",
        2,
    ),
    "last dropped": (LOOP, {"d3)[1:]": "d3)[:-1]"}, "bias_not_dropped", "δ(2)", 2),
    "last dropped late": (VECTORIZED, {"]))[1:]": "]))[:-1]"}, "bias_not_dropped", "δ(2)", 2),
    "Δ overwritten": (LOOP, {"+= np.outer": "= np.outer"}, "not_accumulated", "Δ(2)", 2),
    "one Δ overwritten": (LOOP, {"Delta1 +=": "Delta1 ="}, "not_accumulated", "Δ(1)", 1),
    "z for a": (LOOP, {"(d3, a2)": "(d3, np.r_[1, z2])"}, "z_for_a", "Δ(2)", 2),
    "softmax down": (BATCH, {"e.sum(axis=1": "e.sum(axis=0"}, "softmax_axis", "A[2]", 2),
    "softmax of all": (BATCH, {"axis=1, keepdims=True": ""}, "softmax_axis", "A[2]", 2),
    "bias last": (VECTORIZED, {"[np.ones(m, X.dtype), a]": "[a, [1] * m]"}, "forward", "z(2)", 2),
    "no bias": (LOOP, {"Theta1 @ a1": "Theta1[:, 1:] @ X[t]"}, "forward", "z(2)", 2),
    "tanh": (LOOP, {"1, sigmoid(z2)": "1, np.tanh(z2)"}, "wrong_slope", "δ(2)", 2),
    "strange forward": (LOOP, {"@ a1": "@ a1**2"}, "forward", "D(1)", 1),
    "half the loss": (LOOP, {" - (1 - Y[t]) * np.log(1 - a3)": ""}, "cost", "the cost J", None),
    "dropout left on": (
        LOOP,
        {"sigmoid(z2)]": "sigmoid(z2) * (np.random.default_rng().random(len(z2)) < 0.8)]"},
        "random",
        "the cost J",
        None,
    ),
    "no copy": (VECTORIZED, {".copy()": ""}, "changes_argument", "the argument thetas", None),
    "error written into Y": (
        LOOP,
        {"a3 - Y[t]": "np.subtract(a3, Y[t], out=Y[t])"},
        "changes_argument",
        "the argument Y",
        None,
    ),
    "labels shifted in place": (
        UNROLLED,
        {"y - 1": "np.subtract(y, 1, out=y)"},
        "changes_argument",
        "the argument y",
        None,
    ),
    "λ / 2 * m": (LOOP, {"(2 * m)": "2 * m"}, "factor", "the penalty in the cost J", None),
    "m from the columns": (LOOP, {"J / m": "J / X.shape[1]"}, "factor", "the cost J", None),
    "log of z": (LOOP, {"log(a3)": "log(z3)"}, "not_finite", "the cost J", None),
    "only when deep": (
        VECTORIZED,
        {"error = (": "error = (1 if n == len(thetas) - 1 else 1 / m) * ("},
        "factor",
        "D(1)",
        1,
    ),
}


@pytest.mark.parametrize("name", PLANTED_MISTAKES)
def test_only_the_planted_mistake_is_reported(name, load_learner):
    reference, replacements, *expected = PLANTED_MISTAKES[name]
    result = chainrule.diagnose(load_learner(reference, replacements))
    assert (result.ok, bool(result), result.verdict) == (False, False, "wrong")
    actual = [[mistake.kind, mistake.quantity, mistake.layer] for mistake in result.mistakes]
    assert actual == [expected], result


def test_text_names_quantity_layer_cause_and_formula(load_learner):
    text = str(chainrule.diagnose(load_learner(*PLANTED_MISTAKES["g'(a)"][:2])))
    assert text.startswith("Wrong: δ(2), layer 2\n  g' is applied to a(2) as if it were z(2)")
    assert "Right: δ(2) = (Θ(2)[:, 1:].T @ δ(3)) * g'(z(2))" in text


def test_several_mistakes_are_reported_in_order(load_learner):
    replacements = {}
    for name in "y - a", "no g'", "λΘ", "Δ overwritten":
        replacements |= PLANTED_MISTAKES[name][1]
    result = chainrule.diagnose(load_learner(LOOP, replacements))
    kinds = [mistake.kind for mistake in result.mistakes]
    assert kinds == ["not_accumulated", "sign", "slope_missing", "penalty_without_m"]


@pytest.mark.parametrize(
    ("replacements", "quantity", "evidence"),
    [
        ({"sigmoid_gradient(z2)": "np.cos(z2)"}, "D(1)", "54 of 54 entries differ"),
        ({"    return J, [": "    D2[1, 4] += 0.01\n    return J, ["}, "D(2)", "[1, 4]"),
        ({"lam / m * Theta1[:, 1:]": "lam / m * Theta1[:, 1:] ** 3"}, "the penalty in D(1)", "λ"),
    ],
)
def test_unknown_mistake_is_located(replacements, quantity, evidence, load_learner):
    (mistake,) = chainrule.diagnose(load_learner(LOOP, replacements)).mistakes
    assert (mistake.kind, mistake.quantity) == ("unknown", quantity)
    assert "no known mistake" in mistake.cause
    assert evidence in mistake.evidence


def test_imprecise_cost_does_not_hide_a_mistake(load_learner):
    function = load_learner(VECTORIZED, {"1e-8": "1e-3", "decay) / m": "decay)"})
    assert [mistake.kind for mistake in chainrule.diagnose(function).mistakes] == ["factor"]


def test_exception_at_depth_is_not_taken_for_a_fixed_depth(load_learner):
    assert "only with one hidden layer" in chainrule.diagnose(load_learner(LOOP)).text
    function = load_learner(VECTORIZED, {"thetas[n].T": "thetas[-1 if n else 0].T"})
    result = chainrule.diagnose(function)
    assert not result.ok
    assert "only with two" in result.text
