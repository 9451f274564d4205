"""Activation functions g(z), each with its hand-derived derivative g'(z)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.validation import resolve_option, validate_float_field


class Activation(ABC):
    """An elementwise function and its derivative. Subclass it to add your own.

    Write both methods with arithmetic operators and the functions of ``xp``, so that every engine
    can run or compile them.
    """

    equation: ClassVar[str] = ""
    """The definition as one line of text, which explanations print. Optional."""

    slope_needs_z: ClassVar[bool] = True
    """Set to False if `slope` uses only ``a``: training then need not store ``z``."""

    @abstractmethod
    def value(self, xp: Namespace, z: Array) -> Array:
        """Return a = g(z) for the pre-activations ``z``."""

    @abstractmethod
    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        """Return g'(z), given the pre-activations ``z`` and the activations ``a`` = g(z)."""


def sigmoid(xp: Namespace, z: Array) -> Array:
    """Return 1/(1 + e⁻ᶻ)."""
    return 1 / (1 + xp.exp(-z))


def softplus(xp: Namespace, z: Array) -> Array:
    """Return log(1 + eᶻ), without overflow for large z or cancellation for negative z."""
    return xp.where(z < 0, 0, z) + xp.log1p(xp.exp(-xp.abs(z)))


@dataclass(frozen=True)
class Identity(Activation):
    """The identity function."""

    equation = "g(z) = z, with g'(z) = 1."
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return z

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return 1


@dataclass(frozen=True)
class Sigmoid(Activation):
    """The logistic function."""

    equation = "g(z) = 1/(1 + e⁻ᶻ), with g'(z) = a(1 - a)."
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return sigmoid(xp, z)

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return a * (1 - a)


@dataclass(frozen=True)
class Tanh(Activation):
    """The hyperbolic tangent."""

    equation = "g(z) = tanh z, with g'(z) = 1 - a²."
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.tanh(z)

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return 1 - a * a


@dataclass(frozen=True)
class ReLU(Activation):
    """The rectified linear unit."""

    equation = "g(z) = max(z, 0), with g'(z) = 1 above 0 and 0 elsewhere."
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.where(z < 0, 0, z)  # NaN fails the comparison, so it propagates

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return xp.where(a > 0, 1, 0)


@dataclass(frozen=True)
class LeakyReLU(Activation):
    """A rectifier with the slope ``leak`` for negative z."""

    equation = "g(z) = z above 0 and leak·z below, with g'(z) = 1 or leak."
    leak: float = 0.01
    slope_needs_z = False

    def __post_init__(self) -> None:
        validate_float_field(self, "leak", at_least=0)

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.where(z < 0, self.leak * z, z)

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return xp.where(a > 0, 1, self.leak)


@dataclass(frozen=True)
class ELU(Activation):
    """The exponential linear unit, which saturates at ``-alpha``."""

    equation = "g(z) = z above 0 and α(eᶻ - 1) below, with g'(z) = 1 or a + α."
    alpha: float = 1.0
    slope_needs_z = False

    def __post_init__(self) -> None:
        validate_float_field(self, "alpha", above=0)

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.where(z > 0, z, self.alpha * xp.expm1(z))

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return xp.where(a > 0, 1, a + self.alpha)


@dataclass(frozen=True)
class SELU(Activation):
    """The scaled exponential linear unit."""

    equation = "g(z) = s·ELU(z), with the s and α that keep unit variance; g'(z) = s or a + sα."
    scale: ClassVar[float] = 1.0507009873554805
    scaled_alpha: ClassVar[float] = 1.6732632423543772 * scale
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.where(z > 0, self.scale * z, self.scaled_alpha * xp.expm1(z))

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return xp.where(a > 0, self.scale, a + self.scaled_alpha)


@dataclass(frozen=True)
class GELU(Activation):
    """The Gaussian error linear unit, without approximation."""

    equation = "g(z) = z·Φ(z), with g'(z) = Φ(z) + z·φ(z), for the normal CDF Φ and density φ."

    def value(self, xp: Namespace, z: Array) -> Array:
        return z * (0.5 * xp.erfc(z * -math.sqrt(0.5)))

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        is_zero = xp.abs(z) < 1e-20
        cdf = xp.where(is_zero, 0.5, a / xp.where(is_zero, 1, z))  # Φ(z), without another erfc
        return cdf + z * xp.exp(-0.5 * z * z) * (2 * math.pi) ** -0.5


@dataclass(frozen=True)
class SiLU(Activation):
    """The sigmoid linear unit, also called swish."""

    equation = "g(z) = z·σ(z), with g'(z) = σ + a(1 - σ)."

    def value(self, xp: Namespace, z: Array) -> Array:
        return z * sigmoid(xp, z)

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        gate = sigmoid(xp, z)
        return gate + a * (1 - gate)


@dataclass(frozen=True)
class Softplus(Activation):
    """A smooth approximation of the rectifier."""

    equation = "g(z) = log(1 + eᶻ), with g'(z) = σ(z) = 1 - e⁻ᵃ."
    slope_needs_z = False

    def value(self, xp: Namespace, z: Array) -> Array:
        return softplus(xp, z)

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return -xp.expm1(-a)


@dataclass(frozen=True)
class Sine(Activation):
    """The sine of ``frequency``·z. A SIREN network (Sitzmann et al., 2020) uses ``Sine(30)``."""

    frequency: float = 1.0

    equation = "g(z) = sin ωz, with g'(z) = ω cos ωz, for the frequency ω."

    def __post_init__(self) -> None:
        validate_float_field(self, "frequency", above=0)

    def _multiply_by_frequency(self, x: Array) -> Array:
        return x if self.frequency == 1 else self.frequency * x

    def value(self, xp: Namespace, z: Array) -> Array:
        return xp.sin(self._multiply_by_frequency(z))

    def slope(self, xp: Namespace, z: Array, a: Array) -> Array:
        return self._multiply_by_frequency(xp.cos(self._multiply_by_frequency(z)))


ACTIVATIONS: dict[str, type[Activation]] = {
    "identity": Identity,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "relu": ReLU,
    "leaky_relu": LeakyReLU,
    "elu": ELU,
    "selu": SELU,
    "gelu": GELU,
    "silu": SiLU,
    "softplus": Softplus,
    "sine": Sine,
}
"""Each built-in activation by its canonical name, which model files store."""

ACTIVATION_NAMES = ACTIVATIONS | {"linear": Identity}
"""Every accepted name, including those that other libraries use."""


def resolve_activation(choice: str | Activation, parameter: str = "activation") -> Activation:
    """Return the activation for a name or an instance. Errors mention ``parameter``."""
    return resolve_option(choice, Activation, ACTIVATION_NAMES, parameter)
