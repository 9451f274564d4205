"""An option names a part of the convention, and a departure from it is a mistake."""

import pytest
from explain.diagnosis.learners import cs231n, stanford

import chainrule
from chainrule.formulas.activations import ACTIVATIONS

DETECTED_LOSSES = ["sigmoid_cross_entropy", "squared_error", "absolute_error", "huber", "poisson"]
SUMMED = {"J = J / m": "pass", "Delta1 / m, Delta2 / m": "Delta1, Delta2"}


@pytest.mark.parametrize(
    ("name", "replacements", "options", "kind"),
    [
        ("backprop_in_loop", SUMMED, {"reduction": "mean"}, "factor"),
        ("backprop_in_loop", {}, {"reduction": "sum"}, "factor"),
        ("backprop_in_loop", {"J = 0": "J = lam = 0"}, {"penalty": "lambda/m"}, "penalty_missing"),
        ("backprop_in_loop", {"[:, 1:]": ""}, {"penalty": "lambda/m"}, "bias_penalised"),
        ("backprop_in_loop", {}, {"penalty": "none"}, "penalty_unexpected"),
        ("backprop_in_loop", {}, {"activation": "tanh"}, "forward"),
        ("backprop_in_loop", {}, {"loss": "squared_error"}, "cost"),
        ("backprop_in_loop", {}, {"examples": "columns"}, "exception"),
        ("backprop_unrolled", {'"F"': '"C"'}, {"order": "F"}, "unrolling"),
        ("backprop_batch", {}, {"notation": "theta"}, "signature"),
    ],
)
def test_departure_from_an_option_is_a_mistake(name, replacements, options, kind, load_learner):
    result = chainrule.diagnose(load_learner(f"stanford:{name}", replacements), **options)
    assert result.verdict == "wrong"
    assert result.mistakes[0].kind == kind, result


def test_matching_options_are_accepted():
    options = {"activation": "relu", "examples": "rows", "reduction": "mean", "penalty": "lambda"}
    assert chainrule.diagnose(cs231n.TwoLayerNet, **options).ok
    assert chainrule.diagnose(stanford.backprop_unrolled, "unrolled", order="F").ok


def make_reference_function(settings):
    def compute_gradients(weights, biases, X, Y, lam):
        sizes = [X.shape[1], *map(len, biases)]
        network = chainrule.Network(sizes, l2=lam, engine="array", **settings)
        network.weights = weights
        network.biases = biases
        trace = network.backprop(X, Y)
        return (
            trace.cost,
            [layer.dW for layer in trace.layers],
            [layer.db for layer in trace.layers],
        )

    return compute_gradients


@pytest.mark.parametrize(
    "settings",
    [
        {"activation": name, "loss": "softmax_cross_entropy"}
        for name in ACTIVATIONS
        if name != "identity"
    ]
    + [{"activation": "relu", "loss": name} for name in DETECTED_LOSSES]
    + [{"activation": "tanh", "loss": "squared_error", "output_activation": "sigmoid"}],
    ids=str,
)
def test_activation_and_loss_are_detected(settings):
    result = chainrule.diagnose(make_reference_function(settings), hidden_layers=1)
    assert result.ok
    assert {field: getattr(result.convention, field) for field in settings} == settings


@pytest.mark.parametrize(("depth", "loss"), [(0, "gamma"), (4, chainrule.losses.Quantile(0.9))])
def test_named_depth_and_formula_objects(depth, loss):
    settings = {
        "activation": chainrule.activations.ELU(0.5),
        "loss": loss,
    }
    function = make_reference_function(settings)
    assert chainrule.diagnose(function, "batch", hidden_layers=depth, **settings).ok


@pytest.mark.parametrize(
    "options",
    [
        {"notation": "octave"},
        {"order": "K"},
        {"examples": "diagonal"},
        {"reduction": "max"},
        {"penalty": 0.1},
        {"activation": "rleu"},
        {"loss": "squared"},
        {"hidden_layers": 50},
        {"seed": -1},
    ],
)
def test_invalid_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        chainrule.diagnose(stanford.backprop_in_loop, **options)
