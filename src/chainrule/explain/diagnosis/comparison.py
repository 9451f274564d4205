"""Comparison of the code's results with a candidate's, up to a recognizable factor."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.result import Mistake
from chainrule.utils.array_types import FloatArray

type Value = float | FloatArray

# Both tolerances are relative to the largest entry. float32 rounding is 100 times below the first.
MATCH_TOLERANCE = 1e-4
LOW_PRECISION_TOLERANCE = 5e-3  # an unexplained difference up to this may be rounding or an ε
MAX_LISTED_ENTRIES = 5


class SizePowers(NamedTuple):
    """The exponents of a product of the probe's sizes."""

    m: int = 0
    K: int = 0
    n: int = 0
    m_minus_1: int = 0

    def evaluate(self, probe: Probe) -> float:
        sizes = probe.row_count, probe.Y.shape[1], probe.X.shape[1], probe.row_count - 1
        return math.prod(float(size) ** power for size, power in zip(sizes, self, strict=True))

    def __str__(self) -> str:
        numerator: list[str] = []
        denominator: list[str] = []
        for symbol, power in zip(["m", "K", "n", "(m - 1)"], self, strict=True):
            if power:
                suffix = {1: "", 2: "²"}.get(abs(power), f"^{abs(power)}")
                (numerator if power > 0 else denominator).append(symbol + suffix)
        return "/".join(["·".join(numerator) or "1", *denominator])


# The products of sizes that are searched for, each with the mistake that it indicates.
_SIZE_MISTAKES = {
    SizePowers(): "",
    SizePowers(m=1): "the division by the number of examples, 1/m, is missing",
    SizePowers(m=2): "it is multiplied by m, not divided; x / 2 * m is (x / 2) * m",
    SizePowers(m=-1): "it is divided by the number of examples, m, once too often",
    SizePowers(m=-2): "it is divided by the number of examples, m, twice too often",
    SizePowers(K=-1): "the mean runs over the K outputs too, which should be summed",
    SizePowers(m=1, K=-1): "it is divided by the K outputs, not by the m examples",
    SizePowers(m=1, n=-1): "it is divided by the n features of X, not by its m examples",
    SizePowers(m=1, m_minus_1=-1): "it is divided by m - 1, not by m",
}


class Factor(NamedTuple):
    """A signed constant times a product of the probe's sizes."""

    constant: float = 1
    powers: SizePowers = SizePowers()

    def evaluate(self, probe: Probe) -> float:
        return self.constant * self.powers.evaluate(probe)

    def divide(self, divisor: Self) -> Factor:
        """Return this factor relative to ``divisor``."""
        exponents = np.subtract(self.powers, divisor.powers).tolist()
        return Factor(round(self.constant / divisor.constant, 9), SizePowers(*exponents))

    def __str__(self) -> str:
        magnitude = f"{abs(self.constant):.4g}"
        if not any(self.powers):
            return magnitude
        return str(self.powers) if magnitude == "1" else f"{magnitude} × {self.powers}"


class Quantity(NamedTuple):
    """A quantity that may be wrong, with its correct formula."""

    name: str
    layer: int | None
    formula: str

    def make_mistake(self, kind: str, cause: str, evidence: str = "") -> Mistake:
        return Mistake(kind, self.name, self.layer, cause, self.formula, evidence)

    def list_factor_mistakes(self, factor: Factor) -> list[Mistake]:
        """Return the mistakes of being ``factor`` times the expected value: sign and magnitude."""
        mistakes = []
        if factor.constant < 0:
            mistakes.append(self.make_mistake("sign", "The sign is flipped."))
        if any(factor.powers) or abs(factor.constant) != 1:
            reason = _SIZE_MISTAKES.get(factor.powers, "")
            if factor.constant in (float(f"{1 / math.log(base):.4g}") for base in (2, 10)):
                reason = "the logarithm should be the natural one"
            cause = f"It is {factor} times the true value{f': {reason}' if reason else ''}."
            mistakes.append(self.make_mistake("factor", cause))
        return mistakes


class Unexplained(NamedTuple):
    """A difference that no known mistake reproduces, and its relative size."""

    mistake: Mistake
    relative_error: float
    is_imprecise: bool = False
    """Whether the comparison itself was limited by low precision."""

    @property
    def may_be_rounding(self) -> bool:
        return self.is_imprecise or self.relative_error <= LOW_PRECISION_TOLERANCE


def compute_relative_error(actual: Iterable[Value], expected: Iterable[Value]) -> float:
    """Return the largest difference on any probe, relative to that probe's largest entry."""
    largest_error = 0.0
    for actual_value, expected_value in zip(actual, expected, strict=True):
        error = np.abs(actual_value - expected_value).max() / (np.abs(expected_value).max() or 1)
        largest_error = max(largest_error, math.inf if math.isnan(error) else float(error))
    return largest_error


def find_factor(
    actual: Sequence[Value], candidate: Iterable[Value], probes: Sequence[Probe]
) -> Factor | None:
    """Return the factor for which actual = factor × candidate on every probe, or None.

    ``candidate`` may be a generator: it is abandoned at the first probe that does not match.
    """
    ratios = []
    for actual_value, candidate_value in zip(actual, candidate, strict=True):
        if isinstance(actual_value, float):  # a cost, which is a multiple of any other number
            ratios.append(actual_value / float(candidate_value) if candidate_value else math.nan)
            continue
        squared_norm = np.vdot(candidate_value, candidate_value)
        if not squared_norm:
            return None
        ratio = np.vdot(actual_value, candidate_value) / squared_norm
        error = compute_relative_error([actual_value], [ratio * candidate_value])
        if not ratio or error > MATCH_TOLERANCE:
            return None
        ratios.append(float(ratio))
    return _identify_factor(ratios, probes)


def _identify_factor(ratios: Sequence[float], probes: Sequence[Probe]) -> Factor | None:
    """Return the factor that has the value in ``ratios`` on each probe, or None."""
    for powers, values in _evaluate_size_products(tuple(probes)):
        constants = [ratio / value for ratio, value in zip(ratios, values, strict=True)]
        constant = sum(constants) / len(constants)
        spread = max(constants) - min(constants)
        if not spread < 2 * MATCH_TOLERANCE * abs(constant):
            continue
        fraction = float(Fraction(constant).limit_denominator(12))
        if all(abs(value - fraction) <= MATCH_TOLERANCE * abs(fraction) for value in constants):
            return Factor(fraction, powers)
        # Any other constant must match more closely, and must be too far from 1 to be rounding.
        if (
            spread < MATCH_TOLERANCE / 2 * abs(constant)
            and abs(constant - 1) >= LOW_PRECISION_TOLERANCE
        ):
            return Factor(float(f"{constant:.4g}"), powers)
    return None


@lru_cache(maxsize=32)
def _evaluate_size_products(probes: tuple[Probe, ...]) -> list[tuple[SizePowers, list[float]]]:
    return [(powers, [powers.evaluate(probe) for probe in probes]) for powers in _SIZE_MISTAKES]


def format_differences(actual: FloatArray, expected: FloatArray, probe: Probe) -> str:
    """Return a table of the entries that differ most."""
    differences = np.nan_to_num(abs(actual - expected), nan=np.inf)
    is_wrong = differences > MATCH_TOLERANCE * abs(expected).max()
    ranking = np.argsort(-differences, axis=None, kind="stable")
    lines = [f"{'entry':>10} {'yours':>12} {'true':>12}"]
    for flat_index in ranking[: min(is_wrong.sum(), MAX_LISTED_ENTRIES)]:
        index = np.unravel_index(flat_index, expected.shape)
        lines.append(f"{list(map(int, index))!s:>10} {actual[index]:12.6g} {expected[index]:12.6g}")
    summary = f"{is_wrong.sum()} of {expected.size} entries differ"
    if expected.ndim == 2:
        for axis_name, other_axis in ("row", 1), ("column", 0):
            wrong_indices = np.flatnonzero(is_wrong.any(axis=other_axis))
            if len(wrong_indices) == 1:
                summary += f", all in {axis_name} {wrong_indices[0]}"
    return "\n".join([*lines, f"{summary}. {probe.describe_sizes()}"])
