"""Kernels for formulas over whole rows, such as a softmax and its loss.

Narrow rows are transposed so that each lane holds one example and no lane is wasted. Wide rows are
read in place.
"""

from collections.abc import Sequence

from chainrule.backprop.engine import BatchBuffer, RowEpilogue
from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.row_emitters import InPlaceRowEmitter, TransposedRowEmitter
from chainrule.engines.native.tracing import Instructions, TracingContext
from chainrule.engines.native.unrolled_rows import UnrolledRowEmitter, needs_unrolling
from chainrule.engines.native.workspace import Workspace
from chainrule.formulas.namespace import ROW_FUNCTIONS
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template
from chainrule.jit.scalars import IntLike, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector
from chainrule.utils.arithmetic import ceil_div, round_up

# From this many vectors, a row wastes less on its last vector than a transposition costs.
MIN_WIDE_ROW_VECTORS = 4


def bind_row_kernel(
    workspace: Workspace, sources: Sequence[BatchBuffer], epilogue: RowEpilogue
) -> KernelCall:
    """Return the kernel that applies ``epilogue`` to this thread's rows of ``sources``.

    Each ``lane_count`` rows have their own partial sum of the cost. A thread's first row is a
    multiple of ``lane_count``, so the cost does not depend on the thread count.
    """
    machine = workspace.machine
    width = sources[0].width
    context = TracingContext(workspace)
    names = tuple(map(context.bind_array, sources))
    epilogue(context)
    first_slot = workspace.reserve_total_slots(ceil_div(workspace.block_size, machine.lane_count))
    arguments = context.arguments | {"width": width, "first_slot": first_slot}
    is_unrolled = needs_unrolling(context.instructions)
    widths = tuple(source.width for source in sources)
    if not is_unrolled and not set(widths) <= {1, width}:
        raise ValueError("A loss with its own number of targets must subclass ColumnLoss.")
    single_column_names = tuple(
        name for name, source in zip(names, sources, strict=True) if source.width == 1
    )
    if not is_unrolled and width >= MIN_WIDE_ROW_VECTORS * machine.lane_count:
        reduction_count = sum(operation in ROW_FUNCTIONS for operation, _ in context.instructions)
        workspace.reserve_scratch(reduction_count * machine.lane_count**2)
        return _wide_row_kernel(machine, context.instructions, single_column_names, **arguments)
    transposed_size = round_up(max(widths), machine.lane_count) * machine.lane_count
    workspace.reserve_scratch(transposed_size * (len(sources) + 1))
    return _narrow_row_kernel(
        machine,
        context.instructions,
        names,
        single_column_names,
        widths if is_unrolled else None,
        transposed_size=transposed_size,
        **arguments,
    )


@kernel_template
def _wide_row_kernel(
    kernel: KernelBuilder, instructions: Instructions, single_column_names: tuple[str, ...]
) -> None:
    lane_count = kernel.lane_count
    row_start = kernel.get_frame_int(BlockField.THREAD_START)
    row_stop = kernel.get_frame_int(BlockField.THREAD_STOP)
    with kernel.for_range(row_start, row_stop, lane_count) as first_row:
        emitter = InPlaceRowEmitter(kernel, single_column_names)
        group_stop = (first_row + lane_count).minimum(row_stop)
        emitter.emit_passes(instructions, kernel.get_int("width"), first_row, group_stop)
        emitter.flush_totals(first_row // lane_count)


@kernel_template
def _narrow_row_kernel(
    kernel: KernelBuilder,
    instructions: Instructions,
    names: tuple[str, ...],
    single_column_names: tuple[str, ...],
    unrolled_widths: tuple[int, ...] | None,
) -> None:
    lane_count = kernel.lane_count
    width = kernel.get_int("width")
    row_start = kernel.get_frame_int(BlockField.THREAD_START)
    row_stop = kernel.get_frame_int(BlockField.THREAD_STOP)
    # The scratch buffer holds the transposed result, and then each transposed source.
    result = kernel.get_frame_pointer(FrameField.SCRATCH)
    transposed_buffers = {
        name: result + kernel.get_int("transposed_size") * index
        for index, name in enumerate(names, 1)
    }
    simd = SimdBuilder(kernel)

    def load_transposed(source: Pointer, stride: IntLike) -> list[FloatVector]:
        return simd.transpose([simd.load(source + stride * row) for row in range(lane_count)])

    def store_rows(destination: Pointer, stride: IntLike, vectors: list[FloatVector]) -> None:
        for row, vector in enumerate(vectors):
            simd.store(destination + stride * row, vector)

    with kernel.for_range(row_start, row_stop, lane_count) as row:
        for name, transposed in transposed_buffers.items():
            stride = kernel.get_int(f"{name}_stride")
            source = kernel.get_pointer(name) + row * stride
            if name in single_column_names:
                simd.store(transposed, load_transposed(source, stride)[0])
                continue
            with kernel.for_range(0, kernel.get_int(f"{name}_width"), lane_count) as column:
                vectors = load_transposed(source + column, stride)
                store_rows(transposed + column * lane_count, lane_count, vectors)
        emitter: TransposedRowEmitter | UnrolledRowEmitter
        if unrolled_widths:
            emitter = UnrolledRowEmitter(kernel, transposed_buffers, unrolled_widths, result)
            emitter.replay(instructions)
        else:
            emitter = TransposedRowEmitter(kernel, transposed_buffers)
            emitter.emit_passes(instructions, width)
        emitter.flush_totals(row // lane_count, emitter.simd.make_prefix_mask(row_stop - row))
        for name in emitter.stored_names:
            stride = kernel.get_int(f"{name}_stride")
            destination = kernel.get_pointer(name) + row * stride
            with kernel.for_range(0, width, lane_count) as column:
                vectors = load_transposed(result + column * lane_count, lane_count)
                store_rows(destination + column, stride, vectors)
