"""The numbers that the page is given, and the options of rendering it."""

import subprocess
import sys

import numpy as np
import pytest
from explain.walkthrough.page_reading import parse_page_data
from explain.walkthrough.traces import make_trace

from chainrule import Network
from chainrule.explain.examples import EXAMPLES


def assert_differences_agree(data, rtol):
    for layer in data["layers"][1:]:
        largest = np.abs(layer["analytic"]).max()
        np.testing.assert_allclose(layer["numeric"], layer["analytic"], atol=rtol * largest)


@pytest.mark.parametrize("logit_gap", [8, 14, 18])
def test_confident_float32_row_is_recomputed_in_float64(logit_gap):
    network = Network([3, 4, 2], "tanh", engine="array")
    network.biases[1][0] = logit_gap
    data = parse_page_data(network.backprop([[1, -1, 0.5]], [0]).to_html())
    assert 0 < data["cost"] < np.exp(3 - logit_gap)
    assert data["costChange"] <= 0
    assert_differences_agree(data, rtol=1e-3)


def test_long_step_raises_the_cost():
    assert parse_page_data(make_trace().to_html(learning_rate=1000))["costChange"] > 0


def test_output_gradient_has_no_mean():
    network = Network([2, 3, 2], "tanh", dtype=np.float64, engine="array")
    trace = network.backprop(np.eye(2), output_gradient=[[1, 2], [3, 4]])
    assert_differences_agree(parse_page_data(trace.to_html()), rtol=1e-6)


def test_weights_for_each_output_are_checked():
    weights = np.arange(1.0, 16).reshape(5, 3)
    trace = make_trace(loss="squared_error", sample_weight=weights)
    assert_differences_agree(parse_page_data(trace.to_html()), rtol=1e-6)


@pytest.mark.parametrize("name", EXAMPLES)
def test_cost_falls_in_each_example(name):
    assert parse_page_data(EXAMPLES[name]().render_page())["costChange"] < 0


@pytest.mark.parametrize(
    "options", [{"notation": "x"}, {"learning_rate": -1}, {"input_names": ["one"]}]
)
def test_invalid_option_is_named_and_the_file_is_unchanged(options, tmp_path):
    path = tmp_path / "page.html"
    path.write_text("old")
    with pytest.raises(ValueError, match=next(iter(options))):
        make_trace().save_html(path, **options)
    assert path.read_text() == "old"


def test_network_too_deep_for_a_page_displays_as_text():
    trace = Network([2] * 30, "tanh", engine="array").backprop([[1, 2]], [0])
    with pytest.raises(ValueError, match="at most 24 layers"):
        trace.to_html()
    assert trace._repr_html_().startswith("<pre>Backpropagation")


def test_computing_a_trace_does_not_import_the_walkthrough():
    script = (
        "import sys, chainrule;"
        "chainrule.Network([1, 2], engine='array').backprop([[1]], [0]);"
        "sys.exit('chainrule.explain' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_losses_and_slopes_agree_with_the_rest_of_the_trace():
    weights = np.array([1, 0, 3, 2, 1])
    trace = make_trace(sample_weight=weights, loss="huber", output_activation="tanh")
    assert trace.losses @ weights / weights.sum() + trace.penalty == pytest.approx(trace.cost)
    for layer in trace.layers:
        np.testing.assert_allclose(layer.dA * layer.slope, layer.delta)
