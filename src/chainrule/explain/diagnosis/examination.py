"""The examination of one set of observations: which network they fit, and with what mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from chainrule.explain.diagnosis import consistency
from chainrule.explain.diagnosis.comparison import (
    Factor,
    Quantity,
    Unexplained,
    compute_relative_error,
    find_factor,
)
from chainrule.explain.diagnosis.mistakes import backward, forward, penalty
from chainrule.explain.diagnosis.mistakes.backward import LayerFinding
from chainrule.explain.diagnosis.mistakes.forward import ForwardFinding
from chainrule.explain.diagnosis.mistakes.penalty import PenaltyConvention
from chainrule.explain.diagnosis.observations import Observations
from chainrule.explain.diagnosis.options import Options
from chainrule.explain.diagnosis.reference import NetworkSpec, Reference
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation


@dataclass
class Examination:
    """The findings for one set of observations.

    Attributes
    ----------
    spec : NetworkSpec or None
        The network that the code implements. None if no known network fits.
    reduction : Factor or None
        The cost that the code is judged against, as a multiple of the mean loss.
    unexplained : Unexplained or None
        The difference at which the examination stopped.
    """

    observations: Observations
    spec: NetworkSpec | None
    notation: Notation
    mistakes: list[Mistake] = field(default_factory=list)
    unexplained: Unexplained | None = None
    is_forward_correct: bool = True
    reduction: Factor | None = None
    penalty: PenaltyConvention | None = None

    @property
    def is_clean(self) -> bool:
        return not self.mistakes and not self.unexplained

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        """A sort key. The simplest explanation has the lowest."""
        is_unexplained = bool(self.unexplained and not self.unexplained.may_be_rounding)
        error = self.unexplained.relative_error if self.unexplained else 0.0
        return is_unexplained, not self.is_forward_correct, _count_kinds(self.mistakes), error


def _count_kinds(mistakes: Sequence[Mistake]) -> int:
    """Count the mistakes, where one that is repeated in several layers counts once."""
    return len({(mistake.kind, mistake.cause, mistake.layer is None) for mistake in mistakes})


def list_matching_specs(observations: Observations, options: Options) -> list[NetworkSpec]:
    """Return the networks whose cost the code computes, or else whose last gradient it does."""
    specs = options.list_network_specs(observations.caller.layout.is_binary, common_only=False)
    if not observations.costs:
        return [spec for spec in specs if _matches_last_gradient(observations, spec)]
    probes = observations.probes
    for spec in specs:
        if find_factor(observations.costs, (Reference(spec, p).cost for p in probes), probes):
            return [spec]
    return []


def _matches_last_gradient(observations: Observations, spec: NetworkSpec) -> bool:
    probes = observations.probes
    candidate = (Reference(spec, probe).last_gradient for probe in probes)
    return find_factor(observations.last_gradients, candidate, probes) is not None


def examine_network(
    observations: Observations,
    spec: NetworkSpec,
    options: Options,
    notation: Notation | None = None,
) -> Examination | None:
    """Explain the observations as the network ``spec``. Return None if they do not fit it."""
    notation = notation or observations.caller.layout.notation
    references = [Reference(spec, probe) for probe in observations.probes]
    examination = Examination(observations, spec, notation)
    finding = ForwardFinding()
    if observations.costs:
        order = observations.parameter_order
        cost_finding = forward.explain_costs(observations.costs, references, notation, order)
        if cost_finding is None:
            nearest_reduction = _find_nearest_reduction(observations, references, options)
            examination.unexplained = _describe_unknown_cost(
                observations, references, nearest_reduction
            )
            if examination.unexplained.may_be_rounding:
                finding = ForwardFinding(cost_factor=nearest_reduction)
            elif not _matches_last_gradient(observations, spec):
                return None
        finding = cost_finding or finding

    layers: list[LayerFinding] = []
    unexplained_layer = None
    if finding.is_forward_correct:
        gradients = [output.gradients for output in observations.outputs]
        layers, unexplained_layer = backward.explain_gradients(
            gradients, references, notation, observations.gradient_order
        )
        if unexplained_layer and not (
            layers or observations.costs or unexplained_layer.may_be_rounding
        ):
            forward_finding = forward.explain_forward_pass(
                observations.last_gradients, references, notation, observations.parameter_order
            )
            if forward_finding is None:
                return None
            finding = forward_finding
            unexplained_layer = None
    examination.is_forward_correct = finding.is_forward_correct
    examination.unexplained = _select_larger(examination.unexplained, unexplained_layer)

    def list_mistakes(reduction: Factor) -> list[Mistake]:
        return _list_data_mistakes(finding, layers, reduction, spec, notation)

    reductions = _list_reductions(finding, layers, spec, options)
    reduction = min(reductions, key=lambda factor: _count_kinds(list_mistakes(factor)))
    examination.reduction = reduction
    examination.mistakes = list_mistakes(reduction)
    is_single = observations.caller.layout.example_axis == "single"
    examination.notation = replace(notation, is_mean=reduction.powers.m == 0 and not is_single)
    if finding.is_forward_correct:
        _examine_penalty(examination, finding.cost_factor, layers, options)
    if examination.notation != notation and not examination.is_clean:
        # Now that the convention is known, state the correct formulas in it.
        return examine_network(observations, spec, options, examination.notation)
    return examination


def _select_larger(first: Unexplained | None, second: Unexplained | None) -> Unexplained | None:
    """Return the first difference, unless only the second is too large for rounding."""
    if first and second and first.may_be_rounding and not second.may_be_rounding:
        return second
    return first or second


def _list_reductions(
    finding: ForwardFinding, layers: Sequence[LayerFinding], spec: NetworkSpec, options: Options
) -> list[Factor]:
    reductions = options.list_reductions(spec.loss)
    factors = {factor for layer in layers for factor in (layer.weight_factor, layer.bias_factor)}
    if finding.cost_factor and factors == {finding.cost_factor} and not options.reduction:
        reductions.append(finding.cost_factor)  # any multiple of the loss is a valid cost
    return reductions


def _list_data_mistakes(
    finding: ForwardFinding,
    layers: Sequence[LayerFinding],
    reduction: Factor,
    spec: NetworkSpec,
    notation: Notation,
) -> list[Mistake]:
    """Return the mistakes at λ = 0, if the cost is ``reduction`` times the mean loss."""
    mistakes = list(finding.mistakes)
    if finding.cost_factor:
        quantity = forward.get_cost_quantity(spec, notation)
        mistakes += quantity.list_factor_mistakes(finding.cost_factor.divide(reduction))
    for index, layer in enumerate(layers):
        output_loss = spec.loss if index == 0 else None
        mistakes += layer.mistakes
        mistakes += backward.list_scale_mistakes(layer, reduction, notation, output_loss)
    return mistakes


def _examine_penalty(
    examination: Examination,
    cost_factor: Factor | None,
    layers: Sequence[LayerFinding],
    options: Options,
) -> None:
    """Select the penalty that the code is judged against, and add its mistakes."""
    observations = examination.observations
    probes = observations.probes
    if not observations.penalized_outputs:
        examination.penalty = penalty.NO_PENALTY
        examination.notation = penalty.NO_PENALTY.adapt_notation(examination.notation)
        if options.penalty not in (None, "none"):
            cause = f"It takes no λ, but penalty={options.penalty!r} was given."
            examination.mistakes.append(Mistake("penalty_missing", "the penalty", None, cause))
        return

    terms = []
    if observations.has_penalized_cost:
        changes = observations.list_penalty_changes(None)
        terms.append(penalty.measure_cost_term(changes, cost_factor, probes))
    findings = {finding.layer: finding for finding in layers}
    for layer in range(len(probes[0].thetas), 0, -1):
        changes = observations.list_penalty_changes(layer)
        terms.append(penalty.measure_gradient_term(changes, layer, findings.get(layer), probes))

    def list_mistakes(convention: PenaltyConvention) -> list[Mistake]:
        notation = convention.adapt_notation(examination.notation)
        reduction = examination.reduction or Factor()
        return list(penalty.iter_penalty_mistakes(terms, convention, reduction, notation))

    conventions = penalty.list_penalty_conventions(terms, options.penalty, examination.notation)
    convention = min(conventions, key=lambda candidate: _count_kinds(list_mistakes(candidate)))
    examination.penalty = convention
    examination.mistakes += list_mistakes(convention)
    examination.notation = convention.adapt_notation(examination.notation)
    scale = convention.factor or Factor()
    unexplained = penalty.find_unexplained_term(terms, scale, probes, examination.notation)
    examination.unexplained = _select_larger(examination.unexplained, unexplained)


def _scale_costs(references: Sequence[Reference], reduction: Factor) -> list[float]:
    return [reduction.evaluate(reference.probe) * reference.cost for reference in references]


def _find_nearest_reduction(
    observations: Observations, references: Sequence[Reference], options: Options
) -> Factor:
    def compute_error(reduction: Factor) -> float:
        return compute_relative_error(observations.costs, _scale_costs(references, reduction))

    return min(options.list_reductions(references[0].spec.loss), key=compute_error)


def _describe_unknown_cost(
    observations: Observations, references: Sequence[Reference], reduction: Factor
) -> Unexplained:
    spec = references[0].spec
    expected = _scale_costs(references, reduction)
    cause = (
        "It is already wrong at λ = 0, and no known mistake gives your number. The last layer's "
        "gradient fits the true outputs, so look at the cost's formula."
    )
    evidence = (
        f"Yours is {observations.costs[0]:.6g}, the true one {expected[0]:.6g}.\n"
        f"{observations.probes[0].describe_sizes()}"
    )
    quantity = forward.get_cost_quantity(spec, observations.caller.layout.notation)
    mistake = quantity.make_mistake("cost", cause, evidence)
    return Unexplained(mistake, compute_relative_error(observations.costs, expected))


def examine_unknown_network(observations: Observations, options: Options) -> Examination:
    """Compare the gradients with finite differences of the cost, as no known network fits."""
    notation = observations.caller.layout.notation
    examination = Examination(observations, None, notation)
    inconsistency = consistency.find_inconsistency(observations, is_penalized=False)
    if inconsistency and inconsistency.is_certain:
        layer = inconsistency.layer
        probes = observations.probes
        actual = [output.gradients[layer - 1] for output in observations.outputs]
        expected = [
            consistency.compute_numeric_gradient(observations.caller, probe, layer)
            for probe in probes
        ]
        if factor := find_factor(actual, expected, probes):
            quantity = Quantity(notation.format_gradient(layer), layer, "")
            examination.mistakes = quantity.list_factor_mistakes(factor)
        else:
            cause = (
                "It is not the derivative of your cost, which in turn is that of no known network. "
                "Check the forward pass and the loss before any backpropagation. The true values "
                "below are finite differences of your cost."
            )
            mistake = backward.describe_unknown_gradient(
                actual[0], expected[0], probes[0], notation, layer, cause
            )
            examination.unexplained = Unexplained(replace(mistake, kind="forward"), np.inf)
    elif inconsistency:
        name = notation.format_gradient(inconsistency.layer)
        mistake = Mistake("unknown", name, inconsistency.layer, "")
        examination.unexplained = Unexplained(mistake, inconsistency.relative_error, True)
    _examine_penalty(examination, None, [], options)
    return examination
