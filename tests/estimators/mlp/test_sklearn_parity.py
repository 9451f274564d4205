"""The same call gives the same network as scikit-learn's."""

import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neural_network

import chainrule

CLASSIFICATION = "binary", "multiclass", "multilabel"
TASKS = *CLASSIFICATION, "regression", "multioutput", "poisson", "multipoisson"
ATTRIBUTES = (
    "n_iter_", "t_", "loss_", "loss_curve_", "best_loss_", "validation_scores_",
    "best_validation_score_", "n_layers_", "n_outputs_", "n_features_in_",
)  # fmt: skip


def create_pair(task, **overrides):
    """Return scikit-learn's estimator and chainrule's, with equal parameters."""
    name = "MLPClassifier" if task in CLASSIFICATION else "MLPRegressor"
    parameters = {"hidden_layer_sizes": (7,), "max_iter": 5, "batch_size": 32, "random_state": 3}
    parameters |= {"alpha": 0.1, "learning_rate_init": 0.01} | overrides
    if "poisson" in task:
        parameters["loss"] = "poisson"
    return [getattr(module, name)(**parameters) for module in (neural_network, chainrule)]


def assert_equivalent(reference, actual, X, tolerance=1e-8):
    tolerances = {"atol": tolerance, "rtol": 0}
    for expected, array in zip(
        reference.coefs_ + reference.intercepts_, actual.coefs_ + actual.intercepts_, strict=True
    ):
        assert_allclose(array, expected, strict=True, **tolerances)
    for name in ATTRIBUTES:
        if hasattr(reference, name) and getattr(reference, name) is None:
            assert getattr(actual, name) is None
        elif hasattr(reference, name):
            assert_allclose(
                getattr(actual, name), getattr(reference, name), err_msg=name, **tolerances
            )
    assert actual.out_activation_ == reference.out_activation_
    if hasattr(reference, "classes_"):
        assert_array_equal(actual.classes_, reference.classes_, strict=True)
        assert_array_equal(actual.predict(X), reference.predict(X), strict=True)
        assert_allclose(
            actual.predict_proba(X), reference.predict_proba(X), strict=True, **tolerances
        )
        assert_allclose(actual.predict_log_proba(X), reference.predict_log_proba(X), **tolerances)
    else:
        assert_allclose(actual.predict(X), reference.predict(X), strict=True, **tolerances)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_have_the_same_defaults_and_positions(name):
    reference = inspect.signature(getattr(neural_network, name)).parameters
    actual = inspect.signature(getattr(chainrule, name)).parameters
    assert [(item.name, item.default, item.kind) for item in reference.values()] == [
        (item.name, item.default, item.kind) for item in actual.values() if item.name in reference
    ]
    docstring = getattr(chainrule, name).__doc__
    assert [key for key in actual if f"\n{key} : " not in docstring] == []


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("weighted", [False, True])
def test_tasks_and_solvers(X, targets, task, solver, weighted):
    if (task, solver) == ("multioutput", "lbfgs"):
        pytest.skip("a documented difference, tested separately")
    weights = np.random.default_rng(2).uniform(0, 3, len(X)) if weighted else None
    models = create_pair(task, solver=solver, early_stopping=weighted)
    assert_equivalent(*(model.fit(X, targets[task], weights) for model in models), X)


@pytest.mark.parametrize(
    "parameters",
    [
        {"activation": "identity"},
        {"activation": "logistic"},
        {"activation": "tanh", "hidden_layer_sizes": (7, 4, 9)},
        {"activation": "logistic", "hidden_layer_sizes": ()},
        {"hidden_layer_sizes": 7, "batch_size": "auto"},
        {"hidden_layer_sizes": np.array([7]), "batch_size": 1},
        {"shuffle": False, "alpha": 0},
        {"shuffle": False, "early_stopping": True, "validation_fraction": 0.3},
        {"beta_1": 0.5, "beta_2": 0.8, "epsilon": 0.01, "learning_rate": "invscaling"},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 1},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "max_iter": 200},
        {"tol": 0.02, "n_iter_no_change": 2, "max_iter": 200},
        {"early_stopping": True, "n_iter_no_change": 3, "max_iter": 200},
    ],
    ids=str,
)
def test_options(X, y, parameters):
    assert_equivalent(*(model.fit(X, y) for model in create_pair("multiclass", **parameters)), X)


def test_batches_larger_than_a_block(X, y):
    X = np.tile(X, (15, 1))
    y = np.tile(y, 15)
    assert_equivalent(*(model.fit(X, y) for model in create_pair("multiclass", batch_size=600)), X)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input(X, y, container):
    X = container(X * (X > 0.5))
    assert_equivalent(*(model.fit(X, y) for model in create_pair("multiclass")), X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(X, targets, frame):
    table = frame(dict(zip("abcde", X.T, strict=True)))
    y = frame({"y": np.where(targets["binary"] > 0, "yes", "no")})["y"]
    reference, actual = (
        model.fit(table, y).partial_fit(table, y) for model in create_pair("binary")
    )
    assert_equivalent(reference, actual, table)
    if not hasattr(reference, "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read this library's column names")
    assert_array_equal(actual.feature_names_in_, reference.feature_names_in_, strict=True)
    with pytest.raises(ValueError, match="same order"):
        actual.predict(table[list("edcba")])
    with pytest.warns(UserWarning, match="feature names"):
        actual.predict(X)


def test_sparse_multilabel_targets(X, targets):
    Y = sparse.csr_matrix(targets["multilabel"])
    _, actual = create_pair("multilabel")
    dense = create_pair("multilabel")[0].fit(X, Y.toarray())
    assert_array_equal(actual.fit(X, Y).predict(X).toarray(), dense.predict(X))


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_float32_is_kept(X, targets, task):
    X = X.astype(np.float32)
    assert_equivalent(*(model.fit(X, targets[task]) for model in create_pair(task)), X, 1e-4)


@pytest.mark.parametrize("seed", [3, "generator", None])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "n_iter_no_change": 1},
    ],
    ids=str,
)
def test_partial_fit_and_warm_start(X, y, seed, parameters):
    reference, actual = create_pair("multiclass", **parameters)
    for model in reference, actual:
        np.random.seed(0)  # noqa: NPY002 - random_state=None draws from here
        model.set_params(random_state=np.random.RandomState(1) if seed == "generator" else seed)
        for start in 0, 40, 10, 10, 50:
            model.partial_fit(X[start : start + 40], y[start : start + 40], classes=[20, 0, 10])
        model.set_params(warm_start=True, n_iter_no_change=10).fit(X, y).partial_fit(X, y)
    assert_equivalent(reference, actual, X)


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_loop_of_warm_fits(X, y, solver):
    models = create_pair("multiclass", solver=solver, learning_rate="invscaling", warm_start=True)
    for model in models * 3:
        model.set_params(max_iter=2).fit(X, y)
    assert_equivalent(*models, X)


@pytest.mark.parametrize(
    "parameters", [{}, {"solver": "lbfgs"}, {"batch_size": 500}, {"tol": 9, "n_iter_no_change": 1}]
)
def test_warnings_are_of_the_same_class(X, y, parameters):
    categories = []
    for model in create_pair("multiclass", **parameters):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, y[:, None])
        categories.append(
            [item.category for item in caught if item.category is not DeprecationWarning]
        )
    assert categories[0] == categories[1]


@pytest.mark.parametrize("early_stopping", [False, True])
def test_verbose_output_is_equal(X, y, capsys, early_stopping):
    parameters = {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "max_iter": 200}
    outputs = []
    for model in create_pair(
        "multiclass", verbose=True, early_stopping=early_stopping, **parameters
    ):
        model.fit(X, y)
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("task", TASKS)
def test_conversion_from_scikit_learn(X, targets, task):
    reference, unfitted = create_pair(task)
    actual = type(unfitted).from_sklearn(reference.fit(X, targets[task]))
    assert_equivalent(reference, actual, X)
    assert not np.shares_memory(actual.coefs_[0], reference.coefs_[0])
    for model in reference, actual:
        model.set_params(warm_start=True).fit(X, targets[task])
    assert_allclose(actual.coefs_[0], reference.coefs_[0], atol=1e-8)


def test_conversion_rejects_other_models(X, y):
    reference = create_pair("multiclass")[0]
    with pytest.raises(ValueError, match="not fitted"):
        chainrule.MLPClassifier.from_sklearn(reference)
    with pytest.raises(TypeError, match="MLPRegressor"):
        chainrule.MLPRegressor.from_sklearn(reference.fit(X, y))
