"""The contribution of each column to a prediction, by backpropagation.

These are integrated gradients (Sundararajan, Taly and Yan, 2017): the gradient is averaged along
a straight path from the typical row to the given row. The path runs through the inputs of the
trunk, where categories are vectors too, and each of those inputs comes from a known column.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from chainrule.engines.model import Model
from chainrule.estimators.tabular.inputs import BRANCH_FIELDS, BranchMatrices, select_branch_inputs
from chainrule.formulas.losses import Projection
from chainrule.layers.architecture import Architecture
from chainrule.tables.encoder import TableEncoder
from chainrule.utils.array_types import FloatArray

type TypicalRow = dict[str, Any]
"""Under "trunks", the mean trunk input of each member; under an `EncodedTable` field, its mean."""


def _iterate_with_shared_programs(members: Sequence[Model]) -> Iterator[tuple[Model, Model]]:
    """Yield a scratch copy of each member, and its trunk. Equal architectures share one copy.

    Preparing a model's programs takes longer than running them on a few hundred rows.
    """
    copies: dict[int, tuple[Model, Model]] = {}
    architectures = [member.architecture for member in members]
    for member in members:
        key = architectures.index(member.architecture)
        if key not in copies:
            copy = member.copy()
            copies[key] = copy, copy.extract_trunk(Projection())
        copies[key][0].assign_parameters(member.parameters)
        yield copies[key]


def _compute_trunk_inputs(model: Model, matrices: BranchMatrices) -> FloatArray:
    return model.compute_trunk_inputs(select_branch_inputs(matrices, model.architecture))


def compute_typical_row(members: Sequence[Model], sample: BranchMatrices) -> TypicalRow:
    """Return the start of the integration path: means over the rows of ``sample``."""
    trunk_means = [
        _compute_trunk_inputs(model, sample).mean(axis=0)
        for model, _ in _iterate_with_shared_programs(members)
    ]
    typical_row: TypicalRow = {"trunks": trunk_means}
    for name in "linear", "binary", "categorical":
        sums = np.asarray(sample[name].sum(axis=0), np.float32).ravel()
        typical_row[BRANCH_FIELDS[name]] = sums / sample[name].shape[0]
    return typical_row


def _average_gradient(
    trunk: Model, start: FloatArray, ends: FloatArray, seeds: FloatArray, point_count: int
) -> FloatArray:
    """Return each row's mean gradient on the path from ``start``, by Gauss-Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(point_count)
    path = start + ((nodes[:, None, None] + 1) / 2).astype(np.float32) * (ends - start)
    path_rows = path.reshape(-1, len(start))
    (gradients,) = trunk.compute_input_gradients([path_rows], np.tile(seeds, (point_count, 1)))
    return np.asarray(np.einsum("p,prc->rc", weights / 2, gradients.reshape(path.shape)))


def _make_column_map(encoder: TableEncoder, branch_name: str) -> Any:
    """Return the sparse (branch inputs, table columns) matrix that gives each input its column.

    A difference of two columns counts half for each.
    """
    if branch_name == "categorical":
        columns = encoder.sparse_column_indices.repeat(2)
    else:
        features = {
            "numbers": encoder.numeric_features,
            "flags": encoder.binary_features,
            "linear": encoder.linear_features,
        }[BRANCH_FIELDS[branch_name]]
        pairs = [(feature.column_index, feature.subtracted_column_index) for feature in features]
        columns = np.ravel(
            [(first, first if second is None else second) for first, second in pairs]
        )
    input_count = len(columns) // 2
    entries = np.full(len(columns), 0.5), (np.arange(input_count).repeat(2), columns)
    return sparse.csr_array(entries, (input_count, len(encoder.columns)))


def _iterate_branch_slices(architecture: Architecture) -> Iterator[tuple[str, slice]]:
    """Yield the name of each branch, and the range of its outputs among the trunk's inputs."""
    start = 0
    for name, branch in zip(architecture.branch_names, architecture.branches, strict=True):
        stop = start + branch[-1].output_count
        yield name, slice(start, stop)
        start = stop


def _attribute_linear_branch(
    embeddings: FloatArray,
    inputs: Any,
    mean_inputs: FloatArray,
    gradients: FloatArray,
    to_columns: Any,
) -> FloatArray:
    """Return (rows, columns) contributions of a branch that computes ``inputs @ embeddings``."""
    entries = sparse.coo_array(inputs)
    slopes = np.einsum("ne,ne->n", embeddings[entries.col], gradients[entries.row])
    by_input = sparse.csr_array((entries.data * slopes, (entries.row, entries.col)), inputs.shape)
    typical_embeddings = to_columns.T @ (mean_inputs[:, None] * embeddings)
    typical_contributions = np.einsum("re,ce->rc", gradients, typical_embeddings)
    return np.asarray((by_input @ to_columns).toarray() - typical_contributions)


def compute_attributions(
    members: Sequence[Model],
    member_weights: FloatArray,
    encoder: TableEncoder,
    typical_row: TypicalRow,
    matrices: BranchMatrices,
    *,
    all_seeds: Sequence[FloatArray],
    point_count: int,
) -> FloatArray:
    """Return attributions of shape (rows, columns, len(``all_seeds``)).

    For seeds of shape (rows, outputs), a row's attributions sum to Σ seeds * raw outputs, minus
    that of the typical row. ``point_count`` is the number of quadrature points.
    """
    row_count = len(all_seeds[0])
    attributions = np.zeros((len(all_seeds), row_count, len(encoder.columns)))
    branch_names = {name for member in members for name in member.architecture.branch_names}
    column_maps = {name: _make_column_map(encoder, name) for name in branch_names}
    for (model, trunk), weight, start in zip(
        _iterate_with_shared_programs(members), member_weights, typical_row["trunks"], strict=True
    ):
        if not weight:
            continue
        ends = _compute_trunk_inputs(model, matrices)
        for total, seeds in zip(attributions, all_seeds, strict=True):
            gradients = float(weight) * _average_gradient(trunk, start, ends, seeds, point_count)
            contributions = gradients * (ends - start)
            for name, units in _iterate_branch_slices(model.architecture):
                to_columns = column_maps[name]
                parameters, *later_layers = model.get_branch_parameters(name)
                if "W" in parameters and not later_layers:
                    total += _attribute_linear_branch(
                        parameters["W"] * parameters.get("scale", 1),
                        matrices[name],
                        typical_row[BRANCH_FIELDS[name]],
                        gradients[:, units],
                        to_columns,
                    )
                else:
                    by_feature = contributions[:, units].reshape(row_count, to_columns.shape[0], -1)
                    total += by_feature.sum(axis=2) @ to_columns
    return attributions.transpose(1, 2, 0)
