"""The linear candidate and its solver."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from chainrule import TabularRegressor
from chainrule.estimators.tabular.linear_solver import LinearFeatures, LinearProblem
from chainrule.formulas.losses import SoftmaxCrossEntropy, SquaredError


def make_spectra(row_count):
    """Return mixtures of overlapping peaks with a random offset, and the amount of a weak peak."""
    rng = np.random.default_rng(1)
    amounts = rng.normal(size=(row_count, 3))
    peaks = np.exp(-((np.linspace(0, 1, 60) - np.array([[0.4], [0.5], [0.55]])) ** 2) / 0.02)
    X = (amounts * [4, 0.3, 4]) @ peaks + 10 * rng.normal(size=(row_count, 1))
    return X + rng.normal(0, 0.01, X.shape), amounts[:, 1]


@pytest.mark.parametrize("row_count", [40, 200])  # fewer and more rows than columns
def test_ridge_solution_is_exact_on_collinear_columns(row_count):
    X, y = make_spectra(row_count)
    weights = np.random.default_rng(0).uniform(0.5, 2, row_count)
    features = LinearFeatures(X, sparse.csr_array((row_count, 0)))
    solution = LinearProblem(features, y[:, None], weights, SquaredError(), np.zeros(1)).solve(1e-5)
    expected = Ridge(1e-5 * weights.sum()).fit(X, y, weights)
    np.testing.assert_allclose(solution.weights[:, 0], expected.coef_, atol=1e-4)


def test_softmax_solution_on_dense_and_sparse_features_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(300, 4)), rng.random((300, 20)) < 0.2])
    y = (X @ rng.normal(size=(24, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    features = LinearFeatures(X[:, :4], sparse.csr_array(X[:, 4:]))
    problem = LinearProblem(features, y, None, SoftmaxCrossEntropy(), np.zeros(3))
    logits = problem.solve(0.01).predict_raw(features)
    expected = LogisticRegression(C=1 / 3, tol=1e-8).fit(X, y).decision_function(X)
    np.testing.assert_allclose(logits - logits.mean(axis=1, keepdims=True), expected, atol=0.15)


def test_ensemble_is_level_with_ridge_on_spectra():
    X, y = make_spectra(500)
    model = TabularRegressor().fit(X[:120], y[:120])
    ridge = RidgeCV(np.logspace(-6, 3, 19)).fit(X[:120], y[:120])
    errors = [np.std(fitted.predict(X[120:]) - y[120:]) for fitted in (model, ridge)]
    assert errors[0] < 1.15 * errors[1]
    remainder = model.predict(X[:20]) - model.attributions(X[:20]).sum(axis=1)
    assert remainder.std() < 0.02
