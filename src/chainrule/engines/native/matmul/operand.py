"""The description of a matmul's operands."""

from dataclasses import dataclass

from chainrule.backprop.engine import BatchBuffer
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.kernel import KernelArgument
from chainrule.utils.allocation import get_address
from chainrule.utils.array_types import FloatArray

_MIN_PAGE_BYTES = 4096


@dataclass(frozen=True)
class MatmulOperand:
    """A strided matrix whose element (n, p) of group g is at a flat index in ``array``.

    That index is ``g·group_stride + n·stride + p·depth_stride``. p runs over the depth of the sum.
    n runs over the result's rows for a left operand, and over its columns for a right operand.

    Attributes
    ----------
    size : int
        The extent of n.
    is_padded : bool
        Whether ``array`` is a batch buffer, which may be read past its last row and column.
    """

    array: FloatArray
    size: int
    stride: int
    depth_stride: int
    group_stride: int
    is_padded: bool = False
    is_depth_contiguous: bool = False

    @classmethod
    def from_weights(cls, weights: FloatArray, group_count: int, transposed: bool) -> MatmulOperand:
        """Return ``weights``, of shape (groups·inputs, outputs), as a right operand."""
        height, width = weights.shape
        group_stride = weights.size // group_count
        if transposed:
            return cls(
                weights, height // group_count, width, 1, group_stride, is_depth_contiguous=True
            )
        return cls(weights, width, 1, width, group_stride)

    @classmethod
    def from_rows(
        cls, workspace: Workspace, buffer: BatchBuffer, group_count: int
    ) -> MatmulOperand:
        """Return ``buffer`` as a left operand whose depth runs over a group's columns."""
        matrix = workspace.get_matrix(buffer)
        stride = workspace.get_row_stride(buffer)
        group_width = buffer.width // group_count
        return cls(
            matrix,
            workspace.block_size,
            stride,
            1,
            group_width,
            is_padded=True,
            is_depth_contiguous=True,
        )

    @classmethod
    def from_columns(
        cls, workspace: Workspace, buffer: BatchBuffer, group_count: int, first_row: int
    ) -> MatmulOperand:
        """Return ``buffer`` as an operand whose depth runs over the rows from ``first_row``."""
        matrix = workspace.get_matrix(buffer)[first_row:]
        stride = workspace.get_row_stride(buffer)
        group_width = buffer.width // group_count
        return cls(matrix, group_width, 1, stride, group_width, is_padded=True)

    def allows_overread(self, byte_count: int) -> bool:
        """Return whether loading ``byte_count`` bytes past the last element cannot fault.

        That holds within the same memory page. The values that are loaded never reach a result.
        """
        last_byte = get_address(self.array) + self.array.nbytes - 1
        return self.is_padded or last_byte % _MIN_PAGE_BYTES + byte_count < _MIN_PAGE_BYTES

    @property
    def memory_row_stride(self) -> int:
        """The stride of the dimension that is not contiguous."""
        return self.stride if self.is_depth_contiguous else self.depth_stride

    def get_arguments(self, prefix: str) -> dict[str, KernelArgument]:
        """Return the attributes as kernel arguments, with names such as ``left_stride``."""
        return {f"{prefix}_{name}": value for name, value in vars(self).items()}
