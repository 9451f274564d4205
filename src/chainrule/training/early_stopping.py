"""Early stopping: a snapshot of the best parameters, and a count of epochs without improvement."""

import math
from collections.abc import Callable
from typing import NamedTuple

from chainrule.engines.model import Model
from chainrule.training.checkpointable import STOPPING_RULE, Checkpointable, StateDict
from chainrule.training.loop import Epoch
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import validate_float, validate_integer


class Verdict(NamedTuple):
    """The decision of a criterion about one epoch."""

    takes_snapshot: bool
    resets_counter: bool


type Criterion = Callable[[float, float, float], Verdict]
"""A function of the epoch's loss, the best loss of the earlier epochs, and the tolerance."""


def improves_by_more_than_tolerance(loss: float, best_loss: float, tolerance: float) -> Verdict:
    """Keep the epoch of minimum loss. This is the criterion of `Network`."""
    return Verdict(loss < best_loss, loss < best_loss - tolerance)


def improves_by_at_least_tolerance(loss: float, best_loss: float, tolerance: float) -> Verdict:
    """Keep the epoch of minimum loss, with scikit-learn's inclusive comparison."""
    return Verdict(loss < best_loss, loss <= best_loss - tolerance)


def is_within_relative_tolerance(loss: float, best_loss: float, tolerance: float) -> Verdict:
    """Keep the latest epoch whose loss is near the minimum, as suits a member of an ensemble."""
    is_near_minimum = loss <= min(loss, best_loss) * (1 + tolerance)
    return Verdict(is_near_minimum, is_near_minimum)


class EarlyStopping(Checkpointable):
    """A callback that monitors the validation loss or, without one, the cost.

    Parameters
    ----------
    patience : int or None
        Stop after this many consecutive epochs without improvement. None never stops.
    tolerance : float
        Passed to ``criterion``.
    criterion : callable
    takes_snapshots : bool
        False only counts, and makes `restore` do nothing.
    """

    checkpoint_key = "early_stopping"

    def __init__(
        self,
        patience: int | None = None,
        tolerance: float = 0.0,
        criterion: Criterion = improves_by_more_than_tolerance,
        *,
        takes_snapshots: bool = True,
    ) -> None:
        self.patience = math.inf if patience is None else validate_integer("patience", patience)
        self.tolerance = validate_float("tolerance", tolerance, at_least=0)
        self._criterion = criterion
        self._takes_snapshots = takes_snapshots
        self.best_loss = math.inf
        self.stalled_epoch_count = 0
        self.best_parameters: list[FloatArray] | None = None

    def __call__(self, epoch: Epoch) -> bool:
        loss = epoch.cost if epoch.validation_loss is None else epoch.validation_loss
        should_stop = self.update(epoch, loss)
        if should_stop:
            epoch.history.stop_reason = "early_stopping"
        return should_stop

    def update(self, epoch: Epoch, loss: float) -> bool:
        """Record the ``loss`` of ``epoch``, and return whether ``patience`` is reached."""
        verdict = self._criterion(loss, self.best_loss, self.tolerance)
        self.best_loss = min(self.best_loss, loss)
        self.stalled_epoch_count = 0 if verdict.resets_counter else self.stalled_epoch_count + 1
        if verdict.takes_snapshot and self._takes_snapshots:
            epoch.history.best_epoch = epoch.number
            self.best_parameters = [array.copy() for array in epoch.model.parameters]
        return self.stalled_epoch_count >= self.patience

    def restore(self, model: Model) -> None:
        """Assign the snapshot, if there is one, to the parameters of ``model``."""
        if self.best_parameters is not None:
            model.assign_parameters(self.best_parameters)

    def state_dict(self) -> StateDict:
        return {
            "best_loss": self.best_loss,
            "stalled_epoch_count": self.stalled_epoch_count,
            "best_parameters": self.best_parameters,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.best_loss = state["best_loss"]
        self.stalled_epoch_count = state["stalled_epoch_count"]
        self.best_parameters = state["best_parameters"]

    def get_fingerprint(self) -> dict[str, object]:
        return {STOPPING_RULE: {"patience": self.patience, "tolerance": self.tolerance}}
