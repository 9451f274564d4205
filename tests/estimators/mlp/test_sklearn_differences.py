"""Cases in which scikit-learn crashes, hides a failure or ignores a parameter."""

import copy
import pickle
import signal
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from chainrule import DivergenceError, MLPClassifier, MLPRegressor

SHORT_FIT = {"hidden_layer_sizes": (7,), "max_iter": 5, "batch_size": 32, "random_state": 0}


def create_classifier(**parameters):
    return MLPClassifier(**SHORT_FIT | parameters)


def create_regressor(**parameters):
    return MLPRegressor(**SHORT_FIT | parameters)


def copy_fitted_state(model):
    state = model.network_.state
    names = "coefs_", "intercepts_", "loss_curve_", "n_iter_", "t_", "loss_", "best_loss_"
    return copy.deepcopy(
        [*(getattr(model, name) for name in names), state.optimizer_state, state.step]
    )


def test_divergence_names_the_epoch_and_leaves_no_model(X, targets):
    model = create_regressor(solver="sgd", learning_rate_init=1e9, max_iter=10**6)
    with pytest.raises(DivergenceError, match=r"epoch \d:.*learning_rate_init \(now 1e\+09"):
        model.fit(X, targets["regression"])
    assert [name for name in vars(model) if name.endswith("_")] == []
    with pytest.raises(NotFittedError):
        model.predict(X)


def raise_in_second_epoch(epoch):
    if epoch.number == 2:
        raise RuntimeError


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize(
    "failing_call",
    [
        lambda model, X, y: model.fit(X, y * 1e200),
        lambda model, X, y: model.partial_fit(X, y * 1e200),
        lambda model, X, y: model.fit(X, y, callbacks=[raise_in_second_epoch]),
        lambda model, X, y: model.fit(X[:, :3], y * np.nan),
        lambda model, X, y: model.partial_fit(X, np.c_[y, y]),
    ],
)
def test_failed_call_leaves_the_old_model(X, targets, warm_start, failing_call):
    y = targets["regression"]
    model = create_regressor(warm_start=warm_start).fit(X, y).partial_fit(X, y)
    unaffected = copy.deepcopy(model)
    before = copy_fitted_state(model)
    with pytest.raises((ValueError, RuntimeError)):
        failing_call(model, X, y)
    np.testing.assert_equal(copy_fitted_state(model), before)
    np.testing.assert_equal(
        copy_fitted_state(model.partial_fit(X, y)), copy_fitted_state(unaffected.partial_fit(X, y))
    )


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_ctrl_c_is_raised_and_leaves_a_usable_model(X, y, solver):
    def interrupt(epoch):
        if epoch.number == 3:
            signal.raise_signal(signal.SIGINT)

    model = create_classifier(solver=solver, max_iter=50)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=[interrupt])
    assert model.n_iter_ == len(model.loss_curve_) == 3
    expected = create_classifier(solver=solver, max_iter=3).fit(X, y)
    assert_array_equal(model.predict_proba(X), expected.predict_proba(X))


def test_warm_fit_resets_the_stopping_rule(X, targets):
    y = targets["regression"]
    model = create_regressor(warm_start=True, max_iter=500, tol=1e-2, learning_rate_init=0.01).fit(
        X, y
    )
    assert model.n_iter_ < 500
    assert model.fit(X, 5 - y).n_iter_ > 20


def test_early_stopping_can_be_toggled_between_warm_fits(X, y):
    model = create_classifier(warm_start=True)
    for early_stopping in False, True, False, True:
        model.set_params(early_stopping=early_stopping).fit(X, y)
        assert (model.best_loss_ is None) == early_stopping
        assert (model.validation_scores_ is None) != early_stopping
    assert len(model.loss_curve_) == 20


def test_settings_changed_between_partial_fits_are_used(X, y):
    model = create_classifier().fit(X, y).partial_fit(X, y)
    before = model.coefs_[0].copy()
    model.set_params(learning_rate_init=1e-12).partial_fit(X, y)
    assert_allclose(model.coefs_[0], before, atol=1e-10)
    model.solver = "sgd"
    assert model.partial_fit(X, y).network_.state.state_names == ("velocity",)
    with pytest.raises(ValueError, match="hidden_layer_sizes"):
        model.set_params(hidden_layer_sizes=(3,)).partial_fit(X, y)


def test_training_continues_bit_identically_after_pickling(X, y, tmp_path):
    model = create_classifier(dropout=0.2).fit(X, y).partial_fit(X, y)
    joblib.dump(model, tmp_path / "model")
    copies = pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r")
    model.partial_fit(X, y)
    for loaded in copies:
        np.testing.assert_equal(
            copy_fitted_state(loaded.partial_fit(X, y)), copy_fitted_state(model)
        )


def test_writes_to_the_weights_take_effect(X, y):
    model = create_classifier().fit(X, y).partial_fit(X, y)

    def compute_expected_logits():
        W1, W2 = model.coefs_
        b1, b2 = model.intercepts_
        return np.maximum(X @ W1 + b1, 0) @ W2 + b2

    model.coefs_[0][2] = 5
    assert_allclose(model.logits(X), compute_expected_logits())
    model.coefs_[1] = np.asfortranarray(model.coefs_[1] * 2)
    model.intercepts_ = [b + 1 for b in model.intercepts_]
    assert_allclose(model.logits(X), compute_expected_logits())
    model.network_.weights = [-W for W in model.coefs_]
    assert model.coefs_ is model.network_.weights
    before = compute_expected_logits()
    assert not np.allclose(model.partial_fit(X, y).logits(X), before)
    assert_allclose(model.logits(X), before, atol=0.5)
    model.coefs_ = [model.coefs_[0][:, :4], model.coefs_[1][:4]]  # three units pruned
    model.intercepts_[0] = model.intercepts_[0][:4]
    assert_allclose(model.logits(X), compute_expected_logits())
    assert model.set_params(hidden_layer_sizes=4).partial_fit(X, y).network_.sizes == (5, 4, 3)


def test_training_continues_after_a_batch_of_zero_weight(X, y):
    weights = np.r_[np.zeros(32), np.ones(58)]
    model = create_classifier(shuffle=False).fit(X, y, weights)
    assert model.loss_curve_[-1] < model.loss_curve_[0]


def test_loss_of_saturated_outputs_is_not_capped():
    X = np.array([[1.0], [-1.0]])
    model = create_classifier(hidden_layer_sizes=(), alpha=0, batch_size=2).fit(X, [1, 0])
    model.coefs_[0][:] = 40
    model.intercepts_[0][:] = 0
    assert_allclose(model.predict_log_proba(X[:1]), [[-40, -4.248e-18]], rtol=1e-3)
    assert copy.deepcopy(model).partial_fit(X, [0, 1]).loss_ == pytest.approx(40)
    assert_allclose(model.partial_fit(X, [1, 0]).loss_, 4.248e-18, rtol=1e-3)


def test_lbfgs_has_one_objective_for_several_outputs(X, targets):
    Y = targets["multioutput"]
    model = create_regressor(solver="lbfgs", hidden_layer_sizes=(), alpha=9, max_iter=99, tol=1e-9)
    model.fit(X, Y)
    centered = X - X.mean(axis=0)
    ridge = np.linalg.solve(centered.T @ centered + 9 * np.eye(5), centered.T @ Y)
    assert_allclose(model.coefs_[0], ridge, atol=1e-4)
    assert model.loss_ == pytest.approx(model.network_.cost(X, Y) / 3)


def test_lbfgs_records_and_prints_its_loss(X, y, capsys):
    model = create_classifier(solver="lbfgs", verbose=True).fit(X, y)
    assert model.loss_curve_ == sorted(model.loss_curve_, reverse=True)
    assert capsys.readouterr().out.count("Iteration") == len(model.loss_curve_) == 5


def test_one_class_has_one_column(X):
    model = create_classifier().fit(X, ["a"] * len(X))
    assert_array_equal(model.predict_proba(X), np.ones((len(X), 1)))
    assert set(model.predict(X)) == {"a"}


def test_partial_fit_takes_a_subset_of_the_classes_also_with_warm_start(X, y):
    model = create_classifier(warm_start=True, batch_size="auto").fit(X, y)
    assert model.partial_fit(X[:1], y[:1]).t_ == 5 * len(X) + 1


def test_validation_and_callbacks_do_not_change_the_result(X, y):
    plain = create_classifier(dropout=0.3).fit(X, y)
    monitored = create_classifier(dropout=0.3, verbose=True, scoring="loss")
    monitored.fit(X, y, X_val=X, y_val=y, callbacks=[lambda epoch: monitored.score(X, y) > 1])
    np.testing.assert_equal(copy_fitted_state(monitored), copy_fitted_state(plain))
    assert len(monitored.validation_scores_) == 5


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.asfortranarray,
        np.float32,
        sparse.csr_array,
        lambda X: pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(X))[::-1]),
        lambda X: pl.DataFrame(X, schema=list("abcde")),
    ],
)
def test_prediction_memory_does_not_grow_with_the_rows(X, y, convert, monkeypatch):
    monkeypatch.setattr("chainrule.data.prediction.MAX_BLOCK_VALUES", 10_000)
    monkeypatch.setattr("chainrule.estimators.mlp.fitted.MAX_BLOCK_VALUES", 10_000)
    model = create_classifier().fit(X, y)
    labels = model.predict(X)
    extra_bytes = []
    for repeats in 1, 100, 1000:
        rows = convert(np.tile(X, (repeats, 1)))
        if hasattr(rows, "columns"):
            model.feature_names_in_ = np.array(list("abcde"), object)
        tracemalloc.start()
        predicted = model.predict(rows)
        extra_bytes.append(tracemalloc.get_traced_memory()[1] - predicted.nbytes)
        tracemalloc.stop()
        assert_array_equal(predicted, np.tile(labels, repeats))
    assert extra_bytes[2] < extra_bytes[1] + 100_000
