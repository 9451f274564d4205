"""The emitter for row formulas that address columns by index.

Each lane holds one example, and the formula is unrolled over the columns.
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any

from chainrule.engines.native.epilogues import EpilogueEmitter
from chainrule.engines.native.tracing import Instructions, emit_instruction
from chainrule.formulas import tape
from chainrule.jit.elementary import SimdMath
from chainrule.jit.kernel import KernelBuilder
from chainrule.jit.scalars import Pointer
from chainrule.jit.vectors import FloatVector, VectorLike

type _Value = VectorLike | list[VectorLike]
"""A list has a value for each column. Anything else is the same in every column."""


def needs_unrolling(instructions: Instructions) -> bool:
    """Return whether the formula uses ``xp.column`` or ``xp.stack_columns``."""
    return any(operation in ("column", "stack_columns") for operation, _ in instructions)


class UnrolledRowEmitter(EpilogueEmitter):
    """Emits all columns of ``lane_count`` rows, from and to their transposed copies."""

    def __init__(
        self,
        kernel: KernelBuilder,
        sources: Mapping[str, Pointer],
        widths: tuple[int, ...],
        result: Pointer,
    ) -> None:
        super().__init__(kernel, SimdMath(kernel))
        self._sources = sources
        self._source_widths = dict(zip(sources, widths, strict=True))
        self._width = widths[0]
        self._result = result
        self.stored_names: list[str] = []

    def replay(self, instructions: Instructions) -> None:
        tape.replay(instructions, self._emit)

    def _emit(self, operation: str, *operands: Any) -> _Value | None:
        simd = self.simd
        match operation, operands:
            case "column", (value, index):
                return value[index] if isinstance(value, list) else value  # type: ignore[no-any-return]
            case "stack_columns", columns:
                return [*map(simd.to_vector, columns)]
            case "row_sum", (value,):
                return functools.reduce(operator.add, self._expand(value))
            case "row_max", (value,):
                return functools.reduce(simd.maximum, self._expand(value))
            case "store", (name, value):
                self.stored_names.append(name)
                for index, vector in enumerate(self._expand(value)):
                    simd.store(self._result + index * self.kernel.lane_count, vector)
                return None
            case "accumulate", (term, value):
                self.accumulate(term, functools.reduce(operator.add, self._expand(value)))
                return None
        emit = functools.partial(emit_instruction, self.kernel, simd, self, operation)
        widths = {len(operand) for operand in operands if isinstance(operand, list)}
        if not widths:
            return emit(*operands)  # type: ignore[no-any-return]
        if len(widths) > 1:
            raise ValueError(f"A formula combines rows of different widths: {sorted(widths)}.")
        return [
            emit(
                *(operand[index] if isinstance(operand, list) else operand for operand in operands)
            )
            for index in range(widths.pop())
        ]

    def _expand(self, value: _Value) -> list[FloatVector]:
        columns = value if isinstance(value, list) else [value] * self._width
        if len(columns) != self._width:
            raise ValueError(f"A formula gives {len(columns)} columns for {self._width} outputs.")
        return [*map(self.simd.to_vector, columns)]

    def load_buffer(self, name: str) -> _Value:
        columns: list[VectorLike] = [
            self.simd.load(self._sources[name] + index * self.kernel.lane_count)
            for index in range(self._source_widths[name])
        ]
        return columns if len(columns) > 1 else columns[0]

    def get_column_index(self) -> _Value:
        return [self.simd.make_constant(index) for index in range(self._width)]
