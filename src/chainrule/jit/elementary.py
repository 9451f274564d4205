"""Elementary functions on SIMD values, by range reduction and polynomial approximation.

All are branch-free and propagate NaN. docs/native-engine.md lists their error bounds.
"""

import functools
import math
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from chainrule.jit.function import FunctionBuilder
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector, IntVector

_LN2 = Decimal(2).ln()
_PI = Decimal("3.141592653589793238462643383279502884")
_MAX_REDUCED_ANGLE = 1.6


def _split_constant(value: Decimal, bit_count: int, term_count: int) -> list[float]:
    """Return terms that sum to ``value``, for Cody-Waite range reduction.

    All but the last have ``bit_count`` significant bits, so their integer multiples are exact.
    """
    terms = []
    for _ in range(term_count - 1):
        mantissa, exponent = math.frexp(value)
        terms.append(math.ldexp(round(mantissa * 2**bit_count), exponent - bit_count))
        value -= Decimal(terms[-1])
    return [*terms, float(value)]


def _economize_series(
    taylor: list[float], domain: tuple[float, float], term_count: int
) -> list[float]:
    """Return ``term_count`` coefficients that approximate a longer series almost optimally.

    The higher Chebyshev terms are subtracted. They are tiny, so converting them loses no precision.
    """
    series = np.polynomial.Polynomial(taylor)
    higher_terms = series.convert(kind=np.polynomial.Chebyshev, domain=domain)
    higher_terms.coef[:term_count] = 0
    difference = series - higher_terms.convert(kind=np.polynomial.Polynomial)
    return [float(value) for value in difference.coef[:term_count]]


@functools.cache
def _fit_exp_tail(term_count: int) -> list[float]:
    """Return the coefficients of (exp(r) - 1 - r)/r² in r, for |r| up to log(2)/2."""
    taylor = [1 / math.factorial(power) for power in range(2, term_count + 6)]
    return _economize_series(taylor, (-0.35, 0.35), term_count)


@functools.cache
def _fit_trigonometric_tail(first_power: int, term_count: int) -> list[float]:
    """Return the coefficients in r² of the series of cos (from the power 2) or sin (from 3)."""
    powers = range(first_power, first_power + 2 * term_count + 8, 2)
    taylor = [(-1) ** (power // 2) / math.factorial(power) for power in powers]
    return _economize_series(taylor, (0, _MAX_REDUCED_ANGLE**2), term_count)


@functools.cache
def _fit_erfc_polynomial(degree: int) -> list[float]:
    """Return the coefficients of erfc(x)·exp(x²) in u = (x - 2.5)/(x + 2.5), for x up to 20."""

    def compute_scaled_erfc(u_values: Sequence[float]) -> list[float]:
        x_values = [2.5 * (1 + u) / (1 - u) for u in u_values]
        return [math.erfc(x) * math.exp(x * x) for x in x_values]

    domain = [-1, 17.5 / 22.5]
    series = np.polynomial.Chebyshev.interpolate(compute_scaled_erfc, degree, domain=domain)  # type: ignore[arg-type, unused-ignore]
    return [float(value) for value in series.convert(kind=np.polynomial.Polynomial).coef]


class SimdMath(SimdBuilder):
    """A `SimdBuilder` with the elementary functions of ``xp``."""

    def __init__(self, builder: FunctionBuilder, register_count: int = 1) -> None:
        super().__init__(builder, register_count)
        self._is_float32 = self.bit_count == 32
        self._mantissa_bits = 23 if self._is_float32 else 52
        self._exponent_bias = 127 if self._is_float32 else 1023

    def _evaluate_polynomial(self, x: FloatVector, coefficients: Sequence[float]) -> FloatVector:
        """Evaluate by Estrin's scheme, which has a shorter dependency chain than Horner's."""
        terms = [self.make_constant(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            combined = [self.fma(high, x, low) for low, high in pairs]
            terms = combined + terms[2 * len(combined) :]
            x = x * x
        return terms[0]

    def _clamp(self, x: FloatVector, lower: float, upper: float) -> FloatVector:
        x = self.where(x < lower, lower, x)
        return self.where(x > upper, upper, x)

    def round_to_integer(self, x: FloatVector) -> tuple[FloatVector, IntVector]:
        """Return the nearest integer as a float, and an `IntVector` that has it in its low bits."""
        magic = 1.5 * 2**self._mantissa_bits  # a sum of this size has no fractional bits
        shifted = x + magic
        return shifted - magic, shifted.bitcast_to_int()

    def _subtract_multiple(
        self, x: FloatVector, multiple: FloatVector, period: Decimal, term_count: int
    ) -> FloatVector:
        for term in _split_constant(period, self._mantissa_bits // 2 - 1, term_count):
            x = self.fma(multiple, -term, x)
        return x

    def _decompose_exp(self, x: FloatVector) -> tuple[FloatVector, FloatVector]:
        """Return ``(q, h)`` with exp(x) = (1 + q)·2h. Halving the scale keeps it finite.

        The caller must clamp ``x`` to the range of the exponent.
        """
        bias = self._exponent_bias
        exponent, exponent_bits = self.round_to_integer(x * (1 / math.log(2)))
        remainder = self._subtract_multiple(x, exponent, _LN2, 2)
        tail = self._evaluate_polynomial(remainder, _fit_exp_tail(5 if self._is_float32 else 10))
        half_scale = ((exponent_bits + (bias - 1)) << self._mantissa_bits).bitcast_to_float()
        return self.fma(tail, remainder * remainder, remainder), half_scale

    def exp(self, x: FloatVector) -> FloatVector:
        bias = self._exponent_bias
        x = self._clamp(self.to_vector(x), (1 - bias) * math.log(2), (bias + 2) * math.log(2))
        fraction, half_scale = self._decompose_exp(x)
        return self.fma(fraction, 2, 2) * half_scale

    def expm1(self, x: FloatVector) -> FloatVector:
        upper = (self._exponent_bias + 1.25) * math.log(2)
        return self._compute_bounded_expm1(self._clamp(self.to_vector(x), -40, upper))

    def _compute_bounded_expm1(self, x: FloatVector) -> FloatVector:
        fraction, half_scale = self._decompose_exp(x)
        return self.fma(fraction, half_scale, half_scale - 0.5) * 2

    def tanh(self, x: FloatVector) -> FloatVector:
        numerator = self._compute_bounded_expm1(self._clamp(self.to_vector(x), -20, 20) * 2)
        return numerator / (numerator + 2)

    def log(self, x: FloatVector) -> FloatVector:
        # x = m·2ⁿ with m in [√½, √2), and log m = 2·atanh(s) for s = (m - 1)/(m + 1).
        x = self.to_vector(x)
        dtype = self.builder.machine.dtype
        sqrt_half_bits = int(np.array(math.sqrt(0.5), dtype).view(f"i{dtype.itemsize}"))
        offset_bits = x.bitcast_to_int() + -sqrt_half_bits
        exponent = self.to_float(offset_bits >> self._mantissa_bits)
        mantissa_mask = (1 << self._mantissa_bits) - 1
        mantissa = ((offset_bits & mantissa_mask) + sqrt_half_bits).bitcast_to_float()
        s = (mantissa - 1) / (mantissa + 1)
        coefficients = [2 / power for power in range(1, 11 if self._is_float32 else 23, 2)]
        result = self.fma(exponent, math.log(2), s * self._evaluate_polynomial(s * s, coefficients))
        result = self.where(x < math.inf, result, x)
        return self.where(x <= 0, self.where(x == 0, -math.inf, math.nan), result)

    def log1p(self, x: FloatVector) -> FloatVector:
        rounded_sum = self.to_vector(x) + 1
        correction = (x - (rounded_sum - 1)) / rounded_sum  # for the rounding error of 1 + x
        return self.log(rounded_sum) + self.where(self.abs(correction) < 1, correction, 0)

    def _reduce_angle(self, x: FloatVector) -> tuple[FloatVector, IntVector]:
        """Return ``x`` less the nearest multiple of π, and a sign bit that is set if that is odd.

        A formula that uses both the sine and the cosine of one value shares these instructions.
        """
        multiple, parity = self.round_to_integer(self.to_vector(x) * (1 / math.pi))
        remainder = self._subtract_multiple(self.to_vector(x), multiple, _PI, 3)
        # The limit applies only to an x that is too large to reduce.
        remainder = self._clamp(remainder, -_MAX_REDUCED_ANGLE, _MAX_REDUCED_ANGLE)
        return remainder, parity << (self.bit_count - 1)

    def sin(self, x: FloatVector) -> FloatVector:
        angle, sign = self._reduce_angle(x)
        square = angle * angle
        coefficients = _fit_trigonometric_tail(3, 4 if self._is_float32 else 8)
        sine = self.fma(self._evaluate_polynomial(square, coefficients) * square, angle, angle)
        return (sine.bitcast_to_int() ^ sign).bitcast_to_float()

    def cos(self, x: FloatVector) -> FloatVector:
        angle, sign = self._reduce_angle(x)
        square = angle * angle
        coefficients = _fit_trigonometric_tail(2, 5 if self._is_float32 else 8)
        cosine = self.fma(self._evaluate_polynomial(square, coefficients), square, 1)
        return (cosine.bitcast_to_int() ^ sign).bitcast_to_float()

    def erfc(self, x: FloatVector) -> FloatVector:
        magnitude = self._clamp(self.abs(x), 0, 30)
        u = (magnitude - 2.5) / (magnitude + 2.5)
        coefficients = _fit_erfc_polynomial(10 if self._is_float32 else 22)
        tail = self._evaluate_polynomial(u, coefficients) * self.exp(-magnitude * magnitude)
        return self.where(self.to_vector(x) < 0, 2 - tail, tail)
