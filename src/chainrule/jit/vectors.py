"""SIMD values in generated code. Their operators emit instructions."""

import numbers
from typing import TYPE_CHECKING, NoReturn

from chainrule.jit.scalars import Value

if TYPE_CHECKING:
    from chainrule.jit.simd import SimdBuilder

type VectorLike = FloatVector | Mask | float


class Vector(Value):
    """One value in each lane."""

    def __init__(self, simd: SimdBuilder, name: str, ir_type: str) -> None:
        super().__init__(simd.builder, name)
        self.simd = simd
        self.ir_type = ir_type


class Mask(Vector):
    """A Boolean in each lane. In arithmetic it counts as 0 or 1."""

    def __init__(self, simd: SimdBuilder, name: str) -> None:
        super().__init__(simd, name, simd.mask_type)

    def _emit_binary(self, opcode: str, other: VectorLike) -> Mask:
        instruction = f"{opcode} {self.ir_type} {self}, {self.simd.to_mask(other)}"
        return Mask(self.simd, self.builder.emit_pure(instruction))

    def __and__(self, other: VectorLike) -> Mask:
        return self._emit_binary("and", other)

    def __or__(self, other: VectorLike) -> Mask:
        return self._emit_binary("or", other)

    def __invert__(self) -> Mask:
        instruction = f"xor {self.ir_type} {self}, splat (i1 true)"
        return Mask(self.simd, self.builder.emit_pure(instruction))

    def _to_addend(self, other: VectorLike) -> FloatVector:
        if isinstance(other, Mask):  # NumPy computes a logical or, so the engines would differ
            raise TypeError("A formula cannot add or subtract conditions. Write xp.where(c, 1, 0).")
        return self.simd.to_vector(self)

    def __add__(self, other: VectorLike) -> FloatVector:
        return self._to_addend(other) + other

    def __sub__(self, other: VectorLike) -> FloatVector:
        return self._to_addend(other) - other

    def __rsub__(self, other: float) -> FloatVector:
        return other - self.simd.to_vector(self)

    def __mul__(self, other: VectorLike) -> FloatVector:
        return self.simd.to_vector(self) * other

    def __truediv__(self, other: VectorLike) -> FloatVector:
        return self.simd.to_vector(self) / other

    def __eq__(self, other: VectorLike) -> Mask:  # type: ignore[override]
        return self.simd.to_vector(self) == other

    def __ne__(self, other: VectorLike) -> Mask:  # type: ignore[override]
        return self.simd.to_vector(self) != other

    __rand__ = __and__
    __ror__ = __or__
    __radd__ = __add__
    __rmul__ = __mul__


class IntVector(Vector):
    """A signed integer of ``bit_count`` bits in each lane. Arithmetic wraps around."""

    def __init__(self, simd: SimdBuilder, name: str, bit_count: int) -> None:
        super().__init__(simd, name, f"<{simd.lane_count} x i{bit_count}>")
        self.bit_count = bit_count

    def _emit_binary(self, opcode: str, other: IntVector | int) -> IntVector:
        right = other if isinstance(other, IntVector) else f"splat (i{self.bit_count} {other})"
        return self.with_name(self.builder.emit_pure(f"{opcode} {self.ir_type} {self}, {right}"))

    def __add__(self, other: IntVector | int) -> IntVector:
        return self._emit_binary("add", other)

    def __mul__(self, other: IntVector | int) -> IntVector:
        return self._emit_binary("mul", other)

    def __and__(self, other: IntVector | int) -> IntVector:
        return self._emit_binary("and", other)

    def __or__(self, other: IntVector | int) -> IntVector:
        return self._emit_binary("or", other)

    def __xor__(self, other: IntVector | int) -> IntVector:
        return self._emit_binary("xor", other)

    def __lshift__(self, count: int) -> IntVector:
        return self._emit_binary("shl", count)

    def __rshift__(self, count: int) -> IntVector:
        return self._emit_binary("ashr", count)

    def maximum(self, other: IntVector) -> IntVector:
        name = f"smax.v{self.simd.lane_count}i{self.bit_count}"
        operands = f"{self.ir_type} {self}", f"{self.ir_type} {other}"
        return self.with_name(self.builder.call_intrinsic(self.ir_type, name, *operands))

    def zero_extend(self, bit_count: int) -> IntVector:
        if bit_count == self.bit_count:
            return self
        instruction = f"zext {self.ir_type} {self} to <{self.simd.lane_count} x i{bit_count}>"
        return IntVector(self.simd, self.builder.emit_pure(instruction), bit_count)

    def bitcast_to_float(self) -> FloatVector:
        instruction = f"bitcast {self.ir_type} {self} to {self.simd.vector_type}"
        return FloatVector(self.simd, self.builder.emit_pure(instruction))


class FloatVector(Vector):
    """A float in each lane.

    A product that is added or subtracted is fused into one multiply-add here, in source order,
    rather than by LLVM, so that a formula rounds identically in every kernel that contains it.
    """

    factors: tuple[FloatVector, FloatVector] | None = None  # set if this value is a product

    def __init__(self, simd: SimdBuilder, name: str) -> None:
        super().__init__(simd, name, simd.vector_type)

    def _emit_binary(self, opcode: str, left: VectorLike, right: VectorLike) -> FloatVector:
        operands = f"{self.simd.to_vector(left)}, {self.simd.to_vector(right)}"
        return FloatVector(self.simd, self.builder.emit_pure(f"{opcode} {self.ir_type} {operands}"))

    def _emit_comparison(self, predicate: str, other: VectorLike) -> Mask:
        instruction = f"fcmp {predicate} {self.ir_type} {self}, {self.simd.to_vector(other)}"
        return Mask(self.simd, self.builder.emit_pure(instruction))

    def __add__(self, other: VectorLike) -> FloatVector:
        other = self.simd.to_vector(other)
        if other.factors:
            return self.simd.fma(*other.factors, self)
        if self.factors:
            return self.simd.fma(*self.factors, other)
        return self._emit_binary("fadd", self, other)

    def __sub__(self, other: VectorLike) -> FloatVector:
        other = self.simd.to_vector(other)
        if other.factors:
            return self.simd.fma(-other.factors[0], other.factors[1], self)
        if self.factors:
            return self.simd.fma(*self.factors, -other)
        return self._emit_binary("fsub", self, other)

    def __rsub__(self, other: VectorLike) -> FloatVector:
        return self.simd.to_vector(other) - self

    def __mul__(self, other: VectorLike) -> FloatVector:
        other = self.simd.to_vector(other)
        product = self._emit_binary("fmul", self, other)
        product.factors = self, other
        return product

    def __truediv__(self, other: VectorLike) -> FloatVector:
        return self._emit_binary("fdiv", self, other)

    def __rtruediv__(self, other: VectorLike) -> FloatVector:
        return self._emit_binary("fdiv", other, self)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> FloatVector:
        return FloatVector(self.simd, self.builder.emit_pure(f"fneg {self.ir_type} {self}"))

    def __pow__(self, exponent: float) -> FloatVector:
        if not isinstance(exponent, numbers.Real) or exponent != int(exponent):
            raise TypeError(
                "In a formula, ** needs an integer exponent. Write xp.exp(p * xp.log(x))."
            )
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 0:
            return self.simd.to_vector(1)
        return (self * self) ** (exponent // 2) * (self if exponent % 2 else 1)

    def __rpow__(self, base: float) -> NoReturn:
        raise TypeError(
            "In a formula, ** needs an integer exponent. Write xp.exp(z * math.log(base))."
        )

    def __lt__(self, other: VectorLike) -> Mask:
        return self._emit_comparison("olt", other)

    def __le__(self, other: VectorLike) -> Mask:
        return self._emit_comparison("ole", other)

    def __gt__(self, other: VectorLike) -> Mask:
        return self._emit_comparison("ogt", other)

    def __ge__(self, other: VectorLike) -> Mask:
        return self._emit_comparison("oge", other)

    def __eq__(self, other: VectorLike) -> Mask:  # type: ignore[override]
        return self._emit_comparison("oeq", other)

    def __ne__(self, other: VectorLike) -> Mask:  # type: ignore[override]
        return self._emit_comparison("une", other)

    def bitcast_to_int(self) -> IntVector:
        bit_count = self.simd.bit_count
        instruction = f"bitcast {self.ir_type} {self} to <{self.simd.lane_count} x i{bit_count}>"
        return IntVector(self.simd, self.builder.emit_pure(instruction), bit_count)
