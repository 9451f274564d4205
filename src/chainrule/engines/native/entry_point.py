"""The call from Python into a program's driver, for a fixed thread count."""

import ctypes
import functools

import numpy as np

from chainrule.engines.native.abi import BlockField
from chainrule.engines.native.driver import bind_driver
from chainrule.engines.native.workspace import Workspace
from chainrule.jit import thread_pool
from chainrule.jit.kernel import FRAME_WORD_COUNT, FrameField, KernelCall
from chainrule.utils import allocation
from chainrule.utils.allocation import get_address

_KERNEL_TYPE = ctypes.CFUNCTYPE(None)  # releases the GIL; ready-made arguments need no types
_THREAD_COUNT = int(FrameField.THREAD_COUNT)


class EntryPoint:
    """Owns the frames and scratch buffers of ``thread_count`` threads, and runs the driver on them.

    Generated code holds only addresses, so this object keeps every buffer and kernel alive. In
    ``block_calls`` and ``batch_calls``, None marks a barrier.
    """

    def __init__(
        self,
        workspace: Workspace,
        block_calls: list[KernelCall | None],
        batch_calls: list[KernelCall | None],
        job_address: int,
        thread_count: int,
    ) -> None:
        machine = workspace.machine
        barrier = thread_pool.barrier_kernel(machine) if thread_count > 1 else None

        def resolve_barriers(calls: list[KernelCall | None]) -> list[KernelCall]:
            return list(filter(None, [call or barrier for call in calls]))

        self._main = bind_driver(
            workspace, resolve_barriers(block_calls), resolve_barriers(batch_calls)
        )
        frames = allocation.allocate_aligned(thread_count * FRAME_WORD_COUNT, np.int64)
        frames = frames.reshape(thread_count, FRAME_WORD_COUNT)
        frames[:, FrameField.THREAD_INDEX] = range(thread_count)
        frames[:, FrameField.JOB] = job_address
        self._buffers = [frames]
        for frame in frames:
            scratch = workspace.allocate_floats(workspace.scratch_size)
            parameter_scratch = workspace.allocate_floats(workspace.parameter_scratch_size)
            self._buffers += [scratch, parameter_scratch]
            frame[FrameField.SCRATCH] = get_address(scratch)
            frame[BlockField.PARAMETER_SCRATCH] = get_address(parameter_scratch)
        if barrier:
            pool_state = thread_pool.allocate_pool_state()
            self._buffers += [pool_state]
            frames[:, FrameField.POOL_STATE] = get_address(pool_state)
            frames[:, BlockField.BARRIER] = get_address(barrier.record)
            self._main = thread_pool.bind_parallel_call(machine, self._main)

        self._thread_count = thread_count
        self._first_frame = frames[0].data
        pointers = [ctypes.c_void_p(get_address(array)) for array in (self._main.record, frames)]
        self._call = functools.partial(_KERNEL_TYPE(self._main.function.address), *pointers)

    @property
    def acquired_thread_count(self) -> int:
        """The threads that the last call ran on. The system may grant fewer than requested."""
        return int(self._first_frame[_THREAD_COUNT])

    def run(self) -> None:
        """Process the positions that the job record names."""
        self._first_frame[_THREAD_COUNT] = self._thread_count
        self._call()
