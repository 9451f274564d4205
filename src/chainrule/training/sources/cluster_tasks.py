"""The tasks that Dask workers run.

Every task is a pure function of its arguments. When a worker dies, Dask recomputes what was lost,
and the result is bit-identical.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import cloudpickle
import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker

from chainrule.data.blocks import count_bytes, list_matrices, take_rows
from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.training.config import TrainingConfig
from chainrule.training.sources.out_of_core import BlockFunction
from chainrule.training.state import flatten_parameters, split_parameters
from chainrule.training.trainer import Trainer
from chainrule.training.trainer_cache import TrainerCache
from chainrule.utils.array_types import FloatArray, IndexArray

_COST_LENGTH = len(Cost._fields)
_TRAINER_CACHE = TrainerCache()

sizeof.register(Examples)(count_bytes)  # otherwise the scheduler assumes that shards move for free


class AveragingRound(NamedTuple):
    """The local steps that every shard takes between two averages."""

    seed: int | None
    pass_index: int
    row_slice: slice  # of each shard's rows, in the order of this pass
    round_row_count: int  # the rows in that slice, summed over the shards
    epoch_row_count: int
    epoch_weight: float
    completed_step_count: int
    step_range: range
    learning_rate_factor: float


def serialize_trainer_spec(model: Model, config: TrainingConfig) -> bytes:
    """Return what a worker needs to build a trainer, without the values of the parameters."""
    spec = model.architecture, model.dtype, model.engine, model.n_threads, config
    return bytes(cloudpickle.dumps(spec))


def pack_state(cost: Cost, parameters: FloatArray, optimizer_state: FloatArray) -> FloatArray:
    """Concatenate the cost, the flat parameters and the optimizer state into one message."""
    return np.concatenate([cost, parameters, optimizer_state.ravel()], dtype=parameters.dtype)


def unpack_state(packed_state: FloatArray, trainer: Trainer) -> Cost:
    """Load the result of `pack_state` into ``trainer``, and return its cost."""
    state_shape = trainer.state.optimizer_state.shape
    split_indices = [_COST_LENGTH, _COST_LENGTH + state_shape[1]]
    cost, parameters, optimizer_state = np.split(packed_state, split_indices)
    trainer.model.assign_parameters(split_parameters(parameters, trainer.model))
    trainer.state.optimizer_state[...] = optimizer_state.reshape(state_shape)
    return Cost(*cost.tolist())


def select_shard_rows(
    partition: Examples, partition_index: int, shard_count: int, shard_index: int
) -> Examples:
    """Return the random fraction of ``partition`` that belongs to one shard."""
    permutation = np.random.default_rng(partition_index).permutation(partition.row_count)
    start = (shard_index + partition_index) % shard_count
    return take_rows(list_matrices(partition), np.sort(permutation[start::shard_count]))


def measure_shard(shard: Examples) -> tuple[int, float]:
    """Return the row count and the total weight of ``shard``."""
    return shard.row_count, sum_sample_weights(shard)


def sum_arrays(*arrays: FloatArray) -> FloatArray:
    """Add ``arrays`` from left to right."""
    return functools.reduce(np.add, arrays)


def apply_block_function(
    function: BlockFunction,
    trainer_spec: bytes,
    parameters: FloatArray,
    shard: Examples,
    shard_index: int,
) -> FloatArray:
    """Return ``function`` of one shard, for the model with the flat ``parameters``."""
    with _borrow_trainer(trainer_spec) as trainer:
        trainer.model.assign_parameters(split_parameters(parameters, trainer.model))
        return function(trainer.model, shard, shard_index)


def run_local_steps(
    trainer_spec: bytes,
    averaging_round: AveragingRound,
    packed_state: FloatArray,
    shard: Examples,
    shard_index: int,
) -> FloatArray:
    """Train on one shard from ``packed_state``, and return its term of the weighted average."""
    row_order = _shuffle_shard(
        shard.row_count, averaging_round.seed, averaging_round.pass_index, shard_index
    )[averaging_round.row_slice]
    epoch_row_count = averaging_round.epoch_row_count
    fraction = len(row_order) / averaging_round.round_row_count
    with _borrow_trainer(trainer_spec) as trainer:
        unpack_state(packed_state, trainer)
        initial_parameters = flatten_parameters(trainer.model.parameters)
        trainer.step_range = averaging_round.step_range
        trainer.state.step = averaging_round.completed_step_count
        trainer.state.learning_rate_factor = averaging_round.learning_rate_factor
        blocks = [(shard, row_order)] if len(row_order) else []
        cost = trainer.run_blocks(blocks, epoch_row_count, averaging_round.epoch_weight)
        with np.errstate(all="ignore"):  # the epoch loop reports divergence
            # Averaging the changes, not the values, leaves a frozen parameter bit-identical.
            changes = flatten_parameters(trainer.model.parameters) - initial_parameters
            term = pack_state(cost, fraction * changes, fraction * trainer.state.optimizer_state)
            if shard_index == 0:
                length = _COST_LENGTH + len(changes)
                term[:length] += packed_state[:length]
    return term


@functools.lru_cache(maxsize=4)
def _load_trainer_spec(trainer_spec: bytes) -> tuple[Model, TrainingConfig]:
    architecture, dtype, engine, thread_count, config = cloudpickle.loads(trainer_spec)
    parameters = [np.zeros(spec.shape, dtype) for spec in architecture.parameter_specs]
    thread_count = thread_count or get_worker().state.nthreads
    return Model(architecture, parameters, engine, thread_count), config


@contextmanager
def _borrow_trainer(trainer_spec: bytes) -> Iterator[Trainer]:
    with _TRAINER_CACHE.borrow_trainer(*_load_trainer_spec(trainer_spec)) as trainer:
        yield trainer


@functools.lru_cache(maxsize=4)
def _shuffle_shard(
    row_count: int, seed: int | None, pass_index: int, shard_index: int
) -> IndexArray:
    if seed is None:
        return np.arange(row_count)
    return np.random.default_rng([seed, pass_index, shard_index]).permutation(row_count)
