"""A compiled plan: validates each job, chooses the thread count, and calls the generated code."""

import logging
import math
import os
import time

import numpy as np

from chainrule.backprop.engine import BatchSetting, CostTerm, ExecutionPlan, InputLayout
from chainrule.engines.job import (
    CheckedCsrMatrix,
    Examples,
    FastPredictor,
    Job,
    make_single_batch_settings,
)
from chainrule.engines.native.abi import JobField
from chainrule.engines.native.autotuner import ThreadAutotuner
from chainrule.engines.native.entry_point import EntryPoint
from chainrule.engines.native.matmul.blocking import select_microkernel
from chainrule.engines.native.recorder import (
    MIN_WORK_PER_THREAD,
    KernelRecorder,
    count_useful_threads,
)
from chainrule.engines.native.workspace import BufferBinding, Workspace
from chainrule.jit import target
from chainrule.jit.target import Machine
from chainrule.jit.thread_pool import MAX_THREADS
from chainrule.utils import allocation
from chainrule.utils.allocation import get_address
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import FloatArray
from chainrule.utils.cores import count_available_cores

logger = logging.getLogger(__name__)

# Work is counted in vector multiply-adds, which take about a sixth of a nanosecond each.
MIN_PARALLEL_WORK = 30_000_000  # until then a program does not amortize compiling the thread pool
MAX_CALL_WORK = 200_000_000  # Python handles Ctrl-C only between native calls
TRIAL_CALL_WORK = 12_000_000  # of an autotuner trial; larger blocks always gain from threads
MAX_STAGED_BYTES = 16 << 10
CORE_COUNT_TTL_SECONDS = 0.1  # asking the system takes as long as a small prediction

# An enum lookup is a measurable part of a single-row prediction.
_ROW_COUNT = int(JobField.ROW_COUNT)
_START_POSITION = int(JobField.START_POSITION)
_STOP_POSITION = int(JobField.STOP_POSITION)
_COMPLETED_POSITION = int(JobField.COMPLETED_POSITION)
_HAS_NON_FINITE_INPUT = int(JobField.HAS_NON_FINITE_INPUT)


class NativeProgram:
    """A `Program` of generated code. It validates every shape, dtype and index that kernels use."""

    def __init__(
        self, plan: ExecutionPlan, layout: InputLayout, dtype: np.dtype[np.floating]
    ) -> None:
        machine = Machine(target.get_target(), dtype)
        microkernel = select_microkernel(machine, plan.precision)
        workspace = Workspace(machine, plan.block_size, microkernel)
        block_recorder = KernelRecorder(workspace, layout)
        plan.run_block(block_recorder)
        batch_recorder = KernelRecorder(workspace, layout)
        plan.finish_batch(batch_recorder)
        self._workspace = workspace
        self._block_calls = block_recorder.calls
        self._batch_calls = batch_recorder.calls
        self._work_per_row = block_recorder.work_per_row / machine.lane_count
        fixed_work = block_recorder.work_per_block + batch_recorder.work_per_block
        self._work_per_block = fixed_work / machine.lane_count

        totals = allocation.allocate_aligned(workspace.total_slot_count * len(CostTerm), np.float64)
        self._totals = totals.reshape(-1, len(CostTerm)).T
        job_record = allocation.allocate_aligned(workspace.job_word_count, np.int64)
        job_record[JobField.TOTALS] = get_address(totals)
        self._job_record = job_record.data  # a memoryview indexes faster than an array
        self._job_address = get_address(job_record)
        self._autotuner = ThreadAutotuner()
        self._entry_points: dict[int, EntryPoint] = {}
        self._cumulative_work = 0.0
        self._core_count = 1
        self._core_count_expiry = -math.inf

    @property
    def completed_row_count(self) -> int:
        return self._job_record[_COMPLETED_POSITION]

    def _get_entry_point(self, thread_count: int) -> EntryPoint:
        if thread_count not in self._entry_points:
            logger.debug("Linking %d kernels for %d threads.", len(self._block_calls), thread_count)
            self._entry_points[thread_count] = EntryPoint(
                self._workspace,
                self._block_calls,
                self._batch_calls,
                self._job_address,
                thread_count,
            )
        return self._entry_points[thread_count]

    def _choose_thread_count(self, block_work: float, n_threads: int | None) -> int:
        workspace = self._workspace
        useful_count = count_useful_threads(block_work)
        if useful_count < 2 or self._cumulative_work < MIN_PARALLEL_WORK or os.name != "posix":
            return 1
        if workspace.shard_size:  # one thread for each shard
            shard_count = ceil_div(workspace.block_size, workspace.shard_size)
            useful_count = min(useful_count, shard_count)
        return min(useful_count, n_threads or self._get_core_count(), MAX_THREADS)

    def _get_core_count(self) -> int:
        now = time.monotonic()
        if now > self._core_count_expiry:
            self._core_count = count_available_cores()
            self._core_count_expiry = now + CORE_COUNT_TTL_SECONDS
        return self._core_count

    def _bind_array(
        self, binding: BufferBinding, array: FloatArray | CheckedCsrMatrix, row_count: int
    ) -> None:
        dtype = self._workspace.machine.dtype
        if array.shape != (row_count, binding.width) or array.dtype != dtype:
            raise ValueError(
                f"Expected {dtype} of shape {(row_count, binding.width)}, "
                f"but got {array.dtype} of shape {array.shape}."
            )
        if binding.max_row_length:
            if not (
                isinstance(array, CheckedCsrMatrix)
                and array.max_row_length <= binding.max_row_length
            ):
                raise ValueError(
                    f"Expected a CSR matrix with at most {binding.max_row_length} nonzeros a row."
                )
            self._job_record[binding.job_field] = get_address(array.row_offsets)
            self._job_record[binding.job_field + 1] = get_address(array.column_indices)
            self._job_record[binding.job_field + 2] = get_address(array.values)
        elif isinstance(array, np.ndarray) and array.flags.c_contiguous:
            self._job_record[binding.job_field] = get_address(array)
        else:
            raise ValueError("Expected a dense, C-contiguous NumPy array.")

    def _load_job(self, job: Job) -> None:
        """Validate ``job``, and write its addresses and sizes to the job record."""
        record = self._job_record
        row_count = job.row_count
        example_count = job.examples.row_count
        order = job.row_order
        settings = job.settings
        record[_COMPLETED_POSITION] = 0
        for index, binding in self._workspace.inputs.items():
            self._bind_array(binding, job.examples.arrays[index], example_count)
        for index, binding in self._workspace.outputs.items():
            self._bind_array(binding, job.outputs[index], row_count)
        if order is not None and not (
            order.dtype == np.int64
            and order.strides == (8,)
            and order.view(np.uint64).max(initial=0) < example_count  # also rejects negatives
        ):
            raise ValueError(
                f"The row order must be a contiguous int64 array of indices below {example_count}."
            )
        if job.batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {job.batch_size}.")
        expected_shape = ceil_div(row_count, job.batch_size), len(BatchSetting)
        if not (
            settings.shape == expected_shape
            and settings.dtype == np.float64
            and settings.flags.c_contiguous
        ):
            raise ValueError(f"settings must be C-contiguous float64 of shape {expected_shape}.")
        # Without an order, kernels add the word at this address, the mask of 0, to each position.
        record[JobField.ROW_ORDER] = self._job_address if order is None else get_address(order)
        record[JobField.ROW_ORDER_MASK] = 0 if order is None else -1
        record[JobField.SETTINGS] = get_address(settings)
        record[JobField.BATCH_SIZE] = min(job.batch_size, row_count)
        record[_ROW_COUNT] = row_count

    def _process_rows(self, row_count: int, batch_size: int, n_threads: int | None) -> None:
        """Run the loaded job, in native calls that are short enough for Ctrl-C and autotuning."""
        record = self._job_record
        autotuner = self._autotuner
        block_size = min(self._workspace.block_size, batch_size, row_count)
        block_work = block_size * self._work_per_row + self._work_per_block
        self._cumulative_work += block_work * row_count / block_size
        thread_count = self._choose_thread_count(block_work, n_threads)
        is_autotuned = thread_count > 1 and block_work < TRIAL_CALL_WORK
        while record[_COMPLETED_POSITION] < row_count:
            is_parallel = autotuner.is_parallel or not is_autotuned
            is_trial = is_autotuned and autotuner.remaining_trial_calls > 0
            block_count = int((TRIAL_CALL_WORK if is_trial else MAX_CALL_WORK) / block_work)
            start = record[_COMPLETED_POSITION]
            record[_START_POSITION] = start
            record[_STOP_POSITION] = min(start + max(block_count * block_size, 1), row_count)
            entry_point = self._get_entry_point(thread_count if is_parallel else 1)
            start_time = time.perf_counter()
            entry_point.run()
            if is_autotuned:
                work = (record[_COMPLETED_POSITION] - start) / block_size * block_work
                autotuner.record_call(time.perf_counter() - start_time, work)

    def run(self, job: Job, n_threads: int | None) -> list[float]:
        if not job.row_count:
            return [0.0] * len(CostTerm)
        self._load_job(job)
        self._totals.fill(0)
        self._process_rows(job.row_count, job.batch_size, n_threads)
        totals: list[float] = np.add.reduce(self._totals, axis=1).tolist()
        return totals

    def create_fast_predictor(self) -> FastPredictor:
        """Return a function that runs a plan of one dense input and one output without a `Job`."""
        workspace = self._workspace
        record = self._job_record
        dtype = workspace.machine.dtype
        block_size = workspace.block_size
        (input_binding,) = workspace.inputs.values()
        (output_binding,) = workspace.outputs.values()
        row_shape = (input_binding.width,)
        max_serial_rows = min(
            block_size, (2 * MIN_WORK_PER_THREAD - self._work_per_block) / self._work_per_row
        )
        # Copying a small array is faster than finding its address.
        row_bytes = max(input_binding.width, output_binding.width) * dtype.itemsize
        max_staged_rows = int(min(max_serial_rows, MAX_STAGED_BYTES // row_bytes))
        staged_input = np.empty((max(max_staged_rows, 1), input_binding.width), dtype)
        staged_output = np.empty((len(staged_input), output_binding.width), dtype)
        staged_addresses = get_address(staged_input), get_address(staged_output)
        # Stored on self, because the job record keeps the address of this job's settings.
        self._template_job = Job(
            Examples([staged_input]),
            make_single_batch_settings(),
            batch_size=len(staged_input),
            outputs=[staged_output],
        )
        self._load_job(self._template_job)
        record[JobField.BATCH_SIZE] = 2**62
        run_serially = self._get_entry_point(1).run
        input_field = input_binding.job_field
        output_field = output_binding.job_field

        last_shape: tuple[int, ...] = (-1,)  # of the last X, if the record is set up to stage it
        input_view = output_view = staged_input

        def set_job(row_count: int, input_address: int, output_address: int) -> None:
            record[input_field] = input_address
            record[output_field] = output_address
            record[_ROW_COUNT] = record[_STOP_POSITION] = row_count
            record[_START_POSITION] = record[_COMPLETED_POSITION] = 0

        def predict(X: FloatArray, n_threads: int | None) -> FloatArray | None:
            nonlocal last_shape, input_view, output_view
            if X.dtype != dtype:
                return None
            record[_HAS_NON_FINITE_INPUT] = 0
            if X.shape != last_shape:
                last_shape = (-1,)
                if X.shape[1:] != row_shape or len(X) == 0:
                    return None
                if len(X) > max_staged_rows:
                    return predict_in_place(X, n_threads)
                set_job(len(X), *staged_addresses)
                input_view = staged_input[: len(X)]
                output_view = staged_output[: len(X)]
                last_shape = X.shape
            input_view[...] = X
            run_serially()
            return None if record[_HAS_NON_FINITE_INPUT] else output_view.copy()

        def predict_in_place(X: FloatArray, n_threads: int | None) -> FloatArray | None:
            row_count = len(X)
            if row_count > block_size and not X.flags.c_contiguous:
                return None
            X = np.ascontiguousarray(X)
            result = np.empty((row_count, output_binding.width), dtype)
            set_job(row_count, get_address(X), get_address(result))
            if row_count <= max_serial_rows:
                run_serially()
            else:
                self._process_rows(row_count, row_count, n_threads)
            return None if record[_HAS_NON_FINITE_INPUT] else result

        return predict
