"""Losses whose several outputs describe the distribution of one target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from chainrule.formulas.losses.base import ColumnLoss
from chainrule.formulas.losses.regression import Quantile
from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.validation import validate_float, validate_integer


@dataclass(frozen=True)
class Gaussian(ColumnLoss):
    """The negative log-likelihood of a normal distribution with a predicted mean and spread.

    The outputs are the mean of each target, then the logarithm of each standard deviation. The
    predictions are the means, then the standard deviations.

    Parameters
    ----------
    target_count : int
        The number of columns of Y. The last layer has twice as many units.
    """

    target_count: int = 1

    equation = "log σ + ½((y - μ)/σ)² + ½ log 2π, with the outputs μ and log σ."

    def __post_init__(self) -> None:
        target_count = validate_integer("target_count", self.target_count)
        object.__setattr__(self, "target_count", target_count)

    @property
    def output_count(self) -> int:
        return 2 * self.target_count

    def compute_loss(self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]) -> Array:
        loss = 0.5 * math.log(2 * math.pi) * self.target_count
        for mean, log_deviation, target in zip(z, z[self.target_count :], y, strict=False):
            z_score = (mean - target) * xp.exp(-log_deviation)
            loss = loss + log_deviation + 0.5 * z_score**2
        return loss

    def compute_gradient(
        self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]
    ) -> Sequence[Array]:
        mean_gradients = []
        log_deviation_gradients = []
        for mean, log_deviation, target in zip(z, z[self.target_count :], y, strict=False):
            inverse_deviation = xp.exp(-log_deviation)
            z_score = (mean - target) * inverse_deviation
            mean_gradients.append(z_score * inverse_deviation)
            log_deviation_gradients.append(1 - z_score**2)
        return [*mean_gradients, *log_deviation_gradients]

    def compute_prediction(self, xp: Namespace, z: Sequence[Array]) -> Sequence[Array]:
        return [*z[: self.target_count], *map(xp.exp, z[self.target_count :])]


@dataclass(frozen=True)
class MultiQuantile(ColumnLoss):
    """The sum of the pinball losses of several quantiles of one target, one for each output.

    Predictions never cross: outward from the middle output, each is clamped to its neighbor.

    Parameters
    ----------
    quantiles : sequence of float
        Increasing, and between 0 and 1.
    """

    quantiles: Sequence[float] = (0.1, 0.5, 0.9)

    equation = "Σ over the quantiles q of the pinball loss: q(y - z) below y, (1 - q)(z - y) above."

    def __post_init__(self) -> None:
        if not hasattr(self.quantiles, "__len__"):
            raise ValueError(f"quantiles must be a list of numbers, not {self.quantiles!r}.")
        quantiles = tuple(validate_float("quantiles", q, above=0, below=1) for q in self.quantiles)
        if not quantiles or any(lower >= upper for lower, upper in pairwise(quantiles)):
            raise ValueError(f"quantiles must be one or more increasing numbers, not {quantiles}.")
        object.__setattr__(self, "quantiles", quantiles)

    @property
    def output_count(self) -> int:
        return len(self.quantiles)

    @property
    def target_count(self) -> int:
        return 1

    def compute_loss(self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]) -> Array:
        return sum(
            Quantile(quantile).value(xp, output, y[0])
            for quantile, output in zip(self.quantiles, z, strict=True)
        )

    def compute_gradient(
        self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]
    ) -> Sequence[Array]:
        return [
            Quantile(quantile).gradient(xp, output, y[0])
            for quantile, output in zip(self.quantiles, z, strict=True)
        ]

    def compute_prediction(self, xp: Namespace, z: Sequence[Array]) -> Sequence[Array]:
        predictions = list(z)
        middle_index = len(z) // 2
        for index in range(middle_index + 1, len(z)):
            predictions[index] = xp.maximum(z[index], predictions[index - 1])
        for index in reversed(range(middle_index)):
            predictions[index] = xp.minimum(z[index], predictions[index + 1])
        return predictions
