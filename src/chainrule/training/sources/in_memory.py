"""Training rows that are held in memory."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from chainrule.data.blocks import compute_checksum
from chainrule.engines.dispatch import draw_permutation
from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.sources.base import ExampleSource
from chainrule.training.trainer import Block, RowOrder, Trainer
from chainrule.utils.array_types import FloatArray

MAX_QUEUED_SECONDS = 0.5
"""The most work on a device that Ctrl-C discards, besides the current epoch."""


class InMemorySource(ExampleSource):
    """The rows ``row_indices`` of ``examples``, or all of them."""

    def __init__(
        self, examples: Examples, seed: int | None = None, row_indices: RowOrder = None
    ) -> None:
        self.examples = examples
        self.seed = seed
        self.row_indices = row_indices
        self.row_count = examples.row_count if row_indices is None else len(row_indices)
        self.total_weight = sum_sample_weights(examples, row_indices)

    def iterate_blocks(self, epoch_index: int) -> Iterable[Block]:
        """Return the blocks of an epoch. A subclass overrides this to choose other rows."""
        if self.seed is None:
            return [(self.examples, self.row_indices)]
        order = draw_permutation([self.seed, epoch_index], self.row_count)
        return [(self.examples, order if self.row_indices is None else self.row_indices[order])]

    def run_epoch(self, trainer: Trainer) -> Cost:
        return self._run_epoch(trainer, trainer.state.epoch)

    def compute_gradient(
        self, model: Model, scale: float, l2: float = 0.0
    ) -> tuple[Cost, list[FloatArray]]:
        return model.compute_gradient(self.examples, scale, l2, self.row_indices)

    def compute_checksum(self, model: Model) -> int:
        return compute_checksum(self.examples)

    def iterate_epoch_costs(
        self, trainer: Trainer, epoch_count: int, is_observed: bool
    ) -> Iterator[Cost]:
        # Clipping and Muon run on the host, so they wait for the device in every step.
        if is_observed or not trainer.model.uses_torch or trainer.config.needs_whole_gradient:
            return super().iterate_epoch_costs(trainer, epoch_count, is_observed)
        return self._iterate_queued_epoch_costs(trainer, epoch_count)

    def _run_epoch(self, trainer: Trainer, epoch_index: int) -> Cost:
        blocks = self.iterate_blocks(epoch_index)
        return trainer.run_blocks(blocks, self.row_count, self.total_weight)

    def _iterate_queued_epoch_costs(self, trainer: Trainer, epoch_count: int) -> Iterator[Cost]:
        """Queue many epochs on a device, so that the host does not wait for each one's cost."""
        state = trainer.state
        program: Any = trainer.get_program(self.examples.layout, self.row_count)
        remaining_count = epoch_count
        while remaining_count:
            first_step = state.step
            deadline = time.monotonic() + MAX_QUEUED_SECONDS
            try:
                with program.defer_synchronization() as epoch_totals:
                    for offset in range(remaining_count):
                        self._run_epoch(trainer, state.epoch + offset)
                        remaining_count -= 1
                        if time.monotonic() > deadline:
                            break
            except BaseException:
                if not program.completed_row_count:  # the parameters were not copied back
                    state.step = first_step
                raise
            for loss, penalty in epoch_totals:
                yield Cost(loss / self.row_count, penalty / self.row_count)
