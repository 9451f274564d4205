"""Tables on disk or on a cluster. A sample determines the encoding, and every row is trained on."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from chainrule.data.out_of_core.dataset import PartitionedDataset
from chainrule.data.out_of_core.partition import Partition, select_rows
from chainrule.estimators.tabular.folds import get_max_held_out_rows
from chainrule.estimators.tabular.hyperparameters import TARGET_ROUND_COUNT, Hyperparameters
from chainrule.training.sources.out_of_core import OutOfCoreSource
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import IndexArray

SAMPLE_CELLS = 1 << 22
MIN_SAMPLE_ROWS = 10_000
MAX_STREAMED_ROUND_STEPS = 1024
"""Each round starts a read from disk or a task graph, so rounds are longer than in memory."""


@dataclass(frozen=True)
class SampledDataset:
    """A partitioned dataset with a uniform sample of its rows in memory."""

    dataset: PartitionedDataset
    sample: Partition
    sample_row_indices: IndexArray

    @classmethod
    def draw(cls, dataset: PartitionedDataset) -> Self:
        """Sample about `SAMPLE_CELLS` cells of ``dataset``."""
        column_count = max(dataset.read_first_row().X.shape[-1], 1)
        row_count = max(SAMPLE_CELLS // column_count, MIN_SAMPLE_ROWS)
        return cls(dataset, *dataset.sample_rows(row_count, 0))

    @property
    def is_complete(self) -> bool:
        """Whether the sample is the whole dataset, which then needs no streaming."""
        return len(self.sample_row_indices) == self.dataset.row_count

    def select_validation_rows(self, output_count: int) -> IndexArray:
        """Return the sorted dataset indices of the sampled rows that no member trains on."""
        weights = self.sample.sample_weight
        candidates = np.arange(len(self.sample_row_indices))
        if weights is not None:
            candidates = np.flatnonzero(weights)
        row_count = min(
            get_max_held_out_rows(output_count),
            ceil_div(len(candidates), 2),
            ceil_div(self.dataset.row_count, 10),
        )
        selected = np.random.default_rng(1).choice(candidates, row_count, replace=False)
        return self.sample_row_indices[np.sort(selected)]

    def take_sampled_rows(self, row_indices: IndexArray) -> Partition:
        """Return the sampled rows with these sorted dataset indices."""
        return select_rows(self.sample_row_indices.searchsorted(row_indices), self.sample)


def make_streamed_rounds(
    source: OutOfCoreSource, settings: Hyperparameters, seed: int
) -> tuple[OutOfCoreSource, int]:
    """Return a shuffled source whose epoch is one round, and the number of rounds."""
    round_count, round_steps = settings.plan_rounds(source.row_count)
    # Parallel steps on n shards gain less than n sequential steps, so a cluster takes more.
    step_count = round_count * round_steps * math.sqrt(source.shard_count)
    streamed_round_steps = min(step_count / TARGET_ROUND_COUNT, MAX_STREAMED_ROUND_STEPS)
    rounds_per_pass = math.ceil(source.row_count / (streamed_round_steps * settings.batch_size))
    rounds = source.with_shuffling(seed, rounds_per_pass)
    return rounds, math.ceil(step_count * settings.batch_size / rounds.row_count)
