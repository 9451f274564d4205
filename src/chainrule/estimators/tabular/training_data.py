"""The data that all members of a fit share, in memory or as a stream."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from chainrule.data.out_of_core.dataset import NO_ROWS
from chainrule.engines.job import Examples
from chainrule.estimators.tabular.inputs import (
    BranchMatrices,
    EncodedDataset,
    encode_table,
    take_rows,
)
from chainrule.estimators.tabular.preparation import (
    FittedTable,
    TargetValidator,
    validate_table,
)
from chainrule.estimators.tabular.targets import TargetEncoding
from chainrule.estimators.tabular.validation import Validation
from chainrule.formulas.losses import Loss
from chainrule.tables.encoder import TableEncoder
from chainrule.training.sources.factory import create_out_of_core_source
from chainrule.training.sources.out_of_core import OutOfCoreSource
from chainrule.utils.array_types import FloatArray

SAMPLE_ROW_COUNT = 512
"""The number of rows on which weights are initialized, and trends and importances are estimated."""


@dataclass(frozen=True)
class TrainingData:
    """Everything that training a member reads.

    Attributes
    ----------
    prior : ndarray of shape (outputs,)
        The raw output of an untrained member.
    sample : BranchMatrices
        At most `SAMPLE_ROW_COUNT` rows of ``training``.
    streamed_source : OutOfCoreSource or None
        If set, members train on it in place of ``training``.
    is_distributed : bool
        Whether that source runs on a cluster.
    """

    encoder: TableEncoder
    loss: Loss
    prior: FloatArray
    training: EncodedDataset
    validation: EncodedDataset
    sample: BranchMatrices
    streamed_source: OutOfCoreSource | None = None
    is_distributed: bool = False


def _encode_partition(
    encoder: TableEncoder,
    target_encoding: TargetEncoding,
    validate_y: TargetValidator,
    select_inputs: Callable[[BranchMatrices], list[Any]],
    X: Any,
    y: Any,
    sample_weight: Any,
) -> Examples:
    table = validate_table(X, y, sample_weight, validate_y)
    targets, weights = target_encoding.encode(table.y, table.sample_weight)
    inputs = select_inputs(encode_table(encoder, table.frame))
    return Examples(inputs, targets, None if weights is None else weights.astype(np.float32))


def make_training_data(
    fitted: FittedTable,
    validation: Validation,
    validate_y: TargetValidator,
    select_streamed_inputs: Callable[[BranchMatrices], list[Any]],
    rng: np.random.Generator,
) -> TrainingData:
    """Collect what members train on. A streamed table is checked and encoded once for all.

    ``select_streamed_inputs`` picks the matrices to stream, which every member must read.
    """
    encoding = fitted.target_encoding
    source = None
    if fitted.stream:
        encode = partial(
            _encode_partition, fitted.encoder, encoding, validate_y, select_streamed_inputs
        )
        excluded_rows = validation.streamed_row_indices
        source = create_out_of_core_source(
            fitted.stream.dataset, encode, NO_ROWS if excluded_rows is None else excluded_rows
        )
    training = fitted.training
    sample_size = min(SAMPLE_ROW_COUNT, len(fitted.usable_rows))
    sample_rows = rng.choice(fitted.usable_rows, sample_size, replace=False)
    return TrainingData(
        encoder=fitted.encoder,
        loss=encoding.loss,
        prior=encoding.compute_prior(training.targets, training.sample_weights),
        training=training,
        validation=validation.dataset,
        sample=take_rows(training.matrices, sample_rows),
        streamed_source=source,
        is_distributed=fitted.stream is not None and fitted.stream.dataset.is_distributed,
    )
