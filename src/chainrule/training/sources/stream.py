"""Training from disk in shuffled blocks."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import reduce
from itertools import batched, chain, pairwise

import numpy as np

from chainrule.data.blocks import is_in_sorted
from chainrule.data.out_of_core.dataset import StoredExamples
from chainrule.data.out_of_core.prefetch import prefetch_items
from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.sources.out_of_core import BlockFunction, OutOfCoreSource
from chainrule.training.trainer import Block, Trainer
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import FloatArray, IndexArray
from chainrule.utils.cores import count_available_cores

STRATUM_COUNT = 256
MAX_READER_THREADS = 4  # each holds a block
MIN_BLOCKS_PER_EPOCH = 4  # the read of an epoch's first block overlaps with nothing


class StreamSource(OutOfCoreSource):
    """Rows on disk.

    The rows are divided into runs of consecutive rows, and the runs into `STRATUM_COUNT`
    consecutive strata. A shuffled block takes one random run from each stratum, so the order on
    disk does not matter.
    """

    def __init__(self, stored: StoredExamples) -> None:
        self._stored = stored
        self.row_count = stored.row_count - len(stored.excluded_rows)
        self.total_weight = stored.total_weight

    def iterate_blocks(
        self, epoch_index: int, batch_size: int = 1, thread_count: int | None = 1
    ) -> Iterator[Block]:
        """Yield the blocks of an epoch. All but the last hold whole batches.

        ``thread_count`` is the number of threads that train; None means one for each core.
        """
        pass_index, part_index = divmod(epoch_index, self.epochs_per_pass)
        run_indices = self._list_runs()
        shuffle_rng = None
        if self.seed is not None:
            strata = run_indices.reshape(STRATUM_COUNT, -1)
            run_indices = np.random.default_rng([self.seed, pass_index]).permuted(strata, axis=1).T
            shuffle_rng = np.random.default_rng([self.seed, epoch_index, 1])
        epoch_runs = np.split(run_indices, self.epochs_per_pass)[part_index]
        row_indices = self._iterate_row_indices(epoch_runs, batch_size)

        def order_rows(examples: Examples) -> Block:
            if shuffle_rng is None:
                return examples, None
            return examples, shuffle_rng.permutation(examples.row_count)

        return self._read_blocks(row_indices, order_rows, thread_count)

    def sum_over_blocks(self, function: BlockFunction, model: Model) -> FloatArray:
        row_indices = self._iterate_row_indices(self._list_runs(), batch_size=1)
        blocks = self._read_blocks(row_indices, lambda examples: examples, model.n_threads)
        terms = (function(model, examples, index) for index, examples in enumerate(blocks))
        return reduce(np.add, terms)

    def run_mini_batches(self, trainer: Trainer) -> Cost:
        model = trainer.model
        thread_count = 1 if model.uses_torch else model.n_threads
        blocks = self.iterate_blocks(trainer.state.epoch, trainer.config.batch_size, thread_count)
        return trainer.run_blocks(blocks, self.row_count, self.total_weight)

    def _read_blocks[T](
        self,
        row_indices: Iterator[IndexArray],
        finish: Callable[[Examples], T],
        thread_count: int | None,
    ) -> Iterator[T]:
        """Yield ``finish`` of each block: read during training if a core is free, else between."""
        core_count = count_available_cores()
        if thread_count is not None and thread_count < core_count:
            return prefetch_items(map(finish, map(self._request_and_read, row_indices)))
        return map(finish, self._read_in_parallel(row_indices, min(core_count, MAX_READER_THREADS)))

    def _request_and_read(self, row_indices: IndexArray) -> Examples:
        self._stored.request_rows(row_indices)
        return self._stored.read_rows(row_indices)

    def _read_in_parallel(
        self, row_indices: Iterator[IndexArray], reader_count: int
    ) -> Iterator[Examples]:
        """Read ``reader_count`` blocks at a time, while the disk loads the following ones.

        Training threads wait for each other in every step, so a reader that displaced one of them
        would stall them all.
        """
        groups = chain([()], batched(row_indices, reader_count, strict=False), [()])
        with ThreadPoolExecutor(reader_count, "chainrule-reader") as executor:
            for group, next_group in pairwise(groups):
                # The second request is for pages that memory pressure evicted since the first.
                reads = deque(executor.submit(self._request_and_read, rows) for rows in group)
                list(executor.map(self._stored.request_rows, next_group))
                wait(reads)
                while reads:
                    yield reads.popleft().result()

    def _count_blocks_per_pass(self) -> int:
        stored = self._stored
        blocks_per_epoch = ceil_div(stored.row_count, stored.block_row_count * self.epochs_per_pass)
        return max(blocks_per_epoch, MIN_BLOCKS_PER_EPOCH) * self.epochs_per_pass

    def _list_runs(self) -> IndexArray:
        """Return the run indices in stored order, with shape (block_count, STRATUM_COUNT)."""
        return np.arange(self._count_blocks_per_pass() * STRATUM_COUNT).reshape(-1, STRATUM_COUNT)

    def _iterate_row_indices(
        self, run_indices: IndexArray, batch_size: int
    ) -> Iterator[IndexArray]:
        """Yield the rows of each block. An incomplete batch is carried into the next block."""
        stored = self._stored
        run_length = ceil_div(stored.row_count, self._count_blocks_per_pass() * STRATUM_COUNT)
        carried_rows = run_indices[0, :0]
        for block_number, block_runs in enumerate(run_indices, 1):
            rows = (block_runs[:, None] * run_length + np.arange(run_length)).ravel()
            is_included = rows < stored.row_count
            if len(stored.excluded_rows):
                is_included &= ~is_in_sorted(rows, stored.excluded_rows)
            rows = np.concatenate([carried_rows, rows[is_included]])
            carried_count = len(rows) % batch_size if block_number < len(run_indices) else 0
            rows, carried_rows = np.split(rows, [len(rows) - carried_count])
            if len(rows):
                yield rows
