"""Correct code with the interfaces of the Deep Learning Specialization: examples are columns."""

import numpy as np


def sigmoid(Z):
    return 1 / (1 + np.exp(-Z))


# One tanh layer, with a dict as the cache.


def forward_propagation(X, parameters):
    Z1 = parameters["W1"] @ X + parameters["b1"]
    A1 = np.tanh(Z1)
    A2 = sigmoid(parameters["W2"] @ A1 + parameters["b2"])
    assert A2.shape == (1, X.shape[1])
    return A2, {"Z1": Z1, "A1": A1, "A2": A2}


def compute_cost(A2, Y):
    log_likelihood = Y @ np.log(A2).T + (1 - Y) @ np.log(1 - A2).T
    return np.squeeze(-log_likelihood / Y.shape[1])


def backward_propagation(parameters, cache, X, Y):
    m = X.shape[1]
    dZ2 = cache["A2"] - Y
    dZ1 = parameters["W2"].T @ dZ2 * (1 - cache["A1"] ** 2)
    return {
        "dW1": dZ1 @ X.T / m,
        "db1": dZ1.sum(axis=1, keepdims=True) / m,
        "dW2": dZ2 @ cache["A1"].T / m,
        "db2": dZ2.sum(axis=1, keepdims=True) / m,
    }


# ReLU layers of any depth, with a list of caches.


def L_model_forward(X, parameters):
    L = len(parameters) // 2
    A = X
    caches = []
    for layer in range(1, L + 1):
        W = parameters[f"W{layer}"]
        Z = W @ A + parameters[f"b{layer}"]
        caches.append((A, W, Z))
        A = sigmoid(Z) if layer == L else np.maximum(0, Z)
    return A, caches


def L_model_backward(AL, Y, caches):
    Y = Y.reshape(AL.shape)
    dA = (1 - Y) / (1 - AL) - Y / AL
    grads = {}
    for layer, (A_prev, W, Z) in reversed(list(enumerate(caches, 1))):
        dZ = dA * AL * (1 - AL) if layer == len(caches) else dA * (Z > 0)
        grads[f"dW{layer}"] = dZ @ A_prev.T / A_prev.shape[1]
        grads[f"db{layer}"] = dZ.mean(axis=1, keepdims=True)
        dA = grads[f"dA{layer - 1}"] = W.T @ dZ
    return grads


# Exactly three layers and a penalty, with a tuple as the cache.


def forward_propagation_with_dropout(X, parameters, keep_prob=0.5):
    W1, W2, W3 = (parameters[key] for key in ("W1", "W2", "W3"))
    A1 = np.maximum(0, W1 @ X + parameters["b1"])
    A1 = A1 * (np.random.default_rng().random(A1.shape) < keep_prob) / keep_prob
    A2 = np.maximum(0, W2 @ A1 + parameters["b2"])
    A3 = sigmoid(W3 @ A2 + parameters["b3"])
    return A3, (A1, W1, A2, W2, A3, W3)


def compute_cost_with_regularization(A3, Y, parameters, lambd):
    squares = sum(np.sum(parameters[key] ** 2) for key in ("W1", "W2", "W3"))
    return compute_cost(A3, Y) + lambd / (2 * Y.shape[1]) * squares


def backward_propagation_with_regularization(X, Y, cache, lambd):
    m = X.shape[1]
    A1, W1, A2, W2, A3, W3 = cache
    dZ = {3: A3 - Y}
    dZ[2] = W3.T @ dZ[3] * (A2 > 0)
    dZ[1] = W2.T @ dZ[2] * (A1 > 0)
    gradients = {}
    for layer, A_prev, W in (1, X, W1), (2, A1, W2), (3, A2, W3):
        gradients[f"dW{layer}"] = dZ[layer] @ A_prev.T / m + lambd / m * W
        gradients[f"db{layer}"] = dZ[layer].sum(axis=1, keepdims=True) / m
    return gradients


# Logistic regression.


def propagate(w, b, X, Y):
    A = sigmoid(w.T @ X + b)
    cost = -np.mean(Y * np.log(A) + (1 - Y) * np.log(1 - A))
    return {"dw": X @ (A - Y).T / X.shape[1], "db": np.mean(A - Y)}, cost
