"""The native `Engine`. It computes nothing: it turns each request into a kernel call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from chainrule.backprop.engine import (
    BatchBuffer,
    InputLayout,
    RowEpilogue,
    UnitEpilogue,
    WeightEpilogue,
)
from chainrule.engines.native import copy_kernels, partial_gradients
from chainrule.engines.native.epilogues import TracedUnitEpilogue, bind_weight_epilogue
from chainrule.engines.native.matmul import csr
from chainrule.engines.native.matmul.operand import MatmulOperand
from chainrule.engines.native.matmul.selection import bind_unit_matmul, bind_weight_gradient
from chainrule.engines.native.partial_gradients import GradientBinder
from chainrule.engines.native.row_kernels import bind_row_kernel
from chainrule.engines.native.tiling import EpilogueBinder, Tiling
from chainrule.engines.native.workspace import BufferBinding, Workspace
from chainrule.jit.kernel import KernelCall
from chainrule.utils.array_types import FloatArray

# Estimated work for one element, in scalar multiply-adds. It sets thread counts and call lengths.
UNIT_EPILOGUE_WORK = 8
ROW_KERNEL_WORK = 100
WEIGHT_EPILOGUE_WORK = 30
CSR_WORK = 8
WEIGHT_READ_WORK = 6

# In vector multiply-adds for each block. With less, barriers and cache traffic cancel the gain.
MIN_WORK_PER_THREAD = 60_000
FLAT_BLOCK_SIZE = 512  # the elements in a block of a parameter that is processed as one long row
MAP_BLOCK_HEIGHT = 16


def count_useful_threads(block_work: float) -> int:
    """Return how many threads a block of ``block_work`` vector multiply-adds can keep busy."""
    return int(block_work / MIN_WORK_PER_THREAD)


class KernelRecorder:
    """Records one function of an `ExecutionPlan`.

    Attributes
    ----------
    calls : list of KernelCall or None
        The kernels in order. None marks a barrier.
    work_per_row, work_per_block : int
        Estimates in scalar multiply-adds: the work for each example, and the fixed work.
    """

    def __init__(self, workspace: Workspace, layout: InputLayout) -> None:
        self.calls: list[KernelCall | None] = []
        self.work_per_row = 0
        self.work_per_block = 0
        self._workspace = workspace
        self._rotation = 0
        self._sparse_bounds = dict(enumerate(layout.sparse_bounds))
        self._csr_bindings: dict[BatchBuffer, BufferBinding] = {}
        self._weight_count = 0  # of the forward matmuls
        self._unit_count = 0  # their inputs and outputs
        self._shard_calls: list[KernelCall] = []

    @contextmanager
    def parallelize_rows(self) -> Iterator[None]:
        yield
        self.calls.append(None)

    @contextmanager
    def parallelize_weights(self) -> Iterator[None]:
        workspace = self._workspace
        barrier_index = len(self.calls) - 1
        # The weight gradients, which are not yet recorded, add about half to the work.
        block_work = workspace.block_size * self.work_per_row * 1.5 / workspace.machine.lane_count
        if not self._csr_bindings:
            workspace.shard_size = workspace.shard_size or partial_gradients.choose_shard_size(
                workspace, count_useful_threads(block_work), self._weight_count, self._unit_count
            )
        yield
        # A partial gradient reads only its thread's own rows, so it runs before the barrier.
        self.calls[barrier_index:barrier_index] = self._shard_calls
        self.calls.append(None)

    def _trace_unit_epilogue(self, width: int, epilogue: UnitEpilogue) -> TracedUnitEpilogue:
        self.work_per_row += UNIT_EPILOGUE_WORK * width
        return TracedUnitEpilogue(self._workspace, width, epilogue)

    def _create_epilogue_binder(
        self, shape: tuple[int, int], epilogue: WeightEpilogue
    ) -> EpilogueBinder:
        """Return the function that binds ``epilogue`` to a tiling, rotated to balance threads."""
        self.work_per_block += WEIGHT_EPILOGUE_WORK * shape[0] * shape[1]

        def bind_epilogue(tiling: Tiling) -> tuple[Tiling, KernelCall]:
            self._rotation += tiling.task_count % 2
            call = bind_weight_epilogue(self._workspace, shape, tiling.task_count, epilogue)
            return replace(tiling, rotation=self._rotation), call

        return bind_epilogue

    def load_input(self, input_index: int, destination: BatchBuffer) -> None:
        workspace = self._workspace
        max_row_length = self._sparse_bounds.get(input_index, 0)
        binding = workspace.create_binding(destination.width, max_row_length)
        workspace.inputs[input_index] = binding
        if max_row_length:
            self._csr_bindings[destination] = binding
        else:
            self.work_per_row += UNIT_EPILOGUE_WORK * destination.width
            self.calls.append(copy_kernels.bind_input_gather(workspace, binding, destination))

    def store_output(self, source: BatchBuffer, output_index: int) -> None:
        binding = self._workspace.create_binding(source.width)
        self._workspace.outputs[output_index] = binding
        self.work_per_row += UNIT_EPILOGUE_WORK * source.width
        self.calls.append(copy_kernels.bind_output_copy(self._workspace, source, binding))

    def _record_dense_matmul(
        self, left: BatchBuffer, right: MatmulOperand, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        workspace = self._workspace
        weight_count = left.width * right.size
        workspace.validate_parameter(right.array, weight_count)
        self.work_per_row += weight_count
        self.work_per_block += WEIGHT_READ_WORK * weight_count
        traced = self._trace_unit_epilogue(right.size * group_count, epilogue)
        left_operand = MatmulOperand.from_rows(workspace, left, group_count)
        is_first_matmul = self._weight_count == right.array.size and not right.is_depth_contiguous
        self.calls.append(
            bind_unit_matmul(
                workspace,
                left_operand,
                right,
                group_count,
                traced,
                reads_raw_inputs=is_first_matmul,
            )
        )

    def matmul(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        width = weights.shape[1]
        self._weight_count += weights.size
        self._unit_count += left.width + width * group_count
        binding = self._csr_bindings.get(left)
        if binding is None:
            right = MatmulOperand.from_weights(weights, group_count, transposed=False)
            self._record_dense_matmul(left, right, group_count, epilogue)
            return
        self.work_per_row += CSR_WORK * binding.max_row_length * width
        self._workspace.validate_parameter(weights, left.width * width)
        tiling = csr.create_csr_tiling(width, None)
        epilogue_call = self._trace_unit_epilogue(width, epilogue).bind()
        self.calls.append(
            csr.bind_csr_matmul(self._workspace, binding, weights, tiling, epilogue_call)
        )

    def matmul_transposed(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        right = MatmulOperand.from_weights(weights, group_count, transposed=True)
        self._record_dense_matmul(left, right, group_count, epilogue)

    def map_elements(self, source: BatchBuffer, epilogue: UnitEpilogue) -> None:
        workspace = self._workspace
        self.calls.append(
            copy_kernels.bind_elementwise_map(
                workspace,
                workspace.get_matrix(source),
                workspace.get_row_stride(source),
                Tiling.create_uniform(source.width, source.width, MAP_BLOCK_HEIGHT),
                self._trace_unit_epilogue(source.width, epilogue).bind(),
            )
        )

    def map_rows(self, sources: Sequence[BatchBuffer], epilogue: RowEpilogue) -> None:
        self.work_per_row += ROW_KERNEL_WORK * sources[0].width
        self.calls.append(bind_row_kernel(self._workspace, sources, epilogue))

    def _record_gradient(
        self, shape: tuple[int, int], bind_gradient: GradientBinder, epilogue: WeightEpilogue
    ) -> None:
        """Record a sum over the block's rows, directly or through partial gradients."""
        workspace = self._workspace
        if not workspace.shard_size:
            self.calls.append(bind_gradient(0, self._create_epilogue_binder(shape, epilogue)))
            return
        calls, gradients = partial_gradients.bind_partial_gradients(workspace, shape, bind_gradient)
        self._shard_calls += calls
        tiling, epilogue_call = self._bind_flat_epilogue(shape[0] * shape[1], epilogue)
        self.calls.append(
            partial_gradients.bind_gradient_reduction(workspace, gradients, tiling, epilogue_call)
        )

    def _bind_flat_epilogue(self, size: int, epilogue: WeightEpilogue) -> tuple[Tiling, KernelCall]:
        bind_epilogue = self._create_epilogue_binder((1, size), epilogue)
        return bind_epilogue(Tiling.create_uniform(size, FLAT_BLOCK_SIZE, 1, height=1))

    def sum_outer_products(
        self, left: BatchBuffer, right: BatchBuffer, group_count: int, epilogue: WeightEpilogue
    ) -> None:
        workspace = self._workspace
        width = right.width // group_count
        shape = left.width, width
        binding = self._csr_bindings.get(left)
        if binding is not None:
            self.work_per_row += CSR_WORK * binding.max_row_length * width
            bind_epilogue = self._create_epilogue_binder(shape, epilogue)
            tiling, call = bind_epilogue(csr.create_csr_tiling(width, left.width))
            self.calls.append(csr.bind_csr_gradient(workspace, binding, right, tiling, call))
            return

        def bind_gradient(first_row: int, bind_epilogue: EpilogueBinder) -> KernelCall:
            inputs = MatmulOperand.from_columns(workspace, left, group_count, first_row)
            deltas = MatmulOperand.from_columns(workspace, right, group_count, first_row)
            return bind_weight_gradient(workspace, inputs, deltas, group_count, bind_epilogue)

        self.work_per_row += left.width * width
        self._record_gradient(shape, bind_gradient, epilogue)

    def sum_columns(self, source: BatchBuffer, epilogue: WeightEpilogue) -> None:
        bind_sum = partial(copy_kernels.bind_column_sum, self._workspace, source)
        self._record_gradient((1, source.width), bind_sum, epilogue)

    def map_weights(self, array: FloatArray, epilogue: WeightEpilogue) -> None:
        tiling, epilogue_call = self._bind_flat_epilogue(array.size, epilogue)
        self._workspace.validate_parameter(array, array.size)
        self.calls.append(
            copy_kernels.bind_elementwise_map(
                self._workspace, array, array.size, tiling, epilogue_call
            )
        )
