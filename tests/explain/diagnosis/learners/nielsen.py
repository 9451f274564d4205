"""Correct code with the interfaces of M. Nielsen's "Neural Networks and Deep Learning"."""

from itertools import pairwise

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def sigmoid_prime(z):
    return sigmoid(z) * (1 - sigmoid(z))


class Network:
    """The quadratic cost, which no method computes."""

    def __init__(self, sizes):
        rng = np.random.default_rng(0)
        self.num_layers = len(sizes)
        self.sizes = sizes
        self.biases = [rng.normal(size=(size, 1)) for size in sizes[1:]]
        self.weights = [rng.normal(size=shape[::-1]) for shape in pairwise(sizes)]

    def feedforward(self, a):
        for index in range(self.num_layers - 1):
            a = sigmoid(self.weights[index] @ a + self.biases[index])
        return a

    def compute_output_error(self, z, a, y):
        return (a - y) * sigmoid_prime(z)

    def backprop(self, x, y):
        activations = [x]
        zs = []
        for w, b in zip(self.weights, self.biases, strict=True):
            zs.append(w @ activations[-1] + b)
            activations.append(sigmoid(zs[-1]))
        nabla_b = [self.compute_output_error(zs[-1], activations[-1], y)]
        for index in range(self.num_layers - 2, 0, -1):
            nabla_b.insert(0, self.weights[index].T @ nabla_b[0] * sigmoid_prime(zs[index - 1]))
        return nabla_b, [delta @ a.T for delta, a in zip(nabla_b, activations, strict=False)]

    def update_mini_batch(self, mini_batch, eta):
        totals = [0] * (2 * self.num_layers - 2)
        for x, y in mini_batch:
            nabla_b, nabla_w = self.backprop(x, y)
            totals = [total + new for total, new in zip(totals, nabla_b + nabla_w, strict=True)]
        for parameter, total in zip(self.biases + self.weights, totals, strict=True):
            parameter -= eta / len(mini_batch) * total


class CrossEntropyCost:
    @staticmethod
    def fn(a, y):
        return -np.sum(y * np.log(a) + (1 - y) * np.log(1 - a))

    @staticmethod
    def delta(z, a, y):
        return a - y


class Network2(Network):
    """The cost is an object."""

    def __init__(self, sizes, cost=CrossEntropyCost):
        super().__init__(sizes)
        self.cost = cost

    def compute_output_error(self, z, a, y):
        return self.cost.delta(z, a, y)
