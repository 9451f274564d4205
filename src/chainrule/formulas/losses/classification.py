"""Cross-entropy losses."""

from dataclasses import dataclass

from chainrule.formulas.activations import sigmoid, softplus
from chainrule.formulas.losses.base import LinkedLoss
from chainrule.formulas.namespace import Array, Namespace
from chainrule.utils.validation import validate_float_field


@dataclass(frozen=True)
class SigmoidCrossEntropy(LinkedLoss):
    """Binary cross-entropy of each output, with the sigmoid included."""

    equation = "-y log h - (1 - y) log(1 - h), with h = σ(z), for each output."
    link_name = "sigmoid"
    target_range = (0, 1)

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        return softplus(xp, -xp.abs(z)) + xp.where(z < 0, -y, 1 - y) * z

    def predict(self, xp: Namespace, z: Array) -> Array:
        return sigmoid(xp, z)

    def prediction_gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        negative_term = xp.where(y < 1, (1 - y) / sigmoid(xp, -z), 0)
        positive_term = xp.where(y > 0, y / sigmoid(xp, z), 0)
        return negative_term - positive_term


@dataclass(frozen=True)
class SoftmaxCrossEntropy(LinkedLoss):
    """Categorical cross-entropy, with the softmax included.

    Parameters
    ----------
    label_smoothing : float
        With K classes, each target y becomes (1 - label_smoothing)·y + label_smoothing/K.
    """

    label_smoothing: float = 0.0

    equation = "-Σ y log h, with h = softmax(z) and y summing to 1."
    link_name = "softmax"
    target_range = (0, 1)

    def __post_init__(self) -> None:
        validate_float_field(self, "label_smoothing", at_least=0, below=1)

    def smooth_targets(self, xp: Namespace, y: Array) -> Array:
        """Return the targets mixed with the uniform distribution."""
        if not self.label_smoothing:
            return y
        class_count = xp.row_sum(0 * y + 1)
        return (1 - self.label_smoothing) * y + self.label_smoothing / class_count

    def value(self, xp: Namespace, z: Array, y: Array) -> Array:
        shifted = z - xp.row_max(z)
        return self.smooth_targets(xp, y) * (xp.log(xp.row_sum(xp.exp(shifted))) - shifted)

    def gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        return self.predict(xp, z) - self.smooth_targets(xp, y)

    def predict(self, xp: Namespace, z: Array) -> Array:
        exponentials = xp.exp(z - xp.row_max(z))
        return exponentials / xp.row_sum(exponentials)

    def prediction_gradient(self, xp: Namespace, z: Array, y: Array) -> Array:
        y = self.smooth_targets(xp, y)
        return xp.where(y > 0, -y / self.predict(xp, z), 0)
