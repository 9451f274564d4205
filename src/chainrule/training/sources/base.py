"""The interface between the epoch loop and the training rows."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.checkpointable import Checkpointable
from chainrule.training.config import TrainingConfig
from chainrule.training.trainer import Trainer
from chainrule.utils.array_types import FloatArray


class ExampleSource(Checkpointable, ABC):
    """Validated training rows: in memory, on disk, on a cluster or in a user's batches.

    Attributes
    ----------
    row_count : int
        The number of rows in an epoch.
    total_weight : float
        The sum of their sample weights.
    seed : int or None
        With a seed, each epoch is shuffled differently. None keeps the stored order.
    """

    checkpoint_key = "source"

    row_count: int
    total_weight: float
    seed: int | None = None

    @abstractmethod
    def run_epoch(self, trainer: Trainer) -> Cost:
        """Train on epoch ``trainer.state.epoch``, and return the mean cost of its batches."""

    @abstractmethod
    def compute_gradient(
        self, model: Model, scale: float, l2: float = 0.0
    ) -> tuple[Cost, list[FloatArray]]:
        """Return `Model.compute_gradient` over all rows."""

    @abstractmethod
    def compute_checksum(self, model: Model) -> int:
        """Return a checksum of all values, for a checkpoint's fingerprint."""

    def iterate_epoch_costs(
        self, trainer: Trainer, epoch_count: int, is_observed: bool
    ) -> Iterator[Cost]:
        """Train, and yield the cost of each epoch. The caller advances ``trainer.state.epoch``.

        Unless ``is_observed``, the model may be some epochs ahead of the cost that is yielded.
        """
        for _ in range(epoch_count):
            yield self.run_epoch(trainer)

    def count_steps(self, config: TrainingConfig) -> int:
        """Return the number of batches in an epoch."""
        return config.count_batches(self.row_count)

    def with_shuffling(self, seed: int | None) -> Self:
        """Return a source of the same rows with another ``seed``."""
        source = copy.copy(self)
        source.seed = seed
        return source
