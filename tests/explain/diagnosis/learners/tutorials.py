"""Correct code with interfaces that are common in tutorials."""

import numpy as np


def forward_prop(W1, b1, W2, b2, X):
    Z1 = W1.dot(X) + b1
    A1 = np.maximum(Z1, 0)
    Z2 = W2.dot(A1) + b2
    A2 = np.exp(Z2) / np.exp(Z2).sum(axis=0)
    return A2, Z2, A1, Z1


def backward_prop(Z1, A1, Z2, A2, W1, W2, X, Y):
    """Each array is an argument of its own, and there is no cost."""
    dZ2 = (A2 - np.eye(Y.max() + 1)[Y].T) / Y.size
    dZ1 = W2.T.dot(dZ2) * (Z1 > 0)
    return dZ1.dot(X.T), dZ1.sum(axis=1), dZ2.dot(A1.T), dZ2.sum(axis=1)


class StatefulNetwork:
    """It has no biases, stores its activations, and updates its weights in place."""

    def __init__(self):
        self.weights_input_hidden = np.ones((2, 4))
        self.weights_hidden_output = np.ones((4, 1))

    def forward(self, X):
        self.hidden = np.tanh(X @ self.weights_input_hidden)
        self.output = self.hidden @ self.weights_hidden_output
        return self.output

    def compute_loss(self, y_true, y_pred):
        return np.sum((y_true - y_pred) ** 2)

    def backward(self, X, y, learning_rate):
        error = 2 * (y - self.output)
        hidden_error = error @ self.weights_hidden_output.T * (1 - self.hidden**2)
        self.weights_hidden_output += learning_rate * self.hidden.T @ error
        self.weights_input_hidden += learning_rate * X.T @ hidden_error


def backprop_with_mish(params, X, y):
    """A list of pairs, and an activation that chainrule does not have."""
    (W1, b1), (W2, b2) = params
    z = X @ W1 + b1
    gate = np.tanh(np.log1p(np.exp(z)))
    error = (z * gate) @ W2 + b2 - y
    delta = error @ W2.T * (gate + z * (1 - gate**2) / (1 + np.exp(-z)))
    gradients = [(X.T @ delta, delta.sum(axis=0)), ((z * gate).T @ error, error.sum(axis=0))]
    return np.sum(error**2) / 2, gradients


class Affine:
    def __init__(self, W, b):
        self.W = W
        self.b = b

    def forward(self, x):
        self.x = x
        return x @ self.W + self.b

    def backward(self, dout):
        self.dW = self.x.T @ dout
        self.db = dout.sum(axis=0)
        return dout @ self.W.T


class LayeredNetwork:
    """Layer objects share the arrays of ``params``, and each hidden unit has a learned gain."""

    def __init__(self, input_size, hidden_size, output_size):
        self.params = {
            "W1": np.zeros((input_size, hidden_size)),
            "b1": np.zeros(hidden_size),
            "gamma1": np.linspace(1, 2, hidden_size),
            "W2": np.zeros((hidden_size, output_size)),
            "b2": np.zeros(output_size),
        }
        self.layers = [Affine(self.params[f"W{n}"], self.params[f"b{n}"]) for n in (1, 2)]

    def loss(self, x, t):
        self.hidden = np.tanh(self.layers[0].forward(x))
        self.error = self.layers[1].forward(self.params["gamma1"] * self.hidden) - t
        return np.sum(self.error**2) / 2

    def gradient(self, x, t):
        self.loss(x, t)
        upstream = self.params["gamma1"] * self.layers[1].backward(self.error)
        self.layers[0].backward(upstream * (1 - self.hidden**2))
