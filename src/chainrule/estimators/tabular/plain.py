"""A plain network of the user's own design, in place of the tabular recipe."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from chainrule.engines.model import Model
from chainrule.estimators.tabular.inputs import BranchMatrices
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import Loss
from chainrule.formulas.optimizers import Optimizer
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import Scale
from chainrule.network.network import Network
from chainrule.tables.encoder import TableEncoder
from chainrule.training.lbfgs import LBFGS
from chainrule.utils.versioned_pickle import VersionedPickle

MAX_CATEGORIES = 2048
MAX_DENSE_CATEGORIES = 256


@dataclass(frozen=True)
class PlainNetwork(VersionedPickle):
    """Dense layers on a table's scaled numbers and one-hot categories.

    Pass it to a tabular estimator as ``network``. One network is then trained, for all its
    epochs, and a fifth of the rows is held out to score and calibrate it.

    Parameters
    ----------
    hidden : tuple of int, default=(100,)
        The sizes of the hidden layers.
    activation : str or Activation, default="relu"
    optimizer : str, Optimizer or LBFGS, default="adam"
    l2 : float, default=0.0
        λ of the L2 penalty, as in `Network`.
    epochs : int, default=100
    learning_rate : float, optional
        Overrides that of the optimizer.
    batch_size : int or None, default=128
        None means all rows.
    """

    hidden: tuple[int, ...] = (100,)
    activation: str | Activation = "relu"
    optimizer: str | Optimizer | LBFGS = "adam"
    l2: float = 0.0
    epochs: int = 100
    learning_rate: float | None = None
    batch_size: int | None = 128


def build_plain_member(
    settings: PlainNetwork,
    encoder: TableEncoder,
    output_count: int,
    loss: Loss,
    *,
    seed: int,
    thread_count: int | None,
) -> tuple[Network, Model]:
    """Return the `Network` to train, and a member that shares its arrays.

    The member's branches pass the encoded features through unchanged, so it reads the same
    matrices as any other member, while the network reads `concatenate_plain_inputs` of them.
    """
    branches = _make_identity_branches(encoder)
    input_count = sum(layer.output_count for (layer,) in branches.values())
    network = Network(
        [input_count, *settings.hidden, output_count],
        settings.activation,
        loss,
        l2=settings.l2,
        seed=seed,
        n_threads=thread_count,
    )
    architecture: Architecture = replace(
        network.model.architecture, branches=tuple(branches.values()), branch_names=tuple(branches)
    )
    identity_parameters = [
        np.eye(spec.shape[0], dtype=np.float32)
        if spec.name == "W"
        else np.ones(spec.shape, np.float32)
        for spec in architecture.parameter_specs
        if spec.layer_index not in architecture.trunk_layer_indices
    ]
    parameters = [*identity_parameters, *network.model.parameters]
    return network, Model(architecture, parameters, n_threads=thread_count)


def _count_inputs(encoder: TableEncoder) -> dict[str, int]:
    """Return the width of each matrix that a plain network reads, by branch name."""
    widths = {
        "numeric": len(encoder.numeric_features),
        "binary": len(encoder.binary_features),
        "categorical": int(encoder.lookup_offsets[-1]),
    }
    if widths["categorical"] > MAX_CATEGORIES:
        raise ValueError(
            f"The table has {widths['categorical']:,} categories in all, and a plain network takes "
            f"{MAX_CATEGORIES:,}. Leave out the column with the most, or use the default network."
        )
    return {name: width for name, width in widths.items() if width}


def _make_identity_branches(encoder: TableEncoder) -> dict[str, tuple[Layer]]:
    # Sparse input needs a layer with weights, which are then the identity matrix.
    return {
        name: (Layer(width, width, (Scale(),), has_weights=name == "categorical", has_bias=False),)
        for name, width in _count_inputs(encoder).items()
    }


def concatenate_plain_inputs(encoder: TableEncoder, matrices: BranchMatrices) -> list[Any]:
    """Return a list of the one matrix that the `Network` reads: CSR if it has many categories."""
    widths = _count_inputs(encoder)
    inputs = [matrices[name] for name in widths]
    if widths.get("categorical", 0) > MAX_DENSE_CATEGORIES:
        return [sparse.hstack([sparse.csr_matrix(matrix) for matrix in inputs], format="csr")]
    return [
        np.hstack([matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in inputs])
    ]
