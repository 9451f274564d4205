"""The source of one CUDA kernel, and the context that turns an epilogue into a C++ lambda."""

from typing import Any

from torch import Tensor

from chainrule.backprop.engine import BatchBuffer, BatchSetting, CostTerm
from chainrule.engines.pytorch.cuda_source import CudaType, StatementWriter, format_operand
from chainrule.engines.pytorch.workspace import OFFSET_COLUMN, Workspace
from chainrule.formulas.namespace import Array
from chainrule.formulas.tape import Symbol, Tape, replay
from chainrule.utils.array_types import FloatArray

MAX_MATRIX_SIZE = 2**31 - 1  # kernels use 32-bit indices


class BufferStorage:
    """The tensor of each `BatchBuffer`: a staging buffer, or scratch memory for one block."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scratch: dict[BatchBuffer, Tensor] = {}
        self.staged: dict[BatchBuffer, Tensor] = {}

    def __getitem__(self, buffer: BatchBuffer) -> Tensor:
        if buffer in self.staged:
            return self.staged[buffer]
        if buffer.parent is not None:
            parts = buffer.parent.parts
            first_column = sum(part.width for part in parts[: parts.index(buffer)])
            return self[buffer.parent][:, first_column : first_column + buffer.width]
        if buffer not in self._scratch:
            block_size = self._workspace.block_size
            if block_size * buffer.width > MAX_MATRIX_SIZE:
                raise ValueError(f"A layer of {buffer.width:,} units is too wide for the GPU.")
            self._scratch[buffer] = self._workspace.allocate(block_size, buffer.width)
        return self._scratch[buffer]


class KernelBuilder:
    """Collects the statements of a kernel, and the tensors whose addresses it receives.

    Attributes
    ----------
    tile_count : int
        The number of thread blocks, if the kernel works on weights. 0 if it works on rows.
    """

    def __init__(self, workspace: Workspace, storage: BufferStorage) -> None:
        self.workspace = workspace
        self.storage = storage
        self.statements: list[str] = []
        self.cost_terms: set[CostTerm] = set()
        self.tensors: list[Tensor] = []
        self.tile_count = 0
        self._indices_by_address: dict[int, int] = {}

    def bind_tensor(self, tensor: Tensor) -> str:
        """Make ``tensor`` an argument of the kernel. Return the expression of its address."""
        address = tensor.data_ptr()
        if address not in self._indices_by_address:
            self._indices_by_address[address] = len(self.tensors)
            self.tensors.append(tensor)
        return f"arguments.pointers[{self._indices_by_address[address]}]"

    def bind_array(self, array: BatchBuffer | FloatArray, is_written: bool = False) -> str:
        """Return the expression of a parameter's address, or of the current block's first row."""
        if not isinstance(array, BatchBuffer):
            return self.bind_tensor(self.workspace.get_parameter(array, is_written))
        pointer = self.bind_tensor(self.storage[array])
        if array in self.storage.staged:
            return f"({pointer} + arguments.first_row * {array.width})"
        return pointer

    def format_source(self, name: str) -> str:
        """Return the definition of the kernel. `Arguments` is defined in kernels.cuh."""
        term_indices = sorted(map(int, self.cost_terms))
        lines = [
            f'extern "C" __global__ void __launch_bounds__(THREAD_COUNT) {name}'
            f"(Arguments<{len(self.tensors)}> arguments) {{",
            "const int row_count = arguments.row_count;",
            *(f"real total{index} = 0;" for index in term_indices),
            *self.statements,
            *(
                f"add_to_total<{len(CostTerm)}>(arguments.totals, {index}, total{index});"
                for index in term_indices
            ),
            "}\n",
        ]
        return "\n".join(lines)


class CudaContext:
    """The context of every kind of epilogue, for the element of one thread.

    That element is at ``row`` and ``column`` of a matrix with ``width`` columns, or at ``column``
    of a flattened parameter with ``width`` elements.
    """

    def __init__(self, kernel: KernelBuilder, width: int) -> None:
        self.xp: Any = Tape()
        self._kernel = kernel
        self._width = width
        self._stores: dict[str, Array] = {}  # by C++ lvalue

    def evaluate(self, code: str, cuda_type: CudaType = "real") -> Array:
        """Return the symbol for the C++ expression ``code``."""
        return self.xp.record("expression", code, cuda_type)

    def _format_element(self, array: BatchBuffer | FloatArray, is_written: bool) -> str:
        pointer = self._kernel.bind_array(array, is_written)
        width = array.width if isinstance(array, BatchBuffer) else array.size
        is_broadcast = isinstance(array, BatchBuffer) and width == 1 and self._width > 1
        if width != self._width and (is_written or not is_broadcast):
            if isinstance(array, BatchBuffer):
                raise NotImplementedError("the fused engine lacks rows of different widths")
            raise ValueError(f"Expected an array of width {self._width}, not {width}.")
        if not isinstance(array, BatchBuffer):
            return f"{pointer}[column]"
        row_stride = self._kernel.storage[array].stride(0)
        return f"{pointer}[row * {row_stride} + {'0' if is_broadcast else 'column'}]"

    def _read(self, lvalue: str) -> Array:
        return self._stores[lvalue] if lvalue in self._stores else self.evaluate(lvalue)

    def __getitem__(self, key: BatchBuffer | FloatArray) -> Array:
        return self._read(self._format_element(key, is_written=False))

    def __setitem__(self, key: BatchBuffer | FloatArray, value: Array) -> None:
        if not isinstance(value, Symbol):
            value = self.xp.to_float(value)
        self._stores[self._format_element(key, is_written=True)] = value

    def get_setting(self, setting: BatchSetting) -> Array:
        return self.evaluate(f"real(arguments.settings[{int(setting)}])")

    def accumulate(self, term: CostTerm, value: Array) -> None:
        self._kernel.cost_terms.add(term)
        total = f"total{int(term)}"
        self._stores[total] = self._read(total) + value

    def get_column_index(self) -> Array:
        return self.evaluate("real(column)")

    def get_noise_position(self, row_stride: int, start: int) -> tuple[Array, Array]:
        row_in_batch = self.evaluate(f"row + int(arguments.settings[{OFFSET_COLUMN}])", "int")
        position = row_in_batch * row_stride + start + self.evaluate("column", "int")
        key = self.evaluate(f"int(arguments.settings[{int(BatchSetting.NOISE_KEY)}])", "int")
        return position, key

    def is_first_block(self) -> Array:
        return self.evaluate(f"arguments.settings[{OFFSET_COLUMN}] == 0", "bool")

    def format_element_lambda(self, parameters: str) -> str:
        """Return what was recorded as a lambda with the given C++ parameter list."""
        row_statements, function = self._translate(parameters)
        if row_statements:
            raise TypeError(
                "Only a loss may use xp.row_sum or row_max: an activation sees one unit."
            )
        return function

    def format_row_lambda(self) -> str:
        """Return what was recorded as a lambda of ``row`` that runs all passes over that row."""
        row_statements, function = self._translate("int column")
        lines = [
            "[&](int row) {",
            f"constexpr int width = {self._width};",
            *row_statements,
            f"for_each_column(width, {function});",
            "}",
        ]
        return "\n".join(lines)

    def _translate(self, parameters: str) -> tuple[list[str], str]:
        """Return the reductions over the row, and the lambda of one element."""
        writer = StatementWriter()
        variables = replay(self.xp.instructions, writer.emit)
        # Stores come last, so that the loads can overlap.
        stores = [
            f"{lvalue} = {format_operand(variables[symbol.index])};"
            for lvalue, symbol in self._stores.items()
        ]
        body = "\n    ".join([f"[&]({parameters}) {{", *writer.statements, *stores])
        return writer.row_statements, body + "\n}"
