"""The replacement for scikit-learn's MLPRegressor."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from chainrule.data.blocks import Matrix
from chainrule.engines.results import Cost
from chainrule.estimators.mlp.base import BaseMLP, FitArguments, has_stochastic_solver
from chainrule.estimators.mlp.docstrings import fill_docstring
from chainrule.estimators.mlp.targets import RegressionEncoder
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import ColumnLoss, LinkedLoss, Loss, resolve_loss
from chainrule.utils.array_types import FloatArray


@fill_docstring
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """scikit-learn's MLPRegressor. The same ``random_state`` gives the same network.

    Parameters
    ----------
    loss : str or Loss, default="squared_error"
        Also "poisson", "absolute_error", "huber", "quantile", or any `chainrule.Loss`.
    {parameters}

    Attributes
    ----------
    {attributes}
    """

    loss: str | Loss = "squared_error"
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str | Activation | Sequence[str | Activation] = "relu"

    @available_if(has_stochastic_solver)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch, continuing from the current weights and optimizer state.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        return self._fit(FitArguments(X, y, sample_weight, is_partial=True))

    def predict(self, X: Any) -> FloatArray:
        """Predict the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_outputs_)
        """
        return self._predict_outputs(X, _flatten_single_output, converts_in_place=True)

    def _resolve_loss(self, output_count: int) -> Loss:
        loss: object = self.loss
        if isinstance(loss, tuple | list | np.ndarray | numbers.Integral):
            raise ValueError(
                f"loss cannot be {loss!r}. As in scikit-learn, the first positional parameter of "
                f"MLPRegressor is loss: write MLPRegressor(hidden_layer_sizes={loss!r})."
            )
        resolved_loss = resolve_loss(self.loss)
        if isinstance(resolved_loss, ColumnLoss) and (
            resolved_loss.output_count != resolved_loss.target_count
        ):
            raise ValueError(
                f"loss={loss!r} has several outputs for each target, but MLPRegressor predicts "
                "one. Train a chainrule.Network with this loss."
            )
        return resolved_loss

    def _prepare_targets(self, y: Matrix, arguments: FitArguments) -> int:
        return 1 if y.ndim == 1 else int(y.shape[1])

    def _create_encoder(self) -> RegressionEncoder:
        model = self.network_.model
        return RegressionEncoder(model.architecture, model.dtype)

    def _convert_cost(self, cost: Cost) -> float:
        """Training minimizes the sum over the outputs, but scikit-learn reports their mean."""
        if self.n_outputs_ == 1 or isinstance(self.network_.loss, LinkedLoss):
            return cost.total
        if self.solver == "lbfgs":  # a curve that is not proportional to the objective could rise
            return cost.total / self.n_outputs_
        return cost.loss / self.n_outputs_ + cost.penalty


def _flatten_single_output(outputs: FloatArray) -> FloatArray:
    return outputs.ravel() if outputs.shape[1] == 1 else outputs
