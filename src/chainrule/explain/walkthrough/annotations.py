"""What a walkthrough says about the fitted model and the table that its trace came from."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from chainrule.utils.array_types import FloatArray


class Annotations(NamedTuple):
    """The unscaled values of a trace, and how it differs from the model's training.

    Attributes
    ----------
    raw_inputs : sequence of sequence of str, optional
        For each row and input unit, the value before scaling. Empty for a unit that is not scaled.
    raw_targets, raw_predictions : ndarray of shape (rows, outputs), optional
        In the units of the table, if the network is trained on scaled targets.
    omitted_l2 : float
        The λ of a penalty that the model was trained with and the trace leaves out.
    notes : tuple of str
        Other remarks, as sentences.
    """

    raw_inputs: Sequence[Sequence[str]] | None = None
    raw_targets: FloatArray | None = None
    raw_predictions: FloatArray | None = None
    omitted_l2: float = 0.0
    notes: tuple[str, ...] = ()

    def describe_omitted_penalty(self) -> str:
        """Return a sentence on the omitted penalty, or "" if there is none."""
        if not self.omitted_l2:
            return ""
        return (
            f"The model was trained with a penalty of λ = {self.omitted_l2:g}. It is left out "
            "here, because it belongs to the whole training set and not to these rows."
        )


def format_raw_value(value: float) -> str:
    """Return a table's number with thousands separators, to six digits or the nearest integer."""
    if math.isnan(value):
        return "missing"
    if 1e5 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    # Without a separator below 10,000, a year stays a year.
    return f"{value:,.6g}" if abs(value) >= 1e4 else f"{value:.6g}"
