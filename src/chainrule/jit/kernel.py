"""Kernels: functions of ``(record, frame)`` that a native loop can call in sequence.

The *record* is an array of 64-bit words with the kernel's address and then its arguments. The
*frame* is an array of 64-bit words that is private to the calling thread.
"""

import functools
import struct
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from enum import IntEnum, auto
from typing import cast

import numpy as np
from numpy.typing import NDArray

from chainrule.jit.compiler import MAX_CACHED_FUNCTIONS, CompiledFunction
from chainrule.jit.function import FunctionBuilder
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer, Value
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine
from chainrule.jit.vectors import FloatVector
from chainrule.utils.allocation import get_address

FRAME_WORD_COUNT = 32
# Flush denormal results and inputs to zero, round to nearest, and mask all exceptions.
_MXCSR_FLUSH_DENORMALS = 0x9FC0


class FrameField(IntEnum):
    """Word indices in a thread's frame."""

    THREAD_INDEX = 0
    THREAD_COUNT = auto()
    POOL_STATE = auto()  # the address of the synchronization state that the threads share
    SCRATCH = auto()  # the address of this thread's scratch buffer
    JOB = auto()  # the address of the caller's record, which the threads share
    FIRST_USER_FIELD = auto()


type KernelArgument = int | float | NDArray[np.generic] | CompiledFunction | KernelCall


class KernelCall:
    """A kernel bound to its arguments. It keeps alive every object whose address it stores."""

    def __init__(self, function: CompiledFunction, arguments: list[KernelArgument]) -> None:
        self.function = function
        self._arguments = arguments
        words = [value if type(value) is int else _encode_argument(value) for value in arguments]
        self.record = np.array([function.address, *words], np.int64)


def _encode_argument(argument: KernelArgument) -> int:
    if isinstance(argument, float):
        return int(struct.unpack("q", struct.pack("d", argument))[0])
    if isinstance(argument, CompiledFunction):
        return argument.address
    if isinstance(argument, KernelCall):
        return get_address(argument.record)
    return get_address(argument) if isinstance(argument, np.ndarray) else int(argument)


class KernelBuilder(FunctionBuilder):
    """Builds a kernel whose sizes, addresses and constants are loaded from its record.

    None of them is in the IR, so one compilation serves all their values. The ``get_*`` methods
    declare an argument on first use and load it once, in the entry block.
    """

    def __init__(self, machine: Machine, name: str) -> None:
        super().__init__(machine, name)
        self.record = self.add_pointer_parameter("i64")
        self.frame = self.add_pointer_parameter("i64")
        self.argument_names: list[str] = []
        self._entry_values: dict[Hashable, Value] = {}

    def _load_once[ValueType: Value](
        self, key: Hashable, emit_load: Callable[[], ValueType]
    ) -> ValueType:
        if key not in self._entry_values:
            with self.insert_at_entry():
                self._entry_values[key] = emit_load()
        return cast(ValueType, self._entry_values[key])

    def _declare_argument(self, name: str) -> Pointer:
        self.argument_names.append(name)
        return self.record + len(self.argument_names)

    def get_int(self, name: str) -> Int:
        return self._load_once(name, lambda: self._declare_argument(name)[0])

    def get_bool(self, name: str) -> Bool:
        return self.get_int(name) > 0

    def get_pointer(self, name: str, element_type: str | None = None) -> Pointer:
        pointer = self._load_once(name, lambda: self._declare_argument(name).load_pointer(0))
        return pointer.cast(element_type or self.float_type)

    def get_float(self, simd: SimdBuilder, name: str) -> FloatVector:
        """Return the float argument ``name``, broadcast to every lane."""
        pointer = self._load_once(name, lambda: self._declare_argument(name).cast("double"))
        return self._load_once((name, simd.lane_count), lambda: simd.broadcast(pointer))

    def get_frame_int(self, field: int) -> Int:
        """Return a word of the frame, with the value that it has on entry to the kernel."""
        return self._load_once(("frame int", int(field)), lambda: self.frame[field])

    def get_frame_pointer(self, field: int, element_type: str | None = None) -> Pointer:
        """Return an address in the frame, with the value that it has on entry to the kernel."""
        key = "frame pointer", int(field)
        pointer = self._load_once(key, lambda: self.frame.load_pointer(field))
        return pointer.cast(element_type or self.float_type)

    def call_kernel(self, record: Pointer) -> None:
        """Call the kernel of ``record`` with this thread's frame."""
        self.call(record.cast("i64").load_pointer(0), record, self.frame)

    def partition_range(self, count: Int, rotation: IntLike = 0) -> tuple[Int, Int]:
        """Return this thread's start and stop among ``count`` items.

        ``rotation`` varies which threads get one item more than the others.
        """
        thread_index = self.get_frame_int(FrameField.THREAD_INDEX)
        thread_count = self.get_frame_int(FrameField.THREAD_COUNT)
        offset = thread_count - 1 - self.to_int(rotation) % thread_count
        scaled_start = count * thread_index + offset
        return scaled_start // thread_count, (scaled_start + count) // thread_count

    @contextmanager
    def flush_denormals(self) -> Iterator[None]:
        """Flush denormals to zero inside the context, and restore the mode after it.

        Denormals, as in Adam's decaying moments, slow x86 processors by up to 100 times.
        """
        if not self.machine.target.is_x86:
            yield
            return
        with self.insert_at_entry():
            address = self.emit("alloca i32")
        self.call_intrinsic("void", "x86.sse.stmxcsr", f"ptr {address}")
        previous_mode = self.emit(f"load i32, ptr {address}")

        def set_mode(mode: str | int) -> None:
            self.emit_void(f"store i32 {mode}, ptr {address}")
            self.call_intrinsic("void", "x86.sse.ldmxcsr", f"ptr {address}")

        set_mode(_MXCSR_FLUSH_DENORMALS)
        yield
        set_mode(previous_mode)


def kernel_template(emit_kernel: Callable[..., None]) -> Callable[..., KernelCall]:
    """Turn ``emit_kernel(kernel, *variant)`` into ``bind(machine, *variant, **arguments)``.

    The positional ``variant`` values are compile-time constants: each combination is emitted and
    compiled once. After that, ``bind`` only fills a record with the run-time ``arguments``.
    """

    @functools.lru_cache(MAX_CACHED_FUNCTIONS // 2)
    def compile_variant(machine: Machine, *variant: Hashable) -> tuple[CompiledFunction, list[str]]:
        kernel = KernelBuilder(machine, emit_kernel.__name__.strip("_"))
        emit_kernel(kernel, *variant)
        return kernel.compile(), kernel.argument_names

    def bind(machine: Machine, *variant: Hashable, **arguments: KernelArgument) -> KernelCall:
        function, argument_names = compile_variant(machine, *variant)
        return KernelCall(function, [arguments[name] for name in argument_names])

    return bind
