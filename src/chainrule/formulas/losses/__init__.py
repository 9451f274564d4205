"""Losses, each with its hand-derived gradient, and their names."""

from chainrule.formulas.losses.base import ColumnLoss, LinkedLoss, Loss, Projection
from chainrule.formulas.losses.classification import SigmoidCrossEntropy, SoftmaxCrossEntropy
from chainrule.formulas.losses.distributional import Gaussian, MultiQuantile
from chainrule.formulas.losses.regression import (
    AbsoluteError,
    Gamma,
    Huber,
    Poisson,
    Quantile,
    SquaredError,
    Tweedie,
)
from chainrule.utils.validation import resolve_option

__all__ = [
    "COLUMN_LOSSES",
    "LOSSES",
    "LOSS_NAMES",
    "AbsoluteError",
    "ColumnLoss",
    "Gamma",
    "Gaussian",
    "Huber",
    "LinkedLoss",
    "Loss",
    "MultiQuantile",
    "Poisson",
    "Projection",
    "Quantile",
    "SigmoidCrossEntropy",
    "SoftmaxCrossEntropy",
    "SquaredError",
    "Tweedie",
    "resolve_loss",
]

LOSSES: dict[str, type[Loss]] = {
    "softmax_cross_entropy": SoftmaxCrossEntropy,
    "sigmoid_cross_entropy": SigmoidCrossEntropy,
    "squared_error": SquaredError,
    "absolute_error": AbsoluteError,
    "huber": Huber,
    "quantile": Quantile,
    "poisson": Poisson,
    "gamma": Gamma,
    "tweedie": Tweedie,
}
"""The built-in losses with one target for each output, by the name that model files store."""

COLUMN_LOSSES: dict[str, type[Loss]] = {"gaussian": Gaussian, "multi_quantile": MultiQuantile}
"""The built-in losses with several outputs for each target."""

LOSS_NAMES: dict[str, type[Loss]] = {
    **LOSSES,
    **COLUMN_LOSSES,
    "mse": SquaredError,
    "cross_entropy": SoftmaxCrossEntropy,
}
"""Every accepted name, including those that other libraries use."""


def resolve_loss(choice: str | Loss) -> Loss:
    """Return the loss for a name or an instance."""
    loss: Loss = resolve_option(choice, Loss, LOSS_NAMES, "loss")
    return loss
