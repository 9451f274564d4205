"""A solver for L2-penalized generalized linear models on dense and sparse features.

The dense features are rotated into the eigenbasis of their covariance, in which the Hessian of
least squares is diagonal. Preconditioned by that diagonal, L-BFGS solves ridge regression in one
step, however collinear the features are, and other losses in a few dozen.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from chainrule.formulas.losses import Loss
from chainrule.formulas.namespace import NumpyNamespace
from chainrule.utils.array_types import Float64Array, FloatArray

MAX_ROTATED_RANK = 1024
MAX_ITERATIONS = 60
RELATIVE_TOLERANCE = 1e-4

_XP = NumpyNamespace(np.dtype(np.float64))


class LinearFeatures(NamedTuple):
    """The features of some rows. Either matrix may have no columns."""

    dense: FloatArray
    sparse: Any


class LinearSolution(NamedTuple):
    """Weights of shape (dense + sparse features, outputs), and a bias of shape (outputs,)."""

    weights: Float64Array
    bias: Float64Array

    def predict_raw(self, features: LinearFeatures) -> Float64Array:
        """Return raw outputs of shape (rows, outputs)."""
        dense_count = features.dense.shape[1]
        outputs = features.dense @ self.weights[:dense_count] + self.bias
        return np.asarray(outputs + features.sparse @ self.weights[dense_count:])


def _compute_eigenbasis(matrix: Float64Array) -> Float64Array | None:
    """Return orthonormal columns that span the rows of ``matrix`` and diagonalize its Gram matrix.

    Return None if that would take longer than it saves.
    """
    row_count, column_count = matrix.shape
    if min(row_count, column_count) > MAX_ROTATED_RANK:
        return None
    if column_count <= row_count:
        return np.linalg.eigh(matrix.T @ matrix).eigenvectors
    eigenvalues, row_vectors = np.linalg.eigh(matrix @ matrix.T)
    is_nonzero = eigenvalues > eigenvalues[-1] * 1e-12
    return np.asarray(matrix.T @ (row_vectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])))


class LinearProblem:
    """Minimize the mean loss + ½ penalty * ΣW², for a sequence of penalties with warm starts.

    Parameters
    ----------
    targets : ndarray of shape (rows, outputs), or class indices of shape (rows,)
    prior : ndarray of shape (outputs,)
        The initial bias.
    """

    def __init__(
        self,
        features: LinearFeatures,
        targets: FloatArray,
        sample_weights: FloatArray | None,
        loss: Loss,
        prior: FloatArray,
    ) -> None:
        row_count = len(targets)
        weights = np.ones(row_count) if sample_weights is None else sample_weights
        self._row_fractions = (weights / weights.sum(dtype=np.float64))[:, None]
        self._loss = loss
        if targets.ndim == 1:
            targets = targets[:, None] == np.arange(len(prior))
        self._targets = targets.astype(np.float64)

        self._dense_means = self._row_fractions[:, 0] @ features.dense
        dense = features.dense - self._dense_means
        self._basis = _compute_eigenbasis(dense * np.sqrt(self._row_fractions))
        if self._basis is not None:
            dense = dense @ self._basis
        # Column 0 is that of the bias.
        self._dense = np.column_stack([np.ones(row_count), dense])
        self._sparse = sparse.csr_array(features.sparse, dtype=np.float64)
        self._sparse_transposed = self._sparse.T
        mean_squares = np.concatenate(
            [
                self._row_fractions[:, 0] @ np.square(self._dense),
                self._sparse.power(2).T @ self._row_fractions[:, 0],
            ]
        )
        self._curvatures = mean_squares * self._estimate_curvature(prior)
        self._coefficients = np.zeros((len(mean_squares), len(prior)))
        self._coefficients[0] = prior

    def _estimate_curvature(self, prior: FloatArray) -> float:
        """Return the mean second derivative of the loss at ``prior``, by a secant."""
        targets = self._targets[:1000]
        outputs = np.broadcast_to(np.asarray(prior, np.float64), targets.shape)
        step = np.resize([0.5, -0.5], len(prior))
        change = self._loss.gradient(_XP, outputs + step, targets)
        change = change - self._loss.gradient(_XP, outputs - step, targets)
        return max(float(np.mean(change / (2 * step))), 1e-3)

    def _compute_loss_and_gradient(self, coefficients: Float64Array) -> tuple[float, Float64Array]:
        dense_count = self._dense.shape[1]
        outputs = self._dense @ coefficients[:dense_count]
        has_sparse = dense_count < len(coefficients)
        if has_sparse:
            outputs += self._sparse @ coefficients[dense_count:]
        loss = (self._loss.value(_XP, outputs, self._targets) * self._row_fractions).sum()
        delta = self._loss.gradient(_XP, outputs, self._targets) * self._row_fractions
        gradient = self._dense.T @ delta
        if has_sparse:
            gradient = np.concatenate([gradient, self._sparse_transposed @ delta])
        return float(loss), gradient

    def solve(self, penalty: float) -> LinearSolution:
        """Return the minimum for ``penalty``, starting from that of the previous call."""
        from scipy.optimize import minimize  # slow to import, and prediction does not need it

        penalties = np.full((len(self._coefficients), 1), penalty)
        penalties[0] = 0
        scales = (self._curvatures[:, None] + penalties) ** -0.5
        # SciPy's tolerance is absolute for a cost below 1, so the cost is made large.
        cost_factor = 1e6

        def compute_cost_and_gradient(point: Float64Array) -> tuple[float, Float64Array]:
            coefficients = point.reshape(self._coefficients.shape) * scales
            loss, gradient = self._compute_loss_and_gradient(coefficients)
            penalty_gradient = penalties * coefficients
            cost = loss + (penalty_gradient * coefficients).sum() / 2
            gradient = (gradient + penalty_gradient) * scales
            return cost * cost_factor, gradient.ravel() * cost_factor

        with np.errstate(over="ignore", invalid="ignore"):  # in rejected trial steps
            result = minimize(
                compute_cost_and_gradient,
                (self._coefficients / scales).ravel(),
                jac=True,
                method="L-BFGS-B",
                options={"maxiter": MAX_ITERATIONS, "ftol": RELATIVE_TOLERANCE, "maxcor": 6},
            )
        self._coefficients = result.x.reshape(self._coefficients.shape) * scales
        return self._to_solution()

    def _to_solution(self) -> LinearSolution:
        dense_count = self._dense.shape[1]
        dense_weights = self._coefficients[1:dense_count]
        if self._basis is not None:
            dense_weights = self._basis @ dense_weights
        weights = np.concatenate([dense_weights, self._coefficients[dense_count:]])
        return LinearSolution(weights, self._coefficients[0] - self._dense_means @ dense_weights)
