"""A trace as plain text."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from chainrule.explain.notation import (
    Notation,
    format_count,
    get_formula_name,
    get_output_function_name,
)
from chainrule.explain.walkthrough.annotations import Annotations, format_raw_value
from chainrule.explain.walkthrough.evaluation import compute_effective_targets, list_parameters
from chainrule.explain.walkthrough.health import compute_delta_norms, list_findings
from chainrule.formulas.losses import Projection
from chainrule.network.trace import Trace
from chainrule.utils.array_types import FloatArray

MAX_EXAMPLE_COUNT = 4  # iterations of the loop that Θ notation prints
MAX_LISTED_INPUTS = 20
LINE_WIDTH = 100
DEFAULT_DECIMALS = 4
MAX_DECIMALS = 8

_PARAMETER_SYMBOLS = {"scale": "γ", "shift": "β"}


def list_activation_names(trace: Trace) -> list[str]:
    """Return the name of each layer's activation, including one that the loss applies."""
    hidden_names = [get_formula_name(layer.activation) for layer in trace.layers[:-1]]
    return [*hidden_names, get_output_function_name(trace.loss, trace.layers[-1].activation)]


def format_trace(
    trace: Trace,
    notation: Notation,
    learning_rate: float,
    input_names: Sequence[str] | None,
    annotations: Annotations,
) -> str:
    """Return each step's equation, shape and values. Large matrices show only their corners."""
    if isinstance(trace.loss, Projection) and notation.name == "batch":
        notation = replace(notation, is_mean=False)
    sizes = " → ".join(map(str, trace.sizes))
    lines = [
        f"Backpropagation of {format_count(len(trace.X), 'row')} through {sizes}",
        f"{', '.join(list_activation_names(trace))}; loss {get_formula_name(trace.loss)}; "
        f"m = {trace.m:g}; λ = {trace.l2:g}",
    ]
    if trace.sample_weight is not None:
        lines.append("Each row's loss and output error are multiplied by its sample weight.")
    lines += _iter_annotation_lines(trace, input_names, annotations)
    with np.errstate(all="ignore"):
        iter_lines = _iter_theta_lines if notation.name == "theta" else _iter_batch_lines
        lines += iter_lines(trace, notation)
        lines += _iter_update_lines(trace, notation, learning_rate)
    lines += _iter_health_lines(trace, notation)
    return "\n".join(lines)


def _iter_annotation_lines(
    trace: Trace, input_names: Sequence[str] | None, annotations: Annotations
) -> Iterator[str]:
    for note in filter(None, [annotations.describe_omitted_penalty(), *annotations.notes]):
        yield textwrap.fill(note, LINE_WIDTH)
    scaled_values: list[tuple[str, str, float]] = []
    if input_names and annotations.raw_inputs:
        inputs = zip(input_names, annotations.raw_inputs[0], trace.X[0], strict=True)
        scaled_values += islice((entry for entry in inputs if entry[1]), MAX_LISTED_INPUTS)
    for name, raw, scaled in [
        ("target", annotations.raw_targets, trace.Y),
        ("prediction", annotations.raw_predictions, trace.layers[-1].A),
    ]:
        if raw is not None:
            pairs = zip(raw[0], scaled[0], strict=True)
            scaled_values += [(name, format_raw_value(value), result) for value, result in pairs]
    if scaled_values:
        yield "\nThe first row, as in the table and as scaled for the network"
        yield from (f"  {name}: {raw} → {scaled:.4f}" for name, raw, scaled in scaled_values)


def _iter_forward_equations(
    trace: Trace, notation: Notation, number: int
) -> Iterator[tuple[str, FloatArray]]:
    """Yield the equations of layer ``number`` up to its A, each with its (rows, units) result."""
    layer = trace.layers[number - 1]
    yield notation.format_forward_rule(number), layer.Z
    activation_input = notation.format_z(number)
    if layer.normalization and layer.Z_hat is not None:
        z_hat = notation.format_value("Ẑ", number)
        centered = (
            f"({activation_input} - μ)" if layer.normalization.is_centered else activation_input
        )
        yield f"{z_hat} = {centered} / σ, over the units of each example", layer.Z_hat
        activation_input = notation.format_value("N", number)
        shift = "" if layer.shift is None else f" + {notation.format_index('β', number)}"
        yield f"{activation_input} = {notation.format_index('γ', number)} * {z_hat}{shift}", layer.N
    result = f"{list_activation_names(trace)[number - 1]}({activation_input})"
    if layer.has_skip_connection:
        skipped = notation.format_a(number - 1) + ("[1:]" if notation.name == "theta" else "")
        result = f"{skipped} + {result}"
    yield result, layer.A


def _iter_backward_equations(
    trace: Trace, notation: Notation, number: int
) -> Iterator[tuple[str, FloatArray]]:
    """Yield the equations that lead to the δ of layer ``number``, each with its result."""
    layer = trace.layers[number - 1]
    if number == len(trace.layers):
        yield notation.format_output_rule(number, trace.loss), layer.delta
        return
    has_skip_path = trace.layers[number].has_skip_connection
    if not (has_skip_path or layer.has_skip_connection or layer.normalization):
        yield notation.format_hidden_rule(number), layer.delta
        return

    def format_upstream(layer_number: int) -> str:
        return f"∂{'loss' if notation.name == 'theta' else 'C'}/∂{notation.format_a(layer_number)}"

    skip_path = f" + {format_upstream(number + 1)}, the skip path" if has_skip_path else ""
    yield f"{format_upstream(number)} = {notation.format_path_sum(number)}{skip_path}", layer.dA
    delta = notation.format_delta(number)
    if not layer.normalization or layer.dZ_hat is None:
        yield f"{delta} = {format_upstream(number)} * g'({notation.format_z(number)})", layer.delta
        return
    slope = f"g'({notation.format_value('N', number)})"
    scale = notation.format_index("γ", number)
    yield f"u = {format_upstream(number)} * {slope} * {scale}", layer.dZ_hat
    z_hat = notation.format_value("Ẑ", number)
    mean_path = " - mean(u)" if layer.normalization.is_centered else ""
    yield f"{delta} = (u{mean_path} - {z_hat} * mean(u * {z_hat})) / σ", layer.delta


def _iter_normalization_gradients(trace: Trace, notation: Notation, number: int) -> Iterator[str]:
    """Yield the gradients of a layer's γ and β, which both notations take from the whole batch."""
    error = f"∂{notation.cost_symbol}/∂{notation.format_value('N', number)}"
    terms = {"scale": f"{error} * {notation.format_value('Ẑ', number)}", "shift": error}
    for name, (_, gradient) in list_parameters(trace.layers[number - 1]).items():
        if name in terms:
            symbol = notation.format_index(_PARAMETER_SYMBOLS[name], number)
            equation = f"∂{notation.cost_symbol}/∂{symbol} = Σ over examples of {terms[name]}"
            yield _format_matrix(equation, gradient)


def _iter_batch_lines(trace: Trace, notation: Notation) -> Iterator[str]:
    numbers = range(1, len(trace.layers) + 1)
    yield "\nForward"
    yield _format_matrix("A[0] = X", trace.X)
    for number in numbers:
        *equations, (result, A) = _iter_forward_equations(trace, notation, number)
        yield from (_format_matrix(equation, values) for equation, values in equations)
        yield _format_matrix(f"A[{number}] = {result}", A)
    yield _format_cost(trace, notation)
    yield "\nBackward"
    yield _format_matrix("Y", compute_effective_targets(trace))
    for number in reversed(numbers):
        for equation, values in _iter_backward_equations(trace, notation, number):
            yield _format_matrix(equation, values)
    yield "\nGradients"
    for number in reversed(numbers):
        yield _format_matrix(notation.format_gradient_rule(number), trace.layers[number - 1].dW)
        yield _format_matrix(notation.format_bias_rule(number), trace.layers[number - 1].db)
        yield from _iter_normalization_gradients(trace, notation, number)


def _iter_theta_lines(trace: Trace, notation: Notation) -> Iterator[str]:
    numbers = range(1, len(trace.layers) + 1)
    for step in islice(trace.examples(), MAX_EXAMPLE_COUNT):
        yield f"\nExample {step.index + 1}"
        yield _format_matrix("a(1) = [1, x]", step.a[1])
        for number in numbers:
            *equations, (result, _) = _iter_forward_equations(trace, notation, number)
            yield from (_format_matrix(text, values[step.index]) for text, values in equations)
            result = result if number == numbers[-1] else f"[1, {result}]"
            yield _format_matrix(f"a({number + 1}) = {result}", step.a[number + 1])
        yield _format_matrix("y", compute_effective_targets(trace)[step.index])
        for number in reversed(numbers):
            for equation, values in _iter_backward_equations(trace, notation, number):
                yield _format_matrix(equation, trace.m * values[step.index])
        for number in reversed(numbers):
            yield _format_matrix(notation.format_sum_rule(number), step.Delta[number])
    if (omitted_count := len(trace.X) - MAX_EXAMPLE_COUNT) > 0:
        yield f"\n... and so on for {format_count(omitted_count, 'more example')}."
    yield _format_cost(trace, notation)
    yield "\nGradients (the bias column gets no λ term)"
    gradients = trace.theta_gradients
    for number in reversed(numbers):
        yield _format_matrix(notation.format_gradient_rule(number), gradients[number - 1])
        yield from _iter_normalization_gradients(trace, notation, number)


def _iter_update_lines(trace: Trace, notation: Notation, learning_rate: float) -> Iterator[str]:
    yield f"\nUpdate, with η = {learning_rate:g}"
    thetas = list(zip(trace.thetas, trace.theta_gradients, strict=True))
    for number, layer in enumerate(trace.layers, 1):
        parameters = list_parameters(layer)
        if notation.name == "theta":
            del parameters["W"], parameters["b"]
            equation = f"Θ({number}) -= η·D({number})"
            yield _format_update(equation, *thetas[number - 1], learning_rate)
        for name, (values, gradient) in parameters.items():
            symbol = notation.format_index(_PARAMETER_SYMBOLS.get(name, name), number)
            equation = f"{symbol} -= η·∂{notation.cost_symbol}/∂{symbol}"
            yield _format_update(equation, values, gradient, learning_rate)


def _format_update(
    equation: str, values: FloatArray, gradient: FloatArray, learning_rate: float
) -> str:
    """Format updated parameters, with enough decimals for two digits of the largest change."""
    step = learning_rate * gradient
    largest_step = float(abs(step).max())
    decimals = DEFAULT_DECIMALS
    if 0 < largest_step < math.inf:
        decimals = min(max(decimals, 1 - math.floor(math.log10(largest_step))), MAX_DECIMALS)
    return _format_matrix(equation, values - step, decimals)


def _iter_health_lines(trace: Trace, notation: Notation) -> Iterator[str]:
    norms = [
        f"{notation.format_delta(number)} {norm:.3g}"
        for number, norm in enumerate(compute_delta_norms(trace), 1)
    ]
    paragraphs = [f"Length of one example's δ: {', '.join(norms)}"]
    paragraphs += [f"{kind.capitalize()}. {text}" for kind, text in list_findings(trace, notation)]
    yield "\nHealth"
    for paragraph in paragraphs:
        yield textwrap.indent(textwrap.fill(paragraph, LINE_WIDTH - 2), "  ")


def _format_cost(trace: Trace, notation: Notation) -> str:
    terms = f"{trace.cost - trace.penalty:.6g} + {trace.penalty:.6g}"
    return f"\nCost\n  {notation.format_cost_rule()}\n    = {terms} = {trace.cost:.6g}"


def _format_matrix(equation: str, values: FloatArray, decimals: int = DEFAULT_DECIMALS) -> str:
    largest = abs(values).max()
    is_fixed_point = 0.01 <= largest < 1000 or not largest
    number_format = f"{{: .{decimals}f}}" if is_fixed_point else "{: .3e}"
    body = np.array2string(
        values + 0.0,  # turns -0 into 0
        LINE_WIDTH - 4,
        threshold=64 if max(values.shape) <= 10 else 0,
        edgeitems=3,
        formatter={"float_kind": number_format.format},
    )
    return f"  {equation}   shape {values.shape}\n{textwrap.indent(body, '    ')}"
