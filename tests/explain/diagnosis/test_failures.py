"""Code that raises, returns the wrong form, or cannot be judged."""

import numpy as np
import pytest
from explain.diagnosis.learners.stanford import backprop_in_loop, backprop_vectorized

import chainrule


def test_exception_shows_the_line_and_its_shapes(load_learner):
    function = load_learner("stanford:backprop_in_loop", {"np.r_[1, sigmoid(z2)]": "sigmoid(z2)"})
    result = chainrule.diagnose(function)
    assert result.mistakes[0].kind == "exception"
    for text in "of mine.py", "z3 = Theta2 @ a2", "Theta2 has shape (3, 10)", "hidden units 9":
        assert text in result.text


@pytest.mark.parametrize(
    ("transform", "kind", "cause"),
    [
        (lambda cost, gradients: None, "result", "returned None"),
        (lambda cost, gradients: cost, "result", "returned a number"),
        (lambda cost, gradients: (cost, gradients[::-1]), "shape", "reverse order"),
        (lambda cost, gradients: (cost, gradients[:1]), "shape", "1 gradients for 2 layers"),
        (lambda cost, gradients: (cost, [D[:, 1:] for D in gradients]), "shape", "bias column"),
        (lambda cost, gradients: exit(), "exception", "SystemExit"),
    ],
)
def test_result_of_the_wrong_form(transform, kind, cause):
    def compute_gradients(thetas, X, Y, lam):
        return transform(*backprop_in_loop(thetas, X, Y, lam))

    (mistake,) = chainrule.diagnose(compute_gradients).mistakes
    assert mistake.kind == kind
    assert cause in mistake.cause


@pytest.mark.parametrize("seed", range(3))
def test_low_precision_is_no_false_alarm(seed):
    def round_to_float16(*arguments):
        cost, gradients = backprop_vectorized(*arguments)
        return np.float16(cost), [np.float16(gradient) for gradient in gradients]

    result = chainrule.diagnose(round_to_float16, seed=seed)
    assert (result.verdict, result.mistakes) == ("cannot tell", ()), result


def test_gradients_of_an_unknown_network_cannot_be_judged(load_learner):
    replacements = {"return np.sum(error**2) / 2, gradients": "return gradients"}
    result = chainrule.diagnose(load_learner("tutorials:backprop_with_mish", replacements))
    assert result.verdict == "cannot tell"
    assert "Return the cost too" in result.text


def test_unrecognized_arguments_cannot_be_judged():
    result = chainrule.diagnose(lambda first, second: None)
    assert result.verdict == "cannot tell"
    assert "not recognized" in result.text


@pytest.mark.parametrize("code", [3, (), dict, [len, 3]])
def test_other_objects_are_rejected(code):
    with pytest.raises(TypeError):
        chainrule.diagnose(code)


def test_prints_are_suppressed(capsys):
    def print_and_backprop(thetas, X, Y, lam):
        print("debugging")
        return backprop_in_loop(thetas, X, Y, lam)

    assert chainrule.diagnose(print_and_backprop).ok
    assert capsys.readouterr().out == ""


def test_exception_under_guessed_arguments_cannot_be_judged():
    def backward(weights, X, Y, activation_name):
        return {"relu": backprop_in_loop}[activation_name](weights, X, Y, 0)

    result = chainrule.diagnose(backward)
    assert result.verdict == "cannot tell"
    assert "activation_name had to be guessed" in result.text


def test_code_with_fixed_sizes_cannot_be_judged(load_learner):
    function = load_learner("stanford:backprop_unrolled", {"(hidden, inputs + 1)": "(25, 401)"})
    result = chainrule.diagnose(function)
    assert result.verdict == "cannot tell"
    assert "fixed sizes" in result.text
