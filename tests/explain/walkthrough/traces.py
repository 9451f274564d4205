"""Traces for the tests of the walkthrough."""

import numpy as np

from chainrule import Network


def make_trace(sizes=(2, 4, 3), row_count=5, sample_weight=None, **settings):
    settings = {"activation": "sigmoid", "l2": 0.7, "dtype": np.float64} | settings
    network = Network(sizes, engine="array", **settings)
    rng = np.random.default_rng(1)
    network.biases = [rng.normal(0, 0.3, size) for size in sizes[1:]]
    target_count = network.loss.count_targets(sizes[-1])
    Y = np.eye(target_count)[rng.integers(target_count, size=row_count)]
    return network.backprop(rng.normal(size=(row_count, sizes[0])), Y, sample_weight)
