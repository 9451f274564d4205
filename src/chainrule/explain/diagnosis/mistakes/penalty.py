"""Mistakes in the penalty, examined in how the results change from λ = 0 to λ > 0."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.comparison import (
    MATCH_TOLERANCE,
    Factor,
    Quantity,
    SizePowers,
    Unexplained,
    Value,
    compute_relative_error,
    find_factor,
    format_differences,
)
from chainrule.explain.diagnosis.mistakes.backward import LayerFinding
from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation
from chainrule.utils.array_types import FloatArray

type Candidate = tuple[Callable[[Probe, Coverage], Value], int | None]
"""A function that computes a penalty term, and the layer that it omits."""

_UNKNOWN_CAUSE = "It differs from the true penalty, and no known mistake gives your numbers."


class Coverage(NamedTuple):
    """The entries of Θ that a penalty covers, and how that departs from the weights alone."""

    entries: tuple[slice, slice]
    cause: str
    fill_value: float = 0.0
    """What takes the place of the other entries in the gradient."""


WEIGHTS_ONLY = Coverage(np.s_[:, 1:], "The biases are left out here, but penalized elsewhere.")
ALL_PARAMETERS = Coverage(np.s_[:, :], "The biases are penalized too. Only the weights should be.")
_COVERAGES = [
    WEIGHTS_ONLY,
    ALL_PARAMETERS,
    Coverage(np.s_[1:, :], "The first row is left out, but the biases are the first column."),
    Coverage(np.s_[:, :-1], "The last column is left out, but the biases are the first."),
    Coverage(np.s_[:, 1:], "The bias column of Θ is replaced by ones, not by zeros.", 1.0),
]


class PenaltyConvention(NamedTuple):
    """A penalty: ``factor`` times λ/(2m)·ΣW², or none. The coefficients are its printed form."""

    factor: Factor | None
    cost_coefficient: str
    gradient_coefficient: str
    coverage: Coverage = WEIGHTS_ONLY

    def adapt_notation(self, notation: Notation) -> Notation:
        """Return ``notation`` with this penalty in its equations."""
        return replace(
            notation,
            cost_coefficient=self.cost_coefficient,
            gradient_coefficient=self.gradient_coefficient,
        )

    def describe(self, notation: Notation) -> str:
        if self.factor is None:
            return "none"
        suffix = ", the biases included" if self.coverage == ALL_PARAMETERS else ""
        return f"{self.cost_coefficient}·Σ{notation.weight_symbol}²{suffix}"


NO_PENALTY = PenaltyConvention(None, "", "")
PENALTIES = {
    "lambda/m": [
        PenaltyConvention(Factor(), "λ/(2m)", "(λ/m)"),
        PenaltyConvention(Factor(2), "λ/m", "(2λ/m)"),
    ],
    "lambda": [
        PenaltyConvention(Factor(2, SizePowers(m=1)), "λ", "2λ"),
        PenaltyConvention(Factor(1, SizePowers(m=1)), "λ/2", "λ"),
    ],
    "none": [NO_PENALTY],
}


@dataclass(frozen=True)
class PenaltyTerm:
    """What λ adds to the cost, where ``layer`` is None, or to the gradient of ``layer``.

    Attributes
    ----------
    changes : list of float or ndarray
        The change on each probe.
    data_factor : Factor or None
        The factor of the same quantity at λ = 0, relative to the mean loss.
    factor : Factor or None
        The change relative to that of λ/(2m)·ΣW². None if it is absent or unexplained.
    omitted_layer : int or None
        A layer that the cost's penalty leaves out.
    """

    layer: int | None
    changes: list[Value]
    data_factor: Factor | None
    is_absent: bool = False
    factor: Factor | None = None
    coverage: Coverage = WEIGHTS_ONLY
    omitted_layer: int | None = None


def _compute_cost_term(probe: Probe, coverage: Coverage, omitted_layer: int | None = None) -> float:
    squares = sum(
        float(np.square(theta[coverage.entries]).sum())
        for layer, theta in enumerate(probe.thetas, 1)
        if layer != omitted_layer
    )
    return probe.lam / (2 * probe.row_count) * squares


def _compute_gradient_term(probe: Probe, coverage: Coverage, layer: int) -> FloatArray:
    theta = probe.thetas[layer - 1]
    penalized = np.full_like(theta, coverage.fill_value)
    penalized[coverage.entries] = theta[coverage.entries]
    return probe.lam / probe.row_count * penalized


def _measure_term(
    layer: int | None,
    changes: list[Value],
    data_factor: Factor | None,
    candidates: Sequence[Candidate],
    probes: Sequence[Probe],
) -> PenaltyTerm:
    """Return the term of the first candidate and coverage that reproduce ``changes``."""
    term = partial(PenaltyTerm, layer, changes, data_factor)
    if all(
        np.abs(change).max() < MATCH_TOLERANCE * probe.lam / probe.row_count
        for change, probe in zip(changes, probes, strict=True)
    ):
        return term(is_absent=True)
    for compute, omitted_layer in candidates:
        for coverage in _COVERAGES:
            candidate = (compute(probe, coverage) for probe in probes)
            if factor := find_factor(changes, candidate, probes):
                return term(factor=factor, coverage=coverage, omitted_layer=omitted_layer)
    return term()


def measure_cost_term(
    changes: list[Value], cost_factor: Factor | None, probes: Sequence[Probe]
) -> PenaltyTerm:
    """Identify what λ adds to the cost on each probe."""
    candidates = [
        (partial(_compute_cost_term, omitted_layer=layer), layer)
        for layer in [None, *range(1, len(probes[0].thetas) + 1)]
    ]
    return _measure_term(None, changes, cost_factor, candidates, probes)


def measure_gradient_term(
    changes: list[Value], layer: int, finding: LayerFinding | None, probes: Sequence[Probe]
) -> PenaltyTerm:
    """Identify what λ adds to the gradient of ``layer``, which ``finding`` explains at λ = 0."""
    compute = partial(_compute_gradient_term, layer=layer)
    if finding is None:
        return _measure_term(layer, changes, None, [(compute, None)], probes)

    def compute_reordered(probe: Probe, coverage: Coverage) -> FloatArray:
        return finding.reorder(compute(probe, coverage))

    # The penalty may be added after a mistake in the order of the entries, or before it.
    candidates: list[Candidate] = [(compute, None), (compute_reordered, None)]
    return _measure_term(layer, changes, finding.weight_factor, candidates, probes)


def list_penalty_conventions(
    terms: Sequence[PenaltyTerm], name: str | None, notation: Notation
) -> list[PenaltyConvention]:
    """Return the conventions that the option ``name`` allows, in the order that breaks ties."""
    if name:
        return PENALTIES[name]
    if all(term.is_absent for term in terms):
        return [NO_PENALTY]
    course_penalty, *other_penalties = PENALTIES["lambda/m"]
    conventions = [course_penalty, *PENALTIES["lambda"], *other_penalties]
    if notation.name == "theta":
        conventions = [course_penalty, *other_penalties, *PENALTIES["lambda"]]
    if all(term.coverage == ALL_PARAMETERS for term in terms):
        return [convention._replace(coverage=ALL_PARAMETERS) for convention in conventions]
    return conventions


def _get_quantity(term: PenaltyTerm, notation: Notation) -> Quantity:
    if term.layer is None:
        name = f"the penalty in the cost {notation.cost_symbol}"
        return Quantity(name, None, notation.format_cost_rule())
    formula = f"{notation.format_gradient_rule(term.layer)}, with no λ term for the biases"
    return Quantity(f"the penalty in {notation.format_gradient(term.layer)}", term.layer, formula)


def iter_penalty_mistakes(
    terms: Sequence[PenaltyTerm],
    convention: PenaltyConvention,
    reduction: Factor,
    notation: Notation,
) -> Iterator[Mistake]:
    """Yield the known mistakes by which ``terms`` depart from ``convention``."""
    if convention.factor is None:
        for term in terms:
            if not term.is_absent:
                cause = "It changes with λ, but penalty='none' was given."
                yield _get_quantity(term, notation).make_mistake("penalty_unexpected", cause)
        return
    if terms and all(term.is_absent for term in terms):
        cause = "λ has no effect: the penalty is in neither the cost nor the gradient."
        formula = f"{notation.format_cost_rule()}\n{notation.format_gradient_rule(1)}"
        yield Mistake("penalty_missing", "the penalty", None, cause, formula)
        return

    is_in_cost = any(term.layer is None and not term.is_absent for term in terms)
    for term in terms:
        quantity = _get_quantity(term, notation)
        if term.is_absent and term.layer is None:
            cause = "The penalty is in the gradient alone. The cost does not change with λ."
            yield quantity.make_mistake("penalty_in_gradient_only", cause)
        elif term.is_absent and is_in_cost:
            cause = "The penalty is in the cost alone. This gradient does not change with λ."
            yield quantity.make_mistake("penalty_in_cost_only", cause)
        elif term.is_absent:
            cause = "This gradient does not change with λ, although that of another layer does."
            yield quantity.make_mistake("penalty_missing", cause)
        elif term.factor:
            if term.omitted_layer:
                cause = f"It leaves out {notation.format_weights(term.omitted_layer)}."
                omitted = quantity._replace(layer=term.omitted_layer)
                yield omitted.make_mistake("penalty_missing", cause)
            if term.coverage != convention.coverage:
                yield quantity.make_mistake("bias_penalised", term.coverage.cause)
            factor = term.factor.divide(convention.factor)
            # A factor that the rest of the quantity has too is already reported.
            if not term.data_factor or factor != term.data_factor.divide(reduction):
                yield from _iter_factor_mistakes(quantity, factor, notation)


def _iter_factor_mistakes(
    quantity: Quantity, factor: Factor, notation: Notation
) -> Iterator[Mistake]:
    if factor.powers == SizePowers(m=1):
        cause = "It is not divided by m."
        if quantity.layer and notation.gradient_coefficient == "(λ/m)":
            cause = (
                f"It is λ{notation.weight_symbol}, not (λ/m){notation.weight_symbol}. Some course "
                "notes print it that way, but it is not the derivative of their cost."
            )
        yield quantity.make_mistake("penalty_without_m", cause)
        factor = Factor(factor.constant)
    yield from quantity.list_factor_mistakes(factor)


def find_unexplained_term(
    terms: Sequence[PenaltyTerm], scale: Factor, probes: Sequence[Probe], notation: Notation
) -> Unexplained | None:
    """Compare the first term that has no known form with ``scale`` times λ/(2m)·ΣW²."""
    for term in terms:
        if term.is_absent or term.factor:
            continue
        compute: Callable[[Probe, Coverage], Value] = _compute_cost_term
        if term.layer:
            compute = partial(_compute_gradient_term, layer=term.layer)
        probe = probes[0]
        expected = [scale.evaluate(probe) * compute(probe, WEIGHTS_ONLY) for probe in probes]
        if term.layer:
            table = format_differences(np.asarray(term.changes[0]), np.asarray(expected[0]), probe)
            evidence = f"What λ = {probe.lam} adds, laid out like Θ = [b | W.T]:\n{table}"
        else:
            evidence = (
                f"λ = {probe.lam} adds {term.changes[0]:.6g} to your cost and {expected[0]:.6g} "
                f"to the true one.\n{probe.describe_sizes()}"
            )
        mistake = _get_quantity(term, notation).make_mistake("unknown", _UNKNOWN_CAUSE, evidence)
        return Unexplained(mistake, compute_relative_error(term.changes, expected))
    return None
