"""A pool of POSIX threads for kernels, and its barrier.

Workers are acquired and released in machine code, so a KeyboardInterrupt cannot leak one. A
released worker waits about a millisecond for another call and then exits, so an idle process has
no extra threads. Without POSIX threads, callers must use a single thread.
"""

import ctypes
import functools
import os
from enum import IntEnum

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.kernel import (
    FRAME_WORD_COUNT,
    FrameField,
    KernelBuilder,
    KernelCall,
    kernel_template,
)
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer
from chainrule.jit.target import Machine
from chainrule.utils.allocation import allocate_aligned

MAX_THREADS = 256

# Spin limits, in pause instructions. Waking a sleeping thread is so slow that, with a short limit,
# the other threads time out in turn and never recover. So the limit is long until enough timeouts
# in one call show that the cores are oversubscribed.
LONG_SPIN_LIMIT = 20_000
SHORT_SPIN_LIMIT = 500
MAX_TIMEOUTS_PER_THREAD = 4
IDLE_SPIN_LIMIT = 50_000  # long enough for Python to prepare the next epoch or prediction

_SLOT_WORD_COUNT = 16  # keeps each worker's slot on its own cache lines


class _StateField(IntEnum):
    """Word indices in the pool state. Fields that different threads write share no cache line."""

    ARRIVAL_COUNT = 0
    GENERATION = 16
    SLEEPER_COUNT = 32
    TIMEOUT_COUNT = 48
    MUTEX = 64
    CONDITION = 80
    TASK = 96
    THREAD_HANDLE = 112
    ACQUIRED_SLOTS = 113  # one address for each thread


class _SlotState(IntEnum):
    """The values of a worker's slot. While it runs a task, the slot holds its frame's address."""

    VACANT = 0
    IDLE = 1
    ACQUIRED = 2


@functools.cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _call_libc(builder: FunctionBuilder, name: str, *arguments: Pointer) -> Int:
    """Call a C library function by name, so that the code is valid in other processes too."""
    llvm.add_symbol(name, ctypes.cast(getattr(_load_libc(), name), ctypes.c_void_p).value)
    return builder.call(builder.declare_external(name), *arguments)


def _load_atomic(word: Pointer) -> Int:
    return Int(word.builder, word.builder.emit(f"load atomic i64, ptr {word} seq_cst, align 8"))


def _store_atomic(word: Pointer, value: IntLike) -> None:
    word.builder.emit_void(f"store atomic i64 {value}, ptr {word} seq_cst, align 8")


def _fetch_and_add(word: Pointer, increment: IntLike) -> Int:
    builder = word.builder
    return Int(builder, builder.emit(f"atomicrmw add ptr {word}, i64 {increment} seq_cst"))


def _compare_and_swap(word: Pointer, expected: int, replacement: int) -> Bool:
    builder = word.builder
    result = builder.emit(f"cmpxchg ptr {word}, i64 {expected}, i64 {replacement} seq_cst seq_cst")
    return Bool(builder, builder.emit(f"extractvalue {{i64, i1}} {result}, 1"))


def _spin_while_equal(word: Pointer, value: IntLike, spin_limit: IntLike) -> None:
    builder = word.builder
    spin_count = Variable(builder.to_int(0))
    with builder.while_(lambda: _load_atomic(word).equals(value) & (spin_count.get() < spin_limit)):
        if builder.machine.target.is_x86:
            builder.call_intrinsic("void", "x86.sse2.pause")
        else:
            builder.call_intrinsic("void", "aarch64.isb", "i32 15")
        spin_count.set(spin_count.get() + 1)


def _wait_while_equal(word: Pointer, value: IntLike) -> None:
    """Wait for another thread to change ``word``. Yield, since that thread may need this core."""
    _spin_while_equal(word, value, SHORT_SPIN_LIMIT)
    with word.builder.while_(lambda: _load_atomic(word).equals(value)):
        _call_libc(word.builder, "sched_yield")


def _choose_spin_limit(state: Pointer, thread_count: Int, long_limit: int) -> Int:
    timeout_count = _load_atomic(state + _StateField.TIMEOUT_COUNT)
    has_free_cores = timeout_count < thread_count * MAX_TIMEOUTS_PER_THREAD
    return has_free_cores.select(long_limit, SHORT_SPIN_LIMIT)


def allocate_pool_state() -> NDArray[np.int64]:
    """Return the synchronization state that the threads of one program share."""
    state = allocate_aligned(_StateField.ACQUIRED_SLOTS + MAX_THREADS, np.int64)
    libc = _load_libc()
    libc.pthread_mutex_init(ctypes.c_void_p(state[_StateField.MUTEX :].ctypes.data), None)
    libc.pthread_cond_init(ctypes.c_void_p(state[_StateField.CONDITION :].ctypes.data), None)
    return state


@kernel_template
def barrier_kernel(kernel: KernelBuilder) -> None:
    """Wait for all threads: spin first, then sleep in case the cores are oversubscribed."""
    state = kernel.get_frame_pointer(FrameField.POOL_STATE, "i64")
    thread_count = kernel.get_frame_int(FrameField.THREAD_COUNT)
    mutex = state + _StateField.MUTEX
    condition = state + _StateField.CONDITION
    generation = state + _StateField.GENERATION
    arrival_count = state + _StateField.ARRIVAL_COUNT
    sleeper_count = state + _StateField.SLEEPER_COUNT
    entry_generation = _load_atomic(generation)

    def is_closed() -> Bool:
        return _load_atomic(generation).equals(entry_generation)

    with kernel.if_(_fetch_and_add(arrival_count, 1).equals(thread_count - 1)):
        _fetch_and_add(arrival_count, 0 - thread_count)
        _fetch_and_add(generation, 1)
        with kernel.if_(_load_atomic(sleeper_count) > 0):
            _call_libc(kernel, "pthread_mutex_lock", mutex)
            _call_libc(kernel, "pthread_mutex_unlock", mutex)
            _call_libc(kernel, "pthread_cond_broadcast", condition)
    spin_limit = _choose_spin_limit(state, thread_count, LONG_SPIN_LIMIT)
    _spin_while_equal(generation, entry_generation, spin_limit)
    with kernel.if_(is_closed()):
        _call_libc(kernel, "pthread_mutex_lock", mutex)
        _fetch_and_add(sleeper_count, 1)
        _fetch_and_add(state + _StateField.TIMEOUT_COUNT, 1)
        with kernel.while_(is_closed):
            _call_libc(kernel, "pthread_cond_wait", condition, mutex)
        _fetch_and_add(sleeper_count, -1)
        _call_libc(kernel, "pthread_mutex_unlock", mutex)


@functools.cache
def _allocate_worker_slots() -> int:
    """Return the address of the worker slots. They are never freed: workers outlive calls."""
    calloc_type = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    byte_count = MAX_THREADS * _SLOT_WORD_COUNT * 8
    address: int = calloc_type(("calloc", _load_libc()))(byte_count, 1)
    vacate_slots = functools.partial(ctypes.memset, address, _SlotState.VACANT, byte_count)
    os.register_at_fork(after_in_child=vacate_slots)  # a child inherits no threads
    return address


@functools.cache
def _compile_worker(machine: Machine) -> CompiledFunction:
    """Compile the thread routine, which runs tasks until its idle timeout expires."""
    builder = FunctionBuilder(machine, "worker_loop")
    slot = builder.add_pointer_parameter("i64")
    is_acquired = Variable(builder.to_bool(True))
    with builder.while_(is_acquired.get):
        _wait_while_equal(slot, _SlotState.ACQUIRED)
        frame = Pointer(builder, builder.emit(f"inttoptr i64 {_load_atomic(slot)} to ptr"), "i64")
        state = frame.load_pointer(FrameField.POOL_STATE, "i64")
        task = state.load_pointer(_StateField.TASK, "i64")
        builder.call(task.load_pointer(0), task, frame)
        spin_limit = _choose_spin_limit(state, frame[FrameField.THREAD_COUNT], IDLE_SPIN_LIMIT)
        _store_atomic(slot, _SlotState.IDLE)  # after this, the state and frames may be freed
        _spin_while_equal(slot, _SlotState.IDLE, spin_limit)
        is_acquired.set(~_compare_and_swap(slot, _SlotState.IDLE, _SlotState.VACANT))
    return builder.compile()


def bind_parallel_call(machine: Machine, task: KernelCall) -> KernelCall:
    """Return a kernel that runs ``task`` on ``THREAD_COUNT`` threads, or as many as can start.

    Call it with the first of ``THREAD_COUNT`` consecutive frames.
    """
    worker = _compile_worker(machine)
    return _launch_kernel(machine, task=task, worker=worker, slots=_allocate_worker_slots())


def _acquire_workers(kernel: KernelBuilder, state: Pointer) -> Int:
    """Acquire idle workers or start new ones. Return the thread count, with the calling thread."""
    requested_count = kernel.get_frame_int(FrameField.THREAD_COUNT)
    thread_count = Variable(kernel.to_int(1))
    slot_index = Variable(kernel.to_int(0))
    with kernel.while_(
        lambda: (thread_count.get() < requested_count) & (slot_index.get() < MAX_THREADS)
    ):
        slot = kernel.get_pointer("slots", "i64") + slot_index.get() * _SLOT_WORD_COUNT
        is_acquired = Variable(_compare_and_swap(slot, _SlotState.IDLE, _SlotState.ACQUIRED))
        with (
            kernel.if_(~is_acquired.get()),
            kernel.if_(_compare_and_swap(slot, _SlotState.VACANT, _SlotState.ACQUIRED)),
        ):
            handle = state + _StateField.THREAD_HANDLE
            attributes = Pointer(kernel, "null", "i8")
            worker = kernel.get_pointer("worker")
            error_code = _call_libc(kernel, "pthread_create", handle, attributes, worker, slot)
            is_acquired.set(error_code.equals(0))
            with kernel.if_(is_acquired.get()):
                _call_libc(kernel, "pthread_detach", handle.load_pointer(0))
            with kernel.if_(~is_acquired.get()):
                _store_atomic(slot, _SlotState.VACANT)
                slot_index.set(kernel.to_int(MAX_THREADS))  # further attempts would fail too
        state[thread_count.get() + _StateField.ACQUIRED_SLOTS] = slot
        thread_count.set(thread_count.get() + is_acquired.get().select(1, 0))
        slot_index.set(slot_index.get() + 1)
    return thread_count.get()


@kernel_template
def _launch_kernel(kernel: KernelBuilder) -> None:
    state = kernel.get_frame_pointer(FrameField.POOL_STATE, "i64")
    state[_StateField.TASK] = kernel.get_pointer("task")
    state[_StateField.TIMEOUT_COUNT] = 0
    thread_count = _acquire_workers(kernel, state)

    def get_slot(thread_index: Int) -> Pointer:
        return state.load_pointer(thread_index + _StateField.ACQUIRED_SLOTS, "i64")

    def get_frame_address(thread_index: Int) -> Int:
        frame = kernel.frame + thread_index * FRAME_WORD_COUNT
        return Int(kernel, kernel.emit(f"ptrtoint ptr {frame} to i64"))

    kernel.frame[FrameField.THREAD_COUNT] = thread_count
    with kernel.for_range(1, thread_count) as thread_index:
        kernel.frame[thread_index * FRAME_WORD_COUNT + FrameField.THREAD_COUNT] = thread_count
        _store_atomic(get_slot(thread_index), get_frame_address(thread_index))
    kernel.call_kernel(kernel.get_pointer("task"))
    with kernel.for_range(1, thread_count) as thread_index:
        _wait_while_equal(get_slot(thread_index), get_frame_address(thread_index))
