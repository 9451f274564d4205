"""Kernels that copy or add values without multiplying them."""

from chainrule.backprop.engine import BatchBuffer
from chainrule.engines.native.abi import BlockField, JobField, load_example_index, load_job_pointer
from chainrule.engines.native.tiling import (
    ColumnBlock,
    EpilogueBinder,
    RowBlockEmitter,
    Tiling,
    emit_tiled_loops,
)
from chainrule.engines.native.workspace import BufferBinding, Workspace
from chainrule.jit.function import Variable
from chainrule.jit.kernel import (
    FrameField,
    KernelArgument,
    KernelBuilder,
    KernelCall,
    kernel_template,
)
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector
from chainrule.utils.allocation import CACHE_LINE_BYTES
from chainrule.utils.array_types import FloatArray

PREFETCH_BYTES = 8 << 10  # how far ahead shuffled rows are prefetched
MAX_PREFETCH_ROWS = 32


def _get_copy_arguments(
    workspace: Workspace, binding: BufferBinding, buffer: BatchBuffer
) -> dict[str, KernelArgument]:
    return {
        "job_field": binding.job_field,
        "width": binding.width,
        "buffer": workspace.get_matrix(buffer),
        "stride": workspace.get_row_stride(buffer),
    }


def bind_input_gather(
    workspace: Workspace, binding: BufferBinding, destination: BatchBuffer
) -> KernelCall:
    """Return the kernel that gathers this thread's rows of an input and flags non-finite values."""
    row_bytes = max(binding.width * workspace.machine.item_size, CACHE_LINE_BYTES)
    return _gather_kernel(
        workspace.machine,
        binding.width == 1,
        prefetch_rows=min(PREFETCH_BYTES // row_bytes + 1, MAX_PREFETCH_ROWS),
        **_get_copy_arguments(workspace, binding, destination),
    )


@kernel_template
def _gather_kernel(kernel: KernelBuilder, is_single_column: bool) -> None:
    simd = SimdBuilder(kernel)
    lane_count = kernel.lane_count
    width = 1 if is_single_column else kernel.get_int("width")
    source = load_job_pointer(kernel, kernel.get_int("job_field"))
    non_finite_bits = Variable(simd.make_constant(0).bitcast_to_int())
    line_size = CACHE_LINE_BYTES // kernel.machine.item_size
    full_line_width = (kernel.to_int(width) - 1).round_down(line_size)

    def store_and_check(destination: Pointer, value: FloatVector) -> None:
        simd.store(destination, value)
        difference = value - value  # 0 only if the value is finite
        non_finite_bits.set(non_finite_bits.get() | difference.bitcast_to_int())

    row_start = kernel.get_frame_int(BlockField.THREAD_START)
    with kernel.for_range(row_start, kernel.get_frame_int(BlockField.THREAD_STOP)) as row:
        source_row = source + load_example_index(kernel, row) * width
        buffer_row = kernel.get_pointer("buffer") + row * kernel.get_int("stride")
        if is_single_column:  # so few instructions a row that the processor loads ahead by itself
            store_and_check(buffer_row, simd.broadcast(source_row))
        else:
            later_index = load_example_index(kernel, row + kernel.get_int("prefetch_rows"))
            later_row = source + later_index * width
            with kernel.for_range(0, full_line_width, line_size) as line:
                (later_row + line).prefetch()
                for offset in range(0, line_size, lane_count):
                    column = line + offset
                    store_and_check(buffer_row + column, simd.load(source_row + column))
            (later_row + full_line_width).prefetch()
            (later_row + (width - 1)).prefetch()
            with kernel.for_range(full_line_width, width, lane_count) as column:
                vector = simd.load_partial(source_row + column, width - column)
                store_and_check(buffer_row + column, vector)
    with kernel.if_(simd.reduce_any(non_finite_bits.get().bitcast_to_float() != 0)):
        kernel.get_frame_pointer(FrameField.JOB, "i64")[JobField.HAS_NON_FINITE_INPUT] = 1


def bind_output_copy(
    workspace: Workspace, source: BatchBuffer, binding: BufferBinding
) -> KernelCall:
    """Return the kernel that copies exactly this thread's rows to an output of the job."""
    return _output_kernel(workspace.machine, **_get_copy_arguments(workspace, binding, source))


@kernel_template
def _output_kernel(kernel: KernelBuilder) -> None:
    simd = SimdBuilder(kernel)
    width = kernel.get_int("width")
    output = load_job_pointer(kernel, kernel.get_int("job_field"))
    destination = output + kernel.get_frame_int(BlockField.POSITION) * width
    row_stop = kernel.get_frame_int(BlockField.THREAD_STOP)
    with kernel.for_range(kernel.get_frame_int(BlockField.THREAD_START), row_stop) as row:
        source_row = kernel.get_pointer("buffer") + row * kernel.get_int("stride")
        destination_row = destination + row * width
        # A full vector may extend into this thread's later rows, which overwrite it.
        remaining_count = (row_stop - row) * width
        full_width = remaining_count.round_down(kernel.lane_count).minimum(width)
        with kernel.for_range(0, full_width, kernel.lane_count) as column:
            simd.store(destination_row + column, simd.load(source_row + column))
        with kernel.if_(full_width < width):
            stores = [(destination_row + full_width, simd.load(source_row + full_width))]
            simd.store_partial(stores, width - full_width)


def bind_elementwise_map(
    workspace: Workspace, matrix: FloatArray, row_stride: int, tiling: Tiling, epilogue: KernelCall
) -> KernelCall:
    """Return the kernel that runs ``epilogue`` on an existing ``matrix``."""
    arguments = tiling.get_arguments(epilogue)
    return _map_kernel(workspace.machine, matrix=matrix, stride=row_stride, **arguments)


@kernel_template
def _map_kernel(kernel: KernelBuilder) -> None:
    matrix = kernel.get_pointer("matrix")
    stride = kernel.get_int("stride")

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        return lambda row, row_count: (matrix + row * stride + block.column, stride)

    emit_tiled_loops(kernel, enter_column_block)


def bind_column_sum(
    workspace: Workspace, source: BatchBuffer, first_row: int, bind_epilogue: EpilogueBinder
) -> KernelCall:
    """Return the kernel that sums the rows of ``source`` in order, starting at ``first_row``."""
    lane_count = workspace.machine.lane_count
    vector_count = 4 if source.width <= 4 * lane_count else 8  # independent sums hide the latency
    block_width = vector_count * lane_count
    tiling, epilogue = bind_epilogue(Tiling.create_uniform(source.width, block_width, 1, height=1))
    workspace.reserve_scratch(block_width)
    return _column_sum_kernel(
        workspace.machine,
        vector_count,
        matrix=workspace.get_matrix(source)[first_row:],
        stride=workspace.get_row_stride(source),
        **tiling.get_arguments(epilogue),
    )


@kernel_template
def _column_sum_kernel(kernel: KernelBuilder, vector_count: int) -> None:
    simd = SimdBuilder(kernel)
    lane_count = kernel.lane_count
    scratch = kernel.get_frame_pointer(FrameField.SCRATCH)

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        def emit_row_block(row: Int, row_count: Int) -> tuple[Pointer, Int]:
            source = kernel.get_pointer("matrix") + block.column
            # A narrow column block repeats its last vector, to stay inside the matrix.
            last_column = (block.column_count - 1).round_down(lane_count)
            sums = [
                (last_column.minimum(vector * lane_count), Variable(simd.make_constant(0)))
                for vector in range(vector_count)
            ]
            with kernel.for_range(0, kernel.get_frame_int(BlockField.ROW_COUNT)) as example:
                source_row = source + example * kernel.get_int("stride")
                for column, total in sums:
                    total.set(total.get() + simd.load(source_row + column))
            for column, total in sums:
                simd.store(scratch + column, total.get())
            return scratch, block.column_count

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
