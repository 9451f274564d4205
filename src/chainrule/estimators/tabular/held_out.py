"""Validation of a member after each round, on the rows that it holds out."""

import math
from typing import Any

import numpy as np

from chainrule.engines.job import Examples
from chainrule.formulas.losses import Loss
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.training.checkpointable import VALIDATION_ROWS, Checkpointable, fingerprint_rows
from chainrule.training.loop import Epoch
from chainrule.utils.array_types import FloatArray, IndexArray


def compute_row_losses(loss: Loss, outputs: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the loss of each row. ``targets`` are (rows, outputs) values or class indices."""
    if targets.ndim == 1:
        targets = targets[:, None] == np.arange(outputs.shape[1])
    return np.asarray(loss.value(NumpyNamespace(outputs.dtype), outputs, targets).sum(axis=1))


class HeldOutPredictor(Checkpointable):
    """Set each epoch's validation loss, and collect raw outputs for the held-out rows.

    `EarlyStopping` keeps the latest round whose loss is within ``tolerance`` of the lowest. A row
    that takes part in that choice would bias the out-of-fold score, so each row's entry in
    `outputs` comes from the round that the *other* held-out rows would have chosen. With
    ``tolerance=None`` it comes from the last epoch.
    """

    checkpoint_key = "held_out_predictor"

    def __init__(
        self, examples: Examples, row_indices: IndexArray, tolerance: float | None
    ) -> None:
        assert examples.targets is not None
        self._examples = examples
        self._row_indices = row_indices
        self._tolerance = tolerance
        self._targets = examples.targets[row_indices]
        weights = np.ones(len(row_indices))
        if examples.sample_weights is not None:
            weights = examples.sample_weights[row_indices]
        self._row_fractions = weights / weights.sum(dtype=np.float64)
        self._best_losses_without_row = np.full(len(row_indices), math.inf)
        self.outputs: FloatArray | None = None

    def get_fingerprint(self) -> dict[str, Any]:
        return {VALIDATION_ROWS: fingerprint_rows(self._examples, self._row_indices)}

    def state_dict(self) -> dict[str, Any]:
        return {"best_losses_without_row": self._best_losses_without_row, "outputs": self.outputs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best_losses_without_row = state["best_losses_without_row"]
        self.outputs = state["outputs"]

    def __call__(self, epoch: Epoch) -> None:
        model = epoch.model
        (outputs,) = model.compute_activations(self._examples.inputs, rows=self._row_indices)
        row_losses = compute_row_losses(model.architecture.loss, outputs, self._targets)
        loss_terms = row_losses * self._row_fractions
        epoch.validation_loss = float(loss_terms.sum())
        epoch.history.validation_loss.append(epoch.validation_loss)
        losses_without_row = np.maximum(epoch.validation_loss - loss_terms, 0)
        best_losses = np.minimum(self._best_losses_without_row, losses_without_row)
        self._best_losses_without_row = best_losses
        if self.outputs is not None and self._tolerance is not None:
            is_selected = losses_without_row <= best_losses * (1 + self._tolerance)
            outputs = np.where(is_selected[:, None], outputs, self.outputs)
        self.outputs = outputs
