"""Emits the instructions that create, load, store and combine SIMD values."""

import operator
import struct
from collections.abc import Callable, Iterable, Sequence

from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.scalars import Bool, Int, Pointer
from chainrule.jit.vectors import FloatVector, IntVector, Mask, VectorLike

type BinaryOperation = Callable[[FloatVector, FloatVector], FloatVector]


class SimdBuilder:
    """Emits vector instructions into ``builder``.

    Each value spans ``register_count`` registers. With 2, LLVM interleaves two independent copies
    of every instruction, which hides the latency of a long formula.
    """

    def __init__(self, builder: FunctionBuilder, register_count: int = 1) -> None:
        self.builder = builder
        self.lane_count = builder.lane_count * register_count
        self.bit_count = 8 * builder.machine.item_size  # of one lane
        self.vector_type = f"<{self.lane_count} x {builder.float_type}>"
        self.mask_type = f"<{self.lane_count} x i1>"
        self._intrinsic_suffix = f"v{self.lane_count}f{self.bit_count}"
        self._alignment = builder.machine.item_size

    def make_constant(self, value: float) -> FloatVector:
        rounded = float(self.builder.machine.dtype.type(value))
        literal = f"0x{struct.pack('>d', rounded).hex()}"
        return FloatVector(self, f"splat ({self.builder.float_type} {literal})")

    def to_vector(self, value: VectorLike) -> FloatVector:
        if isinstance(value, FloatVector):
            return value
        return self.where(value, 1, 0) if isinstance(value, Mask) else self.make_constant(value)

    def to_mask(self, value: VectorLike) -> Mask:
        return value if isinstance(value, Mask) else self.to_vector(value) != 0

    def to_float(self, x: IntVector | VectorLike) -> FloatVector:
        if not isinstance(x, IntVector):
            return self.to_vector(x)
        instruction = f"sitofp {x.ir_type} {x} to {self.vector_type}"
        return FloatVector(self, self.builder.emit_pure(instruction))

    def to_int(self, mask: Mask) -> IntVector:
        """Return 1 in the lanes where ``mask`` is set, and 0 in the others."""
        instruction = f"zext {mask.ir_type} {mask} to <{self.lane_count} x i{self.bit_count}>"
        return IntVector(self, self.builder.emit_pure(instruction), self.bit_count)

    def to_bitmask(self, mask: Mask) -> Int:
        """Return the integer whose bit n is lane n of ``mask``."""
        bits = self.builder.emit_pure(f"bitcast {mask.ir_type} {mask} to i{self.lane_count}")
        return Int(self.builder, self.builder.emit_pure(f"zext i{self.lane_count} {bits} to i64"))

    def _splat(self, scalar_type: str, scalar: str) -> str:
        vector_type = f"<{self.lane_count} x {scalar_type}>"
        first_lane = self.builder.emit_pure(
            f"insertelement {vector_type} poison, {scalar_type} {scalar}, i32 0"
        )
        indices = f"<{self.lane_count} x i32> zeroinitializer"
        return self.builder.emit_pure(
            f"shufflevector {vector_type} {first_lane}, {vector_type} poison, {indices}"
        )

    def splat_int32(self, value: Int) -> IntVector:
        """Return the low 32 bits of ``value`` in every lane."""
        truncated = self.builder.emit_pure(f"trunc i64 {value} to i32")
        return IntVector(self, self._splat("i32", truncated), 32)

    def make_int32_range(self, start: Int) -> IntVector:
        """Return ``start, start + 1, ...`` as 32-bit integers."""
        lane_indices = IntVector(self, _format_int32_vector(range(self.lane_count)), 32)
        return self.splat_int32(start) + lane_indices

    def make_prefix_mask(self, count: Int) -> Mask:
        """Return the mask of the first ``count`` lanes."""
        indices = self.make_int32_range(self.builder.to_int(0))
        limit = self.splat_int32(count.minimum(self.lane_count))
        return Mask(self, self.builder.emit_pure(f"icmp slt {indices.ir_type} {indices}, {limit}"))

    def reduce_any(self, mask: Mask) -> Bool:
        name = f"vector.reduce.or.v{self.lane_count}i1"
        return Bool(self.builder, self.builder.call_intrinsic("i1", name, f"{mask.ir_type} {mask}"))

    def load(self, source: Pointer) -> FloatVector:
        instruction = f"load {self.vector_type}, ptr {source}, align {self._alignment}"
        return FloatVector(self, self.builder.emit(instruction))

    def load_partial(self, source: Pointer, count: Int | None) -> FloatVector:
        """Load at most ``count`` floats (a full vector if None). The other lanes are 0."""
        if count is None:
            return self.load(source)
        if self.builder.machine.target.has_masked_loads:
            return self._load_masked(source, count)
        result = Variable(self.make_constant(0))
        with self.builder.if_(count >= self.lane_count):
            result.set(self.load(source))
        with self.builder.if_(count < self.lane_count):
            result.set(self._load_masked(source, count))
        return result.get()

    def _load_masked(self, source: Pointer, count: Int) -> FloatVector:
        name = self.builder.call_intrinsic(
            self.vector_type,
            f"masked.load.{self._intrinsic_suffix}.p0",
            f"ptr {source}",
            f"i32 {self._alignment}",
            f"{self.mask_type} {self.make_prefix_mask(count)}",
            f"{self.vector_type} zeroinitializer",
            is_pure=False,
        )
        return FloatVector(self, name)

    def broadcast(self, source: Pointer) -> FloatVector:
        """Load one float into every lane. ``source`` may point to a double."""
        scalar = self.builder.emit(f"load {source.element_type}, ptr {source}")
        if source.element_type != self.builder.float_type:
            scalar = self.builder.emit_pure(f"fptrunc double {scalar} to float")
        return FloatVector(self, self._splat(self.builder.float_type, scalar))

    def store(self, destination: Pointer, value: FloatVector) -> None:
        self.builder.emit_void(
            f"store {self.vector_type} {value}, ptr {destination}, align {self._alignment}"
        )

    def store_partial(
        self, stores: Sequence[tuple[Pointer, FloatVector]], count: Int | None
    ) -> None:
        """Store at most ``count`` floats (a full vector if None) of each of ``stores``."""
        if count is None:
            for destination, value in stores:
                self.store(destination, value)
            return
        with self.builder.if_(count >= self.lane_count):  # a masked store is slow
            self.store_partial(stores, None)
        with self.builder.if_(count < self.lane_count):
            for destination, value in stores:
                self.builder.call_intrinsic(
                    "void",
                    f"masked.store.{self._intrinsic_suffix}.p0",
                    f"{self.vector_type} {value}",
                    f"ptr {destination}",
                    f"i32 {self._alignment}",
                    f"{self.mask_type} {self.make_prefix_mask(count)}",
                )

    def reduce_lanes(self, value: FloatVector, combine: BinaryOperation) -> FloatVector:
        """Combine all lanes in a fixed order, and return the result in every lane."""
        for level in range(self.lane_count.bit_length() - 1):
            partner_lanes = (lane ^ (1 << level) for lane in range(self.lane_count))
            value = combine(value, self.shuffle(value, value, partner_lanes))
        return value

    def add_to_double(self, total: Pointer, value: FloatVector) -> None:
        """Add the sum of all lanes to the double at ``total``."""
        builder = self.builder
        lane_sum = self.reduce_lanes(value, operator.add)
        addend = builder.emit_pure(f"extractelement {self.vector_type} {lane_sum}, i32 0")
        if builder.float_type == "float":
            addend = builder.emit_pure(f"fpext float {addend} to double")
        old_total = builder.emit(f"load double, ptr {total}")
        new_total = builder.emit(f"fadd double {old_total}, {addend}")
        builder.emit_void(f"store double {new_total}, ptr {total}")

    def shuffle(self, x: FloatVector, y: FloatVector, lane_indices: Iterable[int]) -> FloatVector:
        """Return the lanes at ``lane_indices`` of the concatenation of ``x`` and ``y``."""
        indices = f"<{self.lane_count} x i32> {_format_int32_vector(lane_indices)}"
        instruction = f"shufflevector {x.ir_type} {x}, {y.ir_type} {y}, {indices}"
        return FloatVector(self, self.builder.emit_pure(instruction))

    def concatenate[VectorType: (FloatVector, IntVector)](
        self, parts: Sequence[VectorType]
    ) -> VectorType:
        """Return one value of this builder's width, from one or two values of a register each."""
        first = parts[0]
        indices = f"<{self.lane_count} x i32> {_format_int32_vector(range(self.lane_count))}"
        name = self.builder.emit_pure(
            f"shufflevector {first.ir_type} {first}, {first.ir_type} {parts[-1]}, {indices}"
        )
        if isinstance(first, IntVector):
            return IntVector(self, name, first.bit_count)
        return FloatVector(self, name)

    def extract_part(self, value: FloatVector, index: int) -> FloatVector:
        """Return part ``index`` of a ``value`` that may be wider than this builder's values."""
        start = index * self.lane_count
        return self.shuffle(value, value, range(start, start + self.lane_count))

    def transpose(self, rows: Sequence[FloatVector]) -> list[FloatVector]:
        """Return the columns of a square matrix of ``lane_count`` rows."""
        # Interleaving rows that are n/2 apart, log2(n) times, transposes n by n elements. Shuffles
        # within 128 bits are the cheap ones, so first transpose the floats in each 128-bit
        # segment, and then the segments.
        segment_lanes = 128 // self.bit_count
        square = list(rows)
        for unit, size in (1, segment_lanes), (segment_lanes, self.lane_count // segment_lanes):
            for _ in range(size.bit_length() - 1):
                square = [self._interleave(square, row, unit, size) for row in range(len(square))]
        return square

    def _interleave(self, square: list[FloatVector], row: int, unit: int, size: int) -> FloatVector:
        """Return ``row`` after one round on submatrices of ``size`` elements of ``unit`` lanes."""
        subrow = row // unit % size
        source_row = row + (subrow // 2 - subrow) * unit
        lane_indices = []
        for lane in range(self.lane_count):
            subcolumn = lane // unit % size
            source_subcolumn = subrow % 2 * size // 2 + subcolumn // 2
            source_lane = lane + (source_subcolumn - subcolumn) * unit
            lane_indices.append(source_lane + subcolumn % 2 * self.lane_count)
        return self.shuffle(square[source_row], square[source_row + unit * size // 2], lane_indices)

    def _call_float_intrinsic(self, name: str, *operands: VectorLike) -> FloatVector:
        arguments = [f"{self.vector_type} {self.to_vector(operand)}" for operand in operands]
        name = f"{name}.{self._intrinsic_suffix}"
        return FloatVector(self, self.builder.call_intrinsic(self.vector_type, name, *arguments))

    def fma(self, a: VectorLike, b: VectorLike, c: VectorLike) -> FloatVector:
        """Return ``a * b + c``, with a single rounding if the target has the instruction."""
        return self._call_float_intrinsic("fmuladd", a, b, c)

    def sqrt(self, x: VectorLike) -> FloatVector:
        return self._call_float_intrinsic("sqrt", x)

    def abs(self, x: VectorLike) -> FloatVector:
        return self._call_float_intrinsic("fabs", x)

    def where(
        self, condition: VectorLike, if_true: VectorLike, if_false: VectorLike
    ) -> FloatVector:
        instruction = (
            f"select {self.mask_type} {self.to_mask(condition)}, "
            f"{self.vector_type} {self.to_vector(if_true)}, "
            f"{self.vector_type} {self.to_vector(if_false)}"
        )
        return FloatVector(self, self.builder.emit_pure(instruction))

    def maximum(self, x: VectorLike, y: VectorLike) -> FloatVector:
        """Return the larger value in each lane, or NaN if either is NaN."""
        y = self.to_vector(y)
        return self.where((self.to_vector(x) < y) | (y != y), y, x)

    def minimum(self, x: VectorLike, y: VectorLike) -> FloatVector:
        """Return the smaller value in each lane, or NaN if either is NaN."""
        y = self.to_vector(y)
        return self.where((self.to_vector(x) > y) | (y != y), y, x)


def _format_int32_vector(values: Iterable[int]) -> str:
    return f"<{', '.join(f'i32 {value}' for value in values)}>"
