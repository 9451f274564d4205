import ctypes
import math

import numpy as np
import pytest

from chainrule.jit.elementary import SimdMath
from chainrule.jit.function import FunctionBuilder
from chainrule.jit.target import Machine
from chainrule.utils.arithmetic import round_up

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def evaluate_function(name, x, target):
    builder = FunctionBuilder(Machine(target, x.dtype), f"evaluate_{name}")
    simd = SimdMath(builder)
    source = builder.add_pointer_parameter()
    destination = builder.add_pointer_parameter()
    with builder.for_range(0, builder.add_int_parameter(), builder.lane_count) as index:
        simd.store(destination + index, getattr(simd, name)(simd.load(source + index)))
    function = builder.compile()
    padded_x = np.resize(x, round_up(len(x), builder.lane_count))
    result = np.empty_like(padded_x)
    function_type = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    function_type(function.address)(padded_x.ctypes.data, result.ctypes.data, len(padded_x))
    return result[: len(x)]


def sample_range(lower, upper):
    """Return evenly spaced values, and small values of every magnitude."""
    small_values = np.geomspace(1e-30, 1, 2000)
    x = np.concatenate([np.linspace(lower, upper, 20_001), small_values, -small_values])
    return x[(x >= lower) & (x <= upper)]


def test_relative_error_is_within_four_epsilons(each_target, dtype):
    max_exponent = math.log(np.finfo(dtype).max)
    exponents = sample_range(3 - max_exponent, max_exponent - 0.01)
    inputs = {
        "exp": exponents,
        "expm1": sample_range(-100, max_exponent - 0.01),
        "tanh": sample_range(-30, 30),
        "log": np.concatenate([np.exp(exponents), np.linspace(0.5, 2, 9999)]),
        "log1p": sample_range(-0.999, 100),
    }
    for name, values in inputs.items():
        x = values.astype(dtype)
        expected = getattr(np, name)(x.astype(np.longdouble))
        error = abs(evaluate_function(name, x, each_target) - expected)
        assert (error <= 4 * np.finfo(dtype).eps * abs(expected)).all(), name


def test_absolute_error_of_sine_and_cosine(each_target, dtype):
    x = sample_range(-5000, 5000).astype(dtype)
    epsilon = np.finfo(dtype).eps
    for name in "sin", "cos":
        expected = getattr(np, name)(x.astype(np.longdouble))
        assert abs(evaluate_function(name, x, each_target) - expected).max() < 3 * epsilon, name
    large_x = np.geomspace(1, 1e30, 999, dtype=dtype)
    assert abs(evaluate_function("sin", large_x, each_target)).max() <= 1 + 2 * epsilon


def test_absolute_error_of_erfc(each_target, dtype):
    x = sample_range(-12, 40).astype(dtype)
    expected = np.array([math.erfc(value) for value in x])
    tolerance = 4 * np.finfo(dtype).eps if dtype == np.float32 else 1e-13
    assert abs(evaluate_function("erfc", x, each_target) - expected).max() < tolerance


def test_nan_propagates_and_limits_are_correct(each_target, dtype):
    inf = np.inf
    nan = np.nan
    x = np.array([nan, -inf, inf, 0, -1, 1e30], dtype)
    expected_values = {
        "exp": [nan, 0, inf, 1, math.exp(-1), inf],
        "expm1": [nan, -1, inf, 0, math.expm1(-1), inf],
        "tanh": [nan, -1, 1, 0, math.tanh(-1), 1],
        "log": [nan, nan, inf, -inf, nan, math.log(1e30)],
        "log1p": [nan, nan, inf, 0, -inf, math.log(1e30)],
        "erfc": [nan, 2, 0, 1, math.erfc(-1), 0],
        "sin": [nan, nan, nan, 0],
        "cos": [nan, nan, nan, 1],
    }
    for name, expected in expected_values.items():
        actual = evaluate_function(name, x, each_target)[: len(expected)]
        np.testing.assert_allclose(actual, expected, rtol=1e-6, err_msg=name)
