"""Elementwise operations of a layer, each with its forward and backward formula."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from chainrule.formulas.activations import Activation
from chainrule.formulas.namespace import Array, Namespace
from chainrule.formulas.normalizations import Normalization
from chainrule.utils.validation import validate_float
from chainrule.utils.versioned_pickle import VersionedPickle

type Operands = Mapping[str, Array]
"""The learned parameters of each unit, by name. A stochastic operation also receives ``"noise"``,
uniform in [0, 1), and ``"dropout_factor"``, the current value of the dropout schedule."""

type GradientTerms = dict[str, Array]
"""By parameter name: each row's term of that parameter's gradient."""


class ElementwiseOperation(VersionedPickle, ABC):
    """A function that is applied to each unit of a layer, and its derivative."""

    initial_parameters: ClassVar[dict[str, float]] = {}
    """The name and initial value of each parameter that is learned for every unit."""

    is_stochastic: ClassVar[bool] = False
    """A stochastic operation is applied only in training."""

    @property
    def needs_input(self) -> bool:
        """Whether `backward` reads ``z``. If not, training need not store it."""
        return True

    @abstractmethod
    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        """Return the output a for the input ``z``."""

    @abstractmethod
    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        """Return ∂C/∂z and the parameters' gradient terms, given ``upstream`` = ∂C/∂a."""


@dataclass(frozen=True)
class ApplyActivation(ElementwiseOperation):
    """An activation function: a = g(z), so ∂C/∂z = ∂C/∂a · g'(z)."""

    activation: Activation

    @property
    def needs_input(self) -> bool:
        # The flag is not inherited, because a subclass may override `slope`.
        return bool(vars(type(self.activation)).get("slope_needs_z", True))

    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        return self.activation.value(xp, z)

    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        return upstream * self.activation.slope(xp, z, a), {}


@dataclass(frozen=True)
class Dropout(ElementwiseOperation):
    """Inverted dropout: zero each unit with probability ``rate``, and scale the others up."""

    rate: float
    is_stochastic = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "rate", validate_float("dropout", self.rate, at_least=0, below=1))

    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        rate = self.rate * operands["dropout_factor"]
        return z * xp.where(operands["noise"] < rate, 0, 1 / (1 - rate))

    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        return self.forward(xp, upstream, operands), {}  # the same mask and scale


@dataclass(frozen=True)
class Scale(ElementwiseOperation):
    """A learned factor for each unit: a = scale·z."""

    initial_parameters: ClassVar[dict[str, float]] = {"scale": 1.0}

    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        return z * operands["scale"]

    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        return upstream * operands["scale"], {"scale": upstream * z}


@dataclass(frozen=True)
class Shift(ElementwiseOperation):
    """A learned offset for each unit: a = z + shift."""

    initial_parameters: ClassVar[dict[str, float]] = {"shift": 0.0}

    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        return z + operands["shift"]

    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        return upstream, {"shift": upstream}


@dataclass(frozen=True)
class BlendedActivation(ElementwiseOperation):
    """A learned interpolation between the identity and g for each unit: a = z + α(g(z) - z)."""

    activation: Activation
    initial_parameters: ClassVar[dict[str, float]] = {"alpha": 1.0}

    def forward(self, xp: Namespace, z: Array, operands: Operands) -> Array:
        return z + operands["alpha"] * (self.activation.value(xp, z) - z)

    def backward(
        self, xp: Namespace, z: Array, a: Array, upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        activated = self.activation.value(xp, z)
        slope = 1 + operands["alpha"] * (self.activation.slope(xp, z, activated) - 1)
        return upstream * slope, {"alpha": upstream * (activated - z)}


def list_normalization_operations(
    normalization: Normalization | None,
) -> list[ElementwiseOperation]:
    """Return the learned operations that conventionally follow ``normalization``."""
    if normalization is None:
        return []
    return [Scale(), Shift()] if normalization.is_centered else [Scale()]
