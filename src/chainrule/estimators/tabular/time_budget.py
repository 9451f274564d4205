"""The time limit, cancellation and progress reporting of one fit."""

import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from chainrule.training.checkpointable import STOPPING_RULE, Checkpointable
from chainrule.training.loop import Epoch
from chainrule.training.progress import ProgressBar
from chainrule.training.trainer import Trainer

type ProgressCallback = Callable[[float], object]
"""Receives the completed fraction of a fit, between 0 and 1."""

_PROGRESS_LOCK = threading.Lock()


@contextmanager
def report_progress(
    progress: ProgressCallback | None, verbose: bool
) -> Iterator[ProgressCallback | None]:
    """Yield the user's ``progress`` callback, extended to draw a bar if ``verbose``."""
    if not verbose:
        yield progress
        return
    with ProgressBar(1.0) as bar:

        def update_bar(fraction: float) -> None:
            bar.update(fraction, "")
            if progress is not None:
                progress(fraction)

        yield update_bar


@dataclass
class TimeBudget:
    """The state that the members of one fit share across threads.

    Attributes
    ----------
    start_time : float
        From ``time.time``, which is comparable between the machines of a cluster.
    limit_seconds : float
    progress : callable or None
    task_count : int
        The number of members to train, which scales the progress.
    is_cancelled : bool
        Set after an error or an interrupt, to stop the members on other threads.
    longest_task_seconds : float
        The longest duration among the finished members.
    """

    start_time: float
    limit_seconds: float = math.inf
    progress: ProgressCallback | None = None
    task_count: int = 1
    is_cancelled: bool = False
    longest_task_seconds: float = 0.0
    _reserved_seconds: float = 0.0
    _task_fractions: dict[Hashable, float] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, object]:
        # A member on another machine cannot call back.
        return vars(self) | {"progress": None}

    @property
    def remaining_seconds(self) -> float:
        if self.is_cancelled:
            return -math.inf
        return self.start_time + self.limit_seconds - self._reserved_seconds - time.time()

    @contextmanager
    def restrict(self, fraction: float) -> Iterator[None]:
        """Reduce `remaining_seconds` to ``fraction`` of its current value, within the block."""
        if math.isfinite(self.remaining_seconds):
            self._reserved_seconds = max(self.remaining_seconds, 0) * (1 - fraction)
        try:
            yield
        finally:
            self._reserved_seconds = 0.0

    def can_start_task(self) -> bool:
        """Return whether time remains for half a member."""
        return self.remaining_seconds > self.longest_task_seconds / 2

    def report_task_progress(self, task_key: Hashable, fraction: float) -> None:
        """Record the completed ``fraction`` of one member, and call `progress`."""
        if self.progress is None or self.is_cancelled:
            return
        with _PROGRESS_LOCK:
            self._task_fractions[task_key] = fraction
            work_fraction = sum(self._task_fractions.values()) / self.task_count
            time_fraction = (time.time() - self.start_time) / self.limit_seconds
            self.progress(min(max(work_fraction, time_fraction), 1.0))

    def finish_task(self, task_key: Hashable, duration_seconds: float) -> None:
        """Record that one member has finished."""
        self.longest_task_seconds = max(self.longest_task_seconds, duration_seconds)
        self.report_task_progress(task_key, 1.0)


class BudgetCallback(Checkpointable):
    """Report the progress of one member, and stop it when the time is up.

    With a ``trainer``, the schedules are compressed to the epochs that fit in the remaining time,
    so that a shortened run still ends with a low learning rate.
    """

    checkpoint_key = "time_budget"

    def __init__(self, budget: TimeBudget, task_key: Hashable, trainer: Trainer | None) -> None:
        self._budget = budget
        self._task_key = task_key
        self._trainer = trainer
        self._step_count = len(trainer.step_range) if trainer else 0
        self._first_epoch_number = 0
        self._first_epoch_end_time = 0.0

    def get_fingerprint(self) -> dict[str, Any]:
        # A run that one limit shortened must not be resumed as the run of another limit.
        return {STOPPING_RULE: self._budget.limit_seconds}

    def __call__(self, epoch: Epoch) -> bool:
        budget = self._budget
        if budget.is_cancelled:
            # Returning True would mark the checkpoint as finished.
            raise CancelledError
        budget.report_task_progress(self._task_key, epoch.number / epoch.total)
        if self._trainer is None:
            return budget.remaining_seconds <= 0
        if not self._first_epoch_number:
            # The first epoch includes compilation, so it does not predict the others' duration.
            self._first_epoch_number = epoch.number
            self._first_epoch_end_time = time.time()
            return budget.remaining_seconds <= 0
        elapsed_seconds = time.time() - self._first_epoch_end_time
        epoch_seconds = elapsed_seconds / (epoch.number - self._first_epoch_number) + 1e-9
        affordable_epochs = max(budget.remaining_seconds / epoch_seconds, 0)
        last_epoch_number = int(min(epoch.number + affordable_epochs, epoch.total))
        self._trainer.step_range = range(self._step_count * last_epoch_number // epoch.total)
        return last_epoch_number == epoch.number
