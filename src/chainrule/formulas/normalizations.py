"""Normalizations of each example's pre-activations, each with its hand-derived derivative."""

from abc import ABC
from dataclasses import dataclass
from typing import ClassVar

from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.validation import resolve_option, validate_float_field


@dataclass(frozen=True)
class Normalization(ABC):
    """The standardization ẑ = (z - μ)/σ of a row of ``width`` units, with σ² = mean((z - μ)²) + ε.

    Parameters
    ----------
    epsilon : float
    """

    epsilon: float = 1e-5

    equation: ClassVar[str]

    is_centered: ClassVar[bool]
    """Whether μ is the mean of the row. If not, μ is 0."""

    def __post_init__(self) -> None:
        validate_float_field(self, "epsilon", above=0)

    def _center(self, xp: Namespace, x: Array, width: int) -> Array:
        return x - xp.row_sum(x) * (1 / width) if self.is_centered else x

    def _compute_inverse_deviation(self, xp: Namespace, centered: Array, width: int) -> Array:
        return 1 / xp.sqrt(xp.row_sum(centered * centered) * (1 / width) + self.epsilon)

    def forward(self, xp: Namespace, z: Array, width: int) -> Array:
        """Return ẑ."""
        centered = self._center(xp, z, width)
        return centered * self._compute_inverse_deviation(xp, centered, width)

    def backward(self, xp: Namespace, z: Array, upstream: Array, width: int) -> Array:
        """Return ∂C/∂z = (u - mean(u) - ẑ·mean(u·ẑ))/σ, where ``upstream`` is u = ∂C/∂ẑ.

        The three terms are the paths from z to the cost: direct, through μ, and through σ.
        """
        centered = self._center(xp, z, width)
        inverse_deviation = self._compute_inverse_deviation(xp, centered, width)
        # ẑ·mean(u·ẑ), with both factors 1/σ outside the sum, which then need not wait for σ.
        coefficient = xp.row_sum(upstream * centered) * (1 / width) * inverse_deviation**2
        return (self._center(xp, upstream, width) - centered * coefficient) * inverse_deviation


@dataclass(frozen=True)
class LayerNormalization(Normalization):
    """Layer normalization (Ba, Kiros and Hinton, 2016). A layer learns a scale and a shift."""

    equation = "ẑ = (z - μ)/σ, with the mean μ and the standard deviation σ of the row."
    is_centered = True


@dataclass(frozen=True)
class RMSNormalization(Normalization):
    """Root-mean-square normalization (Zhang and Sennrich, 2019). A layer learns a scale."""

    equation = "ẑ = z/σ, with the root mean square σ of the row."
    is_centered = False


NORMALIZATIONS: dict[str, type[Normalization]] = {
    "layer": LayerNormalization,
    "rms": RMSNormalization,
}
"""Each normalization by its name, which model files store."""


def resolve_normalization(choice: str | Normalization | None) -> Normalization | None:
    """Return the normalization for a name or an instance, or None for None."""
    if choice is None:
        return None
    return resolve_option(choice, Normalization, NORMALIZATIONS, "normalization")
