"""Learners' functions that were written from the manual alone, not from the implementation."""

import math

import numpy as np
import pytest
from scipy.special import expit, log_softmax

import chainrule


def add_ones(a):
    return np.hstack([np.ones((len(a), 1)), a])


def compute_slope(z):
    return expit(z) * (1 - expit(z))


def run_forward(thetas, X, Y):
    """The part of the exercise that most get right: a(1), z(2), a(2), h and the mean loss."""
    z2 = add_ones(X) @ thetas[0].T
    h = expit(add_ones(expit(z2)) @ thetas[1].T)
    return (
        add_ones(X),
        z2,
        add_ones(expit(z2)),
        h,
        -(Y * np.log(h) + (1 - Y) * np.log(1 - h)).sum(1).mean(),
    )


def sum_squares(thetas):
    return sum((t[:, 1:] ** 2).sum() for t in thetas)


def zero_bias_column(t):
    return np.insert(t[:, 1:], 0, 0, axis=1)


def add_penalty(thetas, lam, m, J, *deltas):
    grads = [(d + lam * zero_bias_column(t)) / m for d, t in zip(deltas, thetas, strict=True)]
    return J + lam / 2 / m * sum_squares(thetas), grads


def compute_sums(thetas, X, Y):
    a1, z2, a2, h, J = run_forward(thetas, X, Y)
    return J, (((h - Y) @ thetas[1])[:, 1:] * compute_slope(z2)).T @ a1, (h - Y).T @ a2


def forgets_m(thetas, X, Y, lam):
    J, D1, D2 = compute_sums(thetas, X, Y)
    m = len(X)
    D1[:, 1:] += lam / m * thetas[0][:, 1:]
    D2[:, 1:] += lam / m * thetas[1][:, 1:]
    return J + lam / 2 / m * sum_squares(thetas), (D1, D2)


def divides_by_classes(thetas, X, Y, lam):
    J, D1, D2 = compute_sums(thetas, X, Y)
    return add_penalty(thetas, lam, len(X), J / Y.shape[1], D1, D2)


def lambda_theta(thetas, X, Y, lam):
    J, *D = compute_sums(thetas, X, Y)
    grads = [d / len(X) + lam * zero_bias_column(t) for d, t in zip(D, thetas, strict=True)]
    return J + lam / (2 * len(X)) * sum_squares(thetas), grads


def cost_squares_the_biases(thetas, X, Y, lam):
    J, D1, D2 = compute_sums(thetas, X, Y)
    J, grads = add_penalty(thetas, lam, len(X), J, D1, D2)
    return J + lam / (2 * len(X)) * sum((t[:, 0] ** 2).sum() for t in thetas), grads


def penalizes_cost_only(thetas, X, Y, lam):
    J, D1, D2 = compute_sums(thetas, X, Y)
    return J + lam * sum_squares(thetas) / (2 * len(X)), [D1 / len(X), D2 / len(X)]


def penalizes_gradient_only(thetas, X, Y, lam):
    J, D1, D2 = compute_sums(thetas, X, Y)
    return J, add_penalty(thetas, lam, len(X), J, D1, D2)[1]


def target_minus_output(thetas, X, Y, lam):
    a1, z2, a2, h, J = run_forward(thetas, X, Y)
    error = Y - h
    hidden = error.dot(thetas[1][:, 1:]) * compute_slope(z2)
    return add_penalty(thetas, lam, len(X), J, hidden.T.dot(a1), error.T.dot(a2))


def transposes(thetas, X, Y, lam):
    J, grads = add_penalty(thetas, lam, len(X), *compute_sums(thetas, X, Y))
    return J, [g.T for g in grads]


def ravels_by_rows(params, n, hidden, K, X, y, lam):
    T1 = params[: hidden * (n + 1)].reshape((hidden, n + 1), order="F")
    T2 = params[hidden * (n + 1) :].reshape((K, hidden + 1), order="F")
    J, grads = add_penalty(
        [T1, T2], lam, len(X), *compute_sums([T1, T2], X, np.eye(K)[y.ravel() - 1])
    )
    return J, np.concatenate([g.ravel() for g in grads])


def no_slope(thetas, X, Y, lam):
    a1, _, a2, h, J = run_forward(thetas, X, Y)
    d2 = np.delete((h - Y) @ thetas[1], 0, axis=1)
    return add_penalty(thetas, lam, len(X), J, d2.T @ a1, (h - Y).T @ a2)


def slope_of_activation(thetas, X, Y, lam):
    a1, _, a2, h, J = run_forward(thetas, X, Y)
    d2 = (h - Y) @ thetas[1] * compute_slope(a2)
    return add_penalty(thetas, lam, len(X), J, d2[:, 1:].T @ a1, (h - Y).T @ a2)


def multiplies_output_by_slope(thetas, X, Y, lam):
    a1, z2, a2, h, J = run_forward(thetas, X, Y)
    d3 = (h - Y) * h * (1 - h)
    d2 = d3 @ thetas[1][:, 1:] * compute_slope(z2)
    return add_penalty(thetas, lam, len(X), J, d2.T @ a1, d3.T @ a2)


def keeps_bias_error(thetas, X, Y, lam):
    a1, z2, a2, h, J = run_forward(thetas, X, Y)
    d2 = (h - Y) @ thetas[1] * compute_slope(add_ones(z2))
    grads = [d2.T @ a1 / len(X), (h - Y).T @ a2 / len(X)]
    if lam:
        grads = [g + lam / len(X) * zero_bias_column(t) for g, t in zip(grads, thetas, strict=True)]
    return J + lam / (2 * len(X)) * sum_squares(thetas), grads


def keeps_bias_error_in_a_loop(thetas, X, Y, lam):
    a1, _, a2, h, J = run_forward(thetas, X, Y)
    D1, D2 = np.zeros(thetas[0].shape), np.zeros(thetas[1].shape)
    for t in range(len(X)):
        d2 = thetas[1].T @ (h[t] - Y[t]) * a2[t] * (1 - a2[t])
        D1 = D1 + np.outer(d2, a1[t])
        D2 = D2 + np.outer(h[t] - Y[t], a2[t])
    return add_penalty(thetas, lam, len(X), J, D1, D2)


def overwrites(thetas, X, Y, lam):
    a1, z2, a2, h, J = run_forward(thetas, X, Y)
    for t in range(len(X)):
        D1 = np.outer((thetas[1].T @ (h[t] - Y[t]))[1:] * compute_slope(z2[t]), a1[t])
        D2 = np.outer(h[t] - Y[t], a2[t])
    return add_penalty(thetas, lam, len(X), J, D1, D2)


def softmax_down_the_columns(Ws, bs, X, Y, lam):
    (W1, W2), (b1, b2), N = Ws, bs, len(X)
    H = np.maximum(0, X.dot(W1) + b1)
    e = np.exp(H.dot(W2) + b2 - np.max(H.dot(W2) + b2))
    P = e / e.sum(axis=0)
    loss = -np.log(P[range(N), Y.argmax(1)]).mean() + lam / 2 / N * ((W1**2).sum() + (W2**2).sum())
    dS = (P - Y) / N
    dH = dS.dot(W2.T)
    dH[H <= 0] = 0
    return loss, [X.T.dot(dH) + lam / N * W1, H.T.dot(dS) + lam / N * W2], [dH.sum(0), dS.sum(0)]


def bias_of_zeros(thetas, X, Y, lam):
    a1 = np.insert(X, 0, 0, axis=1)
    a2 = np.insert(expit(a1 @ thetas[0].T), 0, 0, axis=1)
    h = expit(a2 @ thetas[1].T)
    J = -np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h)) / len(X)
    d2 = ((h - Y) @ thetas[1] * a2 * (1 - a2))[:, 1:]
    return add_penalty(thetas, lam, len(X), J, d2.T @ a1, (h - Y).T @ a2)


def forgets_hidden_sigmoid(thetas, X, Y, lam):
    z2 = add_ones(X) @ thetas[0].T
    h = expit(add_ones(z2) @ thetas[1].T)
    J = -np.sum(Y * np.log(h) + (1 - Y) * np.log(1 - h)) / len(X)
    d2 = (h - Y) @ thetas[1][:, 1:] * compute_slope(z2)
    return add_penalty(thetas, lam, len(X), J, d2.T @ add_ones(X), (h - Y).T @ add_ones(z2))


def initializes_inside(thetas, X, Y, lam):
    thetas = [np.random.default_rng().uniform(-0.12, 0.12, t.shape) for t in thetas]
    return add_penalty(thetas, lam, len(X), *compute_sums(thetas, X, Y))


def plain_python(thetas, X, Y, lam):
    T, m, J = [t.tolist() for t in thetas], len(X), 0.0
    G = [[[lam / m * w * (j > 0) for j, w in enumerate(row)] for row in t] for t in T]
    for x, y in zip(X.tolist(), Y.tolist(), strict=True):
        A = [[1.0, *x]]
        for t in T:
            A.append([1.0] + [1 / (1 + math.exp(-np.dot(row, A[-1]))) for row in t])
        J -= sum(math.log(p if k else 1 - p) for p, k in zip(A[-1][1:], y, strict=True))
        d = [p - k for p, k in zip(A[-1][1:], y, strict=True)]
        for t, g, a in zip(T[::-1], G[::-1], A[-2::-1], strict=True):
            for i, j in np.ndindex(len(d), len(a)):
                g[i][j] += d[i] * a[j] / m
            d = [np.dot(d, [row[j] for row in t]) * a[j] * (1 - a[j]) for j in range(1, len(a))]
    return J / m + lam / 2 / m * sum_squares(thetas), G


def with_np_matrix(params, n, hidden, K, X, y, lam):
    m = X.shape[0]
    Y = np.matrix(y.reshape(-1, 1) == np.arange(1, K + 1), dtype=float)
    T1 = np.matrix(np.reshape(params[: hidden * (n + 1)], (hidden, n + 1), order="F"))
    T2 = np.matrix(np.reshape(params[hidden * (n + 1) :], (K, hidden + 1), order="F"))
    a1 = np.matrix(add_ones(X))
    a2 = add_ones(expit(a1 * T1.T))
    h = expit(a2 * T2.T)
    J = -(np.multiply(Y, np.log(h)) + np.multiply(1 - Y, np.log(1 - h))).sum() / m
    J += lam / (2 * m) * (np.power(T1[:, 1:], 2).sum() + np.power(T2[:, 1:], 2).sum())
    d2 = np.multiply((h - Y) * T2, np.multiply(a2, 1 - a2))[:, 1:]
    G1, G2 = (
        (d2.T * a1 + lam * zero_bias_column(T1)) / m,
        ((h - Y).T * a2 + lam * zero_bias_column(T2)) / m,
    )
    return J, np.hstack([G1.flatten("F"), G2.flatten("F")]).T


def single_precision_with_epsilon(thetas, X, Y, lam):
    thetas, X, Y = [t.astype("f4") for t in thetas], X.astype("f4"), Y.astype("f4")
    A = [X.T]
    for t in thetas:
        A.append(expit(t[:, 1:] @ A[-1] + t[:, :1]))
    J = -(Y.T * np.log(A[-1] + 1e-7) + (1 - Y.T) * np.log(1 - A[-1] + 1e-7)).sum() / len(X)
    d, D = A.pop() - Y.T, []
    for t, a in zip(thetas[::-1], A[::-1], strict=True):
        D.insert(0, np.hstack([d.sum(1, keepdims=True), d @ a.T]))
        d = t[:, 1:].T @ d * a * (1 - a)
    return add_penalty(thetas, lam, len(X), J, *D)


def zeroes_the_biases_afterwards(thetas, X, Y, lam):
    J, *D = compute_sums(thetas, X, Y)
    weights = [t.copy() for t in thetas]
    for t in weights:
        t[:, 0] = 0
    J += lam * sum(np.linalg.norm(t) ** 2 for t in weights) / (2 * len(X))
    return np.array([[J]]), tuple((d + lam * t) / len(X) for d, t in zip(D, weights, strict=True))


def with_a_cache(Ws, bs, X, Y, lam):
    cache, out, dWs, dbs = [], X, [], []
    for W, b in zip(Ws, bs, strict=True):
        cache.append(np.clip(out, 0, None) if cache else out)
        out = np.einsum("ni,io->no", cache[-1], W) + b
    log_p = log_softmax(out, axis=-1)
    upstream = np.exp(log_p) - Y
    for W, a in zip(Ws[::-1], cache[::-1], strict=True):
        dWs.insert(0, (a.T @ upstream + lam * W) / len(X))
        dbs.insert(0, upstream.mean(0, keepdims=True))
        upstream = np.where(a > 0, upstream @ W.T, 0)
    return (lam / 2 * sum(np.vdot(W, W) for W in Ws) - np.vdot(Y, log_p)) / len(X), dWs, dbs


EXPECTED_KINDS = {
    forgets_m: "factor",
    divides_by_classes: "factor",
    lambda_theta: "penalty_without_m",
    cost_squares_the_biases: "bias_penalised",
    penalizes_cost_only: "penalty_in_cost_only",
    penalizes_gradient_only: "penalty_in_gradient_only",
    target_minus_output: "sign",
    transposes: "transposed",
    ravels_by_rows: "unrolling",
    no_slope: "slope_missing",
    slope_of_activation: "slope_of_a",
    multiplies_output_by_slope: "extra_output_slope",
    keeps_bias_error: "bias_not_dropped",
    keeps_bias_error_in_a_loop: "bias_not_dropped",
    overwrites: "not_accumulated",
    softmax_down_the_columns: "softmax_axis",
    forgets_hidden_sigmoid: "forward",
    initializes_inside: "random",
}
CORRECT_FUNCTIONS = [
    plain_python,
    with_np_matrix,
    single_precision_with_epsilon,
    zeroes_the_biases_afterwards,
    with_a_cache,
]


@pytest.mark.parametrize("function", EXPECTED_KINDS)
def test_only_the_mistake_is_reported(function):
    result = chainrule.diagnose(function)
    assert [mistake.kind for mistake in result.mistakes] == [EXPECTED_KINDS[function]], result.text


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("function", CORRECT_FUNCTIONS)
def test_no_false_alarm(function):
    result = chainrule.diagnose(function)
    assert result.ok, result.text


def test_unused_biases_are_a_mistake_only_in_a_named_notation():
    result = chainrule.diagnose(bias_of_zeros)
    assert result.ok
    assert "leaves the bias out" in result.text
    assert chainrule.diagnose(bias_of_zeros, "theta").mistakes[0].kind == "forward"
