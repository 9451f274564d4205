"""One call of ``fit`` or ``partial_fit``, as a run of the epoch loop or of L-BFGS."""

import os
from collections.abc import Sequence

from chainrule.estimators.mlp.monitor import Monitor
from chainrule.estimators.mlp.parameters import MLPParameters, ResolvedParameters
from chainrule.formulas.optimizers import Optimizer
from chainrule.network.fitting import resolve_precision
from chainrule.network.network import Network
from chainrule.training.config import TrainingConfig
from chainrule.training.lbfgs import LBFGS, run_lbfgs
from chainrule.training.loop import Callback, run_epochs
from chainrule.training.sources.base import ExampleSource
from chainrule.training.trainer import Trainer

_SCIPY_DEFAULT_FTOL = 2.220446049250313e-09  # which scikit-learn does not change
_LBFGS_FAILURES = {
    "max_epochs": "it reached max_iter",
    "max_evaluations": "it reached max_fun",
    "line_search_failed": "the line search found no lower loss",
}


def create_training_config(
    network: Network, resolved: ResolvedParameters, alpha: float
) -> TrainingConfig:
    """Return the configuration of a stochastic solver."""
    assert isinstance(resolved.optimizer, Optimizer)
    return TrainingConfig(
        resolved.optimizer,
        resolved.batch_size,
        alpha,
        normalize_per_batch=True,
        schedule=resolved.schedule,
        seed=network.seed,
        precision=resolve_precision(network.precision, network.model),
    )


def run_stochastic_solver(
    trainer: Trainer,
    source: ExampleSource,
    epoch_count: int,
    monitor: Monitor,
    callbacks: Sequence[Callback],
    checkpoint: str | os.PathLike[str] | None,
) -> str | None:
    """Train in mini-batches. Return the message of a ConvergenceWarning, if one is due."""
    monitor.training_state = trainer.state
    trainer.step_range = range(epoch_count * source.count_steps(trainer.config))
    run_epochs(
        trainer,
        source,
        epoch_count,
        monitor.prepend_to(callbacks),
        checkpoint=checkpoint,
        learning_rate_name="learning_rate_init",
    )
    if monitor.has_converged or monitor.progress.n_iter_ < epoch_count:
        return None
    return (
        f"Stochastic Optimizer: Maximum iterations ({epoch_count}) reached and the optimization "
        "hasn't converged yet."
    )


def run_lbfgs_solver(
    network: Network,
    source: ExampleSource,
    method: LBFGS,
    parameters: MLPParameters,
    monitor: Monitor,
    callbacks: Sequence[Callback],
) -> str | None:
    """Train with L-BFGS. Return the message of a ConvergenceWarning, if one is due."""
    model = network.model
    history = run_lbfgs(
        model,
        source,
        parameters.alpha,
        method,
        parameters.max_iter,
        monitor.prepend_to(callbacks),
        cost_tolerance=_SCIPY_DEFAULT_FTOL,
    )
    if not history.cost:
        total_weight = source.total_weight
        cost, _ = source.compute_gradient(model, 1 / total_weight, parameters.alpha / total_weight)
        monitor.record_cost(cost)
    if history.stop_reason not in _LBFGS_FAILURES:
        return None
    return (
        f"lbfgs failed to converge after {len(history.cost)} iteration(s): "
        f"{_LBFGS_FAILURES[history.stop_reason]}. Raise max_iter (now {parameters.max_iter}) or "
        "max_fun, or scale the data."
    )
