"""Integers, Booleans and pointers in generated code. Their operators emit instructions."""

from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from chainrule.jit.function import FunctionBuilder

type IntLike = Int | int


class Value:
    """The result of an instruction. It formats as its name in the IR."""

    ir_type: str

    def __init__(self, builder: FunctionBuilder, name: str) -> None:
        self.builder = builder
        self.name = name

    def __format__(self, format_spec: str) -> str:
        return self.name

    def __bool__(self) -> bool:
        raise TypeError("A generated value has no truth value at compile time.")

    def with_name(self, name: str) -> Self:
        """Return a value of the same type that refers to the instruction ``name``."""
        other = object.__new__(type(self))
        other.__dict__.update(self.__dict__, name=name, factors=None)
        return other


class Bool(Value):
    """A run-time condition."""

    ir_type = "i1"

    def __and__(self, other: Bool) -> Bool:
        return Bool(self.builder, self.builder.emit_pure(f"and i1 {self}, {other}"))

    def __or__(self, other: Bool) -> Bool:
        return Bool(self.builder, self.builder.emit_pure(f"or i1 {self}, {other}"))

    def __invert__(self) -> Bool:
        return Bool(self.builder, self.builder.emit_pure(f"xor i1 {self}, true"))

    def select(self, if_true: IntLike, if_false: IntLike) -> Int:
        name = self.builder.emit_pure(f"select i1 {self}, i64 {if_true}, i64 {if_false}")
        return Int(self.builder, name)

    def select_pointer(self, if_true: Pointer, if_false: Pointer) -> Pointer:
        name = self.builder.emit_pure(f"select i1 {self}, ptr {if_true}, ptr {if_false}")
        return Pointer(self.builder, name, if_true.element_type)


class Int(Value):
    """A 64-bit integer. Division and remainder require non-negative operands."""

    ir_type = "i64"

    def _emit_binary(self, opcode: str, left: IntLike, right: IntLike) -> Int:
        return Int(self.builder, self.builder.emit_pure(f"{opcode} i64 {left}, {right}"))

    def _emit_comparison(self, predicate: str, other: IntLike) -> Bool:
        return Bool(self.builder, self.builder.emit_pure(f"icmp {predicate} i64 {self}, {other}"))

    def __add__(self, other: IntLike) -> Int:
        return self._emit_binary("add", self, other)

    def __sub__(self, other: IntLike) -> Int:
        return self._emit_binary("sub", self, other)

    def __rsub__(self, other: IntLike) -> Int:
        return self._emit_binary("sub", other, self)

    def __mul__(self, other: IntLike) -> Int:
        return self._emit_binary("mul", self, other)

    def __floordiv__(self, other: IntLike) -> Int:
        return self._emit_binary("udiv", self, other)

    def __mod__(self, other: IntLike) -> Int:
        return self._emit_binary("urem", self, other)

    def __and__(self, other: IntLike) -> Int:
        return self._emit_binary("and", self, other)

    def __or__(self, other: IntLike) -> Int:
        return self._emit_binary("or", self, other)

    def __lshift__(self, count: IntLike) -> Int:
        return self._emit_binary("shl", self, count)

    def __rshift__(self, count: IntLike) -> Int:
        """Shift in zeros."""
        return self._emit_binary("lshr", self, count)

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: IntLike) -> Bool:
        return self._emit_comparison("slt", other)

    def __le__(self, other: IntLike) -> Bool:
        return self._emit_comparison("sle", other)

    def __gt__(self, other: IntLike) -> Bool:
        return self._emit_comparison("sgt", other)

    def __ge__(self, other: IntLike) -> Bool:
        return self._emit_comparison("sge", other)

    def equals(self, other: IntLike) -> Bool:
        return self._emit_comparison("eq", other)

    def minimum(self, other: IntLike) -> Int:
        return (self < other).select(self, other)

    def maximum(self, other: IntLike) -> Int:
        return (self > other).select(self, other)

    def ceil_div(self, divisor: IntLike) -> Int:
        return (self + divisor - 1) // divisor

    def count_ones(self) -> Int:
        return self.with_name(self.builder.call_intrinsic("i64", "ctpop.i64", f"i64 {self}"))

    def count_leading_zeros(self) -> Int:
        """Return the number of zeros above the highest set bit. The value must not be 0."""
        name = self.builder.call_intrinsic("i64", "ctlz.i64", f"i64 {self}", "i1 true")
        return self.with_name(name)

    def count_trailing_zeros(self) -> Int:
        """Return the index of the lowest set bit. The value must not be 0."""
        name = self.builder.call_intrinsic("i64", "cttz.i64", f"i64 {self}", "i1 true")
        return self.with_name(name)

    def round_down(self, power_of_two: int) -> Int:
        return self & -power_of_two

    def round_up(self, power_of_two: int) -> Int:
        return (self + (power_of_two - 1)).round_down(power_of_two)


class Pointer(Value):
    """An address. Offsets count elements of ``element_type``; indexing accesses integers."""

    ir_type = "ptr"

    def __init__(self, builder: FunctionBuilder, name: str, element_type: str) -> None:
        super().__init__(builder, name)
        self.element_type = element_type

    def __add__(self, offset: IntLike) -> Pointer:
        instruction = f"getelementptr {self.element_type}, ptr {self}, i64 {offset}"
        return Pointer(self.builder, self.builder.emit_pure(instruction), self.element_type)

    def differs_from(self, other: Pointer) -> Bool:
        return Bool(self.builder, self.builder.emit_pure(f"icmp ne ptr {self}, {other}"))

    def cast(self, element_type: str) -> Pointer:
        return Pointer(self.builder, self.name, element_type)

    def __getitem__(self, offset: IntLike) -> Int:
        name = self.builder.emit(f"load {self.element_type}, ptr {self + offset}")
        if self.element_type != "i64":
            name = self.builder.emit_pure(f"sext {self.element_type} {name} to i64")
        return Int(self.builder, name)

    def __setitem__(self, offset: IntLike, value: IntLike | Pointer) -> None:
        ir_type = "ptr" if isinstance(value, Pointer) else self.element_type
        name = f"{value}"
        if ir_type not in ("ptr", "i64"):
            name = self.builder.emit_pure(f"trunc i64 {value} to {ir_type}")
        self.builder.emit_void(f"store {ir_type} {name}, ptr {self + offset}")

    def load_pointer(self, offset: IntLike, element_type: str | None = None) -> Pointer:
        """Load the address at ``offset``. By default it points to floats."""
        name = self.builder.emit(f"load ptr, ptr {self + offset}")
        return Pointer(self.builder, name, element_type or self.builder.float_type)

    def prefetch(self, cache_level: Literal[1, 2] = 2, for_write: bool = False) -> None:
        """Start loading this cache line. A prefetch never faults.

        With ``for_write``, also invalidate the copies that other cores hold.
        """
        arguments = f"ptr {self}", f"i32 {int(for_write)}", f"i32 {4 - cache_level}", "i32 1"
        self.builder.call_intrinsic("void", "prefetch.p0", *arguments)
