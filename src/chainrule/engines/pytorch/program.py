"""The `Program` on tensors: it validates a job, stages its rows in chunks, and runs the blocks."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chainrule.backprop.engine import BatchSetting, CostTerm, ExecutionPlan
from chainrule.engines.job import Job
from chainrule.engines.pytorch.streams import CpuQueue, CudaQueue
from chainrule.engines.pytorch.workspace import Block, DeviceMatrix, Workspace, upload_examples
from chainrule.utils.arithmetic import ceil_div

type BlockRunner = Callable[[Block], None]


class _Chunk(NamedTuple):
    """Consecutive blocks that are staged together, and replayed as one CUDA graph."""

    row_range: slice
    block_range: slice
    blocks: tuple[Block, ...]


class _JobPartition(NamedTuple):
    """A job's chunks and, for each block, its batch and its first row's index within that."""

    chunks: list[_Chunk]
    batch_indices: NDArray[np.int64]
    offsets_in_batch: NDArray[np.int64]


@functools.lru_cache(64)
def _partition_job(
    row_count: int, batch_size: int, block_size: int, blocks_per_chunk: int
) -> _JobPartition:
    """Split a job's batches into blocks, and group the blocks into chunks."""
    batch_starts = np.arange(0, row_count, batch_size)
    starts = (batch_starts[:, None] + np.arange(0, batch_size, block_size)).ravel()
    starts = starts[starts < row_count]
    stops = np.append(starts[1:], row_count)
    ends_batch = (stops % batch_size == 0) | (stops == row_count)

    chunks = []
    blocks_by_pattern: dict[bytes, tuple[Block, ...]] = {}  # most chunks are alike
    for first_block in range(0, len(starts), blocks_per_chunk):
        block_range = slice(first_block, first_block + blocks_per_chunk)
        chunk_starts = starts[block_range]
        chunk_stops = stops[block_range]
        pattern = np.column_stack(
            [
                np.arange(len(chunk_starts)),
                chunk_starts - chunk_starts[0],
                chunk_stops - chunk_starts,
                ends_batch[block_range],
            ]
        )
        key = pattern.tobytes()
        if key not in blocks_by_pattern:
            blocks_by_pattern[key] = tuple(map(Block._make, pattern.tolist()))
        row_range = slice(int(chunk_starts[0]), int(chunk_stops[-1]))
        chunks.append(_Chunk(row_range, block_range, blocks_by_pattern[key]))
    return _JobPartition(chunks, starts // batch_size, starts % batch_size)


class TensorProgram:
    """Runs a plan on a PyTorch device.

    The host's arrays are read when a run starts and written when it ends, so an interrupted run
    changes nothing. ``create_runner`` is the engine: it returns the function that runs one block.
    """

    def __init__(
        self,
        plan: ExecutionPlan,
        dtype: np.dtype[Any],
        device: torch.device,
        create_runner: Callable[[ExecutionPlan, Workspace], BlockRunner],
    ) -> None:
        self._plan = plan
        self._dtype = getattr(torch, dtype.name)
        self._create_runner = create_runner
        self._queue = CudaQueue(device) if device.type == "cuda" else CpuQueue(device)
        self._workspace: Workspace | None = None  # created by the first job, which has the widths
        self._pending_totals: list[Tensor] | None = None  # None outside a transaction
        self.completed_row_count = 0

    @contextmanager
    def defer_synchronization(self) -> Iterator[list[list[float]]]:
        """Combine the runs inside into one transaction, which keeps parameters on the device.

        These runs do not wait for the device, and return zeros. The yielded list receives the
        totals of each when the transaction ends.
        """
        totals: list[list[float]] = []
        committed_row_count = 0
        self._pending_totals = []
        try:
            with self._queue.activate():
                if self._workspace:
                    self._workspace.upload_parameters()
                yield totals
                if self._workspace and self._pending_totals:
                    self._workspace.start_download()
                    totals += torch.stack(self._pending_totals).tolist()
                    self._queue.synchronize()
                    try:
                        self._workspace.finish_download()
                    except KeyboardInterrupt:  # never leave a mix of old and new parameters
                        self._workspace.finish_download()
                        raise
                    finally:
                        committed_row_count = self.completed_row_count
        finally:
            self._pending_totals = None
            self.completed_row_count = committed_row_count

    def run(self, job: Job, n_threads: int | None) -> list[float]:
        if not job.row_count:
            return [0.0] * len(CostTerm)
        if self._pending_totals is None:
            with self.defer_synchronization() as totals:
                self.run(job, n_threads)
            return totals[0]
        self._pending_totals.append(self._enqueue_job(job))
        self.completed_row_count = job.row_count
        return [0.0] * len(CostTerm)

    def _get_workspace(self, job: Job, matrices: Sequence[DeviceMatrix]) -> Workspace:
        if self._workspace is None:
            workspace = Workspace(
                self._queue.device,
                self._dtype,
                self._plan.block_size,
                input_widths=[matrix.shape[1] for matrix in matrices],
                output_widths=[output.shape[1] for output in job.outputs],
            )
            self._run_block = self._create_runner(self._plan, workspace)
            self._workspace = workspace
        return self._workspace

    def _run_blocks(self, blocks: Sequence[Block]) -> None:
        for block in blocks:
            self._run_block(block)

    def _enqueue_job(self, job: Job) -> Tensor:
        """Enqueue all work of ``job``. Return its totals, on the device."""
        queue = self._queue
        matrices = upload_examples(job.examples, queue.device)
        workspace = self._get_workspace(job, matrices)
        _validate_job(job, matrices, workspace)
        batch_size = min(job.batch_size, job.row_count)
        chunks, batch_indices, offsets_in_batch = _partition_job(
            job.row_count, batch_size, workspace.block_size, workspace.slot_count
        )
        settings = queue.upload(np.column_stack([job.settings[batch_indices], offsets_in_batch]))
        if job.row_order is None:
            row_order = torch.arange(job.row_count, device=queue.device)
        else:
            row_order = queue.upload(job.row_order)
        outputs = [torch.as_tensor(output) for output in job.outputs]

        workspace.totals.zero_()
        for row_range, block_range, blocks in chunks:
            workspace.stage_rows(matrices, row_order[row_range])
            workspace.settings[: len(blocks)] = settings[block_range]
            queue.run(blocks, functools.partial(self._run_blocks, blocks))
            for output, staged in zip(outputs, workspace.outputs, strict=True):
                output[row_range] = staged[: row_range.stop - row_range.start]
        return workspace.totals.sum(0)


def _validate_job(job: Job, matrices: Sequence[DeviceMatrix], workspace: Workspace) -> None:
    """Raise `ValueError` unless every shape, dtype and index is what the kernels assume."""
    example_count = job.examples.row_count
    for matrix, staged in zip(matrices, workspace.inputs, strict=True):
        expected_shape = (example_count, staged.shape[1])
        if matrix.shape != expected_shape or matrix.dtype != workspace.dtype:
            raise ValueError(
                f"Expected {workspace.dtype} of shape {expected_shape}, "
                f"not {matrix.dtype} of shape {tuple(matrix.shape)}."
            )
    row_order = job.row_order
    if row_order is not None and (row_order.min() < 0 or row_order.max() >= example_count):
        raise ValueError(f"row_order must contain row indices from 0 to {example_count - 1}.")
    if job.batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {job.batch_size}.")
    expected_shape = (ceil_div(job.row_count, job.batch_size), len(BatchSetting))
    if job.settings.shape != expected_shape:
        raise ValueError(f"settings must have shape {expected_shape}, not {job.settings.shape}.")
