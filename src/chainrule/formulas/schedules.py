"""Schedules: multipliers of a hyperparameter, as functions of the completed fraction of a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from chainrule.formulas.namespace import Array
from chainrule.utils.validation import resolve_option, validate_float_field


class Schedule(ABC):
    """A multiplier that changes during training. Subclass it to add your own."""

    @abstractmethod
    def __call__(self, progress: Array) -> Array:
        """Return the multiplier of each step. ``progress`` is an array of values in [0, 1]."""


@dataclass(frozen=True)
class Constant(Schedule):
    """A multiplier of 1 at every step."""

    def __call__(self, progress: Array) -> Array:
        return 1.0


@dataclass(frozen=True)
class Linear(Schedule):
    """Linear warmup from 0 until ``warmup``, then 1 until ``hold``, then linear decay to 0."""

    warmup: float = 0.0
    hold: float = 0.0

    def __post_init__(self) -> None:
        validate_float_field(self, "warmup", at_least=0, below=1)
        validate_float_field(self, "hold", at_least=0, below=1)

    def _compute_decay(self, fraction: Array) -> Array:
        return 1 - fraction

    def __call__(self, progress: Array) -> Array:
        decay_start = max(self.warmup, self.hold)
        factor = self._compute_decay(np.clip((progress - decay_start) / (1 - decay_start), 0, 1))
        return factor * np.minimum(progress / self.warmup, 1) if self.warmup else factor


@dataclass(frozen=True)
class Cosine(Linear):
    """The warmup and hold of `Linear`, then cosine decay to 0."""

    def _compute_decay(self, fraction: Array) -> Array:
        return 0.5 + 0.5 * np.cos(np.pi * fraction)


@dataclass(frozen=True)
class Exponential(Schedule):
    """Exponential decay from 1 to ``final``."""

    final: float = 0.01

    def __post_init__(self) -> None:
        validate_float_field(self, "final", above=0)

    def __call__(self, progress: Array) -> Array:
        return self.final**progress


@dataclass(frozen=True)
class Steps(Schedule):
    """Step decay: a multiplication by ``factor`` after each fraction ``every`` of the run."""

    every: float = 1 / 3
    factor: float = 0.1

    def __post_init__(self) -> None:
        validate_float_field(self, "every", above=0)
        validate_float_field(self, "factor", above=0)

    def __call__(self, progress: Array) -> Array:
        return self.factor ** (progress // self.every)


SCHEDULES: dict[str, type[Schedule]] = {
    "constant": Constant,
    "linear": Linear,
    "cosine": Cosine,
    "exponential": Exponential,
    "steps": Steps,
}


def resolve_schedule(choice: str | Schedule) -> Schedule:
    """Return the schedule for a name or an instance."""
    return resolve_option(choice, Schedule, SCHEDULES, "schedule")
