"""The emitters of formulas that reduce over a row.

A formula takes one pass over the row for each level of dependent reductions, and a final pass that
stores its results.
"""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

from chainrule.engines.native.epilogues import EpilogueEmitter
from chainrule.engines.native.tracing import Instructions, emit_instruction
from chainrule.formulas import tape
from chainrule.formulas.namespace import ROW_FUNCTIONS
from chainrule.jit.elementary import SimdMath
from chainrule.jit.function import UNKNOWN, Variable
from chainrule.jit.kernel import FrameField, KernelBuilder
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import BinaryOperation
from chainrule.jit.vectors import FloatVector, Mask, VectorLike


class _Reduction(NamedTuple):
    accumulator: Variable[FloatVector]
    combine: BinaryOperation
    call_indices: set[int]


type _ReductionResults = list[tuple[set[int], FloatVector]]
"""Each completed reduction: the indices of the calls that it answers, and its value."""


class _RowMath(SimdMath):
    """Adds ``row_sum`` and ``row_max``. A call is identified by its index in the formula."""

    def start_pass(self, completed_reductions: _ReductionResults) -> None:
        self._preheader = self.builder.save_insertion_point()
        self._completed_reductions = {
            index: value for indices, value in completed_reductions for index in indices
        }
        self.active_reductions: dict[int, _Reduction] = {}  # by the index of the first call

    def start_step(self, valid_lanes: Mask | None) -> None:
        """Prepare for one emission of the formula. ``valid_lanes`` are those within the row."""
        self._valid_lanes = valid_lanes
        self._call_index = 0
        self._first_call_indices: dict[tuple[str, float], int] = {}

    def fill_invalid_lanes(self, x: VectorLike, fill_value: float) -> FloatVector:
        if self._valid_lanes is None:
            return self.to_vector(x)
        return self.where(self._valid_lanes, x, fill_value)

    def _reduce(self, x: VectorLike, identity: float, combine: BinaryOperation) -> FloatVector:
        self._call_index += 1
        if self._call_index in self._completed_reductions:
            return self._completed_reductions[self._call_index]
        x = self.to_vector(x)
        if x.name != UNKNOWN:
            # Calls with the same operand share one accumulator.
            first_index = self._first_call_indices.setdefault((x.name, identity), self._call_index)
            if first_index not in self.active_reductions:
                with self.builder.insert_at(self._preheader):
                    accumulator = Variable(self.make_constant(identity))
                self.active_reductions[first_index] = _Reduction(accumulator, combine, set())
            accumulator, _, call_indices = self.active_reductions[first_index]
            call_indices.add(self._call_index)
            if first_index == self._call_index:
                accumulator.set(combine(accumulator.get(), self.fill_invalid_lanes(x, identity)))
        return FloatVector(self, UNKNOWN)

    def row_sum(self, x: VectorLike) -> FloatVector:
        return self._reduce(x, 0, operator.add)

    def row_max(self, x: VectorLike) -> FloatVector:
        return self._reduce(x, -math.inf, self.maximum)


class _RowEmitter(EpilogueEmitter, ABC):
    """Emits the passes over a row. Stores and cost terms are deferred to the last pass."""

    simd: _RowMath
    column: Int

    def __init__(self, kernel: KernelBuilder) -> None:
        super().__init__(kernel, _RowMath(kernel))
        self._is_hoisting = False

    @abstractmethod
    def emit_load(self, name: str) -> FloatVector:
        """Load the current elements of the buffer ``name``."""

    @abstractmethod
    def get_store_pointer(self, name: str) -> Pointer:
        """Return the destination of the current elements of the buffer ``name``."""

    @abstractmethod
    def emit_column_index(self) -> FloatVector:
        """Return the column index of each lane."""

    def get_column_index(self) -> FloatVector:
        return FloatVector(self.simd, UNKNOWN) if self._is_hoisting else self.emit_column_index()

    def load_buffer(self, name: str) -> FloatVector:
        if self._is_hoisting:
            return FloatVector(self.simd, UNKNOWN)
        if name not in self._loaded_values:
            self._loaded_values[name] = self.emit_load(name)
        return self._loaded_values[name]

    @property
    def stored_names(self) -> list[str]:
        return list(self._stored_values)

    def store(self, name: str, value: VectorLike) -> None:
        self._stored_values[name] = self.simd.to_vector(value)

    def accumulate(self, term: int, value: VectorLike) -> None:
        self._cost_terms.append((term, value))

    def start_pass(self, instructions: Instructions, results: _ReductionResults) -> None:
        """Emit, before the loop over the row, what depends only on the earlier ``results``.

        The loop then reuses those values, such as the square root of a variance.
        """
        self.simd.start_pass(results)
        self._invariants: dict[int, object] = {}  # by instruction index
        if results:
            self._is_hoisting = True
            values = self._replay_step(instructions, None)
            self._is_hoisting = False
            self._invariants = {
                index: value
                for index, value in enumerate(values)
                if isinstance(value, FloatVector)
                and value.name != UNKNOWN
                and instructions[index][0] not in ROW_FUNCTIONS
            }
            self.simd.start_pass(results)

    def _replay_step(self, instructions: Instructions, valid_lanes: Mask | None) -> list[object]:
        self._loaded_values: dict[str, FloatVector] = {}
        self._stored_values: dict[str, FloatVector] = {}
        self._cost_terms: list[tuple[int, VectorLike]] = []
        self.simd.start_step(valid_lanes)
        indices = itertools.count()

        def emit(operation: str, *operands: object) -> object:
            index = next(indices)
            if index in self._invariants:
                return self._invariants[index]
            return emit_instruction(self.kernel, self.simd, self, operation, *operands)

        return tape.replay(instructions, emit)

    def emit_step(self, instructions: Instructions, column: Int, count: Int | None = None) -> None:
        """Emit the formula at ``column``. With ``count``, only that many lanes are in the row."""
        simd = self.simd
        self.column = column
        self._replay_step(instructions, None if count is None else simd.make_prefix_mask(count))
        if not simd.active_reductions:  # the last pass
            for name, vector in self._stored_values.items():
                simd.store(self.get_store_pointer(name), vector)
            for term, value in self._cost_terms:
                super().accumulate(term, simd.fill_invalid_lanes(value, 0))


class TransposedRowEmitter(_RowEmitter):
    """Emits one column of ``lane_count`` rows, from their transposed copies."""

    def __init__(self, kernel: KernelBuilder, transposed_buffers: dict[str, Pointer]) -> None:
        super().__init__(kernel)
        self._transposed_buffers = transposed_buffers

    def emit_load(self, name: str) -> FloatVector:
        column = self.column.minimum(self.kernel.get_int(f"{name}_width") - 1)  # broadcasts
        return self.simd.load(self._transposed_buffers[name] + column * self.kernel.lane_count)

    def get_store_pointer(self, name: str) -> Pointer:
        scratch = self.kernel.get_frame_pointer(FrameField.SCRATCH)
        return scratch + self.column * self.kernel.lane_count

    def emit_column_index(self) -> FloatVector:
        return self.simd.to_float(self.simd.splat_int32(self.column))

    def emit_passes(self, instructions: Instructions, width: Int) -> None:
        results: _ReductionResults = []
        while True:
            self.start_pass(instructions, results)
            with self.kernel.for_range(0, width) as column:
                self.emit_step(instructions, column)
            if not self.simd.active_reductions:
                return
            for accumulator, _, call_indices in self.simd.active_reductions.values():
                results.append((call_indices, accumulator.get()))


class InPlaceRowEmitter(_RowEmitter):
    """Emits one vector of columns of ``row``."""

    row: Int

    def __init__(self, kernel: KernelBuilder, single_column_names: tuple[str, ...]) -> None:
        super().__init__(kernel)
        self._single_column_names = single_column_names

    def _get_row_pointer(self, name: str) -> Pointer:
        return self.kernel.get_pointer(name) + self.row * self.kernel.get_int(f"{name}_stride")

    def emit_load(self, name: str) -> FloatVector:
        if name in self._single_column_names:
            return self.simd.broadcast(self._get_row_pointer(name))
        return self.simd.load(self.get_store_pointer(name))

    def get_store_pointer(self, name: str) -> Pointer:
        return self._get_row_pointer(name) + self.column

    def emit_column_index(self) -> FloatVector:
        return self.simd.to_float(self.simd.make_int32_range(self.column))

    def emit_passes(self, instructions: Instructions, width: Int, start: Int, stop: Int) -> None:
        """Emit each pass over all of the at most ``lane_count`` rows from ``start`` to ``stop``.

        A pass over one row is a chain of dependent additions. Consecutive rows are independent, so
        the processor overlaps them. The results of reductions wait in the scratch buffer.
        """
        kernel = self.kernel
        simd = self.simd
        scratch = kernel.get_frame_pointer(FrameField.SCRATCH)
        slots: list[set[int]] = []  # the call indices of each completed reduction

        def get_slot_pointer(slot: int) -> Pointer:
            return scratch + (self.row - start + slot * kernel.lane_count) * kernel.lane_count

        while True:
            with kernel.for_range(start, stop) as self.row:
                results = [
                    (indices, simd.load(get_slot_pointer(slot)))
                    for slot, indices in enumerate(slots)
                ]
                self.start_pass(instructions, results)
                kernel.for_each_vector(width, partial(self.emit_step, instructions))
                for accumulator, combine, call_indices in simd.active_reductions.values():
                    result = simd.reduce_lanes(accumulator.get(), combine)
                    simd.store(get_slot_pointer(len(slots)), result)
                    slots.append(call_indices)
            if not simd.active_reductions:
                return
