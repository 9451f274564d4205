"""Splits a result into blocks, distributes them among threads, and runs the epilogue on each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from chainrule.engines.native.abi import BlockField, ResultField
from chainrule.jit.function import Variable
from chainrule.jit.kernel import FrameField, KernelArgument, KernelBuilder, KernelCall
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer
from chainrule.utils.arithmetic import ceil_div


@dataclass(frozen=True)
class Tiling:
    """The split of each group's result into column blocks, and of those into row blocks.

    Attributes
    ----------
    width : int
        The columns of one group. The last column block takes all that remain.
    height : int or None
        The rows of one group if the result is a parameter: its groups are then stacked vertically,
        and threads divide its row blocks. None if the result has a row for each example: its groups
        then lie side by side, and each thread computes its own rows.
    column_split_max_rows : int
        In a block of at most this many examples, threads divide the column blocks instead.
    rotation : int
        Varies which threads get one row block more than the others.
    """

    width: int
    column_block_width: int
    column_block_count: int
    row_block_height: int
    height: int | None = None
    group_count: int = 1
    column_split_max_rows: int = 0
    rotation: int = 0

    @classmethod
    def create_uniform(
        cls, width: int, column_block_width: int, row_block_height: int, height: int | None = None
    ) -> Tiling:
        """Return a tiling of one group whose column blocks are at most ``column_block_width``."""
        column_block_count = ceil_div(width, column_block_width)
        return cls(width, column_block_width, column_block_count, row_block_height, height)

    @property
    def parameter_shape(self) -> tuple[int, int]:
        return (self.height or 1) * self.group_count, self.width

    @property
    def row_blocks_per_column_block(self) -> int:
        return ceil_div(self.height or 1, self.row_block_height)

    @property
    def task_count(self) -> int:
        """The units of work that threads divide: a parameter's row blocks, else column blocks."""
        return self.group_count * self.column_block_count * self.row_blocks_per_column_block

    def get_arguments(self, epilogue: KernelCall) -> dict[str, KernelArgument]:
        """Return the kernel arguments that `emit_tiled_loops` reads."""
        return {
            **vars(self),
            "height": self.height or 0,
            "task_count": self.task_count,
            "tasks_per_column_block": self.row_blocks_per_column_block,
            "epilogue": epilogue,
        }


type EpilogueBinder = Callable[[Tiling], tuple[Tiling, KernelCall]]
"""Given a parameter's tiling, returns the tiling to use and the kernel of the weight epilogue."""


class ColumnBlock(NamedTuple):
    """The current columns of a group, this thread's rows of them, and the current depth pass."""

    group: Int
    column: Int
    column_count: Int
    row_start: Int
    row_stop: Int
    depth_start: Int


type RowBlockEmitter = Callable[[Int, Int], tuple[Pointer, Int]]
"""Given ``(row, row_count)``, emits a row block and returns its address and row stride."""


def emit_column_split_barrier(kernel: KernelBuilder) -> Bool:
    """If threads divide the columns of this block, wait for them all. Return that condition."""
    is_parallel = kernel.get_frame_int(FrameField.THREAD_COUNT) > 1
    example_count = kernel.get_frame_int(BlockField.ROW_COUNT)
    splits_columns = is_parallel & (example_count <= kernel.get_int("column_split_max_rows"))
    with kernel.if_(splits_columns):
        kernel.call_kernel(kernel.get_frame_pointer(BlockField.BARRIER))
    return splits_columns


def emit_tiled_loops(
    kernel: KernelBuilder,
    enter_column_block: Callable[[ColumnBlock], RowBlockEmitter],
    depth: IntLike = 1,
    pass_depth: IntLike = 1,
) -> None:
    """Emit the loops over groups, column blocks, depth passes and row blocks.

    ``enter_column_block`` emits the setup of one pass over a column block. The epilogue runs on
    each row block in the last pass. The division among threads is decided at run time, so that one
    kernel serves every case.
    """
    frame = kernel.frame
    width = kernel.get_int("width")
    height = kernel.get_int("height")
    block_width = kernel.get_int("column_block_width")
    block_count = kernel.get_int("column_block_count")
    block_height = kernel.get_int("row_block_height")
    tasks_per_block = kernel.get_int("tasks_per_column_block")
    is_parameter = height > 0
    is_parallel = kernel.get_frame_int(FrameField.THREAD_COUNT) > 1
    splits_columns = emit_column_split_barrier(kernel)

    first_task = Variable(kernel.to_int(0))
    stop_task = Variable(kernel.get_int("task_count"))
    with kernel.if_((is_parallel & is_parameter) | splits_columns):
        start, stop = kernel.partition_range(stop_task.get(), kernel.get_int("rotation"))
        first_task.set(start)
        stop_task.set(stop)

    with (
        kernel.for_range(0, kernel.get_int("group_count")) as group,
        kernel.for_range(0, block_count) as block_index,
    ):
        task_offset = (group * block_count + block_index) * tasks_per_block
        local_start = (first_task.get() - task_offset).maximum(0)
        local_stop = (stop_task.get() - task_offset).minimum(tasks_per_block)
        example_start = splits_columns.select(0, kernel.get_frame_int(BlockField.THREAD_START))
        example_stop = frame[splits_columns.select(BlockField.ROW_COUNT, BlockField.THREAD_STOP)]
        row_start = is_parameter.select(local_start * block_height, example_start)
        row_stop = is_parameter.select((local_stop * block_height).minimum(height), example_stop)
        with (
            kernel.if_((local_start < local_stop) & (row_start < row_stop)),
            kernel.for_range(0, depth, pass_depth) as depth_start,
        ):
            column = block_index * block_width
            column_count = (block_index + 1 < block_count).select(block_width, width - column)
            frame[ResultField.COLUMN] = column + is_parameter.select(0, group * width)
            frame[ResultField.COLUMN_COUNT] = column_count
            frame[ResultField.INDEX] = first_task.get().maximum(task_offset)
            emit_row_block = enter_column_block(
                ColumnBlock(group, column, column_count, row_start, row_stop, depth_start)
            )
            with kernel.for_range(row_start, row_stop, block_height) as row:
                row_count = (row_stop - row).minimum(block_height)
                values, row_stride = emit_row_block(row, row_count)
                with kernel.if_(depth_start + pass_depth >= depth):
                    frame[ResultField.VALUES] = values
                    frame[ResultField.ROW_STRIDE] = row_stride
                    frame[ResultField.ROW] = group * height + row
                    frame[ResultField.ROW_COUNT] = row_count
                    kernel.call_kernel(kernel.get_pointer("epilogue"))
                    frame[ResultField.INDEX] += 1
    emit_column_split_barrier(kernel)
