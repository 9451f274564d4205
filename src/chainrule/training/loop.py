"""The epoch loop, and what it passes to its callbacks."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.checkpointable import Checkpointable, StateDict
from chainrule.training.sources.base import ExampleSource
from chainrule.training.trainer import Trainer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type StopReason = Literal[
    "max_epochs",
    "early_stopping",
    "callback",
    "tolerance",
    "max_evaluations",
    "no_progress",
    "line_search_failed",
]


class DivergenceError(ValueError):
    """Training produced NaN or infinity. The model is as it was before the call."""


@dataclass
class History(Checkpointable):
    """The curves of one run, with an entry for each epoch, or for each L-BFGS iteration.

    Attributes
    ----------
    cost : list of float
        The mean, over the epoch's batches, of the loss plus the penalty.
    validation_loss : list of float
        The loss on the validation rows, if there are any.
    best_epoch : int or None
        With early stopping, the epoch whose weights were restored, counted from 1.
    metrics, validation_metrics : dict of str to list of float
        Each requested metric, on the training rows and on the validation rows.
    stop_reason : str or None
        Why the run ended: ``"max_epochs"``, ``"early_stopping"`` or ``"callback"``. L-BFGS adds
        ``"tolerance"`` (no gradient exceeds it), ``"max_evaluations"``, ``"no_progress"`` (the
        cost no longer decreases) and ``"line_search_failed"``. None during the run.
    """

    cost: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    best_epoch: int | None = None
    metrics: dict[str, list[float]] = field(default_factory=dict)
    validation_metrics: dict[str, list[float]] = field(default_factory=dict)
    stop_reason: StopReason | None = None

    checkpoint_key = "history"

    def __setstate__(self, state: StateDict) -> None:
        vars(self).update(vars(History()) | state)  # an older pickle lacks the newer fields

    def state_dict(self) -> StateDict:
        return dict(vars(self))

    def load_state_dict(self, state: StateDict) -> None:
        vars(self).update(state)

    def plot(self) -> Figure:
        """Plot the cost and the validation loss, and each metric, against the epoch.

        Returns
        -------
        matplotlib.figure.Figure
            A pyplot figure: a notebook displays it, and ``pyplot.show()`` opens it.
        """
        from chainrule.training.plotting import plot_curves  # Matplotlib is slow to import

        panels = {"cost": {"training cost": self.cost, "validation loss": self.validation_loss}}
        for name in self.metrics | self.validation_metrics:
            panels[name] = {
                "training": self.metrics.get(name, []),
                "validation": self.validation_metrics.get(name, []),
            }
        return plot_curves(panels, self.best_epoch)


@dataclass
class Epoch:
    """The argument of a callback: the state of the run after one epoch.

    Attributes
    ----------
    number : int
        The epoch, counted from 1 in each call of ``fit``.
    total : int
        The maximum number of epochs.
    cost_terms : Cost
        The loss and the penalty, whose sum is `cost`.
    model : Model
        The model to evaluate.
    history : History
        The curves so far, this epoch included.
    validation_loss : float or None
    """

    number: int
    total: int
    cost_terms: Cost
    model: Model
    history: History
    validation_loss: float | None = None

    @property
    def cost(self) -> float:
        """The mean, over the epoch's batches, of the loss plus the penalty."""
        return self.cost_terms.total


Callback = Callable[[Epoch], object]
"""A function that is called after each epoch. Returning True stops training."""


class PassiveCallback:
    """The base of callbacks that neither read the model nor stop the run.

    If all callbacks are passive, a GPU may run several epochs before they are called.
    """


def notify_callbacks(epoch: Epoch, callbacks: Iterable[Callback]) -> bool:
    """Call every callback with ``epoch``, and return whether one of them requests a stop."""
    should_stop = False
    for callback in callbacks:
        result = callback(epoch)
        # Only True counts: ``lambda epoch: file.write(...)`` returns a nonzero number.
        if result is True or result is np.True_:
            should_stop = True
    return should_stop


def record_epoch(epoch: Epoch, callbacks: Iterable[Callback]) -> bool:
    """Add ``epoch`` to its history, call the callbacks, and return whether to stop."""
    history = epoch.history
    history.cost.append(epoch.cost)
    should_stop = notify_callbacks(epoch, callbacks)
    if should_stop and history.stop_reason is None:
        history.stop_reason = "callback"
    return should_stop


class TrainerSnapshot:
    """A copy of a trainer's parameters and state, which undoes a run that diverges."""

    def __init__(self, trainer: Trainer) -> None:
        state = trainer.state
        self._trainer = trainer
        self._parameters = [array.copy() for array in trainer.model.parameters]
        self._state = state.state_dict()
        self._state["optimizer_state"] = state.optimizer_state.copy() if state.step else 0

    def restore(self) -> None:
        """Put the copied values back."""
        self._trainer.model.assign_parameters(self._parameters)
        self._trainer.state.load_state_dict(self._state)


def run_epochs(
    trainer: Trainer,
    source: ExampleSource,
    epoch_count: int,
    callbacks: Sequence[Callback] = (),
    *,
    checkpoint: str | os.PathLike[str] | None = None,
    learning_rate_name: str = "learning_rate",
) -> History:
    """Train for up to ``epoch_count`` passes over ``source``.

    Parameters
    ----------
    trainer : Trainer
    source : ExampleSource
    epoch_count : int
    callbacks : sequence of callable
        Called in order after each epoch.
    checkpoint : path-like, optional
        A file that saves the progress. If it exists, the run resumes from it.
    learning_rate_name : str
        The caller's name for the learning rate, for the error message.

    Raises
    ------
    DivergenceError
        The cost or a parameter became non-finite. The model and the state are restored.
    """
    history = History()
    snapshot = TrainerSnapshot(trainer)
    checkpoint_file = None
    if checkpoint is not None:
        from chainrule.training.checkpoint import Checkpoint  # safetensors is rarely needed

        participants = [history, *callbacks]
        checkpoint_file = Checkpoint(checkpoint, trainer, source, epoch_count, participants)
        if checkpoint_file.resume():
            if history.stop_reason is None:  # format 1 did not store it
                history.stop_reason = "early_stopping" if history.best_epoch else "callback"
            return history
    is_observed = checkpoint is not None or not all(
        isinstance(callback, PassiveCallback) for callback in callbacks
    )
    completed_count = len(history.cost)
    costs = source.iterate_epoch_costs(trainer, epoch_count - completed_count, is_observed)
    for number, cost in enumerate(costs, completed_count + 1):
        state = trainer.state
        state.epoch += 1
        if not math.isfinite(cost.total):
            learning_rate = trainer.config.optimizer.learning_rate * state.learning_rate_factor
            snapshot.restore()
            raise DivergenceError(
                f"Training diverged in epoch {number}: the cost or the weights became non-finite. "
                f"Lower {learning_rate_name} (now {learning_rate:g}), or scale the inputs and "
                "targets."
            )
        epoch = Epoch(number, epoch_count, cost, trainer.get_evaluation_model(), history)
        should_stop = record_epoch(epoch, callbacks)
        if checkpoint_file is not None:
            checkpoint_file.save(is_stopped=should_stop, force=number == epoch_count)
        if should_stop:
            return history
    history.stop_reason = "max_epochs"
    return history
