"""`diagnose`: check a learner's backpropagation, and name its mistakes."""

import contextlib
import os
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import get_args

import numpy as np

from chainrule.explain.diagnosis.calling.errors import Phase
from chainrule.explain.diagnosis.calling.interfaces import Interface, list_interfaces
from chainrule.explain.diagnosis.calling.layouts import Container
from chainrule.explain.diagnosis.calling.roles import NAMED_SIGNATURES
from chainrule.explain.diagnosis.examination import Examination
from chainrule.explain.diagnosis.options import (
    ExampleAxis,
    Options,
    Order,
    PenaltyName,
    Reduction,
    SignatureName,
)
from chainrule.explain.diagnosis.probes import DESIGNS
from chainrule.explain.diagnosis.result import Diagnosis, Mistake
from chainrule.explain.diagnosis.search import Search, supports_two_hidden_layers
from chainrule.explain.diagnosis.verdicts import make_diagnosis
from chainrule.formulas.activations import Activation, resolve_activation
from chainrule.formulas.losses import ColumnLoss, Loss, resolve_loss
from chainrule.utils.validation import validate_integer

MAX_HIDDEN_LAYER_COUNT = 6


def diagnose(
    function: object,
    notation: SignatureName | None = None,
    *,
    activation: str | Activation | None = None,
    loss: str | Loss | None = None,
    output_activation: str | Activation | None = None,
    hidden_layers: int | None = None,
    order: Order | None = None,
    examples: ExampleAxis | None = None,
    reduction: Reduction | None = None,
    penalty: PenaltyName | None = None,
    seed: int = 0,
) -> Diagnosis:
    """Run a learner's backpropagation on small networks, and name its mistakes.

    The convention of the code is detected and reported. A mistake is a gradient that is not that
    of the cost, or a departure from a part of the convention that an option names.

    Parameters
    ----------
    function : callable, sequence of callables, object, class or module
        A function or method that computes the gradients, with or without the cost. Its forward
        and cost functions are looked for beside it; a sequence ``(forward, cost, backward)`` names
        them. A network object or class needs attributes such as ``weights`` or ``params``.
    notation : {"theta", "batch", "unrolled"}, optional
        The signature: ``fn(thetas, X, Y, lam)``, ``fn(weights, biases, X, Y, lam)`` or
        ``fn(params, input_size, hidden_size, num_labels, X, y, lam)``.
    activation, loss, output_activation : str or object, optional
        As for `Network`.
    hidden_layers : int, optional
        The only depth to try. By default the code is tried with 1 and 2, or else 3.
    order : {"F", "C"}, optional
        Whether unrolled matrices are column-major or row-major.
    examples : {"rows", "columns", "single"}, optional
        Where X has its examples. "single" is one example in each call.
    reduction : {"mean", "sum"}, optional
        How the cost combines the losses of the examples.
    penalty : {"none", "lambda/m", "lambda"}, optional
        Whether the squared weights, without the biases, are multiplied by λ/m or by λ. Either may
        include a factor ½.
    seed : int, default 0
        Seeds the probes.

    Returns
    -------
    Diagnosis
        The verdict, the mistakes and the convention. Print it for the explanation.
    """
    _validate_choice("notation", notation, NAMED_SIGNATURES)
    _validate_choice("order", order, get_args(Order.__value__))
    _validate_choice("examples", examples, get_args(ExampleAxis.__value__))
    _validate_choice("reduction", reduction, get_args(Reduction.__value__))
    _validate_choice("penalty", penalty, get_args(PenaltyName.__value__))
    resolved_loss = None if loss is None else resolve_loss(loss)
    if isinstance(resolved_loss, ColumnLoss):
        raise ValueError(f"loss must have one target for each output, unlike {loss!r}.")
    options = Options(
        notation,
        None if activation is None else resolve_activation(activation),
        resolved_loss,
        None
        if output_activation is None
        else resolve_activation(output_activation, "output_activation"),
        _validate_depth(hidden_layers, notation),
        order,
        examples,
        reduction,
        penalty,
        validate_integer("seed", seed, 0),
    )
    # Most calls use a layout that the code does not expect, so its prints and warnings are noise.
    with (
        open(os.devnull, "w", encoding="utf-8") as null_file,
        contextlib.redirect_stdout(null_file),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        depths = [1, 2] if hidden_layers is None else [hidden_layers]
        interfaces = list_interfaces(function, notation, depths)
        if not interfaces:
            return _reject_signature(function, notation)
        return _diagnose_interfaces(interfaces, options)


def _validate_choice(parameter_name: str, value: object, choices: Collection[str]) -> None:
    if value is not None and (not isinstance(value, str) or value not in choices):
        hint = " To pass several functions, put them in a tuple." if callable(value) else ""
        raise ValueError(
            f"{parameter_name} must be None or one of {', '.join(map(repr, choices))}, "
            f"not {value!r}.{hint}"
        )


def _validate_depth(hidden_layers: int | None, notation: SignatureName | None) -> int | None:
    if hidden_layers is None:
        return None
    if validate_integer("hidden_layers", hidden_layers, 0) > MAX_HIDDEN_LAYER_COUNT:
        raise ValueError(
            f"hidden_layers must be at most {MAX_HIDDEN_LAYER_COUNT}, not {hidden_layers}."
        )
    if notation == "unrolled" and hidden_layers != 1:
        raise ValueError(f"hidden_layers must be 1 with notation='unrolled', not {hidden_layers}.")
    return int(hidden_layers)


def _reject_signature(function: object, notation: SignatureName | None) -> Diagnosis:
    if notation is None:
        note = (
            "Cannot tell: the arguments are not recognized. They must provide the parameters, the "
            "examples and the targets, under names such as params, W1, X, Y and lam. Bind any "
            "others with functools.partial. If a separate forward function computes some of them, "
            "pass (forward, cost, backward)."
        )
        return Diagnosis("cannot tell", (), (note,))
    cause = f"It cannot be called with the arguments of notation='{notation}'."
    for other_notation in NAMED_SIGNATURES:
        if list_interfaces(function, other_notation, [1]):
            cause += f" It would fit notation='{other_notation}'."
    usage = NAMED_SIGNATURES[notation].usage
    return Diagnosis("wrong", (Mistake("signature", "the arguments", None, cause, usage),))


def _diagnose_interfaces(interfaces: list[Interface], options: Options) -> Diagnosis:
    search = Search(options)
    outcome = search.search_interfaces(interfaces)
    if outcome is None:
        raise ValueError(f"examples={options.examples!r} is not supported with this signature.")
    diagnosis = make_diagnosis(outcome, options)
    if not diagnosis.ok or not isinstance(outcome, Examination):
        return diagnosis

    caller = outcome.observations.caller
    depths = [caller.layout.hidden_layer_count]
    notes = _list_search_notes(search, outcome)
    if supports_two_hidden_layers(caller, options):
        depths.append(2)
        deep_search = Search(options)
        deep_layout = caller.layout._replace(hidden_layer_count=2)
        deep_outcome = deep_search.search_tiers(caller.interface, [[deep_layout]])
        deep_outcome = deep_outcome or deep_search.failure
        assert deep_outcome is not None
        deep_diagnosis = make_diagnosis(deep_outcome, options)
        if not deep_diagnosis.ok:
            note = "With one hidden layer it is right. This shows only with two."
            return replace(deep_diagnosis, notes=(*deep_diagnosis.notes, note))
    elif options.hidden_layer_count is None and caller.layout.container is Container.LIST:
        notes.append(
            f"It runs only with {'one hidden layer' if depths == [1] else 'this depth'}. If it is "
            "meant for any depth, pass another hidden_layers to see where it fails."
        )
    return replace(diagnosis, notes=(_summarize_success(outcome, depths), *diagnosis.notes, *notes))


def _summarize_success(examination: Examination, depths: list[int]) -> str:
    observations = examination.observations
    claim = "Every gradient is the derivative of the cost"
    if not observations.costs:
        claim = "It returns no cost, but every gradient is that of the cost below"
    if examination.penalty and examination.penalty.factor:
        claim += ", with and without λ"
    return (
        f"Correct. {claim}, on {len(DESIGNS) * len(depths)} networks with "
        f"{' or '.join(map(str, depths))} hidden layer{'' if depths == [1] else 's'}."
    )


def _list_search_notes(search: Search, selected: Examination) -> list[str]:
    """Return notes on what failed under the layouts and interfaces that were passed over."""
    notes = []
    observations = selected.observations
    failure = search.failure
    if failure and failure.phase >= Phase.COST:
        cost_step = failure.caller.interface.cost
        if cost_step and not observations.costs:
            cause = failure.error.explain().cause
            notes.append(f"{cost_step.callee.name} could not be used as the cost. {cause}")
    if observations.caller.layout.is_binary:
        for examination in search.examinations:
            if examination.mistakes and not examination.observations.caller.layout.is_binary:
                mistake = examination.mistakes[0]
                notes.append(f"With several outputs, {mistake.quantity} is wrong. {mistake.cause}")
                break
    return notes
