"""Training in rounds: epochs with a fixed number of steps, whatever the size of the table."""

from collections.abc import Iterator

import numpy as np

from chainrule.engines.dispatch import draw_permutation
from chainrule.engines.job import Examples
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Block
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import IndexArray


class RoundSource(InMemorySource):
    """A source whose epoch is the next ``round_row_count`` rows of an endless series of shuffles.

    One round may be several passes over a small table, or a part of a pass over a large one.
    """

    def __init__(
        self, examples: Examples, row_indices: IndexArray, round_row_count: int, seed: int
    ) -> None:
        super().__init__(examples, seed, row_indices)
        self.total_weight = self.total_weight * round_row_count / len(row_indices)
        self.row_count = round_row_count
        self._shuffle_seed = seed
        self._pass_rows = row_indices
        self._cached_pass_index = -1
        self._cached_order = row_indices

    def _get_pass_order(self, pass_index: int) -> IndexArray:
        if pass_index != self._cached_pass_index:
            permutation = draw_permutation([self._shuffle_seed, pass_index], len(self._pass_rows))
            self._cached_order = self._pass_rows[permutation]
            self._cached_pass_index = pass_index
        return self._cached_order

    def _list_round_rows(self, epoch_index: int) -> IndexArray:
        pass_size = len(self._pass_rows)
        start = epoch_index * self.row_count
        stop = start + self.row_count
        segments = []
        for pass_index in range(start // pass_size, ceil_div(stop, pass_size)):
            offset = pass_index * pass_size
            segments.append(
                self._get_pass_order(pass_index)[max(start - offset, 0) : stop - offset]
            )
        return np.concatenate(segments)

    def iterate_blocks(self, epoch_index: int) -> Iterator[Block]:
        yield self.examples, self._list_round_rows(epoch_index)
