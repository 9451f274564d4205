"""The layout of the word arrays through which Python, the driver and the kernels communicate."""

from enum import IntEnum, auto

from chainrule.jit.kernel import FrameField, KernelBuilder
from chainrule.jit.scalars import Int, IntLike, Pointer


class JobField(IntEnum):
    """Word indices in the job record, which all threads share. Positions index the row order."""

    ROW_ORDER_MASK = 0  # -1 with a row order, and 0 if the rows are processed sequentially
    ROW_ORDER = auto()
    ROW_COUNT = auto()
    BATCH_SIZE = auto()
    SETTINGS = auto()
    START_POSITION = auto()
    STOP_POSITION = auto()  # the driver returns at the first block boundary at or after it
    COMPLETED_POSITION = auto()
    HAS_NON_FINITE_INPUT = auto()  # set if a dense input holds NaN or infinity
    TOTALS = auto()
    FIRST_ARRAY = auto()  # the addresses of the job's inputs and outputs start here


class BlockField(IntEnum):
    """Word indices in a thread's frame that describe the current block of examples."""

    POSITION = FrameField.FIRST_USER_FIELD  # of its first row in the row order
    ROW_COUNT = auto()
    BATCH_OFFSET = auto()  # of its first row in the batch
    THREAD_START = auto()  # this thread's rows are range(THREAD_START, THREAD_STOP)
    THREAD_STOP = auto()
    SETTINGS = auto()  # the address of the batch's settings
    PARAMETER_SCRATCH = auto()  # the address of this thread's padded copies of unit parameters
    BARRIER = auto()  # the address of the barrier kernel's record


class ResultField(IntEnum):
    """Word indices in a thread's frame that describe the row block that an epilogue processes."""

    ROW = BlockField.BARRIER + 1
    ROW_COUNT = auto()
    COLUMN = auto()
    COLUMN_COUNT = auto()
    VALUES = auto()
    ROW_STRIDE = auto()
    INDEX = auto()  # among all row blocks of a parameter


def load_job_int(kernel: KernelBuilder, field: int) -> Int:
    """Load an integer from the job record, in the entry block."""
    with kernel.insert_at_entry():
        return kernel.frame.load_pointer(FrameField.JOB, "i64")[field]


def load_job_pointer(
    kernel: KernelBuilder, field: IntLike, element_type: str | None = None
) -> Pointer:
    """Load an address from the job record, in the entry block."""
    with kernel.insert_at_entry():
        return kernel.frame.load_pointer(FrameField.JOB, "i64").load_pointer(field, element_type)


def load_example_index(kernel: KernelBuilder, block_row: Int) -> Int:
    """Return the index in the data of the block's row ``block_row``, clamped to the job's end."""
    position = kernel.get_frame_int(BlockField.POSITION) + block_row
    last_position = load_job_int(kernel, JobField.ROW_COUNT) - 1
    position = position.minimum(last_position)
    # With masks and not a condition, which LLVM would turn into a branch in every iteration.
    order_mask = load_job_int(kernel, JobField.ROW_ORDER_MASK)
    row_order = load_job_pointer(kernel, JobField.ROW_ORDER, "i64")
    return row_order[position & order_mask] + (position & (-1 - order_mask))
