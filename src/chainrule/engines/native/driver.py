"""The native loop over blocks and batches, which calls a program's kernels from a table."""

from chainrule.backprop.engine import BatchSetting
from chainrule.engines.native.abi import BlockField, JobField, load_job_int, load_job_pointer
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.function import Variable
from chainrule.jit.kernel import FrameField, KernelBuilder, KernelCall, kernel_template


def bind_driver(
    workspace: Workspace, block_calls: list[KernelCall], batch_calls: list[KernelCall]
) -> KernelCall:
    """Return the loop that every thread runs, from the job's start position to its stop position.

    It makes ``block_calls`` for each block, and ``batch_calls`` after the last block of a batch.
    """
    calls = block_calls + batch_calls
    return _driver_kernel(
        workspace.machine,
        # A record is a table of addresses that keeps its entries alive. Its first word is unused.
        table=KernelCall(calls[0].function, list(calls)),
        block_size=workspace.block_size,
        row_granularity=workspace.row_granularity,
        block_call_count=len(block_calls),
        call_count=len(calls),
    )


@kernel_template
def _driver_kernel(kernel: KernelBuilder) -> None:
    frame = kernel.frame
    table = kernel.get_pointer("table", "i64") + 1
    granularity = kernel.get_int("row_granularity")
    job_row_count = load_job_int(kernel, JobField.ROW_COUNT)
    batch_size = load_job_int(kernel, JobField.BATCH_SIZE)
    settings = load_job_pointer(kernel, JobField.SETTINGS, "double")
    stop_position = load_job_int(kernel, JobField.STOP_POSITION)
    next_position = Variable(load_job_int(kernel, JobField.START_POSITION))

    with kernel.flush_denormals(), kernel.while_(lambda: next_position.get() < stop_position):
        position = next_position.get()
        batch_index = position // batch_size
        batch_end = ((batch_index + 1) * batch_size).minimum(job_row_count)
        row_count = (batch_end - position).minimum(kernel.get_int("block_size"))
        start_unit, stop_unit = kernel.partition_range(row_count.ceil_div(granularity))
        frame[BlockField.POSITION] = position
        frame[BlockField.BATCH_OFFSET] = position - batch_index * batch_size
        frame[BlockField.ROW_COUNT] = row_count
        frame[BlockField.THREAD_START] = start_unit * granularity
        frame[BlockField.THREAD_STOP] = (stop_unit * granularity).minimum(row_count)
        frame[BlockField.SETTINGS] = settings + batch_index * len(BatchSetting)

        call_count = (position + row_count < batch_end).select(
            kernel.get_int("block_call_count"), kernel.get_int("call_count")
        )
        with kernel.for_range(0, call_count) as call_index:
            kernel.call_kernel(table.load_pointer(call_index))
        next_position.set(position + row_count)

    with kernel.if_(kernel.get_frame_int(FrameField.THREAD_INDEX).equals(0)):
        job = kernel.get_frame_pointer(FrameField.JOB, "i64")
        job[JobField.COMPLETED_POSITION] = next_position.get()
