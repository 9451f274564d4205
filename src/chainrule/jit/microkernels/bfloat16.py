"""The bfloat16 microkernel for AVX-512 BF16, with float32 sums."""

from chainrule.jit.microkernels.reduced_precision import ReducedPrecisionMicrokernel
from chainrule.jit.vectors import FloatVector


class Bfloat16Microkernel(ReducedPrecisionMicrokernel):
    """A matmul whose operands are rounded to bfloat16."""

    min_dimension = 24
    speedup = 1.5

    def pack_pair(self, low: FloatVector, high: FloatVector, scale: FloatVector) -> FloatVector:
        low_bits = (low.bitcast_to_int() + 0x8000) >> 16 & 0xFFFF
        high_bits = (high.bitcast_to_int() + 0x8000) & -0x10000
        return (low_bits | high_bits).bitcast_to_float()

    def multiply_add(self, left: FloatVector, right: FloatVector, sums: FloatVector) -> FloatVector:
        builder = sums.builder
        pair_type = f"<{2 * builder.lane_count} x bfloat>"
        operands = [
            f"{pair_type} {builder.emit_pure(f'bitcast {x.ir_type} {x} to {pair_type}')}"
            for x in (left, right)
        ]
        intrinsic = "x86.avx512bf16.dpbf16ps.512"
        name = builder.call_intrinsic(sums.ir_type, intrinsic, f"{sums.ir_type} {sums}", *operands)
        return sums.with_name(name)
