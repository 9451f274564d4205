"""The values that the computations of a model return."""

from typing import NamedTuple

from chainrule.utils.array_types import FloatArray


class Cost(NamedTuple):
    """The two terms of a cost."""

    loss: float
    penalty: float

    @property
    def total(self) -> float:
        """The loss plus the penalty."""
        return self.loss + self.penalty


class LayerSignals(NamedTuple):
    """The forward and backward values of one layer, each of shape (rows, units)."""

    z: FloatArray
    a: FloatArray
    upstream: FloatArray  # ∂C/∂A
    delta: FloatArray  # ∂C/∂Z
    z_hat: FloatArray | None = None  # only with normalization
    z_hat_gradient: FloatArray | None = None
    g: FloatArray | None = None  # only with a skip connection: A before the inputs are added


class Signals(NamedTuple):
    """The results of one traced step, and copies of the ``parameters`` that it used."""

    layers: list[LayerSignals]
    gradients: list[FloatArray]
    cost: Cost
    parameters: list[FloatArray]
