"""Correct backpropagation for Stanford's machine-learning course, independent of chainrule."""

import math

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def sigmoid_gradient(z):
    return sigmoid(z) * (1 - sigmoid(z))


def backprop_in_loop(thetas, X, Y, lam):
    """One example at a time, for one hidden layer, as the course teaches it."""
    Theta1, Theta2 = thetas
    m = len(X)
    J = 0
    Delta1, Delta2 = 0, 0
    for t in range(m):
        a1 = np.r_[1, X[t]]
        z2 = Theta1 @ a1
        a2 = np.r_[1, sigmoid(z2)]
        z3 = Theta2 @ a2
        a3 = sigmoid(z3)
        J += np.sum(-Y[t] * np.log(a3) - (1 - Y[t]) * np.log(1 - a3))
        d3 = a3 - Y[t]
        d2 = (Theta2.T @ d3)[1:] * sigmoid_gradient(z2)
        Delta1 += np.outer(d2, a1)
        Delta2 += np.outer(d3, a2)
    J = J / m
    J += lam / (2 * m) * (np.sum(Theta1[:, 1:] ** 2) + np.sum(Theta2[:, 1:] ** 2))
    D1, D2 = Delta1 / m, Delta2 / m
    D1[:, 1:] += lam / m * Theta1[:, 1:]
    D2[:, 1:] += lam / m * Theta2[:, 1:]
    return J, [D1, D2]


def backprop_vectorized(thetas, X, Y, lam):
    """Any depth, with examples in columns and an ε in the logs."""
    m = X.shape[0]
    inputs, a = [], X.T
    for theta in thetas:
        inputs.append(np.vstack([np.ones(m, X.dtype), a]))
        a = sigmoid(theta @ inputs[-1])
    cost = -np.sum(Y.T * np.log(a + 1e-8) + (1 - Y.T) * np.log(1 - a + 1e-8)) / m
    cost += lam / (2 * m) * sum(np.sum(theta[:, 1:] ** 2) for theta in thetas)
    error, gradients = a - Y.T, []
    for n in reversed(range(len(thetas))):
        decay = thetas[n].copy()
        decay[:, 0] = 0
        gradients.insert(0, (error @ inputs[n].T + lam * decay) / m)
        error = (thetas[n].T @ error * inputs[n] * (1 - inputs[n]))[1:]
    return cost, gradients


def backprop_in_float32(thetas, X, Y, lam):
    return backprop_vectorized(
        [theta.astype(np.float32) for theta in thetas], *map(np.float32, (X, Y, lam))
    )


def backprop_without_numpy(thetas, X, Y, lam):
    """Lists and floats, without NumPy."""
    thetas, m, cost = [theta.tolist() for theta in thetas], len(X), 0.0
    D = [[[0.0] * len(row) for row in theta] for theta in thetas]
    for x, y in zip(X.tolist(), Y.tolist(), strict=True):
        layers = [[1.0, *x]]
        for theta in thetas:
            sums = [sum(w * a for w, a in zip(row, layers[-1], strict=True)) for row in theta]
            layers.append([1.0] + [1 / (1 + math.exp(-z)) for z in sums])
        outputs = list(zip(layers[-1][1:], y, strict=True))
        cost -= sum(math.log(h if target else 1 - h) for h, target in outputs) / m
        errors = [h - target for h, target in outputs]
        for theta, total, layer_input in zip(thetas[::-1], D[::-1], layers[-2::-1], strict=True):
            for k, error in enumerate(errors):
                for j, a in enumerate(layer_input):
                    total[k][j] += error * a / m
            errors = [
                a * (1 - a) * sum(row[j] * error for row, error in zip(theta, errors, strict=True))
                for j, a in enumerate(layer_input)
            ][1:]
    for theta, total in zip(thetas, D, strict=True):
        for k, row in enumerate(theta):
            for j in range(1, len(row)):
                cost += lam / (2 * m) * row[j] ** 2
                total[k][j] += lam / m * row[j]
    return cost, D


def backprop_batch(weights, biases, X, Y, lam):
    """Batch notation with ReLU and softmax, in float32."""
    weights, biases = [np.float32(W) for W in weights], [np.float32(b) for b in biases]
    m, A = len(X), [np.float32(X)]
    for W, b in zip(weights[:-1], biases[:-1], strict=True):
        A.append(np.maximum(A[-1] @ W + b, 0))
    e = np.exp(A[-1] @ weights[-1] + biases[-1])
    P = e / e.sum(axis=1, keepdims=True)
    cost = -np.sum(np.float32(Y) * np.log(P)) / m
    cost += lam / (2 * m) * sum(np.sum(W * W) for W in weights)
    dZ, dWs, dbs = (P - np.float32(Y)) / m, [], []
    for W, layer_input in zip(weights[::-1], A[::-1], strict=True):
        dWs.insert(0, layer_input.T @ dZ + lam / m * W)
        dbs.insert(0, dZ.sum(axis=0, keepdims=True))
        dZ = dZ @ W.T * (layer_input > 0)
    return cost, dWs, dbs


def backprop_unrolled(nn_params, inputs, hidden, labels, X, y, lam):
    """A port of the course's nnCostFunction."""
    split = hidden * (inputs + 1)
    Theta1 = nn_params[:split].reshape((hidden, inputs + 1), order="F")
    Theta2 = nn_params[split:].reshape((labels, hidden + 1), order="F")
    J, (D1, D2) = backprop_in_loop([Theta1, Theta2], X, np.eye(labels)[y - 1], lam)
    return J, np.concatenate([D1.flatten("F"), D2.flatten("F")])


def compute_cost(nn_params, *args):
    """For scipy.optimize.fmin_cg, which takes the cost and the gradient as two functions."""
    return backprop_unrolled(nn_params, *args)[0]


def compute_gradient(nn_params, *args):
    return backprop_unrolled(nn_params, *args)[1]


input_layer_size = 400
hidden_layer_size = 25
num_labels = 10


def backprop_with_global_sizes(nn_params, X, y, lam):
    return backprop_unrolled(nn_params, input_layer_size, hidden_layer_size, num_labels, X, y, lam)
