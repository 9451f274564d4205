"""The training and validation rows of an MLP whose data is on disk or on a cluster."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from chainrule.data.errors import remap_row_errors
from chainrule.data.out_of_core.dataset import NO_ROWS, PartitionedDataset
from chainrule.engines.job import Examples
from chainrule.estimators.labels import compute_balanced_weights, find_classes
from chainrule.estimators.mlp.sampling import RandomDraws, validate_split_size
from chainrule.estimators.mlp.targets import (
    ClassificationEncoder,
    ExampleEncoder,
    flatten_single_column,
    is_balanced,
)
from chainrule.estimators.validation import validate_training_input
from chainrule.training.sources.base import ExampleSource
from chainrule.training.sources.factory import create_out_of_core_source


class DatasetSummary(NamedTuple):
    """A few rows that have all columns and all classes of a dataset, to set up an estimator on."""

    X: Any
    y: Any
    balanced_class_weights: dict[Any, float] | None = None


def summarize_dataset(dataset: PartitionedDataset, has_classes: bool) -> DatasetSummary:
    """Read the first row and, if ``has_classes``, all labels."""
    X, y, _ = dataset.read_first_row().arrays
    if not has_classes or y is None or y.size > 1:
        return DatasetSummary(X, y)
    classes, totals = dataset.count_labels()
    y = np.repeat(classes, 2)  # scikit-learn warns if most labels occur once
    find_classes(y)
    factors = compute_balanced_weights(np.arange(len(classes)), classes, totals)
    X = getattr(X, "iloc", X)[np.zeros(len(y), int)]
    return DatasetSummary(X, y, dict(zip(classes.tolist(), factors, strict=True)))


def adapt_encoder(encoder: ExampleEncoder, summary: DatasetSummary) -> ExampleEncoder:
    """Replace ``class_weight="balanced"``, which no single partition could compute, by a dict."""
    if not isinstance(encoder, ClassificationEncoder) or not is_balanced(encoder.class_weight):
        return encoder
    if summary.balanced_class_weights is None:
        raise ValueError("For multilabel data that is streamed, give class_weight as dicts.")
    return replace(encoder, class_weight=summary.balanced_class_weights)


def encode_rows(
    estimator: BaseEstimator, encoder: ExampleEncoder, X: Any, y: Any, sample_weight: Any
) -> Examples:
    """Check rows against the columns that ``estimator`` has seen, and encode them."""
    X, y = validate_training_input(estimator, X, y, reset=False)
    return encoder.encode_examples(X, flatten_single_column(y), sample_weight)


def split_dataset(
    dataset: PartitionedDataset,
    estimator: BaseEstimator,
    encoder: ExampleEncoder,
    validation_fraction: float | None,
    shuffle: bool,
    draws: RandomDraws,
) -> tuple[ExampleSource, Examples | None]:
    """Return the source of the training rows, and the validation rows that it excludes."""
    encode = partial(encode_rows, estimator, encoder)
    validation_examples = None
    validation_rows = NO_ROWS
    if validation_fraction is not None:
        validate_split_size(dataset.row_count, validation_fraction)
        sample, validation_rows = dataset.sample_validation_rows(
            validation_fraction, draws.draw_seed()
        )
        with remap_row_errors(validation_rows):
            validation_examples = encode(*sample.arrays)
    source = create_out_of_core_source(dataset, encode, validation_rows)
    return source.with_shuffling(draws.draw_seed() if shuffle else None), validation_examples
