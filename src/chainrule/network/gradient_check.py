"""Verification of hand-derived gradients against central differences of the cost."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chainrule.data.validation import validate_examples
from chainrule.engines.job import InputMatrix, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.network.network import Network
from chainrule.utils.array_types import FloatArray, IndexArray
from chainrule.utils.validation import validate_float, validate_integer

RELATIVE_COST_ROUNDING_ERROR = 20 * float(np.finfo(np.float64).eps)
STEP_REDUCTION = 16


@dataclass(frozen=True)
class TensorCheck:
    """The comparison for one parameter array.

    Attributes
    ----------
    name : str
    indices : ndarray of shape (entries, dimensions)
        The entries that were compared.
    analytic, numeric : ndarray of shape (entries,)
        The derivatives from backpropagation and from central differences.
    kinks : int
        The number of entries that were skipped because the cost is not differentiable there.
    error : float
        The largest difference beyond rounding error, relative to the largest gradient.
    ok : bool
        Whether ``error`` is within the tolerance.
    """

    name: str
    indices: IndexArray
    analytic: FloatArray
    numeric: FloatArray
    kinks: int
    error: float
    ok: bool

    def format_row(self) -> str:
        """Return this array's row of the table that `GradientCheck` prints."""
        differences = abs(self.analytic - self.numeric)
        if not len(differences):
            verdict = "cannot tell"
        elif self.ok:
            verdict = "ok"
        else:
            verdict = f"WRONG at {self.indices[differences.argmax()].tolist()}"
        if self.kinks:
            verdict += f" ({self.kinks} on a kink, left out)"
        return (
            f"{self.name:6}  {len(differences):7}  {abs(self.numeric).max(initial=0):16.1e}  "
            f"{differences.max(initial=0):18.1e}  {verdict}"
        )


@dataclass(frozen=True, repr=False)
class GradientCheck:
    """A `TensorCheck` for each parameter array, by label. Printing it gives a table."""

    tensors: dict[str, TensorCheck]

    @property
    def ok(self) -> bool:
        """Whether every array is within the tolerance."""
        return all(tensor.ok for tensor in self.tensors.values())

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        header = "tensor  entries  largest gradient  largest difference"
        return "\n".join([header, *(tensor.format_row() for tensor in self.tensors.values())])


class _CentralDifference(NamedTuple):
    slope: float
    slope_change: float  # between the left and the right one-sided difference


def _compute_central_difference(
    compute_cost: Callable[[], float], array: FloatArray, flat_index: int, step: float
) -> _CentralDifference:
    center_cost = compute_cost()
    original_value = array.flat[flat_index]
    try:
        array.flat[flat_index] = original_value + step
        right_cost = compute_cost()
        array.flat[flat_index] = original_value - step
        left_cost = compute_cost()
    finally:
        array.flat[flat_index] = original_value
    return _CentralDifference(
        slope=(right_cost - left_cost) / (2 * step),
        slope_change=abs(right_cost + left_cost - 2 * center_cost) / step,
    )


def check_tensor(
    name: str,
    compute_cost: Callable[[], float],
    array: FloatArray,
    gradient: FloatArray,
    flat_indices: Iterable[int],
    step: float = 1e-5,
    tolerance: float = 1e-6,
) -> TensorCheck:
    """Compare ``gradient`` with central differences of ``compute_cost()``.

    The entries of the float64 ``array`` at ``flat_indices`` are perturbed in place, and restored.
    """
    max_gradient = float(abs(gradient).max())
    allowed_error = tolerance * max_gradient
    rounding_error = RELATIVE_COST_ROUNDING_ERROR * max(abs(compute_cost()), 1e-3)
    numeric_slopes = {}
    kink_count = 0
    max_error = 0.0
    for flat_index in flat_indices:
        slope_changes = []
        for attempt in range(3):  # a smaller step may avoid a nearby kink
            trial_step = step / STEP_REDUCTION**attempt
            difference = _compute_central_difference(compute_cost, array, flat_index, trial_step)
            slope_changes.append(difference.slope_change)
            discrepancy = abs(difference.slope - gradient.flat[flat_index])
            error = discrepancy - rounding_error / trial_step
            may_be_kink = error > allowed_error and discrepancy <= difference.slope_change
            if not may_be_kink:
                break
        # Where the cost is smooth, the change of slope shrinks with the step. At a kink it stays.
        if may_be_kink and slope_changes[-1] > slope_changes[0] / STEP_REDUCTION:
            kink_count += 1
        else:
            numeric_slopes[flat_index] = difference.slope
            max_error = float(np.maximum(max_error, error))  # unlike max, this propagates NaN
    compared_indices = np.array(list(numeric_slopes), int)
    numeric = np.array(list(numeric_slopes.values()))
    relative_error = max_error / (max(max_gradient, abs(numeric).max(initial=0)) or 1)
    return TensorCheck(
        name=name,
        indices=np.column_stack(np.unravel_index(compared_indices, array.shape)),
        analytic=gradient.flat[compared_indices],
        numeric=numeric,
        kinks=kink_count,
        error=relative_error,
        ok=relative_error <= tolerance,
    )


def check_gradients(
    network: Network,
    X: InputMatrix,
    Y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    *,
    step: float = 1e-5,
    tolerance: float = 1e-6,
    entries: int | None = 100,
) -> GradientCheck:
    """Compare backpropagation with (C(w + step) - C(w - step)) / (2·step), array by array.

    The check runs on a float64 copy of the network, on its engine, with fixed dropout masks.

    Parameters
    ----------
    network : Network
    X, Y, sample_weight
        As for `Network.cost`.
    step : float
        The perturbation of each entry.
    tolerance : float
        The largest accepted difference, relative to the array's largest gradient.
    entries : int or None
        The maximum number of randomly chosen entries of each array. None checks all.

    Returns
    -------
    GradientCheck
    """
    step = validate_float("step", step, above=0)
    tolerance = validate_float("tolerance", tolerance, above=0)
    max_entry_count = np.inf if entries is None else validate_integer("entries", entries)
    architecture = network.model.architecture
    parameters = [array.astype(np.float64) for array in network.model.parameters]
    model = Model(architecture, parameters, network.model.engine, network.n_threads)
    examples = validate_examples(X, Y, sample_weight, architecture, np.float64)
    m = sum_sample_weights(examples)

    def backpropagate() -> tuple[Cost, list[FloatArray]]:
        noise_key = network.seed % 2**31
        return model.compute_gradient(examples, 1 / m, network.l2 / m, noise_key=noise_key)

    def compute_cost() -> float:
        cost, _ = backpropagate()
        return cost.total

    _, gradients = backpropagate()
    rng = np.random.default_rng(0)
    checks = {}
    for spec, array, gradient in zip(
        architecture.parameter_specs, parameters, gradients, strict=True
    ):
        entry_count = int(min(max_entry_count, array.size))
        flat_indices = np.sort(rng.choice(array.size, entry_count, replace=False))
        checks[spec.label] = check_tensor(
            spec.label, compute_cost, array, gradient, flat_indices, step, tolerance
        )
    return GradientCheck(checks)
