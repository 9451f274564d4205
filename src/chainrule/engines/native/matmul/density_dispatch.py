"""The run-time choice between a dense matmul and its zero-skipping variants."""

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.matmul.zero_skipping import MIN_SIZE, ZeroSkippingVariant
from chainrule.engines.native.tiling import (
    emit_column_split_barrier,
)
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.function import Variable
from chainrule.jit.kernel import (
    KernelArgument,
    KernelBuilder,
    KernelCall,
    kernel_template,
)
from chainrule.jit.microkernels.dense import Microkernel
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder

SAMPLE_VECTOR_COUNT = 64
_COST_SCALE = 1 << 20  # generated code compares costs as fixed-point numbers


def bind_density_dispatch(
    workspace: Workspace,
    dense_microkernel: Microkernel,
    dense_call: KernelCall,
    alternatives: list[tuple[ZeroSkippingVariant, KernelCall]],
    column_split_max_rows: int | None,
) -> KernelCall:
    """Return the kernel that samples each alternative's density and makes the cheapest call.

    Threads that divide one result by columns or weights must make the same call, so they all sample
    the whole block. So do all threads if ``dense_call`` has reduced precision, because the choice
    then affects the result. ``column_split_max_rows`` is None for a weight gradient.
    """
    if not alternatives:
        return dense_call
    is_exact = dense_microkernel.terms_per_element == 1
    # In a block of up to this many rows, threads wait for each other's rows before sampling.
    synchronized_rows = column_split_max_rows or 0
    if column_split_max_rows is not None and not is_exact:
        synchronized_rows = workspace.block_size
    sample_size = SAMPLE_VECTOR_COUNT * workspace.machine.lane_count
    arguments: dict[str, KernelArgument] = {}
    for index, (variant, call) in enumerate(alternatives):
        sparse = variant.sparse
        arguments |= {
            f"call{index}": call,
            f"matrix{index}": sparse.array,
            f"stride{index}": sparse.memory_row_stride,
            f"width{index}": variant.depth if sparse.is_depth_contiguous else sparse.size,
            f"fixed_cost{index}": int(variant.fixed_cost * _COST_SCALE),
            f"nonzero_cost{index}": int(variant.density_cost * _COST_SCALE / sample_size),
        }
    return _density_dispatch_kernel(
        workspace.machine,
        len(alternatives),
        dense_call=dense_call,
        dense_cost=int(_COST_SCALE / dense_microkernel.speedup),
        always_samples_block=column_split_max_rows is None or not is_exact,
        column_split_max_rows=synchronized_rows,
        **arguments,
    )


def _count_sampled_nonzeros(
    kernel: KernelBuilder, matrix: Pointer, stride: Int, row_count: Int, width: Int
) -> Int:
    """Count the nonzeros in vectors that are spread over the rows and columns of ``matrix``."""
    simd = SimdBuilder(kernel)
    nonzero_count = Variable(kernel.to_int(0))
    with kernel.for_range(0, SAMPLE_VECTOR_COUNT) as index:
        row = index * row_count // SAMPLE_VECTOR_COUNT
        permuted_index = index * 39 % SAMPLE_VECTOR_COUNT  # a golden-ratio lattice
        column = permuted_index * (width - kernel.lane_count) // SAMPLE_VECTOR_COUNT
        is_nonzero = simd.load(matrix + row * stride + column) != 0
        nonzero_count.set(nonzero_count.get() + simd.to_bitmask(is_nonzero).count_ones())
    return nonzero_count.get()


@kernel_template
def _density_dispatch_kernel(kernel: KernelBuilder, alternative_count: int) -> None:
    samples_block = emit_column_split_barrier(kernel) | kernel.get_bool("always_samples_block")
    row_start = samples_block.select(0, kernel.get_frame_int(BlockField.THREAD_START))
    row_stop = kernel.frame[samples_block.select(BlockField.ROW_COUNT, BlockField.THREAD_STOP)]
    row_count = row_stop - row_start
    best_call = Variable(kernel.get_pointer("dense_call"))
    best_cost = Variable(kernel.get_int("dense_cost"))
    with kernel.if_(row_count >= MIN_SIZE):
        for index in range(alternative_count):
            stride = kernel.get_int(f"stride{index}")
            matrix = kernel.get_pointer(f"matrix{index}") + row_start * stride
            width = kernel.get_int(f"width{index}")
            nonzero_count = _count_sampled_nonzeros(kernel, matrix, stride, row_count, width)
            cost = nonzero_count * kernel.get_int(f"nonzero_cost{index}")
            cost += kernel.get_int(f"fixed_cost{index}")
            with kernel.if_(cost < best_cost.get()):
                best_cost.set(cost)
                best_call.set(kernel.get_pointer(f"call{index}"))
    kernel.call_kernel(best_call.get())
