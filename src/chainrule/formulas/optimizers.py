"""Optimizers: the update of one weight, from its gradient and its optimizer state."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import validate_float_field, validate_integer

type OptimizerState = tuple[Array, ...]
"""One value for each of `Optimizer.state_names`."""


@dataclass(frozen=True)
class Optimizer(ABC):
    """An elementwise update rule.

    Parameters
    ----------
    learning_rate : float
    weight_decay : float
        Decoupled decay, as in AdamW: each step multiplies W by 1 - learning_rate·weight_decay.
        Biases do not decay.
    """

    learning_rate: float = 0.001
    weight_decay: float = 0.0

    state_names: ClassVar[tuple[str, ...]] = ()
    """The names of the state variables of each weight. They start at 0."""

    def __post_init__(self) -> None:
        validate_float_field(self, "learning_rate", above=0)
        validate_float_field(self, "weight_decay", at_least=0)

    def apply_bias_correction(self, rate: Array, step: Array) -> Array:
        """Return the bias-corrected rate that `update` receives at each ``step``, from 1."""
        return rate

    @abstractmethod
    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        """Return the new weight and state, for the weight ``w`` and its gradient ``g``."""


@dataclass(frozen=True)
class GradientDescent(Optimizer):
    """Gradient descent: w ← w - rate·g."""

    learning_rate: float = 0.1

    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        return w - rate * g, ()


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Gradient descent with momentum: v ← μv - rate·g, then w ← w + v."""

    learning_rate: float = 0.01
    momentum: float = 0.9
    state_names = ("velocity",)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_float_field(self, "momentum", at_least=0)

    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        velocity = self.momentum * state[0] - rate * g
        return w + velocity, (velocity,)


@dataclass(frozen=True)
class Nesterov(Momentum):
    """Nesterov momentum: w ← w + μv - rate·g, with the new v."""

    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        _, (velocity,) = super().update(xp, w, g, state, rate)
        return w + (self.momentum * velocity - rate * g), (velocity,)


@dataclass(frozen=True)
class RMSprop(Optimizer):
    """RMSprop: v ← ρv + (1 - ρ)g², then w ← w - rate·g/(√v + ε)."""

    rho: float = 0.9
    epsilon: float = 1e-8
    state_names = ("square",)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_float_field(self, "rho", at_least=0, below=1)
        validate_float_field(self, "epsilon", above=0)

    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        square = self.rho * state[0] + (1 - self.rho) * (g * g)
        return w - rate * g / (xp.sqrt(square) + self.epsilon), (square,)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam: moving averages m of g and v of g², then w ← w - rate·m/(√v + ε).

    The rate includes the bias correction √(1 - β₂ᵗ)/(1 - β₁ᵗ), since m and v start at 0.
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    state_names = ("mean", "square")

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_float_field(self, "beta_1", at_least=0, below=1)
        validate_float_field(self, "beta_2", at_least=0, below=1)
        validate_float_field(self, "epsilon", above=0)

    def apply_bias_correction(self, rate: Array, step: Array) -> Array:
        return rate * (1 - self.beta_2**step) ** 0.5 / (1 - self.beta_1**step)

    def update(
        self, xp: Namespace, w: Array, g: Array, state: OptimizerState, rate: Array
    ) -> tuple[Array, OptimizerState]:
        mean = self.beta_1 * state[0] + (1 - self.beta_1) * g
        square = self.beta_2 * state[1] + (1 - self.beta_2) * (g * g)
        return w - rate * mean / (xp.sqrt(square) + self.epsilon), (mean, square)


@dataclass(frozen=True)
class AdamW(Adam):
    """Adam with decoupled weight decay of 0.01 by default."""

    weight_decay: float = 0.01


@dataclass(frozen=True)
class Muon(Adam):
    """Muon (Jordan et al., 2024): Nesterov momentum, orthogonalized, for hidden weight matrices.

    The output layer, embeddings and per-unit parameters use Adam. The orthogonal update is scaled
    to the size of a typical Adam update (Liu et al., 2025), so one learning rate serves both.

    Parameters
    ----------
    momentum : float
    iteration_count : int
        The number of Newton-Schulz iterations that approximate the orthogonalization.
    """

    learning_rate: float = 0.003
    momentum: float = 0.95
    iteration_count: int = 5

    # The names differ from Adam's, so that neither continues from the other's state. Muon leaves
    # the mean square of hidden weights at 0, and Adam would divide their momentum by epsilon.
    state_names = ("momentum", "square")

    newton_schulz_coefficients: ClassVar[tuple[float, float, float]] = (3.4445, -4.775, 2.0315)
    update_rms: ClassVar[float] = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_float_field(self, "momentum", at_least=0, below=1)
        validate_integer("iteration_count", self.iteration_count)

    def compute_direction(self, gradient: FloatArray, mean: FloatArray) -> FloatArray:
        """Update the moving ``mean`` of a matrix's gradient in place, and return its direction."""
        mean += (1 - self.momentum) * (gradient - mean)
        lookahead = gradient + self.momentum * (mean - gradient)
        return self._orthogonalize(lookahead) * (self.update_rms * math.sqrt(max(mean.shape)))

    def _orthogonalize(self, matrix: FloatArray) -> FloatArray:
        """Move every singular value toward 1 with an odd polynomial, which needs only matmuls."""
        is_tall = matrix.shape[0] > matrix.shape[1]
        x = matrix.T if is_tall else matrix  # so that the Gram matrix is the smaller one
        x = x / max(float(np.linalg.norm(x)), 1e-7)
        a, b, c = self.newton_schulz_coefficients
        for _ in range(self.iteration_count):
            gram = x @ x.T
            x = a * x + (b * gram + c * (gram @ gram)) @ x
        return x.T if is_tall else x


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "gradient_descent": GradientDescent,
    "momentum": Momentum,
    "nesterov": Nesterov,
    "rmsprop": RMSprop,
    "adam": Adam,
    "adamw": AdamW,
}
"""Each elementwise optimizer by its canonical name, which model files store."""

MATRIX_OPTIMIZERS: dict[str, type[Optimizer]] = {"muon": Muon}
"""The optimizers that transform whole matrices between the backward pass and the update."""

OPTIMIZER_NAMES = OPTIMIZERS | MATRIX_OPTIMIZERS | {"sgd": GradientDescent}
"""Every accepted name, including those that other libraries use."""
