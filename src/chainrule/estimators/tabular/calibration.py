"""Affine corrections of the raw outputs: calibrated probabilities, and unbiased means."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chainrule.engines.model import Model
from chainrule.formulas.losses import Loss
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.utils.array_types import FloatArray

MAX_CALIBRATION_LOGITS = 200_000
MIN_CALIBRATION_ROWS = 1000
# Precisions of Gaussian priors, comparable to a number of rows.
SCALE_PRIOR_PRECISION = 8.0
SHIFT_PRIOR_PRECISION = 4.0


class AffineCorrection(NamedTuple):
    """The map from raw outputs z to ``scales * z + shifts``. Both have shape (outputs,)."""

    scales: FloatArray
    shifts: FloatArray

    def apply_to_outputs(self, outputs: FloatArray) -> FloatArray:
        """Return corrected raw ``outputs``, of shape (rows, outputs)."""
        return np.asarray(outputs * self.scales + self.shifts, outputs.dtype)

    def apply_to_members(self, members: Sequence[Model]) -> None:
        """Fold the map into the last layer of members whose weights sum to 1."""
        for member in members:
            output_layer = member.layer_parameters[-1]
            output_layer["W"][:] = output_layer["W"] * self.scales
            output_layer["b"][:] = output_layer["b"] * self.scales + self.shifts


def fit_temperature(
    logits: FloatArray, targets: FloatArray, sample_weights: FloatArray | None, loss: Loss
) -> AffineCorrection:
    """Return one scale, and a shift for each class, that minimize the cross-entropy ``loss``.

    Priors draw the scale toward 1 and the shifts toward 0. ``targets`` are class indices of shape
    (rows,), or indicators of shape (rows, labels).
    """
    from scipy.optimize import minimize  # slow to import, and prediction does not need it

    class_count = logits.shape[1]
    stride = 1 + len(logits) // max(MAX_CALIBRATION_LOGITS // class_count, MIN_CALIBRATION_ROWS)
    logits = logits[::stride].astype(np.float64)
    targets = targets[::stride]
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(class_count)
    targets = targets.astype(np.float64)
    weights = np.ones(len(logits)) if sample_weights is None else sample_weights[::stride]
    weights = weights / weights.mean()
    # Scaling about the mean preserves the class frequencies, which decouples scale and shifts.
    mean_logits = np.average(logits, axis=0, weights=weights)
    logits -= mean_logits
    xp = NumpyNamespace(logits.dtype)

    def compute_cost_and_gradient(parameters: FloatArray) -> tuple[float, FloatArray]:
        scale = parameters[0]
        shifts = parameters[1:]
        z = scale * logits + mean_logits + shifts
        delta = loss.gradient(xp, z, targets) * weights[:, None]
        penalty = SCALE_PRIOR_PRECISION * (scale - 1) ** 2 + SHIFT_PRIOR_PRECISION * shifts @ shifts
        cost = loss.value(xp, z, targets).sum(axis=1) @ weights + penalty / 2
        scale_gradient = (delta * logits).sum() + SCALE_PRIOR_PRECISION * (scale - 1)
        shift_gradients = delta.sum(axis=0) + SHIFT_PRIOR_PRECISION * shifts
        return cost, np.append(scale_gradient, shift_gradients)

    with np.errstate(over="ignore"):  # a saturated sigmoid
        solution = minimize(
            compute_cost_and_gradient,
            np.append(1.0, np.zeros(class_count)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(0.01, 4.0)] + [(-math.inf, math.inf)] * class_count,
            tol=1e-7,
        ).x
    scale = solution[0]
    return AffineCorrection(np.full(class_count, scale), solution[1:] + mean_logits * (1 - scale))
