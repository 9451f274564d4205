"""Plain-text symbols and equations of backpropagation, in the notations that courses use.

Every method takes the layer number of batch notation: 0 is the input, and 1 is the first layer
with weights.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

from chainrule.formulas.activations import ACTIVATIONS, Activation
from chainrule.formulas.losses import (
    COLUMN_LOSSES,
    LOSSES,
    LinkedLoss,
    Loss,
    SoftmaxCrossEntropy,
    SquaredError,
)

type NotationName = Literal["batch", "theta"]

_FORMULA_NAMES: dict[type, str] = {
    formula_class: name for name, formula_class in (ACTIVATIONS | LOSSES | COLUMN_LOSSES).items()
}


def get_formula_name(formula: Activation | Loss) -> str:
    """Return the option name of a built-in activation or loss, or the class name of another."""
    return _FORMULA_NAMES.get(type(formula), type(formula).__name__)


def get_equation(formula: Activation | Loss) -> str:
    """Return the equation that the class of ``formula`` declares, or else its name."""
    # A subclass may override the mathematics, so an inherited equation does not count.
    equation: str | None = vars(type(formula)).get("equation")
    return equation or f"{get_formula_name(formula)}."


def get_output_function_name(loss: Loss, output_activation: Activation) -> str:
    """Return the name of the last layer's activation, which a cross-entropy includes."""
    if isinstance(loss, LinkedLoss):
        return loss.link_name
    return get_formula_name(output_activation)


def has_plain_output_error(loss: Loss) -> bool:
    """Return whether the last layer's δ is prediction minus target, with g' canceled."""
    if isinstance(loss, SoftmaxCrossEntropy):
        return True
    return isinstance(loss, LinkedLoss) and type(loss).gradient is LinkedLoss.gradient


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 unit" or "5,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Notation:
    """Batch notation: each row is an example, W is (inputs, outputs), and δ includes the 1/m.

    Attributes
    ----------
    is_mean : bool
        Whether the cost is the mean of the losses, and not their sum.
    cost_coefficient, gradient_coefficient : str
        The factor of ΣW² in the cost and that of W in the gradient. Empty without a penalty.
    """

    is_mean: bool = True
    cost_coefficient: str = "λ/(2m)"
    gradient_coefficient: str = "(λ/m)"

    name: ClassVar[NotationName] = "batch"
    cost_symbol: ClassVar[str] = "C"
    weight_symbol: ClassVar[str] = "W"
    target_symbol: ClassVar[str] = "Y"
    example_axis: ClassVar[int] = 0

    def get_layer_number(self, layer: int) -> int:
        """Return the number that this notation gives to ``layer``."""
        return layer

    def format_index(self, symbol: str, layer: int) -> str:
        """Return ``symbol`` with the number of ``layer``."""
        return f"{symbol}[{layer}]"

    def format_value(self, matrix_symbol: str, layer: int) -> str:
        """Return the symbol of a value that each unit has for each example, such as Z."""
        return self.format_index(matrix_symbol, layer)

    def format_z(self, layer: int) -> str:
        return self.format_value("Z", layer)

    def format_a(self, layer: int) -> str:
        return self.format_value("A", layer)

    def format_delta(self, layer: int) -> str:
        return self.format_index("δ", layer)

    def format_weights(self, layer: int) -> str:
        return f"W[{layer}]"

    def format_gradient(self, layer: int) -> str:
        return f"∂C/∂W[{layer}]"

    def format_bias_gradient(self, layer: int) -> str:
        return f"∂C/∂b[{layer}]"

    def format_gradient_sum(self, layer: int) -> str:
        """Return the symbol of the gradient's sum over the examples."""
        return self.format_gradient(layer)

    def format_forward_rule(self, layer: int) -> str:
        return f"Z[{layer}] = A[{layer - 1}] @ W[{layer}] + b[{layer}]"

    def format_output_rule(self, layer: int, loss: Loss) -> str:
        """Return the equation of the last layer's δ."""
        error = f"{self.format_a(layer)} - {self.target_symbol}"
        if not has_plain_output_error(loss):
            if type(loss) is not SquaredError:
                error = f"∂loss/∂{self.format_a(layer)}"
            error = f"({error}) * g'({self.format_z(layer)})"
        return f"{self.format_delta(layer)} = {self._scale_output_error(error)}"

    def _scale_output_error(self, error: str) -> str:
        return f"({error}) / m" if self.is_mean else error

    def format_path_sum(self, layer: int) -> str:
        """Return the sum over the paths from the units of ``layer`` to the next layer."""
        return f"δ[{layer + 1}] @ W[{layer + 1}].T"

    def format_hidden_rule(self, layer: int) -> str:
        path_sum = self.format_path_sum(layer)
        return f"{self.format_delta(layer)} = ({path_sum}) * g'({self.format_z(layer)})"

    def format_sum_rule(self, layer: int) -> str:
        """Return the equation that sums the weights' gradient over the examples."""
        return f"∂C/∂W[{layer}] = A[{layer - 1}].T @ δ[{layer}]"

    def format_gradient_rule(self, layer: int) -> str:
        return self.format_sum_rule(layer) + self._format_penalty_term(layer)

    def _format_penalty_term(self, layer: int) -> str:
        if not self.gradient_coefficient:
            return ""
        return f" + {self.gradient_coefficient}·{self.format_weights(layer)}"

    def format_bias_rule(self, layer: int) -> str:
        return f"∂C/∂b[{layer}] = δ[{layer}].sum(axis={self.example_axis})"

    def format_cost_rule(self) -> str:
        rule = f"{self.cost_symbol} = {'(1/m)·' if self.is_mean else ''}Σ loss"
        if not self.cost_coefficient:
            return rule
        return f"{rule} + {self.cost_coefficient}·Σ{self.weight_symbol}², the biases left out"


@dataclass(frozen=True)
class ColumnNotation(Notation):
    """Batch notation transposed: each column is an example, and W is (outputs, inputs)."""

    example_axis = 1

    def format_forward_rule(self, layer: int) -> str:
        return f"Z[{layer}] = W[{layer}] @ A[{layer - 1}] + b[{layer}]"

    def format_path_sum(self, layer: int) -> str:
        return f"W[{layer + 1}].T @ δ[{layer + 1}]"

    def format_sum_rule(self, layer: int) -> str:
        return f"∂C/∂W[{layer}] = δ[{layer}] @ A[{layer - 1}].T"


@dataclass(frozen=True)
class ThetaNotation(Notation):
    """Θ notation: one example at a time, the input is layer 1, and Θ = [b | W.T]."""

    name = "theta"
    cost_symbol = "J"
    weight_symbol = "Θ"
    target_symbol = "y"

    def get_layer_number(self, layer: int) -> int:
        return layer + 1

    def format_index(self, symbol: str, layer: int) -> str:
        return f"{symbol}({layer + 1})"

    def format_value(self, matrix_symbol: str, layer: int) -> str:
        return self.format_index(matrix_symbol.lower(), layer)

    def format_weights(self, layer: int) -> str:
        return f"Θ({layer})"

    def format_gradient(self, layer: int) -> str:
        return f"D({layer})"

    def format_bias_gradient(self, layer: int) -> str:
        return f"D({layer})[:, 0]"

    def format_gradient_sum(self, layer: int) -> str:
        return f"Δ({layer})"

    def format_forward_rule(self, layer: int) -> str:
        return f"z({layer + 1}) = Θ({layer}) @ a({layer})"

    def _scale_output_error(self, error: str) -> str:
        return error

    def format_path_sum(self, layer: int) -> str:
        return f"Θ({layer + 1})[:, 1:].T @ δ({layer + 2})"

    def format_sum_rule(self, layer: int) -> str:
        return f"Δ({layer}) += outer(δ({layer + 1}), a({layer}))"

    def format_gradient_rule(self, layer: int) -> str:
        divisor = "/m" if self.is_mean else ""
        return f"D({layer}) = Δ({layer}){divisor}{self._format_penalty_term(layer)}"

    def format_bias_rule(self, layer: int) -> str:
        return f"D({layer})[:, 0] = Δ({layer})[:, 0]{'/m' if self.is_mean else ''}"


NOTATIONS: dict[str, Notation] = {"batch": Notation(), "theta": ThetaNotation()}
