import numpy as np
import pytest
from explain.walkthrough.traces import make_trace

from chainrule import Network
from chainrule.explain.examples import EXAMPLES
from chainrule.explain.notation import NOTATIONS


def test_text_has_the_published_numbers():
    text = str(EXAMPLES["mazur"]().trace)
    assert "A[2] = sigmoid(Z[2])   shape (1, 2)\n    [[ 0.7514  0.7729]]" in text
    assert "δ[2] = ((A[2] - Y) * g'(Z[2])) / m   shape (1, 2)\n    [[ 0.1385 -0.0381]]" in text
    assert "= 0.298371" in text


def test_theta_text_accumulates_each_example_and_ends_in_d():
    trace = EXAMPLES["xor"]().trace
    text = trace.to_text("theta")
    assert text.count("Δ(1) += outer(δ(2), a(1))") == 4
    assert f"{trace.theta_gradients[0][2, 1]:.4f}" in text.split("D(1) = Δ(1)/m + (λ/m)·Θ(1)")[1]


def test_text_shows_skip_connections_and_normalization():
    trace = make_trace((2, 3, 3, 2), residual=True, normalization="layer")
    text = str(trace)
    for equation, values in [
        ("A[2] = A[1] + sigmoid(N[2])", trace.layers[1].A),
        ("δ[3] = (A[3] - Y) / m", trace.layers[2].delta),
        ("∂C/∂A[1] = δ[2] @ W[2].T + ∂C/∂A[2], the skip path", trace.layers[0].dA),
        ("δ[2] = (u - mean(u) - Ẑ[2] * mean(u * Ẑ[2])) / σ", trace.layers[1].delta),
    ]:
        first_row = text.split(equation)[1].splitlines()[1]
        actual = np.array(first_row.strip(" []").split(), float)
        np.testing.assert_allclose(actual, values[0], atol=1e-4)
    assert "γ[1] -= η·∂C/∂γ[1]" in text
    assert "a(3) = [1, a(2)[1:] + sigmoid(n(3))]" in trace.to_text("theta")


@pytest.mark.parametrize("notation", NOTATIONS)
def test_text_of_a_large_trace_is_short(notation):
    X = np.random.default_rng(0).normal(size=(2000, 300))
    trace = Network([300, 200, 10], engine="array").backprop(X, np.arange(2000) % 10)
    lines = trace.to_text(notation).splitlines()
    assert len(lines) < 200
    assert max(map(len, lines)) <= 100
