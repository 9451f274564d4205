import numpy as np
import pytest

from chainrule.engines.native.shuffle import draw_permutation


@pytest.mark.parametrize("length", [0, 1, 2, 3, 64, 65, 4097, 20_000, 150_001])
def test_permutation_equals_numpys(length):
    for seed in [0, 0], [2**31 - 1, 7]:
        expected = np.random.default_rng(seed).permutation(length)
        np.testing.assert_array_equal(draw_permutation(seed, length), expected)
