"""Training on a Dask cluster. Each worker holds one shard of the rows and runs an engine on it."""

import threading
from collections.abc import Callable, Iterator
from itertools import batched

import dask
import numpy as np
from distributed import Future

from chainrule.data.blocks import concatenate_examples
from chainrule.data.out_of_core.dataset import DistributedExamples
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.config import TrainingConfig
from chainrule.training.sources import cluster_tasks
from chainrule.training.sources.cluster_tasks import AveragingRound
from chainrule.training.sources.out_of_core import BlockFunction, OutOfCoreSource
from chainrule.training.state import flatten_parameters
from chainrule.training.trainer import Trainer
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import validate_integer

INITIAL_LOCAL_STEPS = 32  # parameters change fastest at first, so rounds start short and double
MAX_LOCAL_STEPS = 512
MAX_FAN_IN = 8  # the most terms of a sum that one worker receives

_LOCAL_STEPS_SETTING = "chainrule.local-steps"
_DASK_CONFIG_LOCK = threading.Lock()  # Dask's configuration is shared by all threads


class ClusterSource(OutOfCoreSource):
    """Rows that are redistributed once, from worker to worker, into one shard for each worker.

    The shards are equal in size and alike in content, however the partitions were cut or sorted.
    """

    def __init__(self, examples: DistributedExamples) -> None:
        client = examples.client
        self._client = client
        client.wait_for_workers(1)
        addresses = sorted(client.nthreads())
        shards = [
            self._submit_shard(examples.partitions, addresses, shard_index)
            for shard_index in range(len(addresses))
        ]
        examples.partitions.clear()  # a worker may free each one as soon as it is redistributed
        totals = client.gather(client.map(cluster_tasks.measure_shard, shards, pure=False))
        nonempty_indices = [index for index, (row_count, _) in enumerate(totals) if row_count]
        self.shard_futures = [shards[index] for index in nonempty_indices]
        self.shard_sizes = [totals[index][0] for index in nonempty_indices]
        self._addresses = [addresses[index] for index in nonempty_indices]
        self.shard_count = len(self.shard_futures)
        self.row_count = sum(self.shard_sizes)
        self.total_weight = sum(weight for _, weight in totals)

    def sum_over_blocks(self, function: BlockFunction, model: Model) -> FloatArray:
        parameters = self._upload_array(flatten_parameters(model.parameters))
        trainer_spec = cluster_tasks.serialize_trainer_spec(model, TrainingConfig())
        future = self._submit_sum(
            cluster_tasks.apply_block_function, function, trainer_spec, parameters
        )
        total: FloatArray = future.result()
        return total

    def run_mini_batches(self, trainer: Trainer) -> Cost:
        """Submit the epoch as one graph, so that the parameters return only at its end."""
        state = trainer.state
        parameters = flatten_parameters(trainer.model.parameters)
        packed_state = self._upload_array(
            cluster_tasks.pack_state(Cost(0, 0), parameters, state.optimizer_state)
        )
        trainer_spec = cluster_tasks.serialize_trainer_spec(trainer.model, trainer.config)
        batch_indices = self._get_epoch_batches(trainer)
        for averaging_round in self._iterate_rounds(trainer, batch_indices):
            packed_state = self._submit_sum(
                cluster_tasks.run_local_steps, trainer_spec, averaging_round, packed_state
            )
        cost = cluster_tasks.unpack_state(packed_state.result(), trainer)
        state.step += len(batch_indices)
        return cost

    def _get_epoch_batches(self, trainer: Trainer) -> range:
        """Return the indices, within a pass over a shard, of the batches of the current epoch."""
        steps_per_pass = trainer.config.count_batches(max(self.shard_sizes))
        part_index = trainer.state.epoch % self.epochs_per_pass
        start = steps_per_pass * part_index // self.epochs_per_pass
        stop = steps_per_pass * (part_index + 1) // self.epochs_per_pass
        return range(start, stop)

    def _iterate_rounds(self, trainer: Trainer, batch_indices: range) -> Iterator[AveragingRound]:
        config = trainer.config
        state = trainer.state
        max_local_steps = validate_integer(
            _LOCAL_STEPS_SETTING, dask.config.get(_LOCAL_STEPS_SETTING, MAX_LOCAL_STEPS)
        )
        # The shards step in parallel, so the schedules span proportionally fewer steps.
        step_count = ceil_div(
            len(trainer.step_range) * config.count_batches(max(self.shard_sizes)),
            config.count_batches(sum(self.shard_sizes)),
        )
        step_range = range(trainer.step_range.start, trainer.step_range.start + step_count)
        start = batch_indices.start
        while start < batch_indices.stop:
            completed_step_count = state.step + start - batch_indices.start
            local_steps = min(max(completed_step_count, INITIAL_LOCAL_STEPS), max_local_steps)
            remaining_steps = batch_indices.stop - start
            stop = start + remaining_steps // ceil_div(remaining_steps, local_steps)
            row_slice = slice(start * config.batch_size, stop * config.batch_size)
            yield AveragingRound(
                seed=self.seed,
                pass_index=state.epoch // self.epochs_per_pass,
                row_slice=row_slice,
                round_row_count=sum(len(range(size)[row_slice]) for size in self.shard_sizes),
                epoch_row_count=self.row_count,
                epoch_weight=self.total_weight,
                completed_step_count=completed_step_count,
                step_range=step_range,
                learning_rate_factor=state.learning_rate_factor,
            )
            start = stop

    def _submit_task(
        self, address: str, function: Callable[..., object], *arguments: object
    ) -> Future:
        return self._client.submit(
            function, *arguments, workers=[address], allow_other_workers=True, pure=False
        )

    def _submit_shard(
        self, partitions: list[Future], addresses: list[str], shard_index: int
    ) -> Future:
        pieces = self._client.map(
            cluster_tasks.select_shard_rows,
            partitions,
            range(len(partitions)),
            shard_count=len(addresses),
            shard_index=shard_index,
            pure=False,
        )
        return self._submit_task(addresses[shard_index], concatenate_examples, *pieces)

    def _submit_sum(self, function: Callable[..., FloatArray], *arguments: object) -> Future:
        """Submit the sum of ``function(*arguments, shard, shard_index)`` as a fixed tree."""
        terms = [
            (
                address,
                self._submit_task(address, function, *arguments, self.shard_futures[index], index),
            )
            for index, address in enumerate(self._addresses)
        ]
        while len(terms) > 1:
            partial_sums = []
            for group in batched(terms, MAX_FAN_IN, strict=False):
                addresses, futures = zip(*group, strict=True)
                partial_sum = self._submit_task(addresses[0], cluster_tasks.sum_arrays, *futures)
                partial_sums.append((addresses[0], partial_sum))
            terms = partial_sums
        return terms[0][1]

    def _upload_array(self, array: FloatArray) -> Future:
        """Send ``array`` as a task, which Dask can recompute. Scattered data dies with a worker."""
        self._replace_dead_workers()
        no_size_warning = {"distributed.admin.large-graph-warning-threshold": "1TB"}
        with _DASK_CONFIG_LOCK, dask.config.set(no_size_warning):
            return self._submit_task(self._addresses[0], np.asarray, array)

    def _replace_dead_workers(self) -> None:
        live_addresses = self._client.nthreads()
        unused_addresses = sorted(set(live_addresses) - set(self._addresses))
        for index, address in enumerate(self._addresses):
            if address not in live_addresses and unused_addresses:
                self._addresses[index] = unused_addresses.pop()
