"""From the outcome of a search to the verdict and its text."""

from collections.abc import Sequence
from dataclasses import replace

from chainrule.explain.diagnosis.calling.caller import Caller
from chainrule.explain.diagnosis.calling.errors import Phase
from chainrule.explain.diagnosis.comparison import Factor, Quantity, Unexplained
from chainrule.explain.diagnosis.consistency import find_inconsistency
from chainrule.explain.diagnosis.examination import Examination
from chainrule.explain.diagnosis.mistakes.shapes import FIXED_SIZES
from chainrule.explain.diagnosis.mistakes.unrolling import ORDER_DESCRIPTIONS
from chainrule.explain.diagnosis.observations import Observations
from chainrule.explain.diagnosis.options import REDUCTIONS, Options, Order
from chainrule.explain.diagnosis.result import Convention, Diagnosis, Mistake, Verdict
from chainrule.explain.diagnosis.search import Failure, Outcome
from chainrule.explain.notation import get_formula_name, get_output_function_name


def make_diagnosis(outcome: Outcome, options: Options) -> Diagnosis:
    """Return the diagnosis for ``outcome``, without the note that a correct result starts with."""
    if isinstance(outcome, Failure):
        return _judge_failure(outcome)
    if isinstance(outcome, Observations):
        return _judge_unknown_gradients(outcome, options)

    convention = _describe_convention(outcome)
    mistakes = list(outcome.mistakes)
    notes = []
    unexplained = outcome.unexplained
    if unexplained and not unexplained.may_be_rounding:
        mistakes.append(unexplained.mistake)
    if outcome.spec is None and options.activation and options.loss:
        cause = "It is not the cost of the activation and loss that were given, even at λ = 0."
        mistakes.insert(
            0, Mistake("forward", f"the cost {outcome.notation.cost_symbol}", None, cause)
        )
    elif mistakes and _is_valid_variant(outcome, mistakes, options):
        notes = [
            f"Unusual: {mistake.quantity}. {mistake.cause}"
            for mistake in _merge_mistakes(outcome.mistakes)
        ]
        notes.append("The gradient accounts for this, so it is no mistake in backpropagation.")
        if not outcome.mistakes:
            notes = ["The cost is not a known one, but its finite differences match the gradient."]
        return Diagnosis("correct", (), tuple(notes), convention)

    if unexplained and unexplained.may_be_rounding:
        notes.append(_describe_rounding(unexplained))
        if not mistakes:
            return Diagnosis("cannot tell", (), tuple(notes), convention)
    if not outcome.is_forward_correct:
        notes.append("The backward pass builds on the forward pass, so fix this first.")
    if not mistakes:
        notes += _list_unusual_traits(outcome, options)
    verdict: Verdict = "wrong" if mistakes else "correct"
    return Diagnosis(verdict, _merge_mistakes(mistakes), tuple(notes), convention)


def _judge_failure(failure: Failure) -> Diagnosis:
    convention = _describe_call(failure.caller, has_cost=failure.phase is Phase.COST, order=None)
    mistake = failure.error.explain()
    if mistake.kind == FIXED_SIZES:
        note = (
            "Cannot tell: the code seems to work only for fixed sizes. Take them from the "
            f"arguments or from the arrays' shapes. {mistake.cause}\n{mistake.evidence}"
        )
        return Diagnosis("cannot tell", (), (note,))
    guessed_names = failure.caller.interface.guessed_names
    if mistake.kind != "exception" or not guessed_names:
        return Diagnosis("wrong", (mistake,), (), convention)
    note = (
        f"Cannot tell: the meaning of {', '.join(guessed_names)} had to be guessed, and the call "
        "failed. Use names such as params, X, Y and lam, or pass notation. Bind any other "
        f"arguments with functools.partial. {mistake.cause}\n{mistake.evidence}"
    )
    return Diagnosis("cannot tell", (), (note,))


def _judge_unknown_gradients(observations: Observations, options: Options) -> Diagnosis:
    convention = _describe_call(observations.caller, has_cost=False, order=None)
    if options.activation and options.loss:
        layer = len(observations.probes[0].thetas)
        cause = (
            "It is not the gradient of the activation and loss that were given, and no known "
            "mistake gives your numbers."
        )
        name = observations.caller.layout.notation.format_gradient(layer)
        return Diagnosis("wrong", (Mistake("unknown", name, layer, cause),), (), convention)
    note = (
        "Cannot tell: the last layer's gradient is that of no known network, with or without a "
        "known mistake, and there is no cost to differentiate. Return the cost too, or pass "
        "activation and loss."
    )
    return Diagnosis("cannot tell", (), (note,), convention)


def _is_valid_variant(
    examination: Examination, mistakes: Sequence[Mistake], options: Options
) -> bool:
    """Return whether the gradient is that of the code's cost, and no option forbids that cost."""
    for mistake in mistakes:
        if mistake.quantity.startswith("the penalty"):
            is_named = options.penalty is not None
        elif mistake.kind in ("factor", "sign"):
            is_named = options.reduction is not None
        elif mistake.kind == "unrolling":
            is_named = options.order is not None
        elif mistake.kind == "forward":
            is_named = options.names_network or options.notation is not None
        else:
            is_named = options.names_network
        if is_named:
            return False
    observations = examination.observations
    return bool(observations.costs) and not any(
        find_inconsistency(observations, is_penalized=is_penalized)
        for is_penalized in (False, True)
    )


def _describe_rounding(unexplained: Unexplained) -> str:
    return (
        f"Cannot tell: {unexplained.mistake.quantity} is off by {unexplained.relative_error:.0e} "
        "of its size. That is more than float32's round-off, but low precision or an ε in a log "
        f"could explain it. Try again in float64, without any ε.\n{unexplained.mistake.evidence}"
    )


def _list_unusual_traits(examination: Examination, options: Options) -> list[str]:
    """Return notes on a consistent convention that is more often an oversight than a choice."""
    notes = []
    spec = examination.spec
    reduction = examination.reduction
    if spec is None:
        notes.append("The network is not a known one, but finite differences of its cost agree.")
    elif reduction and reduction not in options.list_reductions(spec.loss):
        causes = [m.cause for m in Quantity("", None, "").list_factor_mistakes(reduction)]
        notes.append(f"Unusual: the cost and the gradients alike. {' '.join(causes)}")
    if not examination.observations.costs and not (options.loss and options.reduction):
        notes.append(
            "If you meant another cost, pass loss and reduction to check against that one."
        )
    if examination.observations.outputs[0].has_flat_bias_gradients:
        notes.append(
            "b has shape (units, 1), but its gradient has shape (units,), so b - rate * db would "
            "broadcast to a square matrix. Sum with keepdims=True, or reshape before the update."
        )
    if examination.observations.caller.layout.has_ones_column:
        notes.append("It does not add the bias unit to X, so X must come with a column of ones.")
    has_no_penalty = examination.penalty is not None and examination.penalty.factor is None
    if has_no_penalty and examination.observations.penalized_outputs and not options.penalty:
        notes.append("λ has no effect, so there is no penalty to check.")
    return notes


def _describe_call(caller: Caller, *, has_cost: bool, order: Order | None) -> Convention:
    interface = caller.interface
    layout = caller.layout
    steps = filter(
        None, [interface.forward, interface.cost if has_cost else None, interface.backward]
    )
    parameters = layout.describe_parameters()
    if order:
        parameters += f", {ORDER_DESCRIPTIONS[order]}"
    return Convention(
        ", ".join(step.describe() for step in steps),
        parameters,
        order,
        layout.example_axis,
        layout.describe_targets(),
    )


def _describe_convention(examination: Examination) -> Convention:
    observations = examination.observations
    caller = observations.caller
    order = observations.parameter_order or observations.gradient_order
    convention = _describe_call(
        caller, has_cost=observations.outputs[0].is_cost_separate, order=order
    )
    if examination.penalty:
        convention = replace(convention, penalty=examination.penalty.describe(examination.notation))
    spec = examination.spec
    if spec is None:
        return convention
    return replace(
        convention,
        activation=get_formula_name(spec.activation) if caller.layout.hidden_layer_count else None,
        loss=get_formula_name(spec.loss),
        output_activation=get_output_function_name(spec.loss, spec.output_activation),
        reduction=_describe_reduction(examination.reduction or Factor(), caller),
    )


def _describe_reduction(reduction: Factor, caller: Caller) -> str:
    name = "sum" if reduction.powers == REDUCTIONS["sum"].powers else "mean"
    multiple = reduction.divide(REDUCTIONS[name])
    if caller.layout.example_axis == "single":
        name = "single"
    if multiple == Factor():
        return name
    return f"{'-' if multiple.constant < 0 else ''}{multiple} × {name}"


def _merge_mistakes(mistakes: Sequence[Mistake]) -> tuple[Mistake, ...]:
    """Merge a mistake that is made in several quantities into one entry."""
    groups: dict[tuple[str, str], list[Mistake]] = {}
    for mistake in mistakes:
        # Different factors are different mistakes.
        key = mistake.kind, mistake.cause if mistake.kind == "factor" else ""
        groups.setdefault(key, []).append(mistake)
    merged = []
    for first, *others in groups.values():
        quantities = " and ".join(other.quantity for other in others)
        cause = f"{first.cause} The same goes for {quantities}." if others else first.cause
        merged.append(replace(first, cause=cause))
    return tuple(merged)
