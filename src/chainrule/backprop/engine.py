"""The interface between the backpropagation step and the engines that execute it.

The step declares its matrices as `BatchBuffer` objects and asks an `Engine` for matmuls and
reductions. With each request it passes an *epilogue*: an elementwise function that consumes the
result. The array engine calls an epilogue with whole arrays. A compiling engine calls it once, with
symbolic values, and fuses the recorded operations into the loop that produces the result.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, NamedTuple, Protocol

from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.array_types import FloatArray

type Precision = Literal["mixed", "bfloat16"]
"""A reduced precision for matmuls. ``"mixed"`` is the processor's fastest 16-bit format."""


class InputLayout(NamedTuple):
    """The properties of the data that a program is compiled for."""

    sparse_bounds: tuple[int, ...]
    """For each input matrix: 0 if it is dense, else an upper bound on the nonzeros of a row."""

    has_class_indices: bool = False
    """Whether the targets are one class index for each row, not one value for each output."""

    has_sample_weights: bool = False

    has_output_weights: bool = False
    """Whether the sample weights have a column for each output."""


class BatchBuffer:
    """A handle to a matrix with one row for each example of the current block.

    The engine owns the memory. A buffer with ``parts`` is their concatenation along the columns.
    """

    def __init__(self, width: int, parts: tuple[BatchBuffer, ...] = ()) -> None:
        self.width = width
        self.parts = parts
        self.parent: BatchBuffer | None = None  # the concatenation that contains this buffer
        for part in parts:
            part.parent = self


class BatchSetting(IntEnum):
    """The scalars that may change from batch to batch, as column indices of `Job.settings`."""

    LOSS_SCALE = 0  # converts a sum over the batch to its mean
    ROW_COUNT = auto()  # the weight of this batch's cost in the totals of a run
    L2 = auto()  # the penalty is ½·L2·ΣW²
    LEARNING_RATE = auto()
    WEIGHT_DECAY = auto()  # the fraction of each weight that decoupled decay removes
    DROPOUT_FACTOR = auto()  # the multiplier of dropout rates
    NOISE_KEY = auto()  # the 32-bit seed of the dropout masks


class CostTerm(IntEnum):
    """The totals that a run returns."""

    LOSS = 0
    PENALTY = auto()


class EpilogueContext(Protocol):
    """Access to the elements that an epilogue is being applied to.

    Indexing with a `BatchBuffer`, or with an array that has the shape of a parameter, reads or
    writes its elements at the same positions.
    """

    @property
    def xp(self) -> Namespace:
        """The engine's elementwise functions."""

    def __getitem__(self, key: BatchBuffer | FloatArray, /) -> Array: ...

    def __setitem__(self, key: BatchBuffer | FloatArray, value: Array, /) -> None: ...

    def get_setting(self, setting: BatchSetting, /) -> Array:
        """Return the value of ``setting`` for the current batch."""


class UnitContext(EpilogueContext, Protocol):
    """The context of elements of a (rows, units) matrix."""

    def get_noise_position(self, row_stride: int, start: int, /) -> tuple[Array, Array]:
        """Return start + row·row_stride + unit, with rows counted within the batch, and the key."""


class AccumulatingContext(EpilogueContext, Protocol):
    """A context whose epilogue may add to the cost."""

    def accumulate(self, term: CostTerm, value: Array, /) -> None:
        """Add every element of ``value`` to the total of ``term``."""


class RowContext(AccumulatingContext, Protocol):
    """The context of whole rows, where ``xp.row_sum`` works. A buffer of width 1 broadcasts."""

    def get_column_index(self) -> Array:
        """Return the column index of each element."""


class WeightContext(AccumulatingContext, Protocol):
    """The context of elements of one parameter."""

    def is_first_block(self) -> Array:
        """Return the condition that the current block of rows is the first of its batch."""


type UnitEpilogue = Callable[[UnitContext, Array], None]
type RowEpilogue = Callable[[RowContext], None]
type WeightEpilogue = Callable[[WeightContext, Array], None]


class Engine(Protocol):
    """The operations of which every pass is composed.

    With ``group_count`` above 1, a matmul splits the columns of its buffers into that many equal
    groups and multiplies each by its own matrix. The weights stack these matrices vertically.
    """

    def parallelize_rows(self) -> AbstractContextManager[None]:
        """Open a region in which each example is independent of the others."""

    def load_input(self, input_index: int, destination: BatchBuffer, /) -> None:
        """Read the block's rows of ``job.examples.arrays[input_index]``."""

    def store_output(self, source: BatchBuffer, output_index: int, /) -> None:
        """Write ``source`` to the block's rows of ``job.outputs[output_index]``."""

    def matmul(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, /, epilogue: UnitEpilogue
    ) -> None:
        """Apply ``epilogue`` to ``left @ weights``."""

    def matmul_transposed(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, /, epilogue: UnitEpilogue
    ) -> None:
        """Apply ``epilogue`` to ``left @ weights.T``."""

    def map_elements(self, source: BatchBuffer, /, epilogue: UnitEpilogue) -> None:
        """Apply ``epilogue`` to the elements of ``source``."""

    def map_rows(self, sources: Sequence[BatchBuffer], /, epilogue: RowEpilogue) -> None:
        """Apply ``epilogue`` to whole rows. It may write one buffer, as wide as ``sources[0]``."""

    def parallelize_weights(self) -> AbstractContextManager[None]:
        """Open a region in which each weight is independent of the others."""

    def sum_outer_products(
        self, left: BatchBuffer, right: BatchBuffer, group_count: int, /, epilogue: WeightEpilogue
    ) -> None:
        """Apply ``epilogue`` to ``left.T @ right``."""

    def sum_columns(self, source: BatchBuffer, /, epilogue: WeightEpilogue) -> None:
        """Apply ``epilogue`` to ``source.sum(axis=0)``."""

    def map_weights(self, array: FloatArray, /, epilogue: WeightEpilogue) -> None:
        """Apply ``epilogue`` to the elements of ``array``, which has the shape of a parameter."""


@dataclass(frozen=True)
class ExecutionPlan:
    """A computation, independent of the engine. A batch is processed in blocks of rows.

    Attributes
    ----------
    block_size : int
        The maximum row count of a block.
    run_block : callable
        Issues the operations for one block.
    finish_batch : callable
        Issues the operations that follow the last block of each batch.
    precision : {"mixed", "bfloat16"} or None
        The 16-bit format that an engine may round the operands of large matmuls to.
    """

    block_size: int
    run_block: Callable[[Engine], None] = lambda engine: None
    finish_batch: Callable[[Engine], None] = lambda engine: None
    precision: Precision | None = None
