"""Mistakes that an exception or a wrong shape reveals. A probe's sizes all differ for this."""

import re
import sysconfig
import traceback
from pathlib import Path
from types import TracebackType

from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.result import Mistake
from chainrule.explain.notation import Notation

type Shape = tuple[int, ...]

FIXED_SIZES = "fixed_sizes"
"""The kind of an exception that mentions a size far beyond those of the probe."""

_LIBRARY_DIRECTORIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    str(Path(__file__).parents[1]),
)


def list_learner_tracebacks(error: BaseException) -> list[TracebackType]:
    """Return the traceback entries of ``error`` outside libraries, the outermost first."""
    entries = []
    entry = error.__traceback__
    while entry:
        if not entry.tb_frame.f_code.co_filename.startswith(_LIBRARY_DIRECTORIES):
            entries.append(entry)
        entry = entry.tb_next
    return entries


def explain_exception(error: BaseException, probe: Probe, notation: Notation) -> Mistake:
    """Return the failing line with its shapes, and the mistake if those shapes reveal one."""
    message = f"{type(error).__name__}: {error}".strip(": ")
    evidence = "\n".join([*_describe_failing_line(error), probe.describe_sizes()])
    shapes = [
        tuple(map(int, re.findall(r"\d+", shape_text)))
        for shape_text in re.findall(r"\([\d, ]+\)", message)
    ]
    parameter_count = sum(theta.size for theta in probe.thetas)
    if any(size > 2 * parameter_count for shape in shapes for size in shape):
        return Mistake(FIXED_SIZES, "the call", None, f"It raised {message}", "", evidence)
    if "broadcast" in message and len(shapes) >= 2:
        smaller, larger = sorted(shapes[:2], key=sum)
        for layer, theta in enumerate(probe.thetas, 1):
            is_hidden_theta = notation.name == "theta" and layer < len(probe.thetas)
            if is_hidden_theta and _differ_by_bias_unit(smaller, larger, probe, layer):
                return _make_bias_unit_mistake(notation, layer, f"{message}\n{evidence}")
            weights = theta[:, 1:]
            upright_shapes = {theta.shape, weights.shape}
            transposed_shapes = {theta.T.shape, weights.T.shape, theta.T[:, 1:].shape}
            if upright_shapes & {smaller, larger} and transposed_shapes & {smaller, larger}:
                return _make_transposed_mistake(notation, layer, f"{message}\n{evidence}")
    cause = f"It raised {message}"
    if "not aligned" in message or "mismatch in its core dimension" in message:
        cause += ". Check whether a factor of this matrix product needs a .T or the bias unit."
    return Mistake("exception", "the call", None, cause, "", evidence)


def _differ_by_bias_unit(smaller: Shape, larger: Shape, probe: Probe, layer: int) -> bool:
    """Return whether these are the shapes of a δ or Δ of ``layer``, without and with a₀."""
    unit_count, column_count = probe.thetas[layer - 1].shape
    other_sizes = {1, probe.row_count, column_count}
    if set(smaller) - other_sizes != {unit_count}:
        return False
    return set(larger) - other_sizes == {unit_count + 1}


def _describe_failing_line(error: BaseException) -> list[str]:
    entries = list_learner_tracebacks(error)
    if not entries:
        return []
    frame = entries[-1].tb_frame
    (summary,) = traceback.StackSummary.extract([(frame, entries[-1].tb_lineno)])
    lines = [f"In {summary.name}, line {summary.lineno} of {Path(summary.filename).name}:"]
    if not summary.line:
        return lines
    lines.append(f"    {summary.line}")
    for name in dict.fromkeys(re.findall(r"(?<![.\w])[^\W\d]\w*", summary.line)):
        value = frame.f_locals.get(name)
        if getattr(value, "shape", ()):
            lines.append(f"    {name} has shape {tuple(frame.f_locals[name].shape)}")
        elif isinstance(value, list) and value and all(hasattr(item, "shape") for item in value):
            lines.append(f"    {name} has shapes {[tuple(item.shape) for item in value]}")
    return lines


def _make_bias_unit_mistake(notation: Notation, layer: int, evidence: str) -> Mistake:
    name = notation.format_delta(layer)
    cause = (
        f"The bias unit's entry was not dropped from {name}. That unit is the constant 1: no "
        "weight leads into it, so it has no error."
    )
    formula = notation.format_hidden_rule(layer)
    layer_number = notation.get_layer_number(layer)
    return Mistake("bias_not_dropped", name, layer_number, cause, formula, evidence)


def _make_transposed_mistake(notation: Notation, layer: int, evidence: str) -> Mistake:
    cause = (
        f"The gradient is transposed. It must have the shape of {notation.format_weights(layer)}."
    )
    formula = notation.format_sum_rule(layer)
    return Mistake("transposed", notation.format_gradient(layer), layer, cause, formula, evidence)


def explain_weight_shape(
    actual: Shape, expected: Shape, probe: Probe, notation: Notation, layer: int
) -> Mistake:
    """Return the mistake of a weight gradient whose shape is ``actual``, not ``expected``."""
    name = notation.format_gradient(layer)
    evidence = f"{name} has shape {actual}, not {expected}.\n{probe.describe_sizes()}"
    if actual == expected[::-1]:
        return _make_transposed_mistake(notation, layer, evidence)
    cause = "A gradient has the shape of its parameter."
    if notation.name == "theta":
        if actual == (expected[0] + 1, expected[1]):
            return _make_bias_unit_mistake(notation, layer, evidence)
        if actual == (expected[0], expected[1] - 1):
            cause = f"The bias column is missing: {notation.format_a(layer - 1)} needs its a₀ = 1."
    return Mistake("shape", name, layer, cause, notation.format_sum_rule(layer), evidence)


def explain_bias_shape(
    actual: Shape, expected: Shape, probe: Probe, notation: Notation, layer: int
) -> Mistake:
    """Return the mistake of a bias gradient whose shape is ``actual``, not ``expected``."""
    name = notation.format_bias_gradient(layer)
    evidence = f"{name} has shape {actual}, not {expected}.\n{probe.describe_sizes()}"
    cause = "It needs one value for each unit: sum δ over the examples, and over no other axis."
    return Mistake("shape", name, layer, cause, notation.format_bias_rule(layer), evidence)


def explain_vector_shape(actual: Shape, size: int, probe: Probe, notation: Notation) -> Mistake:
    """Return the mistake of an unrolled gradient of shape ``actual`` and ``size`` entries."""
    expected_size = sum(theta.size for theta in probe.thetas)
    evidence = f"The gradient has shape {actual}, not {(expected_size,)}.\n{probe.describe_sizes()}"
    if size - expected_size == probe.thetas[0].shape[1]:
        return _make_bias_unit_mistake(notation, 1, evidence)
    cause = "The unrolled gradient has one value for each parameter, the biases included."
    return Mistake("shape", "the gradient", None, cause, "", evidence)
