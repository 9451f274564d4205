"""The base of sources whose rows are never all in one process's memory."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from chainrule.data.blocks import compute_checksum
from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.sources.base import ExampleSource
from chainrule.training.state import flatten_parameters, split_parameters
from chainrule.training.trainer import Trainer
from chainrule.utils.array_types import FloatArray

type BlockFunction = Callable[[Model, Examples, int], FloatArray]
"""Computes one block's term of a sum, from the model, the block and the block's index."""


def _compute_block_gradient(
    scale: float,
    l2: float,
    noise_seed: int | None,
    model: Model,
    examples: Examples,
    block_index: int,
) -> FloatArray:
    """Return the loss, the penalty and the flat gradient. Only block 0 includes the penalty."""
    noise_key = None
    if noise_seed is not None:
        noise_key = int(np.random.default_rng([noise_seed, block_index]).integers(2**31))
    block_l2 = l2 if block_index == 0 else 0.0
    cost, gradients = model.compute_gradient(examples, scale, block_l2, noise_key=noise_key)
    return np.concatenate([cost, flatten_parameters(gradients)], dtype=np.float64)


def _compute_block_checksum(model: Model, examples: Examples, block_index: int) -> FloatArray:
    return np.array([compute_checksum(examples) * (block_index + 1)], np.uint64)


class OutOfCoreSource(ExampleSource):
    """Rows in blocks. A gradient is a sum over rows, so it is the sum of the blocks' gradients.

    Attributes
    ----------
    epochs_per_pass : int
        The number of epochs that each pass over the rows is divided into.
    shard_count : int
        The number of workers that take steps in parallel.
    """

    epochs_per_pass = 1
    shard_count = 1

    @abstractmethod
    def sum_over_blocks(self, function: BlockFunction, model: Model) -> FloatArray:
        """Return the sum of ``function`` over all blocks, added in a fixed order."""

    @abstractmethod
    def run_mini_batches(self, trainer: Trainer) -> Cost:
        """Train on one epoch in mini-batches, and return their mean cost."""

    def with_shuffling(self, seed: int | None, epochs_per_pass: int = 1) -> Self:
        """Return a source of the same rows with another ``seed`` and ``epochs_per_pass``."""
        source = super().with_shuffling(seed)
        source.epochs_per_pass = epochs_per_pass
        source.row_count = self.row_count // epochs_per_pass
        source.total_weight = self.total_weight * (source.row_count / self.row_count)
        return source

    def compute_checksum(self, model: Model) -> int:
        return int(self.sum_over_blocks(_compute_block_checksum, model)[0])

    def compute_gradient(
        self, model: Model, scale: float, l2: float = 0.0, noise_seed: int | None = None
    ) -> tuple[Cost, list[FloatArray]]:
        total = self.sum_over_blocks(partial(_compute_block_gradient, scale, l2, noise_seed), model)
        with np.errstate(over="ignore"):
            gradient = total[2:].astype(model.dtype)
        return Cost(*total[:2].tolist()), split_parameters(gradient, model)

    def run_epoch(self, trainer: Trainer) -> Cost:
        config = trainer.config
        if config.batch_size < self.row_count or self.epochs_per_pass > 1:
            return self.run_mini_batches(trainer)
        noise_seed = None
        if trainer.model.architecture.has_dropout:
            noise_seed = config.seed * 2**32 + trainer.state.step
        cost, gradients = self.compute_gradient(
            trainer.model, 1 / self.total_weight, config.l2 / self.total_weight, noise_seed
        )
        return Cost(cost.loss, cost.penalty + trainer.apply_gradients(gradients))
