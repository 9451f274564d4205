"""The base classes of losses.

A loss reads the last layer's raw output z. Where the prediction is a function of z (a sigmoid,
a softmax, an exponential) the loss includes that function, which keeps it exact in saturation.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from chainrule.formulas.namespace import ROW_FUNCTIONS, Array, Namespace
from chainrule.formulas.tape import Tape


class Loss(ABC):
    """The loss of one example and its derivative. Subclass it to add your own.

    In every method ``z`` holds the last layer's outputs and ``y`` the targets, one row for each
    example. Use arithmetic operators and the functions of ``xp``.
    """

    equation: ClassVar[str] = ""
    """The definition as one line of text, which explanations print. Optional."""

    target_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """The inclusive bounds against which targets are validated."""

    @abstractmethod
    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        """Return one term for each output. The loss of an example is the sum of its terms."""

    @abstractmethod
    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        """Return the derivative of the example's loss with respect to each z."""

    def predict(self, xp: Namespace, z: Array) -> Array:
        """Return the prediction h for the raw outputs ``z``."""
        return z

    def count_targets(self, output_count: int) -> int:
        """Return the number of columns of Y. Raise ValueError if ``output_count`` is unsuitable."""
        return output_count


class LinkedLoss(Loss):
    """A loss that includes the output layer's activation. Its gradient is h - y by default."""

    link_name: ClassVar[str] = "predict"
    """The name of the included activation, which explanations print."""

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return self.predict(xp, z) - y

    @abstractmethod
    def prediction_gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        """Return the derivative with respect to h, which only traces use."""


class ColumnLoss(Loss):
    """A loss that addresses outputs and targets by index. Subclass it to add your own.

    Declare `output_count` and `target_count`. In the ``compute_`` methods, ``z`` and ``y`` are
    lists of that many columns, so ``z[0]`` is the first output of every example.
    """

    @property
    @abstractmethod
    def output_count(self) -> int:
        """The width of the last layer."""

    @property
    @abstractmethod
    def target_count(self) -> int:
        """The number of columns of Y."""

    @abstractmethod
    def compute_loss(self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]) -> Array:
        """Return the loss of each example."""

    @abstractmethod
    def compute_gradient(
        self, xp: Namespace, z: Sequence[Array], y: Sequence[Array]
    ) -> Sequence[Array]:
        """Return the derivative of the loss with respect to each output."""

    def compute_prediction(self, xp: Namespace, z: Sequence[Array]) -> Sequence[Array]:
        """Return the prediction for each output. By default it is the output itself."""
        return z

    def count_targets(self, output_count: int) -> int:
        if output_count != self.output_count:
            raise ValueError(
                f"{self!r} reads {self.output_count} outputs, "
                f"but the last layer has {output_count}."
            )
        return self.target_count

    def _split_outputs(self, xp: Namespace, z: Array) -> list[Array]:
        return [xp.column(z, index) for index in range(self.output_count)]

    def _split_targets(self, xp: Namespace, y: Array) -> list[Array]:
        return [xp.column(y, index) for index in range(self.target_count)]

    def _stack_outputs(self, xp: Namespace, columns: Sequence[Array], method: str) -> Array:
        if not isinstance(columns, Sequence) or len(columns) != self.output_count:
            raise ValueError(
                f"{type(self).__name__}.{method} must return a list of {self.output_count} columns."
            )
        return xp.stack_columns(*columns)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        loss = self.compute_loss(xp, self._split_outputs(xp, z), self._split_targets(xp, y))
        return xp.stack_columns(loss, *[0] * (self.output_count - 1))

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        columns = self.compute_gradient(xp, self._split_outputs(xp, z), self._split_targets(xp, y))
        return self._stack_outputs(xp, columns, "compute_gradient")

    def predict(self, xp: Namespace, z: Array) -> Array:
        columns = self.compute_prediction(xp, self._split_outputs(xp, z))
        return self._stack_outputs(xp, columns, "compute_prediction")


@dataclass(frozen=True)
class Projection(Loss):
    """Σ y·z, whose gradient is y: backpropagating it computes a vector-Jacobian product."""

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return y * z

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return y


def is_elementwise(loss: Loss) -> bool:
    """Return whether each term of ``loss`` depends only on its own output and target."""
    tape: Any = Tape()
    z = tape.record("output")
    y = tape.record("target")
    loss.value(tape, z, y)
    loss.gradient(tape, z, y)
    return ROW_FUNCTIONS.isdisjoint(operation for operation, _ in tape.instructions)
