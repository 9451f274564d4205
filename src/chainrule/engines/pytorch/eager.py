"""The eager engine: `ArrayEngine` on tensors. It inherits every matmul and reduction."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from chainrule.backprop.engine import (
    BatchBuffer,
    BatchSetting,
    CostTerm,
    ExecutionPlan,
    RowEpilogue,
)
from chainrule.engines.array_engine import ArrayEngine
from chainrule.engines.pytorch.workspace import OFFSET_COLUMN, Block, Workspace, require_width
from chainrule.formulas.namespace import Array
from chainrule.formulas.tape import FUNCTIONS
from chainrule.utils.array_types import FloatArray


class TensorNamespace:
    """The `Namespace` for tensors of shape (rows, units)."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._constants: dict[float, Tensor] = {}
        self.shape: tuple[int, ...] = ()  # of the matrix that the row functions reduce

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        """Return PyTorch's function of the same name, extended to constants and conditions."""
        if name not in FUNCTIONS:
            raise AttributeError(f"xp has no function {name}. Build it from the functions of xp.")
        function = getattr(torch, name)
        return lambda *operands: function(*map(self.to_float, operands))

    def to_float(self, x: Array) -> Tensor:
        if isinstance(x, Tensor):
            return x.to(self._workspace.dtype)
        if x not in self._constants:  # created once, because a CUDA graph cannot read the host
            self._constants[x] = self._workspace.allocate().fill_(x)
        return self._constants[x]

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Tensor:
        if getattr(condition, "dtype", None) is not torch.bool:
            condition = self.to_float(condition) != 0
        return torch.where(condition, self.to_float(if_true), self.to_float(if_false))

    def row_sum(self, x: Tensor) -> Tensor:
        return self.to_float(x).expand(self.shape).sum(1, keepdim=True)

    def row_max(self, x: Tensor) -> Tensor:
        return self.to_float(x).expand(self.shape).amax(1, keepdim=True)

    def column(self, x: Tensor, index: int) -> Tensor:
        return x[:, index, None]

    def stack_columns(self, *columns: Array) -> Tensor:
        row_count = self.shape[0]
        return torch.concat([self.to_float(x).expand(row_count, 1) for x in columns], dim=1)


class TensorEngine(ArrayEngine):
    """The `Engine` for one staged block.

    All that varies between blocks is read on the device, so a CUDA graph can replay the operations.
    """

    def __init__(self, workspace: Workspace, xp: TensorNamespace, block: Block) -> None:
        self.xp = xp
        self._workspace = workspace
        self._matrices = {}
        self._block = slice(block.first_row, block.first_row + block.row_count)
        self._settings = workspace.settings[block.slot_index]

    def __getitem__(self, key: BatchBuffer | FloatArray) -> Array:
        if not isinstance(key, BatchBuffer):
            return self._workspace.get_parameter(key)
        if key.parts:
            return torch.concat([self[part] for part in key.parts], dim=1)
        return self._matrices[key]

    def __setitem__(self, key: BatchBuffer | FloatArray, value: Array) -> None:
        if isinstance(key, BatchBuffer):
            self._matrices[key] = self._broadcast_result(value)
        else:
            self._workspace.get_parameter(key, is_written=True).copy_(value)

    def _broadcast_result(self, value: Array) -> Array:
        tensor = self.xp.to_float(value)
        return tensor if tensor.shape == self._shape else tensor.expand(self._shape)

    def get_setting(self, setting: BatchSetting) -> Array:
        return self._settings[setting]

    def accumulate(self, term: CostTerm, value: Array) -> None:
        if term is CostTerm.LOSS:
            value = self._broadcast_result(value)
        self._workspace.totals[0, term].add_(value.sum(dtype=torch.float64))

    def get_column_index(self) -> Array:
        return torch.arange(self._shape[1], device=self._workspace.device)

    def get_noise_position(self, row_stride: int, start: int) -> tuple[Array, Array]:
        row_indices = torch.arange(self._shape[0], device=self._workspace.device)[:, None]
        row_indices = row_indices + self._settings[OFFSET_COLUMN].long()
        positions = start + row_indices * row_stride + self.get_column_index()
        return positions.int(), self.get_setting(BatchSetting.NOISE_KEY).int()

    def is_first_block(self) -> Array:
        return self._settings[OFFSET_COLUMN] == 0

    def map_rows(self, sources: Sequence[BatchBuffer], epilogue: RowEpilogue) -> None:
        self.xp.shape = self[sources[0]].shape
        super().map_rows(sources, epilogue)

    def load_input(self, input_index: int, destination: BatchBuffer) -> None:
        staged = require_width(self._workspace.inputs[input_index], destination)
        self._matrices[destination] = staged[self._block]

    def store_output(self, source: BatchBuffer, output_index: int) -> None:
        staged = require_width(self._workspace.outputs[output_index], source)
        staged[self._block] = self[source]


class EagerStep:
    """Runs a plan on a block, one tensor operation at a time."""

    def __init__(self, plan: ExecutionPlan, workspace: Workspace) -> None:
        self._plan = plan
        self._workspace = workspace
        self._xp = TensorNamespace(workspace)

    def __call__(self, block: Block) -> None:
        engine = TensorEngine(self._workspace, self._xp, block)
        self._plan.run_block(engine)
        if block.ends_batch:
            self._plan.finish_batch(engine)
