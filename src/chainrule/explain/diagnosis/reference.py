"""The reference forward pass of a probe, correct or with a given deviation."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.probes import Probe
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import LinkedLoss, Loss
from chainrule.formulas.namespace import Namespace, NumpyNamespace
from chainrule.utils.array_types import FloatArray

type MatrixFunction = Callable[[FloatArray], FloatArray]

XP: Namespace = NumpyNamespace(np.dtype(np.float64))


class NetworkSpec(NamedTuple):
    """The formulas of a network that the code may implement."""

    activation: Activation
    loss: Loss
    output_activation: Activation


class ForwardDeviation(NamedTuple):
    """Replacements for parts of the forward pass. None keeps the correct part."""

    read_theta: Callable[[int, FloatArray], FloatArray] | None = None
    """Returns the Θ that takes effect, from the layer number and the Θ that was passed."""

    hidden_function: MatrixFunction | None = None
    output_function: MatrixFunction | None = None


def apply_activation(activation: Activation, z: FloatArray) -> FloatArray:
    """Return g(z)."""
    return np.asarray(activation.value(XP, z))


def compute_slope(activation: Activation, z: FloatArray) -> FloatArray:
    """Return g'(z), which may be a scalar."""
    return np.asarray(activation.slope(XP, z, apply_activation(activation, z)))


@dataclass(eq=False)
class Reference:
    """The forward pass of ``probe`` and its output error, for the mean loss without a penalty.

    Attributes
    ----------
    Z, A : dict of int to ndarray of shape (rows, units)
        By layer number. Layer 0 is X, and the last A is the prediction.
    """

    spec: NetworkSpec
    probe: Probe
    deviation: ForwardDeviation = ForwardDeviation()  # noqa: RUF009 (an immutable tuple)

    def __post_init__(self) -> None:
        read_theta, hidden_function, output_function = self.deviation
        self.last_layer = len(self.probe.thetas)
        self.Z = {0: self.probe.X}
        self.A = {0: self.probe.X}
        for layer, passed_theta in enumerate(self.probe.thetas, 1):
            theta = read_theta(layer, passed_theta) if read_theta else passed_theta
            z = self.A[layer - 1] @ theta[:, 1:].T + theta[:, 0]
            self.Z[layer] = z
            if layer < self.last_layer and hidden_function:
                self.A[layer] = hidden_function(z)
            elif layer < self.last_layer:
                self.A[layer] = apply_activation(self.spec.activation, z)
            elif output_function:
                self.A[layer] = output_function(z)
            else:
                loss_input = apply_activation(self.spec.output_activation, z)
                self.A[layer] = self.spec.loss.predict(XP, loss_input)

    @property
    def predictions(self) -> FloatArray:
        return self.A[self.last_layer]

    @cached_property
    def _loss_input(self) -> FloatArray:
        is_linked = isinstance(self.spec.loss, LinkedLoss)
        return self.Z[self.last_layer] if is_linked else self.predictions

    @cached_property
    def losses(self) -> FloatArray:
        """The loss of each row. A linked loss reads Z, so it ignores an output deviation."""
        return np.asarray(self.spec.loss.value(XP, self._loss_input, self.probe.Y).sum(axis=1))

    @property
    def cost(self) -> float:
        return float(self.losses.mean())

    @cached_property
    def prediction_gradient(self) -> FloatArray:
        """∂C/∂A of the last layer."""
        loss = self.spec.loss
        differentiate = loss.prediction_gradient if isinstance(loss, LinkedLoss) else loss.gradient
        return np.asarray(differentiate(XP, self._loss_input, self.probe.Y) / self.probe.row_count)

    @cached_property
    def output_delta(self) -> FloatArray:
        """∂C/∂Z of the last layer."""
        if isinstance(self.spec.loss, LinkedLoss):
            errors = self.predictions - self.probe.Y
            if self.deviation.output_function is None:
                errors = self.spec.loss.gradient(XP, self._loss_input, self.probe.Y)
            return np.asarray(errors / self.probe.row_count)
        slope = compute_slope(self.spec.output_activation, self.Z[self.last_layer])
        return np.asarray(self.prediction_gradient * slope)

    @property
    def last_gradient(self) -> FloatArray:
        """∂C/∂Θ of the last layer."""
        inputs = self.probe.add_bias_unit(self.A[self.last_layer - 1])
        return np.asarray(self.output_delta.T @ inputs)
