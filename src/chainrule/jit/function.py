"""Builds the LLVM IR of one function: instructions, variables, branches and loops."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from chainrule.jit.compiler import CompiledFunction, compile_ir
from chainrule.jit.scalars import Bool, Int, IntLike, Pointer, Value
from chainrule.jit.target import Machine

UNKNOWN = "%unknown"
"""The name of a value that only a later pass has. Instructions that use it are not emitted."""

type InsertionPoint = list[str | InsertionPoint]
"""A list of IR lines. A nested list is a position where lines can be inserted later."""


class Variable[ValueType: Value]:
    """A mutable value. The compiler promotes it to a register."""

    def __init__(self, initial_value: ValueType) -> None:
        self._prototype = initial_value
        self._builder = initial_value.builder
        with self._builder.insert_at_entry():
            self._address = self._builder.emit(f"alloca {initial_value.ir_type}")
        self.set(initial_value)

    def get(self) -> ValueType:
        name = self._builder.emit(f"load {self._prototype.ir_type}, ptr {self._address}")
        return self._prototype.with_name(name)

    def set(self, value: ValueType) -> None:
        self._builder.emit_void(f"store {self._prototype.ir_type} {value}, ptr {self._address}")


class FunctionBuilder:
    """A function under construction. Add its parameters in order, emit its body, and compile it.

    Parameters
    ----------
    machine : Machine
        The instruction set and floating-point type.
    name : str
        The function's symbol, which appears in logs and IR dumps.
    """

    def __init__(self, machine: Machine, name: str) -> None:
        self.machine = machine
        self.name = name
        self.lane_count = machine.lane_count
        self.float_type = "float" if machine.item_size == 4 else "double"
        self._parameters: list[str] = []
        self._declarations: dict[str, None] = {}  # an ordered set
        self._lines: InsertionPoint = []
        self._entry = self.save_insertion_point()
        self._pure_results: dict[str, str] = {}  # by instruction, in the current basic block
        self._name_count = 0

    def _make_name(self, prefix: str) -> str:
        self._name_count += 1
        return f"{prefix}{self._name_count}"

    def _add_parameter(self, ir_type: str) -> str:
        name = self._make_name("%p")
        self._parameters.append(f"{ir_type} {name}")
        return name

    def add_int_parameter(self) -> Int:
        return Int(self, self._add_parameter("i64"))

    def add_pointer_parameter(self, element_type: str | None = None) -> Pointer:
        return Pointer(self, self._add_parameter("ptr"), element_type or self.float_type)

    def to_int(self, value: IntLike) -> Int:
        return Int(self, f"{value}")

    def to_bool(self, value: bool) -> Bool:
        return Bool(self, "true" if value else "false")

    def emit_void(self, instruction: str) -> None:
        """Emit an instruction that has no result."""
        self._lines.append(instruction)

    def emit(self, instruction: str) -> str:
        """Emit an instruction and return the name of its result."""
        name = self._make_name("%v")
        self._lines.append(f"{name} = {instruction}")
        return name

    def emit_pure(self, instruction: str) -> str:
        """Emit an instruction without side effects, or reuse an identical one."""
        if UNKNOWN in instruction:
            return UNKNOWN
        if instruction not in self._pure_results:
            self._pure_results[instruction] = self.emit(instruction)
        return self._pure_results[instruction]

    def call_intrinsic(
        self, result_type: str, name: str, *arguments: str, is_pure: bool = True
    ) -> str:
        """Call ``llvm.<name>``. Each of ``arguments`` starts with its IR type."""
        types = [
            argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split()[0]
            for argument in arguments
        ]
        self._declarations[f"declare {result_type} @llvm.{name}({', '.join(types)})"] = None
        instruction = f"call {result_type} @llvm.{name}({', '.join(arguments)})"
        if result_type == "void":
            self.emit_void(instruction)
            return ""
        return self.emit_pure(instruction) if is_pure else self.emit(instruction)

    def call(self, address: Pointer, *arguments: IntLike | Pointer) -> Int:
        """Call the C function at ``address`` and return its ``int`` result."""
        typed_arguments = ", ".join(
            f"{'ptr' if isinstance(argument, Pointer) else 'i64'} {argument}"
            for argument in arguments
        )
        result = self.emit(f"call i32 {address}({typed_arguments})")
        return Int(self, self.emit_pure(f"sext i32 {result} to i64"))

    def declare_external(self, name: str) -> Pointer:
        """Return the address of a function that is resolved when this one is loaded."""
        self._declarations[f"declare i32 @{name}(...)"] = None
        return Pointer(self, f"@{name}", "i8")

    def save_insertion_point(self) -> InsertionPoint:
        """Return the current position, for `insert_at`."""
        insertion_point: InsertionPoint = []
        self._lines.append(insertion_point)
        return insertion_point

    @contextmanager
    def insert_at(self, insertion_point: InsertionPoint) -> Iterator[None]:
        """Emit at an earlier position, such as the preheader of an enclosing loop."""
        saved_lines = self._lines
        saved_results = self._pure_results
        self._lines = insertion_point
        self._pure_results = {}
        yield
        self._lines = saved_lines
        self._pure_results = saved_results

    def insert_at_entry(self) -> AbstractContextManager[None]:
        """Emit in the entry block, outside every loop."""
        return self.insert_at(self._entry)

    def _start_basic_block(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._pure_results = {}

    @contextmanager
    def if_(self, condition: Bool) -> Iterator[None]:
        """Emit ``if condition:``."""
        body_label = self._make_name("then")
        exit_label = self._make_name("endif")
        self.emit_void(f"br i1 {condition}, label %{body_label}, label %{exit_label}")
        self._start_basic_block(body_label)
        yield
        self.emit_void(f"br label %{exit_label}")
        self._start_basic_block(exit_label)

    @contextmanager
    def while_(self, get_condition: Callable[[], Bool]) -> Iterator[None]:
        """Emit ``while get_condition():``. The condition is emitted before and after the body."""
        body_label = self._make_name("loop")
        exit_label = self._make_name("endloop")
        self.emit_void(f"br i1 {get_condition()}, label %{body_label}, label %{exit_label}")
        self._start_basic_block(body_label)
        yield
        self.emit_void(f"br i1 {get_condition()}, label %{body_label}, label %{exit_label}")
        self._start_basic_block(exit_label)

    @contextmanager
    def for_range(self, start: IntLike, stop: IntLike, step: IntLike = 1) -> Iterator[Int]:
        """Emit ``for index in range(start, stop, step):``, and yield the index."""
        counter = Variable(self.to_int(start))
        with self.while_(lambda: counter.get() < stop):
            index = counter.get()
            yield index
            counter.set(Int(self, self.emit_pure(f"add nsw i64 {index}, {step}")))

    def for_each_vector(self, length: Int, emit_body: Callable[[Int, Int | None], None]) -> None:
        """Emit a loop over ``length`` floats.

        ``emit_body(start, None)`` handles a full vector, and ``emit_body(start, count)`` the
        remainder, if there is one.
        """
        full_length = length.round_down(self.lane_count)
        with self.for_range(0, full_length, self.lane_count) as start:
            emit_body(start, None)
        with self.if_(full_length < length):
            emit_body(full_length, length - full_length)

    def compile(self) -> CompiledFunction:
        # Without this attribute LLVM may split 512-bit vectors on Intel processors.
        attributes = 'nounwind "min-legal-vector-width"="512"'
        signature = f"define i32 @{self.name}({', '.join(self._parameters)}) {attributes} {{"
        lines = [*self._declarations, signature, *_flatten_lines(self._lines), "ret i32 0", "}"]
        return compile_ir(self.name, "\n".join(lines), self.machine.target)


def _flatten_lines(lines: InsertionPoint) -> Iterator[str]:
    for line in lines:
        if isinstance(line, str):
            yield line
        else:
            yield from _flatten_lines(line)
