"""The callback that implements scikit-learn's curves, stopping rule and learning-rate rules."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.results import Cost
from chainrule.estimators.mlp.parameters import MLPParameters
from chainrule.estimators.mlp.targets import ExampleEncoder
from chainrule.training.callbacks import ValidationCallback
from chainrule.training.checkpointable import STOPPING_RULE, Checkpointable, StateDict
from chainrule.training.early_stopping import EarlyStopping, improves_by_at_least_tolerance
from chainrule.training.loop import Callback, Epoch
from chainrule.training.state import TrainingState
from chainrule.training.trainer import RowOrder

ADAPTIVE_DIVISOR = 5
MIN_LEARNING_RATE = 1e-6


@dataclass
class FitProgress:
    """The fitted attributes that change in each epoch, under the estimator's names."""

    n_iter_: int = 0
    t_: int = 0
    loss_: float = math.nan
    loss_curve_: list[float] = field(default_factory=list)
    best_loss_: float | None = math.inf
    validation_scores_: Any = None  # a list of floats, or None without validation
    best_validation_score_: Any = None
    _no_improvement_count: int = 0
    _loss_to_beat: float = math.inf  # like best_loss_, but only since the last fit began


class ValidationRows(NamedTuple):
    """The rows ``row_indices`` of ``examples``, and the encoder that scores them."""

    examples: Examples
    row_indices: RowOrder
    encoder: ExampleEncoder


class Monitor(Checkpointable):
    """Update a `FitProgress` after each epoch, and decide when to stop.

    Parameters
    ----------
    parameters : MLPParameters
    learning_rate_rule : {"constant", "invscaling", "adaptive"}
    progress : FitProgress
    publish : callable
        Receives the attributes of ``progress`` whenever they change, before any other callback.
    convert_cost : callable
        Returns the ``loss_`` to report for an epoch's cost.
    row_count : int
        The number of training rows.
    validation : ValidationRows or None
        With ``early_stopping``, their score decides when to stop and which weights to restore.

    Attributes
    ----------
    training_state : TrainingState or None
        The state whose learning rate the rules adapt. A stochastic solver sets it.
    early_stopping : EarlyStopping
    has_converged : bool
    """

    checkpoint_key = "mlp_monitor"

    def __init__(
        self,
        parameters: MLPParameters,
        learning_rate_rule: str,
        progress: FitProgress,
        publish: Callable[[dict[str, Any]], None],
        convert_cost: Callable[[Cost], float],
        row_count: int,
        validation: ValidationRows | None,
    ) -> None:
        self._parameters = parameters
        self._learning_rate_rule = learning_rate_rule
        self.progress = progress
        self._publish = publish
        self._convert_cost = convert_cost
        self._row_count = row_count
        self._validation = validation
        self._validation_callback = None
        self._stops_on_validation = validation is not None and bool(parameters.early_stopping)
        if validation is not None:
            if not sum_sample_weights(validation.examples, validation.row_indices):
                raise ValueError("Every validation row has a weight of zero.")
            self._validation_callback = ValidationCallback(
                validation.examples, validation.row_indices
            )
            progress.validation_scores_ = list(progress.validation_scores_ or ())
            progress.best_validation_score_ = -math.inf
        if self._stops_on_validation:
            progress.best_loss_ = None
        limit = parameters.n_iter_no_change
        self.early_stopping = EarlyStopping(
            None if limit == math.inf else int(limit) + 1,
            parameters.tol,
            improves_by_at_least_tolerance,
            takes_snapshots=self._stops_on_validation,
        )
        self.training_state: TrainingState | None = None
        self.has_converged = False
        self._apply_progress()

    def prepend_to(self, callbacks: Sequence[Callback]) -> list[Callback]:
        """Return all callbacks of the run. Only a user's callback needs the validation loss."""
        if callbacks and self._validation_callback and self._parameters.scoring != "loss":
            return [self, self._validation_callback, *callbacks]
        return [self, *callbacks]

    def record_cost(self, cost: Cost) -> None:
        """Set ``loss_`` for a run that ended before its first iteration."""
        self.progress.loss_ = self._convert_cost(cost)
        self._publish(vars(self.progress))

    def __call__(self, epoch: Epoch) -> bool:
        progress = self.progress
        progress.n_iter_ = epoch.number
        loss = progress.loss_ = self._convert_cost(epoch.cost_terms)
        progress.loss_curve_.append(loss)
        self._print_message(f"Iteration {epoch.number}, loss = {loss:.8f}")
        score = self._record_validation_score(epoch)
        if self._stops_on_validation:
            is_stalled = self.early_stopping.update(epoch, -score)
        else:
            is_stalled = self.early_stopping.update(epoch, loss)
            progress._loss_to_beat = self.early_stopping.best_loss
            previous_best = math.inf if progress.best_loss_ is None else progress.best_loss_
            progress.best_loss_ = min(previous_best, loss)
        state = self.training_state
        if state is not None:
            progress.t_ += self._row_count
            if self._learning_rate_rule == "invscaling":
                state.learning_rate_factor = (progress.t_ + 1) ** -float(self._parameters.power_t)
        if is_stalled and (state is not None or self._stops_on_validation):  # else SciPy decides
            self._handle_stall()
        progress._no_improvement_count = self.early_stopping.stalled_epoch_count
        self._publish(vars(progress))
        return self.has_converged

    def state_dict(self) -> StateDict:
        return {
            "best_parameters": self.early_stopping.best_parameters,
            "converged": self.has_converged,
            "counters": vars(self.progress),
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.early_stopping.best_parameters = state["best_parameters"]
        self.has_converged = state["converged"]
        self.progress = FitProgress(**state["counters"])
        self._apply_progress()

    def get_fingerprint(self) -> dict[str, object]:
        rule: dict[str, object] = {"learning_rate": self._learning_rate_rule}
        for name in "power_t", "tol", "n_iter_no_change", "scoring":
            rule[name] = getattr(self._parameters, name)
        rule["early_stopping"] = self._stops_on_validation
        fingerprint: dict[str, object] = {STOPPING_RULE: rule}
        if self._validation_callback is not None:
            fingerprint |= self._validation_callback.get_fingerprint()
        return fingerprint

    def _apply_progress(self) -> None:
        """Make the stopping rule continue from ``progress``, and publish it."""
        progress = self.progress
        self.early_stopping.stalled_epoch_count = progress._no_improvement_count
        self.early_stopping.best_loss = (
            -progress.best_validation_score_
            if self._stops_on_validation
            else progress._loss_to_beat
        )
        self._publish(vars(progress))

    def _record_validation_score(self, epoch: Epoch) -> float:
        """Return the validation score after adding it to the curve, or NaN without validation."""
        if self._validation is None or self._validation_callback is None:
            return math.nan
        if self._parameters.scoring == "loss":
            self._validation_callback(epoch)
            score = -epoch.history.validation_loss[-1]
        else:
            examples, row_indices, encoder = self._validation
            assert examples.targets is not None
            rows = slice(None) if row_indices is None else row_indices
            weights = None if examples.sample_weights is None else examples.sample_weights[rows]
            outputs = epoch.model.predict(examples.inputs, row_indices)
            score = encoder.compute_score(examples.targets[rows], outputs, weights)
        progress = self.progress
        progress.validation_scores_.append(score)
        progress.best_validation_score_ = max(progress.best_validation_score_, score)
        self._print_message(f"Validation score: {score:f}")
        return score

    def _handle_stall(self) -> None:
        """Stop, or under the adaptive rule reduce the learning rate."""
        parameters = self._parameters
        state = self.training_state
        if self._learning_rate_rule != "adaptive" or state is None:
            self.has_converged = True
            action = "Stopping."
        elif parameters.learning_rate_init * state.learning_rate_factor <= MIN_LEARNING_RATE:
            self.has_converged = True
            action = "Learning rate too small. Stopping."
        else:
            state.learning_rate_factor /= ADAPTIVE_DIVISOR
            self.early_stopping.stalled_epoch_count = 0
            learning_rate = parameters.learning_rate_init * state.learning_rate_factor
            action = f"Setting learning rate to {learning_rate:f}"
        quantity = "Validation score" if self._stops_on_validation else "Training loss"
        self._print_message(
            f"{quantity} did not improve more than tol={parameters.tol:f} for "
            f"{parameters.n_iter_no_change} consecutive epochs. {action}"
        )

    def _print_message(self, message: str) -> None:
        if self._parameters.verbose:
            print(message)
