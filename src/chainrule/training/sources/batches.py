"""Training on batches that the user's iterable yields, such as a PyTorch DataLoader."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from chainrule.data.errors import prefix_errors
from chainrule.data.out_of_core.partition import EncodeFunction, encode_subset
from chainrule.data.validation import ZERO_WEIGHT_MESSAGE
from chainrule.engines.job import Examples, sum_sample_weights, to_host_array
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.config import TrainingConfig
from chainrule.training.sources.out_of_core import BlockFunction, OutOfCoreSource
from chainrule.training.trainer import Trainer
from chainrule.utils.array_types import FloatArray

_NO_BATCHES_MESSAGE = (
    "X yielded no batches. It must yield (X, Y) or (X, Y, sample_weight) each time it is iterated."
)


class _EpochTotals(NamedTuple):
    batch_count: int
    row_count: int
    total_weight: float


class BatchSource(OutOfCoreSource):
    """A re-iterable of ``(X, Y)`` or ``(X, Y, sample_weight)``. Each item makes one update.

    Counting the rows takes an extra pass, which is made only for an L2 penalty, sample weights,
    or a schedule over an iterable without a length.
    """

    def __init__(self, batches: Iterable[Any], encode: EncodeFunction) -> None:
        if isinstance(batches, Iterator):
            raise ValueError(
                "X is an iterator, which is exhausted after one pass. Pass a list, a DataLoader or "
                "another object that can be iterated repeatedly, or call train_batch in a loop."
            )
        self._batches = batches
        self._encode = encode
        self._is_weighted = next(self._iterate_examples()).sample_weights is not None

    @cached_property
    def row_count(self) -> int:  # type: ignore[override]
        return self._totals.row_count

    @cached_property
    def total_weight(self) -> float:  # type: ignore[override]
        return self._totals.total_weight

    def count_steps(self, config: TrainingConfig) -> int:
        with suppress(TypeError):
            return len(self._batches)  # type: ignore[arg-type]
        return self._totals.batch_count if config.has_schedule else 1  # only schedules use it

    def with_shuffling(self, seed: int | None, epochs_per_pass: int = 1) -> Self:
        return self  # the iterable determines the order

    def compute_checksum(self, model: Model) -> int:
        raise ValueError(
            "checkpoint cannot be used with an iterable of batches, whose order cannot be restored."
        )

    def sum_over_blocks(self, function: BlockFunction, model: Model) -> FloatArray:
        blocks = enumerate(self._iterate_examples())
        return reduce(np.add, (function(model, examples, index) for index, examples in blocks))

    def run_epoch(self, trainer: Trainer) -> Cost:
        return self.run_mini_batches(trainer)

    def run_mini_batches(self, trainer: Trainer) -> Cost:
        # Without a penalty or weights, only the ratio of the totals matters, and it is 1.
        needs_totals = bool(trainer.config.l2) or self._is_weighted
        totals = (self.row_count, self.total_weight) if needs_totals else (1, 1.0)
        cost_sums = np.zeros(len(Cost._fields))
        row_count = 0
        for examples in self._iterate_examples():
            cost_sums += trainer.run_block(examples, None, *totals, examples.row_count)
            row_count += examples.row_count
        return Cost(*(cost_sums / row_count).tolist())

    @cached_property
    def _totals(self) -> _EpochTotals:
        sizes = [(batch.row_count, sum_sample_weights(batch)) for batch in self._iterate_examples()]
        row_counts, weights = zip(*sizes, strict=True)
        if not sum(weights):
            raise ValueError(ZERO_WEIGHT_MESSAGE)
        return _EpochTotals(len(sizes), sum(row_counts), sum(weights))

    def _iterate_examples(self) -> Iterator[Examples]:
        index = None
        for index, batch in enumerate(self._batches):
            if not isinstance(batch, tuple | list) or len(batch) not in (2, 3):
                raise ValueError(
                    "Y is missing, so X must yield batches (X, Y) or (X, Y, sample_weight), but "
                    f"item {index} is of type {type(batch).__name__}."
                )
            sample_weight = to_host_array(batch[2]) if len(batch) == 3 else None
            with prefix_errors(f"In batch {index}: "):
                examples = encode_subset(self._encode, batch[0], batch[1], sample_weight)
            yield examples
        if index is None:
            raise ValueError(_NO_BATCHES_MESSAGE)
