"""Detection of a fit that ended with the same prediction for every row."""

import os
import warnings

import numpy as np

from chainrule.engines.job import to_host_array
from chainrule.engines.model import Model
from chainrule.formulas.losses import SigmoidCrossEntropy, SoftmaxCrossEntropy
from chainrule.training.sources.base import ExampleSource
from chainrule.training.sources.in_memory import InMemorySource

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__))  # warnings point outside it
MIN_EPOCH_COUNT = 10  # a shorter fit is a step of the user's own loop, or a smoke test
MAX_SAMPLE_ROWS = 256

# The standard deviation of the predictions, relative to that of the targets.
MAX_REGRESSION_SPREAD = 0.01
MAX_PROBABILITY_SPREAD = 0.1  # if, besides, every row gets the same class


class ConstantPredictionWarning(UserWarning):
    """Training ended with a network that predicts the same for every row."""


def warn_if_constant(model: Model, source: ExampleSource, epoch_count: int) -> None:
    """Warn if the predictions for sample rows ignore the inputs."""
    if epoch_count < MIN_EPOCH_COUNT or not isinstance(source, InMemorySource):
        return
    examples = source.examples
    assert examples.targets is not None
    row_indices = np.arange(examples.row_count)
    if examples.sample_weights is not None:
        is_weighted = examples.sample_weights.reshape(examples.row_count, -1).any(axis=1)
        row_indices = row_indices[is_weighted]
    sample_size = min(len(row_indices), MAX_SAMPLE_ROWS)
    row_indices = np.random.default_rng(0).choice(row_indices, sample_size, replace=False)
    outputs = model.predict([examples.inputs[0][row_indices]])
    predictions = to_host_array(outputs).astype(np.float64)
    targets = examples.targets[row_indices].astype(np.float64)
    if examples.layout.has_class_indices:
        class_fractions = np.bincount(targets.astype(int)) / sample_size
        target_variance = 1 - np.square(class_fractions).sum()  # that of the one-hot columns
    else:
        target_variance = targets.var(axis=0).sum()
    loss = model.architecture.loss
    max_spread = MAX_REGRESSION_SPREAD
    description = "almost the same value"
    if isinstance(loss, SoftmaxCrossEntropy | SigmoidCrossEntropy):
        is_softmax = isinstance(loss, SoftmaxCrossEntropy)
        classes = predictions.argmax(axis=1) if is_softmax else predictions > 0.5
        max_spread = MAX_PROBABILITY_SPREAD if (classes == classes[0]).all() else 0
        description = "the same class, with almost the same probabilities,"
    if not predictions.var(axis=0).sum() < max_spread**2 * target_variance:
        return
    message = (
        f"The network predicts {description} for every row, so it has learned nothing from X. "
        "Scale the inputs and targets, change the learning rate, lower the regularization, or "
        "train for longer without stopping early."
    )
    warnings.warn(message, ConstantPredictionWarning, skip_file_prefixes=(PACKAGE_DIRECTORY,))
