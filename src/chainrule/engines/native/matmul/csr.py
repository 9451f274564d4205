"""Matmuls whose left operand is the block's rows of a CSR input."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from chainrule.backprop.engine import BatchBuffer
from chainrule.engines.native.abi import BlockField, load_example_index, load_job_pointer
from chainrule.engines.native.tiling import ColumnBlock, RowBlockEmitter, Tiling, emit_tiled_loops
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
from chainrule.jit.target import Machine
from chainrule.utils import allocation
from chainrule.utils.allocation import CACHE_LINE_BYTES
from chainrule.utils.arithmetic import ceil_div, round_up
from chainrule.utils.array_types import FloatArray

ROW_BLOCK_FLOATS = 2048
MAX_TILE_VECTORS = 13
MAX_CACHED_WEIGHT_BYTES = 256 << 10  # the rows of larger weights are prefetched
PREFETCH_DISTANCE = 4  # nonzeros between prefetching a row of weights and using it
_NODE_WORD_COUNT = 3  # a linked-list node: the next node, the nonzero's index, and its row


def create_csr_tiling(width: int, height: int | None) -> Tiling:
    """Return a tiling with a single column block."""
    return Tiling.create_uniform(width, width, max(1, ROW_BLOCK_FLOATS // width), height)


class _CsrInput:
    """The arrays of a job's CSR matrix, in generated code."""

    def __init__(self, kernel: KernelBuilder) -> None:
        self._kernel = kernel
        with kernel.insert_at_entry():
            job_field = kernel.get_int("job_field")
            self._row_offsets = load_job_pointer(kernel, job_field, "i64")
            self.column_indices = load_job_pointer(kernel, job_field + 1, "i32")
            self.values = load_job_pointer(kernel, job_field + 2)

    @contextmanager
    def for_each_nonzero(self, block_row: Int) -> Iterator[tuple[Int, Int]]:
        """Emit a loop over a row. Yield the index of each nonzero, and that of the row's last."""
        offsets = self._row_offsets + load_example_index(self._kernel, block_row)
        stop = offsets[1]
        with self._kernel.for_range(offsets[0], stop) as index:
            yield index, stop - 1


class _RowTile(NamedTuple):
    """How many vectors of a result row are summed in registers at a time."""

    vector_count: int
    is_masked: bool  # whether a load could otherwise pass the end of a row

    @classmethod
    def from_width(cls, machine: Machine, width: int, is_padded: bool) -> _RowTile:
        total_vectors = ceil_div(width, machine.lane_count)
        vector_count = ceil_div(total_vectors, ceil_div(total_vectors, MAX_TILE_VECTORS))
        return cls(vector_count, not is_padded and width % machine.lane_count != 0)


type _TermLoop = Callable[[], AbstractContextManager[tuple[Pointer, Pointer]]]
"""Emits a loop over the terms of a sum, and yields the address of a factor and that of a row."""


def _emit_sum_of_rows(
    kernel: KernelBuilder, tile: _RowTile, destination: Pointer, for_each_term: _TermLoop
) -> None:
    """Emit ``destination[:width] = Σ factor * row[:width]``, in full vectors."""
    simd = SimdBuilder(kernel)
    lane_count = kernel.lane_count
    width = kernel.get_int("width")
    tile_width = tile.vector_count * lane_count
    with kernel.for_range(0, width, tile_width) as start:
        # The last tile overlaps the one before it, instead of being narrower.
        column = start.minimum(width.round_up(lane_count) - tile_width)
        sums = {
            offset: Variable(simd.make_constant(0)) for offset in range(0, tile_width, lane_count)
        }
        last_offset = max(sums)
        last_count = width - column - last_offset if tile.is_masked else None
        with for_each_term() as (factor_pointer, row):
            factor = simd.broadcast(factor_pointer)
            for offset, total in sums.items():
                count = last_count if offset == last_offset else None
                values = simd.load_partial(row + column + offset, count)
                total.set(simd.fma(factor, values, total.get()))
        for offset, total in sums.items():
            simd.store(destination + column + offset, total.get())


def _get_row_block(kernel: KernelBuilder) -> tuple[Pointer, Int]:
    """Return the address and the row stride of the sums."""
    stride = kernel.get_int("width").round_up(kernel.lane_count)
    return kernel.get_frame_pointer(FrameField.SCRATCH), stride


def _prepare_arguments(
    workspace: Workspace, left: BufferBinding, tiling: Tiling, epilogue: KernelCall
) -> dict[str, KernelArgument]:
    padded_width = round_up(tiling.width, workspace.machine.lane_count)
    workspace.reserve_scratch(tiling.row_block_height * padded_width)
    return {"job_field": left.job_field, **tiling.get_arguments(epilogue)}


def bind_csr_matmul(
    workspace: Workspace,
    left: BufferBinding,
    weights: FloatArray,
    tiling: Tiling,
    epilogue: KernelCall,
) -> KernelCall:
    """Return the kernel for ``left @ weights``: each result row sums scaled rows of ``weights``."""
    arguments = _prepare_arguments(workspace, left, tiling, epilogue)
    tile = _RowTile.from_width(workspace.machine, tiling.width, is_padded=False)
    prefetches = weights.nbytes > MAX_CACHED_WEIGHT_BYTES
    return _csr_matmul_kernel(workspace.machine, tile, prefetches, weights=weights, **arguments)


@kernel_template
def _csr_matmul_kernel(kernel: KernelBuilder, tile: _RowTile, prefetches: bool) -> None:
    left = _CsrInput(kernel)
    weights = kernel.get_pointer("weights")
    width = kernel.get_int("width")
    cache_line_floats = CACHE_LINE_BYTES // kernel.machine.item_size

    @contextmanager
    def for_each_term(block_row: Int) -> Iterator[tuple[Pointer, Pointer]]:
        with left.for_each_nonzero(block_row) as (index, last_index):
            if prefetches:
                later_column = left.column_indices[(index + PREFETCH_DISTANCE).minimum(last_index)]
                with kernel.for_range(0, width, cache_line_floats) as offset:
                    (weights + later_column * width + offset).prefetch()
            yield left.values + index, weights + left.column_indices[index] * width

    def emit_row_block(first_row: Int, row_count: Int) -> tuple[Pointer, Int]:
        sums, stride = _get_row_block(kernel)
        with kernel.for_range(0, row_count) as row:
            terms = partial(for_each_term, first_row + row)
            _emit_sum_of_rows(kernel, tile, sums + row * stride, terms)
        return sums, stride

    emit_tiled_loops(kernel, lambda block: emit_row_block)


def bind_csr_gradient(
    workspace: Workspace,
    left: BufferBinding,
    right: BatchBuffer,
    tiling: Tiling,
    epilogue: KernelCall,
) -> KernelCall:
    """Return the kernel for ``left.T @ right``.

    Each thread first builds, for each of its columns of ``left``, a linked list of the block's
    nonzeros in that column. Node offset 0 ends a list.
    """
    node_count = workspace.block_size * left.max_row_length + 1
    return _csr_gradient_kernel(
        workspace.machine,
        _RowTile.from_width(workspace.machine, tiling.width, is_padded=True),
        right=workspace.get_matrix(right),
        right_stride=workspace.get_row_stride(right),
        list_heads=allocation.allocate_aligned(left.width, np.int64),
        nodes=allocation.allocate_aligned(_NODE_WORD_COUNT * node_count, np.int64),
        **_prepare_arguments(workspace, left, tiling, epilogue),
    )


@kernel_template
def _csr_gradient_kernel(kernel: KernelBuilder, tile: _RowTile) -> None:
    left = _CsrInput(kernel)
    list_heads = kernel.get_pointer("list_heads", "i64")
    nodes = kernel.get_pointer("nodes", "i64")

    @contextmanager
    def for_each_term(list_head: Int) -> Iterator[tuple[Pointer, Pointer]]:
        node_offset = Variable(list_head)
        with kernel.while_(lambda: node_offset.get() > 0):
            node = nodes + node_offset.get()
            right_row = kernel.get_pointer("right") + node[2] * kernel.get_int("right_stride")
            yield left.values + node[1], right_row
            node_offset.set(node[0])

    def enter_column_block(block: ColumnBlock) -> RowBlockEmitter:
        node_offset = Variable(kernel.to_int(0))
        with (
            kernel.for_range(0, kernel.get_frame_int(BlockField.ROW_COUNT)) as example,
            left.for_each_nonzero(example) as (index, _),
        ):
            node_offset.set(node_offset.get() + _NODE_WORD_COUNT)
            column = left.column_indices[index]
            with kernel.if_((column >= block.row_start) & (column < block.row_stop)):
                node = nodes + node_offset.get()
                node[0] = list_heads[column]
                node[1] = index
                node[2] = example
                list_heads[column] = node_offset.get()

        def emit_row_block(first_row: Int, row_count: Int) -> tuple[Pointer, Int]:
            sums, stride = _get_row_block(kernel)
            with kernel.for_range(0, row_count) as row:
                terms = partial(for_each_term, list_heads[first_row + row])
                list_heads[first_row + row] = 0
                _emit_sum_of_rows(kernel, tile, sums + row * stride, terms)
            return sums, stride

        return emit_row_block

    emit_tiled_loops(kernel, enter_column_block)
