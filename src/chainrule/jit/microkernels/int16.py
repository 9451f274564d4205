"""The block floating-point microkernel for x86: 12-bit integers, multiplied by ``pmaddwd``.

In each depth pass, every row of the left operand and every column of the right has its own scale.
The integer sums are exact; they are converted to float32 and scaled at the end of the pass.
"""

from chainrule.jit.microkernels.reduced_precision import ReducedPrecisionMicrokernel
from chainrule.jit.vectors import FloatVector

MAX_INTEGER = 2047
_MIN_SCALE = 1e-36  # its reciprocal is finite
ROUNDING_OFFSET = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits
_INTRINSICS = {16: "sse2.pmadd.wd", 32: "avx2.pmadd.wd", 64: "avx512.pmaddw.d.512"}


def join_halves(low: FloatVector, high: FloatVector) -> FloatVector:
    """Return, in each lane, the low 16 bits of ``low`` and then those of ``high``."""
    return ((low.bitcast_to_int() & 0xFFFF) | (high.bitcast_to_int() << 16)).bitcast_to_float()


class Int16Microkernel(ReducedPrecisionMicrokernel):
    """A matmul whose operands are rounded to multiples of 1/2047 of their largest magnitude."""

    has_scales = True
    max_pass_depth = 512  # 512 · 2047² < 2³¹, so no sum overflows
    min_dimension = 64
    speedup = 1.5

    def get_tile_heights(self, vector_count: int) -> tuple[int, ...]:
        # Each product needs a temporary register, which the widest tile has no room for.
        if vector_count > self.panel_vector_count:
            return (3,)
        return super().get_tile_heights(vector_count)

    def compute_scale(self, max_magnitude: FloatVector) -> FloatVector:
        return max_magnitude.simd.maximum(max_magnitude * (1 / MAX_INTEGER), _MIN_SCALE)

    def pack_pair(self, low: FloatVector, high: FloatVector, scale: FloatVector) -> FloatVector:
        reciprocal = 1 / scale  # LLVM hoists it out of the packing loop
        return join_halves(*(scale.simd.fma(x, reciprocal, ROUNDING_OFFSET) for x in (low, high)))

    def multiply_add(self, left: FloatVector, right: FloatVector, sums: FloatVector) -> FloatVector:
        builder = sums.builder
        integer_sums = sums.bitcast_to_int()
        pair_type = f"<{2 * builder.lane_count} x i16>"
        operands = [
            f"{pair_type} {builder.emit_pure(f'bitcast {x.ir_type} {x} to {pair_type}')}"
            for x in (left, right)
        ]
        intrinsic = f"x86.{_INTRINSICS[self.machine.target.vector_bytes]}"
        products = builder.call_intrinsic(integer_sums.ir_type, intrinsic, *operands)
        # With VNNI, LLVM fuses the multiplication and this addition into vpdpwssd.
        return (integer_sums + integer_sums.with_name(products)).bitcast_to_float()

    def scale_sums(
        self, sums: FloatVector, left_scale: FloatVector, right_scales: FloatVector
    ) -> FloatVector:
        return sums.simd.to_float(sums.bitcast_to_int()) * right_scales * left_scale
