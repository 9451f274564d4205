"""The features that scikit-learn's MLP lacks, and use with scikit-learn's tools."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

import chainrule
from chainrule import MLPClassifier, MLPRegressor, Network

SHORT_FIT = {"hidden_layer_sizes": (7,), "max_iter": 5, "batch_size": 32, "random_state": 0}
CONVERGING_FIT = SHORT_FIT | {"max_iter": 100, "learning_rate_init": 0.03}


@pytest.mark.parametrize(
    ("task", "class_weight"),
    [
        ("multiclass", "balanced"),
        ("binary", {7: 5}),
        ("multilabel", [{0: 1, 1: 3}] * 3),
    ],
)
def test_class_weight_is_a_sample_weight(X, targets, task, class_weight):
    y = targets[task]
    by_class = MLPClassifier(class_weight=class_weight, **SHORT_FIT).fit(X, y)
    by_row = MLPClassifier(**SHORT_FIT).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(by_class.coefs_[0], by_row.coefs_[0], atol=1e-12)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_dropout_masks_do_not_repeat_under_an_integer_seed(X, targets, method):
    frozen = {"learning_rate_init": 1e-300, "max_iter": 1, "warm_start": True, "shuffle": False}
    curves = []
    for _ in range(2):
        model = MLPRegressor(dropout=0.5, **SHORT_FIT | frozen)
        curves.append([getattr(model, method)(X, targets["regression"]).loss_ for _ in range(5)])
    assert len(set(curves[0])) == 5
    assert curves[0] == curves[1]


@pytest.mark.parametrize(
    "parameters",
    [
        {"solver": "adamw"},
        {"solver": "rmsprop", "schedule": "cosine"},
        {
            "activation": ["gelu", chainrule.activations.LeakyReLU(0.2)],
            "hidden_layer_sizes": (7, 7),
        },
        {"loss": "sigmoid_cross_entropy"},
        {"loss": "squared_error"},
    ],
    ids=str,
)
def test_other_formulas_learn(X, y, parameters):
    model = MLPClassifier(**CONVERGING_FIT | parameters).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.loss_curve_ != MLPClassifier(**CONVERGING_FIT).fit(X, y).loss_curve_
    if parameters == {"loss": "squared_error"}:
        assert not hasattr(model, "predict_proba")
    else:
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)


def test_schedule_spans_max_iter(X, y):
    model = MLPClassifier(schedule="linear", **SHORT_FIT | {"max_iter": 20})
    records = []
    model.fit(X, y, callbacks=[lambda epoch: records.append(model.coefs_[0].copy())])
    step_sizes = np.abs(np.diff(records, axis=0)).mean(axis=(1, 2))
    assert 0 < step_sizes[-1] < step_sizes[0] / 10


def test_quantile_loss(X):
    y = np.random.default_rng(5).normal(size=len(X))
    model = MLPRegressor(chainrule.losses.Quantile(0.9), **CONVERGING_FIT).fit(X, y)
    assert np.mean(y < model.predict(X)) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_early_stopping_on_the_loss_of_explicit_validation_rows(X, y, solver):
    y = np.where(np.arange(len(y)) % 4, y, 0)  # noise, to overfit
    model = MLPClassifier(solver=solver, early_stopping=True, scoring="loss", **CONVERGING_FIT)
    model.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:])
    assert model.n_iter_ == len(model.validation_scores_) < 100
    assert model.t_ == (60 * model.n_iter_ if solver == "adam" else 0)
    restored_loss = log_loss(y[60:], model.predict_proba(X[60:]))
    assert -restored_loss == pytest.approx(model.best_validation_score_)
    assert model.validation_scores_[-1] < model.best_validation_score_


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callback_can_stop_training(X, y, solver):
    model = MLPClassifier(solver=solver, **SHORT_FIT)
    assert model.fit(X, y, callbacks=[lambda epoch: epoch.number == 2]).n_iter_ == 2


@pytest.mark.parametrize("scoring", [None, "loss"])
def test_callbacks_see_the_validation_loss(X, y, scoring):
    model = MLPClassifier(scoring=scoring, **SHORT_FIT)
    records = []
    model.fit(X, y, X_val=X, y_val=y, callbacks=[records.append])
    assert records[-1].history.validation_loss == [epoch.validation_loss for epoch in records]
    assert records[-1].validation_loss == pytest.approx(log_loss(y, model.predict_proba(X)))


def test_validation_score_with_a_constant_target(X):
    Y = np.c_[X[:, 0], np.full(len(X), 2.0)]
    weights = np.arange(len(X))
    model = MLPRegressor(**SHORT_FIT).fit(X, Y, X_val=X, y_val=Y, sample_weight_val=weights)
    assert model.validation_scores_[-1] == pytest.approx(model.score(X, Y, weights))


def test_logits_activations_and_input_gradients(X, y):
    model = MLPClassifier(activation="tanh", **SHORT_FIT).fit(X, y)
    W1, W2 = model.coefs_
    b1, b2 = model.intercepts_
    hidden = np.tanh(X @ W1 + b1)
    assert_allclose(model.hidden_activations(X), hidden, atol=1e-12)
    for layer in 1, 0.0:
        with pytest.raises(ValueError, match=f"layer must be .* not {layer}"):
            model.hidden_activations(X, layer)
    assert_allclose(model.logits(X), hidden @ W2 + b2, atol=1e-12)
    assert_allclose(special.softmax(model.logits(X), axis=1), model.predict_proba(X))
    steps = np.eye(5) * 1e-6
    derivatives = (
        np.stack([model.logits(X + h) - model.logits(X - h) for h in steps], axis=2) / 2e-6
    )
    assert_allclose(model.input_gradients(X), derivatives, atol=1e-8)
    assert_allclose(model.input_gradients(sparse.csr_array(X), 1), derivatives[:, 1], atol=1e-8)
    assert isinstance(model.network_, Network)
    assert_array_equal(model.network_.predict(X), model.predict_proba(X))


def test_input_gradients_of_one_output(X, targets):
    model = MLPRegressor(**SHORT_FIT | {"hidden_layer_sizes": ()}).fit(X, targets["regression"])
    assert_allclose(model.input_gradients(X), np.tile(model.coefs_[0].T, (len(X), 1)))


def test_grid_search_over_a_pipeline(X, y):
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(**CONVERGING_FIT))
    search = GridSearchCV(pipeline, {"mlpclassifier__alpha": [1e-4, 1e3]}, cv=2).fit(X, y)
    assert search.best_params_ == {"mlpclassifier__alpha": 1e-4}


def test_metadata_routing(X, y):
    weights = np.arange(len(X), dtype=float)
    scaled = StandardScaler().fit_transform(X)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = MLPClassifier(**SHORT_FIT).set_fit_request(
            sample_weight=True, X_val=True, y_val=True
        )
        pipeline = Pipeline([("scale", scaler), ("mlp", model)], transform_input=["X_val"])
        pipeline.fit(X, y, sample_weight=weights, X_val=X, y_val=y)
    direct = MLPClassifier(**SHORT_FIT).fit(scaled, y, weights, X_val=scaled, y_val=y)
    assert model.loss_curve_ == direct.loss_curve_
    assert model.validation_scores_ == direct.validation_scores_


def test_predict_proba_follows_the_loss_that_was_trained(X, y):
    model = MLPClassifier(5, loss="squared_error", max_iter=2).fit(X, y)
    assert not hasattr(model.set_params(loss="log_loss"), "predict_proba")
    model.fit(X, y).set_params(loss="squared_error")
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("estimator_class", [MLPClassifier, MLPRegressor])
def test_metadata_is_requested_automatically(X, y, estimator_class):
    weights = np.arange(len(X), dtype=float)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = Pipeline(
            [("scale", StandardScaler()), ("mlp", estimator_class(**SHORT_FIT))],
            transform_input=["X_val"],
        )
        pipeline.fit(X, y, sample_weight=weights, X_val=X, y_val=y)
    scaled = pipeline["scale"].transform(X)
    expected = estimator_class(**SHORT_FIT).fit(scaled, y, weights, X_val=scaled, y_val=y)
    assert pipeline["mlp"].loss_curve_ == expected.loss_curve_
    assert pipeline["mlp"].validation_scores_ == expected.validation_scores_
