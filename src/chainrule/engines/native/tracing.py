"""Records an epilogue on a tape, and replays the tape as SIMD code.

Recording is much faster than emitting IR. The recorded instructions are the key of the kernel
cache, so each distinct epilogue is emitted and compiled once.
"""

from typing import Any

from chainrule.backprop.engine import BatchBuffer, BatchSetting, CostTerm
from chainrule.engines.native.workspace import Workspace
from chainrule.formulas import tape
from chainrule.formulas.namespace import ROW_FUNCTIONS, Array
from chainrule.formulas.tape import Instruction, Operand, Symbol, Tape, to_scalar
from chainrule.jit.elementary import SimdMath
from chainrule.jit.kernel import KernelArgument, KernelBuilder
from chainrule.utils.array_types import FloatArray

type Instructions = tuple[Instruction, ...]


class ParameterizedTape(Tape):
    """A tape whose floats become kernel arguments, so that one kernel serves all their values."""

    def __init__(self) -> None:
        super().__init__()
        self.arguments: dict[str, KernelArgument] = {}

    def encode_constant(self, value: object) -> Operand:
        if isinstance(value, int | str):
            return (value,)
        name = f"constant{len(self.instructions)}"
        self.arguments[name] = to_scalar(value)
        return self.record("load_constant", name).index


def emit_instruction(
    kernel: KernelBuilder, simd: SimdMath, emitter: object, operation: str, *operands: Any
) -> Any:
    """Emit one instruction. Operations that ``xp`` lacks are methods of ``emitter``."""
    if operation in tape.OPERATORS:
        return tape.OPERATORS[operation](*operands)
    if operation == "load_constant":
        return kernel.get_float(simd, *operands)
    if operation not in tape.FUNCTIONS:
        return getattr(emitter, operation)(*operands)
    if operation in ROW_FUNCTIONS and not hasattr(simd, operation):
        raise TypeError(f"Only a loss may use xp.{operation}: an activation sees one unit.")
    return getattr(simd, operation)(*operands)


class TracingContext:
    """The `EpilogueContext` of the native engine: it records each access as an instruction.

    Parameters
    ----------
    workspace : Workspace
        Owns the batch buffers.
    parameter_size : int
        The element count that every parameter-shaped array of the epilogue must have.
    """

    def __init__(self, workspace: Workspace, parameter_size: int = 0) -> None:
        self._tape = ParameterizedTape()
        self.xp: Any = self._tape  # a tape resolves the functions of Namespace dynamically
        self.arguments = self._tape.arguments
        self._workspace = workspace
        self._parameter_size = parameter_size
        self._argument_names: dict[int, str] = {}

    @property
    def instructions(self) -> Instructions:
        return tuple(self._tape.instructions)

    def bind_array(self, array: BatchBuffer | FloatArray) -> str:
        """Make ``array`` a kernel argument. Return its name, which depends only on first use."""
        if id(array) in self._argument_names:
            return self._argument_names[id(array)]
        name = f"array{len(self._argument_names)}"
        self._argument_names[id(array)] = name
        if isinstance(array, BatchBuffer):
            self.arguments[name] = self._workspace.get_matrix(array)
            self.arguments[f"{name}_stride"] = self._workspace.get_row_stride(array)
            self.arguments[f"{name}_width"] = array.width
        else:
            self.arguments[name] = self._workspace.validate_parameter(array, self._parameter_size)
        return name

    def load_result(self) -> Symbol:
        """Return the element of the result that the epilogue is applied to."""
        return self._tape.record("load_result")

    def __getitem__(self, array: BatchBuffer | FloatArray) -> Symbol:
        operation = "load_buffer" if isinstance(array, BatchBuffer) else "load_parameter"
        return self._tape.record(operation, self.bind_array(array))

    def __setitem__(self, array: BatchBuffer | FloatArray, value: Array) -> None:
        if not isinstance(array, BatchBuffer) and not array.flags.writeable:
            raise ValueError("The parameters are read-only, so they cannot be trained.")
        self._tape.record("store", self.bind_array(array), value)

    def get_setting(self, setting: BatchSetting) -> Symbol:
        return self._tape.record("load_setting", int(setting))

    def accumulate(self, term: CostTerm, value: Array) -> None:
        self._tape.record("accumulate", int(term), value)

    def get_noise_position(self, row_stride: int, start: int) -> tuple[Symbol, Symbol]:
        self.arguments.update(noise_row_stride=row_stride, noise_start=start)
        return self._tape.record("get_noise_position"), self._tape.record("load_noise_key")

    def get_column_index(self) -> Symbol:
        return self._tape.record("get_column_index")

    def is_first_block(self) -> Symbol:
        return self._tape.record("is_first_block")
