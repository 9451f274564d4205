"""Correct code with the interfaces of Stanford's CS231n: labels count from 0, in rows."""

from itertools import pairwise

import numpy as np


def compute_softmax(scores, y):
    exponentials = np.exp(scores - scores.max())
    probs = exponentials / exponentials.sum(axis=1, keepdims=True)
    loss = -np.log(probs[np.arange(len(y)), y]).mean()
    probs[np.arange(len(y)), y] -= 1
    return loss, probs / len(y)


class TwoLayerNet:
    def __init__(self, input_size, hidden_size, output_size, std=1e-4):
        rng = np.random.default_rng(0)
        self.params = {
            "W1": std * rng.normal(size=(input_size, hidden_size)),
            "b1": np.zeros(hidden_size),
            "W2": std * rng.normal(size=(hidden_size, output_size)),
            "b2": np.zeros(output_size),
        }

    def loss(self, X, y=None, reg=0.0):
        W1, b1, W2, b2 = self.params.values()
        hidden = np.maximum(0, X.dot(W1) + b1)
        scores = hidden.dot(W2) + b2
        if y is None:
            return scores
        loss, dscores = compute_softmax(scores, y)
        loss += reg * (np.sum(W1 * W1) + np.sum(W2 * W2))
        dhidden = dscores.dot(W2.T)
        dhidden[hidden <= 0] = 0
        grads = {"W2": hidden.T.dot(dscores) + 2 * reg * W2, "b2": dscores.sum(axis=0)}
        grads |= {"W1": X.T.dot(dhidden) + 2 * reg * W1, "b1": dhidden.sum(axis=0)}
        return loss, grads


class FullyConnectedNet:
    """Any depth, in float32, with λ as an attribute and a ½ in the penalty."""

    def __init__(self, hidden_dims, input_dim=3072, num_classes=10, reg=0.0, dtype=np.float32):
        self.reg = reg
        self.dtype = dtype
        self.num_layers = 1 + len(hidden_dims)
        self.params = {}
        for layer, shape in enumerate(pairwise([input_dim, *hidden_dims, num_classes]), 1):
            self.params[f"W{layer}"] = np.zeros(shape, dtype)
            self.params[f"b{layer}"] = np.zeros(shape[1], dtype)

    def loss(self, X, y=None):
        params = {key: value.astype(self.dtype) for key, value in self.params.items()}
        inputs = [X.astype(self.dtype)]
        for layer in range(1, self.num_layers + 1):
            out = inputs[-1] @ params[f"W{layer}"] + params[f"b{layer}"]
            inputs.append(np.maximum(out, 0))
        loss, dout = compute_softmax(out, y)
        grads = {}
        for layer in range(self.num_layers, 0, -1):
            W = params[f"W{layer}"]
            loss += 0.5 * self.reg * np.sum(W**2)
            grads[f"W{layer}"] = inputs[layer - 1].T @ dout + self.reg * W
            grads[f"b{layer}"] = dout.sum(axis=0)
            dout = dout @ W.T * (inputs[layer - 1] > 0)
        return loss, grads


def svm_loss_vectorized(W, X, y, reg):
    """A linear model without biases, whose hinge loss chainrule does not have."""
    rows = np.arange(len(y))
    margins = np.maximum(0, X @ W - (X @ W)[rows, y, None] + 1)
    margins[rows, y] = 0
    dscores = 1.0 * (margins > 0)
    dscores[rows, y] = -dscores.sum(axis=1)
    return margins.sum() / len(y) + reg * np.sum(W**2), X.T @ dscores / len(y) + 2 * reg * W


params = TwoLayerNet(4, 10, 3).params


def loss(X, y, reg):
    """It reads a global variable, as code in a notebook does."""
    network = TwoLayerNet(1, 1, 1)
    network.params = params
    return network.loss(X, y, reg)
