import numpy as np
import pytest

from chainrule.formulas.namespace import NumpyNamespace
from chainrule.formulas.noise import generate_uniform_noise


def generate_noise(key):
    xp = NumpyNamespace(np.dtype("float64"))
    return generate_uniform_noise(xp, np.arange(200_000, dtype=np.int32), key)


def test_noise_is_uniform():
    bin_counts, _ = np.histogram(generate_noise(1), 10, (0, 1))
    assert bin_counts == pytest.approx([20_000] * 10, rel=0.03)


def test_noise_is_uncorrelated_between_keys():
    assert abs(np.corrcoef(generate_noise(1), generate_noise(2))[0, 1]) < 0.01


@pytest.mark.parametrize("lag", [1, 128])
def test_noise_is_uncorrelated_between_positions(lag):
    noise = generate_noise(1)
    assert abs(np.corrcoef(noise[lag:], noise[:-lag])[0, 1]) < 0.01
