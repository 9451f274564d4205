"""What a trace shows about whether the network can learn."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.explain.notation import Notation, format_count
from chainrule.formulas.activations import LeakyReLU, ReLU
from chainrule.formulas.namespace import Namespace, NumpyNamespace
from chainrule.network.trace import LayerTrace, Trace
from chainrule.utils.array_types import FloatArray

type Inactivity = Literal["dead", "off", "saturated"]

DELTA_RATIO_THRESHOLD = 100  # δ vanishes or explodes if it differs from the output's by this factor
SATURATED_SLOPE = 0.04  # of the steepest slope; a sigmoid's a is then below 0.01 or above 0.99
SATURATED_ROW_FRACTION = 0.9
MIN_ROW_COUNT = 4  # fewer rows say nothing about whether a unit is dead or saturated
MAX_LISTED_UNITS = 5


class Finding(NamedTuple):
    """A symptom, as a keyword and a sentence."""

    kind: str
    text: str


def compute_delta_norms(trace: Trace) -> FloatArray:
    """Return, for each layer, the root mean square over the rows of the norm of one row's δ."""
    with np.errstate(all="ignore"):
        squares = [np.square(layer.delta, dtype=np.float64).sum() for layer in trace.layers]
        return np.asarray(trace.m * np.sqrt(np.array(squares) / len(trace.X)))


def find_inactive_units(layer: LayerTrace) -> tuple[Inactivity, NDArray[np.bool_]]:
    """Return the term for this layer's units that block δ, and a mask of those units."""
    slopes = abs(layer.slope)
    row_count, unit_count = slopes.shape
    activation = layer.activation
    if isinstance(activation, ReLU | LeakyReLU):
        return "dead" if row_count >= MIN_ROW_COUNT else "off", np.asarray(~slopes.any(axis=0))
    if row_count < MIN_ROW_COUNT:
        return "saturated", np.zeros(unit_count, bool)
    xp: Namespace = NumpyNamespace(slopes.dtype)
    # A learned activation differs from unit to unit, so each unit gets the grid.
    z = np.tile(np.linspace(-2, 2, 17, dtype=slopes.dtype)[:, None], unit_count)
    grid_slopes = np.broadcast_to(activation.slope(xp, z, activation.value(xp, z)), z.shape)
    is_flat = slopes < SATURATED_SLOPE * abs(grid_slopes).max(axis=0)
    return "saturated", np.asarray(is_flat.mean(axis=0) >= SATURATED_ROW_FRACTION)


def list_findings(trace: Trace, notation: Notation) -> list[Finding]:
    """Return any overflow, vanishing or exploding δ, and dead, saturated or identical units."""
    for number, layer in enumerate(trace.layers, 1):
        if not np.isfinite(layer.Z).all():
            text = f"{notation.format_z(number)} has NaN or infinity, and so has all that follows."
            return [Finding("overflow", text)]
    findings = _list_delta_findings(compute_delta_norms(trace), notation)
    for number, layer in enumerate(trace.layers, 1):
        inactivity, is_inactive = find_inactive_units(layer)
        if is_inactive.any():
            units = f"{_describe_units(is_inactive)} of layer {notation.get_layer_number(number)}"
            reason = _explain_inactivity(inactivity, len(trace.X))
            findings.append(Finding(inactivity, f"{units}: {reason}"))
    for number, layer in enumerate(trace.layers[:-1], 1):
        are_identical = (layer.Z[:, :1] == layer.Z).all() and (layer.dA[:, :1] == layer.dA).all()
        if are_identical and len(layer.b) > 1:
            text = (
                f"All units of layer {notation.get_layer_number(number)} have the same z and get "
                "the same δ, so they will stay identical. Start from random weights."
            )
            findings.append(Finding("identical", text))
    return findings


def _list_delta_findings(norms: FloatArray, notation: Notation) -> list[Finding]:
    if not norms[-1]:
        return []
    ratios = np.nan_to_num(norms / norms[-1], nan=np.inf, posinf=np.inf)
    output_delta = notation.format_delta(len(norms))
    findings = []
    if ratios.min() < 1 / DELTA_RATIO_THRESHOLD:
        comparison = "zero"
        if ratios.min():
            comparison = f"{_format_ratio(1 / ratios.min())} times smaller than {output_delta}"
        text = (
            f"{notation.format_delta(int(ratios.argmin()) + 1)} is {comparison}, so that layer "
            "hardly learns. Each layer multiplies δ by its weights and by g', and here those "
            "factors are small."
        )
        findings.append(Finding("vanishing", text))
    if ratios.max() > DELTA_RATIO_THRESHOLD:
        text = (
            f"{notation.format_delta(int(ratios.argmax()) + 1)} is {_format_ratio(ratios.max())} "
            f"times larger than {output_delta}, so no one learning rate suits both layers. Start "
            "from smaller weights, or clip the gradient."
        )
        findings.append(Finding("exploding", text))
    return findings


def _format_ratio(ratio: float) -> str:
    """Return ``ratio`` to two significant digits."""
    return f"{float(f'{ratio:.2g}'):,.0f}" if ratio < 1e9 else f"{ratio:.1e}"


def _describe_units(mask: NDArray[np.bool_]) -> str:
    numbers = np.flatnonzero(mask) + 1
    if len(numbers) > MAX_LISTED_UNITS:
        return f"{len(numbers):,} of the {len(mask):,} units"
    return f"{'Units' if len(numbers) > 1 else 'Unit'} {', '.join(map(str, numbers))}"


def _explain_inactivity(inactivity: Inactivity, row_count: int) -> str:
    rows = format_count(row_count, "row")
    if inactivity == "saturated":
        return f"on the {rows}, z lies where g is flat, so little δ gets through."
    if inactivity == "dead":
        return f"z ≤ 0 on all {rows}, so g' = 0 and no δ reaches the incoming weights."
    return (
        f"z ≤ 0 on the {rows} traced, so no δ gets through. That is usual: a unit is dead only if "
        "it is off for all of the data."
    )
