"""Finite differences of the code's own cost. They decide where no known network fits the code."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.calling.caller import Caller
from chainrule.explain.diagnosis.comparison import LOW_PRECISION_TOLERANCE, MATCH_TOLERANCE
from chainrule.explain.diagnosis.observations import Observations
from chainrule.explain.diagnosis.probes import Probe
from chainrule.utils.array_types import FloatArray

FINE_STEP = 1e-6
COARSE_STEP = 1e-3  # for a cost that is computed in float32
COARSE_TOLERANCE = 0.1  # a coarse step may cross the kink of a ReLU


class Inconsistency(NamedTuple):
    """A layer whose gradient is not the derivative of the cost, or may not be."""

    layer: int
    relative_error: float
    is_certain: bool


def _differentiate_cost(
    caller: Caller, probe: Probe, lam: float, layer: int, direction: FloatArray, step: float
) -> float:
    """Return the central difference of the cost as the Θ of ``layer`` moves in ``direction``."""
    costs = []
    for distance in step, -step:
        thetas = list(probe.thetas)
        thetas[layer - 1] = thetas[layer - 1] + distance * direction
        costs.append(caller(replace(probe, thetas=thetas), lam).cost or 0.0)
    return (costs[0] - costs[1]) / (2 * step)


def compute_numeric_gradient(caller: Caller, probe: Probe, layer: int) -> FloatArray:
    """Return the gradient of the code's cost at λ = 0 for the Θ of ``layer``, entry by entry."""
    theta = probe.thetas[layer - 1]
    directions = np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = [
        _differentiate_cost(caller, probe, 0.0, layer, direction, FINE_STEP)
        for direction in directions
    ]
    return np.reshape(slopes, theta.shape)


def _check_layer(
    caller: Caller, probe: Probe, lam: float, layer: int, gradient: FloatArray
) -> Inconsistency | None:
    """Compare the slope of the cost in a random direction with that of ``gradient``."""
    direction = np.random.default_rng(layer).normal(size=gradient.shape)
    expected_slope = np.vdot(gradient, direction)
    slopes = []
    for step in FINE_STEP, 3 * FINE_STEP, COARSE_STEP:
        slopes.append(_differentiate_cost(caller, probe, lam, layer, direction, step))
        scale = max(float(np.linalg.norm(gradient)), abs(slopes[-1])) or 1
        if abs(slopes[-1] - expected_slope) <= MATCH_TOLERANCE * scale:
            return None
    error = float(min(abs(slope - expected_slope) for slope in slopes) / scale)
    fine_slope, second_fine_slope, coarse_slope = slopes
    # In float32 a fine step changes the cost erratically, or not at all.
    is_precise = abs(fine_slope - second_fine_slope) <= MATCH_TOLERANCE * scale
    is_precise = is_precise and (fine_slope != 0 or coarse_slope == 0)
    tolerance = LOW_PRECISION_TOLERANCE if is_precise else COARSE_TOLERANCE
    return Inconsistency(layer, error, is_certain=error > tolerance)


def find_inconsistency(observations: Observations, *, is_penalized: bool) -> Inconsistency | None:
    """Return the inconsistent layer nearest to the output, at λ > 0 or at λ = 0, or None."""
    outputs = observations.penalized_outputs if is_penalized else observations.outputs
    if is_penalized and not observations.has_penalized_cost:
        return None
    uncertain = None
    for layer in range(len(observations.probes[0].thetas), 0, -1):
        for probe, output in zip(observations.probes, outputs, strict=False):
            lam = probe.lam if is_penalized else 0.0
            gradient = output.gradients[layer - 1]
            inconsistency = _check_layer(observations.caller, probe, lam, layer, gradient)
            if inconsistency and inconsistency.is_certain:
                return inconsistency
            uncertain = uncertain or inconsistency
    return uncertain
