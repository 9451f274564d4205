"""The page in a browser: its numbers and its controls."""

import numpy as np
import pytest
from explain.walkthrough.page_reading import (
    assert_shows_matrices,
    read_matrices,
    read_numbers,
    visit_all_states,
)
from explain.walkthrough.traces import make_trace
from numpy.testing import assert_allclose

from chainrule import Network
from chainrule.explain.examples import EXAMPLES


@pytest.fixture(scope="module")
def trace():
    return make_trace(loss="sigmoid_cross_entropy")


def test_batch_steps_show_the_trace(visit, trace):
    page = visit(trace.to_html(learning_rate=0.5))
    first, last = trace.layers
    steps = [
        {"A[0]": trace.X, "W[1]": first.W, "b[1]": first.b[None], "Z[1]": first.Z, "A[1]": first.A},
        {"Z[2]": last.Z, "A[2]": last.A},
        {"ℓ": trace.losses, "Y": trace.Y},
        {"δ[2]": last.delta},
        {"δ[1]": first.delta, "∂C/∂A[1]": first.dA, "W[2]⊤": last.W.T},
        {"∂C/∂W[2]": last.dW, "∂C/∂b[2]": last.db[None]},
        {"∂C/∂W[1]": first.dW, "A[0]⊤": trace.X.T},
        {"new W[1]": first.W - 0.5 * first.dW, "new b[2]": (last.b - 0.5 * last.db)[None]},
    ]
    for number, expected in enumerate(steps, 1):
        assert f"Step {number} of 8" in page.inner_text("h2")
        assert_shows_matrices(page, expected)
        page.click("#next", force=True)
    pairs = zip(trace.thetas, trace.theta_gradients, strict=True)
    updated = Network.from_thetas([theta - 0.5 * D for theta, D in pairs], 0.7, engine="array")
    cost_after = updated.cost(trace.X, trace.Y)
    assert f"from {trace.cost:#.6g} to {cost_after:#.6g}" in page.text_content("#step")


def test_theta_steps_accumulate_delta_and_end_in_d(visit):
    trace = make_trace(row_count=2)
    page = visit(trace.to_html(notation="theta"))
    for step in trace.examples():
        for expected in [
            {"a(1)": step.a[1], "Θ(1)": trace.thetas[0], "z(2)": step.z[2]},
            {"a(2)": step.a[2], "a(3)": step.a[3]},
            {"y": trace.Y[step.index]},
            {"δ(3)": step.delta[3]},
            {"δ(2)": step.delta[2]},
            {"Δ(2) after": step.Delta[2]},
            {"Δ(1) after": step.Delta[1]},
        ]:
            assert_shows_matrices(page, expected)
            page.keyboard.press("ArrowRight")
    assert_shows_matrices(page, {"D(2)": trace.theta_gradients[1], "Δ(2)": step.Delta[2]})
    page.click("#batch")
    assert_shows_matrices(page, {"∂C/∂W[2]": trace.layers[1].dW})


def test_inspector_shows_paths_products_and_a_finite_difference(visit, trace):
    page = visit(trace.to_html())
    hidden, last = trace.layers
    page.click("#example-3")
    page.click("#neuron-1-2")
    for notation, scale in ("theta", trace.m), ("batch", 1):
        page.click(f"#{notation}")
        paths = scale * trace.paths(0, 2)[3]
        expected = [*paths, paths.sum(), hidden.slope[3, 2], scale * hidden.delta[3, 2]]
        assert_allclose(read_numbers(page, "#inspector .amount"), expected, atol=1e-4)

    box = page.locator("#weight-2-4-2 .wire").bounding_box()  # the lowest line
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    products = hidden.A[:, 3] * last.delta[:, 2]
    assert_allclose(read_numbers(page, "tr.product .amount"), products, atol=1e-4)
    assert_allclose(read_numbers(page, ".check b"), [last.dW[3, 2]] * 2, rtol=2e-6)


def test_keyboard_controls_and_reload(visit, trace):
    page = visit(trace.to_html())
    page.focus("#neuron-1-0")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("h3").startswith("Hidden neuron 2 of layer 1, example 1")
    for key in "Tab", "Tab", "Enter", "End", "ArrowLeft", "e", "n":
        page.keyboard.press(key)
    page.reload()
    assert page.locator("[aria-pressed=true]").all_text_contents() == ["2", "Θ", "D(1)"]
    assert_allclose(read_numbers(page, ".check b"), [trace.layers[0].db[1]] * 2, rtol=2e-6)
    page.keyboard.press("Escape")
    assert page.evaluate("document.activeElement.id") == "neuron-1-1"


def test_elided_sums_add_up_from_the_displayed_numbers(visit):
    document = make_trace((30, 20, 11), row_count=40).to_html()
    assert len(document) < 150_000
    page = visit(document)
    assert "+ 15 more" in page.text_content("svg")
    for button, result, left, right, addends in [
        ("forward-1", "Z[1]", "A[0]", "W[1]", ["25 other inputs", "b[1]"]),
        ("error-1", "∂C/∂A[1]", "δ[2]", "W[2]⊤", ["6 other paths"]),
        ("gradient-2", "∂C/∂W[2]", "A[1]⊤", "δ[2]", ["36 other examples", "(λ/m)W[2]"]),
    ]:
        page.click(f"#{button}")
        matrices = read_matrices(page)
        total = matrices[left][0] @ matrices[right][0] + sum(matrices[name][0] for name in addends)
        expected = matrices[result][0]
        assert_allclose(total, expected, atol=0.02 * abs(expected).max())

    page.click("#update-1")
    matrices = read_matrices(page)
    new, old, step = (matrices[name] for name in ("new W[1]", "W[1]", "η·∂C/∂W[1]"))
    assert new[1] == old[1] == step[1] < abs(step[0]).max() / 50
    assert_allclose(old[0] - step[0], new[0], atol=1.6 * new[1])


@pytest.mark.parametrize("normalization", ["layer", "rms"])
def test_skip_connection_and_normalization_are_terms_of_the_sum(visit, normalization):
    trace = make_trace((2, 3, 3, 2), residual=True, normalization=normalization)
    first, second, _ = trace.layers
    page = visit(trace.to_html())
    page.click("#forward-2")
    assert_shows_matrices(page, {"N[2]": second.N, "g(N[2])": second.G, "A[2]": second.A})
    assert page.locator(".skip-line").count() == 3

    page.click("#neuron-1-1")
    paths = read_numbers(page, "tr.path .amount, tr.skip .amount")
    assert_allclose(paths, trace.paths(0, 1)[0], atol=1e-4)
    normalization_paths = read_numbers(page, "tr.normalization-path .amount")
    assert len(normalization_paths) == (3 if normalization == "layer" else 2)
    assert sum(normalization_paths) == pytest.approx(first.delta[0, 1], rel=5e-3)
    page.click("#incoming-1")
    assert_allclose(read_numbers(page, ".check b"), [first.dW[0, 1]] * 2, rtol=1e-5)
    page.click("#gradient-1")
    assert_shows_matrices(page, {"∂C/∂γ[1]": first.dscale[None]})


def test_findings_are_shown(visit):
    page = visit(EXAMPLES["dead"]().render_page())
    assert page.locator(".finding b").all_text_contents() == ["dead", "saturated"]
    assert page.text_content("#neuron-1-1 .flag") == "dead"
    assert page.locator(".finding.dead math").all_text_contents() == ["z≤0", "g′=0", "δ"]


def test_kink_and_overflow_are_reported(visit):
    network = Network([2, 3, 2], dtype=np.float64, engine="array")
    page = visit(network.backprop([[0, 0]], [1]).to_html())
    page.dispatch_event("#weight-1-0-0", "click")
    assert "corner" in page.inner_text(".verdict")
    network.weights[0][:] = 1e300
    text, _ = visit_all_states(visit(network.backprop([[1e300, 1]], [1]).to_html()))
    assert "overflow" in text


def test_names_stay_text(visit, trace):
    name = "</script><b id=x>$a$ & \\frac"
    page = visit(trace.to_html(title=name, input_names=[name, 2]))
    page.click("#neuron-0-0")
    assert page.title() == page.inner_text("h1") == name
    assert name in page.inner_text("h3")
    assert page.locator("#x").count() == 0


def test_notebook_frames_are_independent(visit, trace):
    page = visit(f"<meta charset=utf-8>{trace._repr_html_() * 2}", width=900)
    first, second = page.frames[1:]
    second.click("#next")
    assert "Step 1 " in first.inner_text("h2")
    assert "Step 2 " in second.inner_text("h2")
    assert second.evaluate("document.documentElement.scrollHeight <= innerHeight")
