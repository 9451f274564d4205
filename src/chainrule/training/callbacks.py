"""The validation of a user's callbacks, and the callback that computes the validation loss."""

from chainrule.engines.job import Examples
from chainrule.training.checkpointable import VALIDATION_ROWS, Checkpointable, fingerprint_rows
from chainrule.training.loop import Callback, Epoch
from chainrule.training.trainer import RowOrder


def validate_callbacks(callbacks: object) -> list[Callback]:
    """Return ``callbacks`` as a list. Raise ValueError unless it is None or a list of functions."""
    if callbacks is None:
        return []
    if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be a list of functions, not {callbacks!r}.")
    return list(callbacks)


class ValidationCallback(Checkpointable):
    """Set `Epoch.validation_loss`, for later callbacks, from ``row_indices`` of ``examples``."""

    checkpoint_key = "validation"

    def __init__(self, examples: Examples, row_indices: RowOrder = None) -> None:
        self.examples = examples
        self.row_indices = row_indices

    def __call__(self, epoch: Epoch) -> None:
        epoch.validation_loss = epoch.model.compute_loss(self.examples, self.row_indices)
        epoch.history.validation_loss.append(epoch.validation_loss)

    def get_fingerprint(self) -> dict[str, object]:
        return {VALIDATION_ROWS: fingerprint_rows(self.examples, self.row_indices)}
