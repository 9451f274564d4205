"""The fused engine: one CUDA kernel takes rows forward and backward, another updates the weights.

Kernel launches, not arithmetic, bound the step of a small network, so each epilogue is compiled
into the loop that produces its input (kernels.cuh). Large or grouped matmuls run in cuBLAS.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.resources import files

import numpy as np
import torch
from torch import Tensor

from chainrule.backprop.engine import (
    BatchBuffer,
    ExecutionPlan,
    RowContext,
    UnitContext,
    UnitEpilogue,
    WeightEpilogue,
)
from chainrule.engines.array_engine import split_groups
from chainrule.engines.pytorch import driver
from chainrule.engines.pytorch.kernel_builder import BufferStorage, CudaContext, KernelBuilder
from chainrule.engines.pytorch.program import BlockRunner
from chainrule.engines.pytorch.workspace import Block, Workspace, require_width
from chainrule.formulas.namespace import Array
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import FloatArray

THREAD_COUNT = 512
WARP_SIZE = 32
VECTOR_BYTES = 16
TARGET_ROW_TILE_COUNT = 128  # about one thread block for each multiprocessor
MAX_TILE_ROWS = 4  # limited by the shared memory in kernels.cuh
MAX_KERNEL_POINTERS = 400  # a kernel's arguments are limited to 4 KB

# Beyond any of these limits a matmul runs in cuBLAS, because each thread block of the row kernel
# reads all of W, and each thread block of the weight kernel reads all rows.
MAX_FUSED_WEIGHTS = 1 << 18
MAX_FUSED_MULTIPLICATIONS = 1 << 26
MAX_FUSED_ROWS = 2048


class KernelRecorder:
    """The `Engine` that writes kernels. ``stages`` lists them, and the cuBLAS calls in between."""

    def __init__(self, workspace: Workspace, storage: BufferStorage) -> None:
        self._workspace = workspace
        self._storage = storage
        self._kernel = KernelBuilder(workspace, storage)
        self.stages: list[KernelBuilder | BlockRunner] = []

    def _finish_kernel(self) -> None:
        if self._kernel.statements:
            self.stages.append(self._kernel)
        self._kernel = KernelBuilder(self._workspace, self._storage)

    def _add_statement(self, statement: str) -> None:
        self._kernel.statements.append(statement)
        if len(self._kernel.tensors) > MAX_KERNEL_POINTERS:
            self._finish_kernel()

    @contextmanager
    def parallelize_rows(self) -> Iterator[None]:
        yield
        self._finish_kernel()

    parallelize_weights = parallelize_rows

    def _can_fuse(self, weight_count: int, group_count: int, *operands: BatchBuffer) -> bool:
        return (
            weight_count <= MAX_FUSED_WEIGHTS
            and weight_count * self._workspace.block_size <= MAX_FUSED_MULTIPLICATIONS
            and group_count == 1
            and all(operand.parent is None for operand in operands)  # rows must be contiguous
        )

    def _get_block_rows(self, buffer: BatchBuffer, block: Block) -> Tensor:
        first_row = block.first_row if buffer in self._storage.staged else 0
        return self._storage[buffer][first_row : first_row + block.row_count]

    def _format_epilogue(
        self, epilogue: UnitEpilogue | WeightEpilogue, width: int, position_parameters: str
    ) -> str:
        context = CudaContext(self._kernel, width)
        epilogue(context, context.evaluate("value"))
        return context.format_element_lambda(f"{position_parameters}, real value")

    # Operations on rows.

    def load_input(self, input_index: int, destination: BatchBuffer) -> None:
        staged = require_width(self._workspace.inputs[input_index], destination)
        self._storage.staged[destination] = staged

    def store_output(self, source: BatchBuffer, output_index: int) -> None:
        destination = BatchBuffer(source.width)
        staged = require_width(self._workspace.outputs[output_index], source)
        self._storage.staged[destination] = staged

        def copy_value(context: UnitContext, value: Array) -> None:
            context[destination] = value

        self.map_elements(source, copy_value)

    def matmul(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        self._add_matmul(left, weights, group_count, epilogue, is_transposed=False)

    def matmul_transposed(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        self._add_matmul(left, weights, group_count, epilogue, is_transposed=True)

    def _add_matmul(
        self,
        left: BatchBuffer,
        weights: FloatArray,
        group_count: int,
        epilogue: UnitEpilogue,
        is_transposed: bool,
    ) -> None:
        matrices = self._workspace.get_parameter(weights).view(group_count, -1, weights.shape[1])
        if is_transposed:
            matrices = matrices.mT
        _, depth, width = matrices.shape
        if depth * group_count != left.width:
            raise ValueError(f"The weights have {depth * group_count} inputs, not {left.width}.")

        if self._can_fuse(weights.size, group_count, left):
            loop = f"matmul<{depth}, {width}, {int(is_transposed)}>"
            operands = f"{self._kernel.bind_array(left)}, {self._kernel.bind_array(weights)}"
            function = self._format_epilogue(epilogue, width * group_count, "int row, int column")
            self._add_statement(f"{loop}({operands}, row_count, {function});")
            return

        result = BatchBuffer(width * group_count)

        def call_cublas(block: Block) -> None:
            left_rows = self._get_block_rows(left, block)
            result_rows = self._get_block_rows(result, block)
            if group_count == 1:
                torch.mm(left_rows, matrices[0], out=result_rows)
            else:
                products = split_groups(left_rows, group_count) @ matrices
                split_groups(result_rows, group_count).copy_(products)

        self._finish_kernel()
        self.stages.append(call_cublas)
        self.map_elements(result, epilogue)

    def map_elements(self, source: BatchBuffer, epilogue: UnitEpilogue) -> None:
        context = CudaContext(self._kernel, source.width)
        epilogue(context, context[source])
        function = context.format_element_lambda("int row, int column")
        self._add_statement(f"for_each_element<{source.width}>(row_count, {function});")

    def map_rows(
        self, sources: Sequence[BatchBuffer], epilogue: Callable[[RowContext], None]
    ) -> None:
        context = CudaContext(self._kernel, sources[0].width)
        epilogue(context)
        self._add_statement(f"for_each_row(row_count, {context.format_row_lambda()});")

    # Operations on weights.

    def _add_weight_loop(
        self, loop: str, operands: str, tile_count: int, size: int, epilogue: WeightEpilogue
    ) -> None:
        """Assign the next ``tile_count`` thread blocks to a parameter of ``size`` elements."""
        first_tile = self._kernel.tile_count
        self._kernel.tile_count += tile_count
        function = self._format_epilogue(epilogue, size, "unsigned column")
        keyword = "else if" if first_tile else "if"
        self._add_statement(
            f"{keyword} (blockIdx.x < {first_tile + tile_count}) "
            f"{loop}({operands}, blockIdx.x - {first_tile}, {function});"
        )

    def _add_stored_weight_loop(self, pointer: str, size: int, epilogue: WeightEpilogue) -> None:
        tile_count = ceil_div(size, THREAD_COUNT)
        self._add_weight_loop(f"for_each_weight<{size}>", pointer, tile_count, size, epilogue)

    def sum_outer_products(
        self, left: BatchBuffer, right: BatchBuffer, group_count: int, epilogue: WeightEpilogue
    ) -> None:
        height = left.width // group_count
        width = right.width // group_count
        size = group_count * height * width
        has_few_rows = self._workspace.block_size <= MAX_FUSED_ROWS
        if has_few_rows and self._can_fuse(size, group_count, left, right):
            loop = f"sum_outer_products<{height}, {width}>"
            tile_count = self._count_outer_product_tiles(height, width)
            pointers = f"{self._kernel.bind_array(left)}, {self._kernel.bind_array(right)}"
            self._add_weight_loop(loop, f"{pointers}, row_count", tile_count, size, epilogue)
            return

        gradient = self._workspace.allocate(group_count, height, width)

        def call_cublas(block: Block) -> None:
            left_groups = split_groups(self._get_block_rows(left, block), group_count)
            right_groups = split_groups(self._get_block_rows(right, block), group_count)
            if group_count == 1:
                torch.mm(left_groups[0].T, right_groups[0], out=gradient[0])
            else:
                torch.bmm(left_groups.mT, right_groups, out=gradient)

        self.stages.append(call_cublas)  # runs before the kernel that is being written
        self._add_stored_weight_loop(self._kernel.bind_tensor(gradient), size, epilogue)

    def _count_outer_product_tiles(self, height: int, width: int) -> int:
        """Return the grid size of `sum_outer_products` in kernels.cuh: 4 by 8 vectors a tile."""
        vector_size = VECTOR_BYTES // self._workspace.dtype.itemsize
        tile_height = 4 if height % vector_size else 4 * vector_size
        tile_width = 8 if width % vector_size else 8 * vector_size
        return ceil_div(height, tile_height) * ceil_div(width, tile_width)

    def sum_columns(self, source: BatchBuffer, epilogue: WeightEpilogue) -> None:
        loop = f"sum_columns<{source.width}, {self._storage[source].stride(0)}>"
        operands = f"{self._kernel.bind_array(source)}, row_count"
        tile_count = ceil_div(source.width, WARP_SIZE)
        self._add_weight_loop(loop, operands, tile_count, source.width, epilogue)

    def map_weights(self, array: FloatArray, epilogue: WeightEpilogue) -> None:
        self._add_stored_weight_loop(self._kernel.bind_array(array), array.size, epilogue)


class FusedStep:
    """Compiles a plan into kernels, and runs them on a block."""

    def __init__(self, plan: ExecutionPlan, workspace: Workspace) -> None:
        self._workspace = workspace
        self._tile_rows = min(ceil_div(plan.block_size, TARGET_ROW_TILE_COUNT), MAX_TILE_ROWS)
        storage = BufferStorage(workspace)
        block_recorder = KernelRecorder(workspace, storage)
        plan.run_block(block_recorder)
        batch_recorder = KernelRecorder(workspace, storage)
        plan.finish_batch(batch_recorder)

        stages = block_recorder.stages + batch_recorder.stages
        kernels = [stage for stage in stages if isinstance(stage, KernelBuilder)]
        self._kernel_names = {kernel: f"kernel{index}" for index, kernel in enumerate(kernels)}
        self._module = driver.load_module(self._format_source(), workspace.device)
        max_grid_size = max(self._get_grid_size(kernel, plan.block_size) for kernel in kernels)
        workspace.allocate_totals(max_grid_size * THREAD_COUNT // WARP_SIZE)
        self._block_runners = [self._create_runner(stage) for stage in block_recorder.stages]
        self._batch_runners = [self._create_runner(stage) for stage in batch_recorder.stages]

    def _format_source(self) -> str:
        real_type = "float" if self._workspace.dtype == torch.float32 else "double"
        parts = [
            f"typedef {real_type} real;",
            f"constexpr int THREAD_COUNT = {THREAD_COUNT};",
            f"constexpr int TILE_ROWS = {self._tile_rows};",
            files(__package__).joinpath("kernels.cuh").read_text("utf-8"),
            *(kernel.format_source(name) for kernel, name in self._kernel_names.items()),
        ]
        return "\n".join(parts)

    def _get_grid_size(self, kernel: KernelBuilder, row_count: int) -> int:
        return kernel.tile_count or ceil_div(row_count, self._tile_rows)

    def _create_runner(self, stage: KernelBuilder | BlockRunner) -> BlockRunner:
        if not isinstance(stage, KernelBuilder):
            return stage
        # The closure must not refer to self: a cycle would delay the release of device memory.
        module = self._module
        name = self._kernel_names[stage]
        tile_rows = self._tile_rows
        settings = self._workspace.settings
        settings_address = settings.data_ptr()
        settings_stride = settings[0].nbytes
        addresses = [tensor.data_ptr() for tensor in (self._workspace.totals, *stage.tensors)]
        arguments = np.array([0, 0, 0, *addresses], np.int64)  # `Arguments` in kernels.cuh

        def launch_kernel(block: Block) -> None:
            arguments[0] = block.row_count
            arguments[1] = block.first_row
            arguments[2] = settings_address + block.slot_index * settings_stride
            grid_size = stage.tile_count or ceil_div(block.row_count, tile_rows)
            module.launch(name, grid_size, THREAD_COUNT, arguments)

        return launch_kernel

    def __call__(self, block: Block) -> None:
        for run_stage in self._block_runners:
            run_stage(block)
        if block.ends_batch:
            for run_stage in self._batch_runners:
                run_stage(block)
