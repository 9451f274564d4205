"""The callback that records training for a report, and the signals computed from its record."""

from typing import NamedTuple

import numpy as np

from chainrule.data.validation import is_sparse
from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.layers.architecture import Architecture
from chainrule.training.loop import Epoch, History
from chainrule.utils.array_types import FloatArray

MIN_SNAPSHOT_COUNT = 6
MAX_SNAPSHOT_COUNT = 32
MAX_SNAPSHOT_BYTES = 1 << 27


class SignalNorms(NamedTuple):
    """The size of the backward signals over training.

    Attributes
    ----------
    epochs : list of int
    deltas : ndarray of shape (epoch_count, dense_layer_count)
        The norm of one row's δ, as a root mean square over the rows.
    gradients : ndarray of shape (epoch_count, dense_layer_count)
        The Frobenius norm of ∂C/∂W for the mean loss.
    """

    epochs: list[int]
    deltas: FloatArray
    gradients: FloatArray


class TrainingRecorder:
    """Record a fit for `Report`. Pass it in the ``callbacks`` of ``fit``, and then to the report.

    It stores the losses, and the weights of up to 32 evenly spaced epochs: fewer, down to 6, if
    they would take over 128 MB. It computes nothing during training. A new fit replaces the record.
    """

    def __init__(self) -> None:
        self.history = History()
        self.architecture: Architecture | None = None
        self._weights: dict[int, list[FloatArray]] = {}
        self._stride = 1

    def __call__(self, epoch: Epoch) -> None:
        """Store a snapshot of the weights, and drop the snapshots that are off the stride."""
        if epoch.history is not self.history:
            self._weights = {}
            self._stride = 1
        self.history = epoch.history
        self.architecture = epoch.model.architecture
        snapshot_bytes = sum(array.nbytes for array in epoch.model.parameters)
        snapshot_count = min(MAX_SNAPSHOT_BYTES // snapshot_bytes, MAX_SNAPSHOT_COUNT)
        snapshot_count = max(snapshot_count, MIN_SNAPSHOT_COUNT)
        if epoch.number > (snapshot_count - 1) * self._stride:
            self._stride *= 2
        self._weights = {
            number: parameters
            for number, parameters in self._weights.items()
            if (number - 1) % self._stride == 0
        }
        self._weights[epoch.number] = [array.copy() for array in epoch.model.parameters]

    def compute_signal_norms(self, sample: Examples) -> SignalNorms:
        """Backpropagate `sample` through the dense layers of each snapshot, without dropout."""
        assert self.architecture is not None
        row_count = sample.row_count
        delta_norms = []
        gradient_norms = []
        for parameters in self._weights.values():
            # On so few rows the array engine finishes before the native engine has compiled.
            model = Model(self.architecture, parameters, "array")
            X = sample.inputs[0]
            if self.architecture.branches:
                X = model.compute_trunk_inputs(sample.inputs)
            elif is_sparse(X):
                X = X.toarray()
            trunk = model.extract_trunk()
            signals, gradients, *_ = trunk.compute_signals(Examples([X], sample.targets), scale=1)
            pairs = zip(trunk.architecture.parameter_specs, gradients, strict=True)
            delta_norms.append([_compute_norm(layer.delta) / row_count**0.5 for layer in signals])
            gradient_norms.append(
                [_compute_norm(dW) / row_count for spec, dW in pairs if spec.name == "W"]
            )
        return SignalNorms(list(self._weights), np.array(delta_norms), np.array(gradient_norms))


def _compute_norm(matrix: FloatArray) -> float:
    # The square of a vanishing δ underflows in float32.
    return float(np.linalg.norm(matrix.astype(np.float64)))
