"""Full-batch training with SciPy's L-BFGS."""

import functools
import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.loop import (
    Callback,
    DivergenceError,
    Epoch,
    History,
    StopReason,
    record_epoch,
)
from chainrule.training.sources.base import ExampleSource
from chainrule.training.state import flatten_parameters, split_parameters
from chainrule.utils.array_types import Float64Array
from chainrule.utils.validation import validate_float_field, validate_integer

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult
    from threadpoolctl import ThreadpoolController

_CONVERGED_STATUS = 0
_LIMIT_REACHED_STATUS = 1
_FALLBACK_COST = 1e10


@dataclass(frozen=True)
class LBFGS:
    """The L-BFGS optimizer, which uses all rows in every iteration.

    Parameters
    ----------
    tolerance : float
        Stop when no component of the gradient exceeds this in magnitude.
    max_evaluations : int
        Stop after this many evaluations of the cost.
    """

    tolerance: float = 1e-6
    max_evaluations: int = 15000

    def __post_init__(self) -> None:
        validate_float_field(self, "tolerance", at_least=0)
        validate_integer("max_evaluations", self.max_evaluations)


@functools.cache
def _get_thread_pool_controller() -> ThreadpoolController:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager[object]:
    """Return a context in which the BLAS libraries that are already loaded use one thread."""
    limiter: AbstractContextManager[object]
    limiter = _get_thread_pool_controller().limit(limits=1, user_api="blas")
    return limiter


def run_lbfgs(
    model: Model,
    source: ExampleSource,
    l2: float,
    method: LBFGS,
    max_iterations: int,
    callbacks: Sequence[Callback] = (),
    *,
    cost_tolerance: float = 0.0,
) -> History:
    """Minimize the weighted mean loss on ``source`` plus l2/(2m)·ΣW², in place.

    Parameters
    ----------
    model : Model
    source : ExampleSource
        Its total weight is m.
    l2 : float
    method : LBFGS
    max_iterations : int
    callbacks : sequence of callable
        Called after each iteration.
    cost_tolerance : float
        Stop when an iteration reduces the cost by no more than this: SciPy's ``ftol``.

    Raises
    ------
    DivergenceError
        The cost or the gradient at the initial parameters is non-finite.
    """
    from scipy import optimize

    history = History()
    latest_cost = Cost(0, 0)
    initial_point = flatten_parameters(model.parameters).astype(np.float64)
    accepted_point = initial_point

    def evaluate_point(point: Float64Array) -> tuple[float, Float64Array]:
        nonlocal latest_cost
        with np.errstate(over="ignore"):
            model.assign_parameters(split_parameters(point, model))
        total_weight = source.total_weight
        latest_cost, gradients = source.compute_gradient(model, 1 / total_weight, l2 / total_weight)
        gradient = flatten_parameters(gradients).astype(np.float64, copy=False)
        if math.isfinite(latest_cost.total) and np.isfinite(gradient).all():
            return latest_cost.total, gradient
        if np.array_equal(point, initial_point):
            raise DivergenceError(
                "L-BFGS cannot start: the cost or its gradient is non-finite. "
                "Scale the inputs and targets."
            )
        # A trial step overflowed. A high, finite cost makes the line search shorten it.
        first_cost = history.cost[0] if history.cost else _FALLBACK_COST
        return abs(first_cost) * 2 + 1, np.zeros_like(gradient)

    def finish_iteration(point: Float64Array) -> None:
        nonlocal accepted_point
        accepted_point = point
        epoch = Epoch(len(history.cost) + 1, max_iterations, latest_cost, model, history)
        if record_epoch(epoch, callbacks):
            raise StopIteration

    options = {
        "maxiter": max_iterations,
        "maxfun": method.max_evaluations,
        "gtol": method.tolerance,
        "ftol": cost_tolerance,
    }
    try:
        # BLAS threads spin after each of SciPy's small calls, on cores that the gradient needs.
        with limit_blas_threads():
            result = optimize.minimize(
                evaluate_point,
                initial_point,
                method="L-BFGS-B",
                jac=True,
                callback=finish_iteration,
                options=options,
            )
        accepted_point = result.x
    finally:  # the model may hold a trial point of the line search
        model.assign_parameters(split_parameters(accepted_point, model))
    history.stop_reason = history.stop_reason or _get_stop_reason(result, method, max_iterations)
    return history


def _get_stop_reason(result: OptimizeResult, method: LBFGS, max_iterations: int) -> StopReason:
    if result.status == _CONVERGED_STATUS:
        return "tolerance" if np.abs(result.jac).max() <= method.tolerance else "no_progress"
    if result.status == _LIMIT_REACHED_STATUS:
        return "max_epochs" if result.nit >= max_iterations else "max_evaluations"
    return "line_search_failed"
