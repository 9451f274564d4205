import math

import numpy as np
import pytest

from chainrule import Network, activations, check_gradients


@pytest.mark.parametrize("factor", [1.001, 0.0, math.nan])
def test_wrong_slope_is_detected_in_the_preceding_layers(engine, factor):
    class WrongTanh(activations.Tanh):
        def slope(self, xp, z, a):
            return (1 - xp.tanh(z) ** 2) * factor

    X = np.random.default_rng(0).normal(size=(7, 4))
    check = check_gradients(Network([4, 5, 3], WrongTanh(), engine=engine), X, np.arange(7) % 3)
    assert [name for name, tensor in check.tensors.items() if not tensor.ok] == ["W1", "b1"]
    assert "WRONG" in repr(check)


def test_entries_at_a_kink_are_skipped_and_counted():
    check = check_gradients(Network([4, 5, 3]), np.zeros((2, 4)), [0, 1])
    assert check.ok
    assert check.tensors["b1"].kinks == 5
