"""Tables before and after encoding, and the matrix that each branch of a member reads."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from chainrule.engines.job import Examples
from chainrule.layers.architecture import Architecture
from chainrule.tables.encoded import EncodedTable
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.frames import FrameAdapter
from chainrule.tables.log import TableWarning
from chainrule.utils.array_types import FloatArray, IndexArray

type BranchMatrices = Mapping[str, Any]
"""The dense or CSR matrix of an encoded table that each branch reads, by branch name."""

BRANCH_FIELDS = {
    "periodic": "numbers",
    "steps": "numbers",
    "numeric": "numbers",
    "linear": "linear",
    "binary": "flags",
    "categorical": "slots",
}
"""The field of `EncodedTable` that each branch reads."""


class LabeledTable(NamedTuple):
    """A validated table with its targets and optional weights, before encoding."""

    X: Any
    frame: FrameAdapter
    y: NDArray[Any]
    sample_weight: FloatArray | None


def warn_about_table(message: str) -> None:
    """Issue a `TableWarning` that points at the user's call."""
    warnings.warn(message, TableWarning, skip_file_prefixes=(str(Path(__file__).parents[2]),))


def to_branch_matrices(encoded: EncodedTable) -> BranchMatrices:
    """Return the matrices of an encoded table by branch name."""
    return {name: getattr(encoded, field) for name, field in BRANCH_FIELDS.items()}


def encode_table(encoder: TableEncoder, X: Any) -> BranchMatrices:
    """Encode a table once for all members."""
    return to_branch_matrices(encoder.transform(X))


def select_branch_inputs(matrices: BranchMatrices, architecture: Architecture) -> list[Any]:
    """Return the input matrices of a member, in the order of its branches."""
    return [matrices[name] for name in architecture.branch_names]


def encode_branch_inputs(encoder: TableEncoder, architecture: Architecture, X: Any) -> list[Any]:
    """Encode a table, and return the input matrices of one member."""
    return select_branch_inputs(encode_table(encoder, X), architecture)


def count_rows(matrices: BranchMatrices) -> int:
    """Return the number of rows of an encoded table."""
    return int(matrices["numeric"].shape[0])


def take_rows(matrices: BranchMatrices, row_indices: IndexArray) -> BranchMatrices:
    """Return a copy of some rows of an encoded table."""
    return {name: matrix[row_indices] for name, matrix in matrices.items()}


@dataclass(frozen=True)
class EncodedDataset:
    """An encoded table with the targets and weights that members train or validate on.

    Attributes
    ----------
    matrices : BranchMatrices
    targets : ndarray of float32
        Class indices of shape (rows,), or values of shape (rows, outputs).
    sample_weights : ndarray of float32, of shape (rows,), or None
    """

    matrices: BranchMatrices
    targets: FloatArray
    sample_weights: FloatArray | None

    @property
    def row_count(self) -> int:
        return len(self.targets)

    def take_targets(self, rows: IndexArray) -> tuple[FloatArray, FloatArray | None]:
        """Return the targets and the weights of some rows."""
        return self.targets[rows], None if self.sample_weights is None else self.sample_weights[
            rows
        ]

    def to_examples(self, architecture: Architecture) -> Examples:
        """Return the rows as the engines take them for one member, without copying."""
        inputs = select_branch_inputs(self.matrices, architecture)
        return Examples(inputs, self.targets, self.sample_weights)
