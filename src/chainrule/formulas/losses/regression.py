"""Losses that compare each output with one real target."""

import math
from dataclasses import dataclass

from chainrule.formulas.losses.base import LinkedLoss, Loss
from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.validation import validate_float_field

MIN_POSITIVE_TARGET = 1e-30


@dataclass(frozen=True)
class SquaredError(Loss):
    """Half the squared error."""

    equation = "½(z - y)², with gradient z - y."

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return 0.5 * (z - y) ** 2

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return z - y


@dataclass(frozen=True)
class AbsoluteError(Loss):
    """The absolute error, which the median minimizes."""

    equation = "|z - y|, with gradient sign(z - y)."

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return xp.abs(z - y)

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return xp.where(z > y, 1, xp.where(z < y, -1, 0))


@dataclass(frozen=True)
class Huber(Loss):
    """The Huber loss: quadratic within ``delta`` of the target, and linear beyond."""

    equation = (
        "½(z - y)² within delta of y and linear beyond, with gradient z - y clipped to ±delta."
    )
    delta: float = 1.0

    def __post_init__(self) -> None:
        validate_float_field(self, "delta", above=0)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        clipped = self.gradient(xp, z, y)
        return clipped * (z - y - 0.5 * clipped)

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return xp.minimum(xp.maximum(z - y, -self.delta), self.delta)


@dataclass(frozen=True)
class Quantile(Loss):
    """The pinball loss, which the ``quantile`` of the target minimizes."""

    equation = (
        "The pinball loss: q(y - z) below y and (1 - q)(z - y) above, minimal at the q-quantile."
    )
    quantile: float = 0.5

    def __post_init__(self) -> None:
        validate_float_field(self, "quantile", above=0, below=1)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return (z - y) * self.gradient(xp, z, y)

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return xp.where(z > y, 1 - self.quantile, xp.where(z < y, -self.quantile, 0))


class LogLinkLoss(LinkedLoss):
    """A loss for nonnegative targets whose prediction is h = eᶻ."""

    link_name = "exp"
    target_range = (0.0, math.inf)

    def predict(self, xp: Namespace, z: Array) -> Array:
        return xp.exp(z)

    def prediction_gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return self.gradient(xp, z, y) * xp.exp(-z)


@dataclass(frozen=True)
class Poisson(LogLinkLoss):
    """The loss for counts, whose variance is proportional to the mean."""

    equation = "Half the Poisson deviance, y log(y/h) - y + h, with h = eᶻ."

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return y * (xp.log(xp.where(y > 0, y, 1)) - z - 1) + xp.exp(z)

    def prediction_gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return 1 - xp.where(y > 0, y * xp.exp(-z), 0)


@dataclass(frozen=True)
class Gamma(LogLinkLoss):
    """The loss for positive amounts, whose standard deviation is proportional to the mean."""

    equation = "Half the gamma deviance, log(h/y) + y/h - 1, with h = eᶻ."
    target_range = (MIN_POSITIVE_TARGET, math.inf)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return z - xp.log(y) + y * xp.exp(-z) - 1

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return 1 - y * xp.exp(-z)


@dataclass(frozen=True)
class Tweedie(LogLinkLoss):
    """The loss for amounts that are often exactly 0, such as insurance claims or rainfall.

    Parameters
    ----------
    power : float
        The variance is proportional to the mean to this power, between 1 (Poisson) and 2 (gamma).
    """

    power: float = 1.5

    equation = "Half the Tweedie deviance of power p, with h = eᶻ and gradient (h - y)·h¹⁻ᵖ."

    def __post_init__(self) -> None:
        validate_float_field(self, "power", above=1, below=2)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        p = self.power
        y_power = xp.where(y > 0, xp.exp((2 - p) * xp.log(xp.where(y > 0, y, 1))), 0)  # y²⁻ᵖ
        return (
            y_power / ((1 - p) * (2 - p))
            - y * xp.exp((1 - p) * z) / (1 - p)
            + xp.exp((2 - p) * z) / (2 - p)
        )

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return xp.exp((2 - self.power) * z) - y * xp.exp((1 - self.power) * z)
