"""The contract of ``fit``: determinism, weights, the time limit, failures and storage."""

import pickle
import time

import numpy as np
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from table_factories import make_classifier, make_mixed_table, make_regressor

import chainrule
from chainrule import TabularClassifier, TabularRegressor


@pytest.mark.parametrize("thread_count", [2, 8])
def test_result_is_independent_of_threads_and_callbacks(thread_count):
    X, y = make_mixed_table(600)
    expected = make_regressor(n_threads=1).fit(X, y).predict(X)
    fractions = []
    epochs = []
    model = make_regressor(n_threads=thread_count, verbose=True)
    model.fit(X, y, progress=fractions.append, callbacks=[epochs.append])
    np.testing.assert_array_equal(model.predict(X), expected)
    assert fractions == sorted(fractions)
    assert 0 < fractions[0] < fractions[-1] == 1
    assert len(epochs) == len(model.history_[0]["train_loss"])


def test_seed_changes_the_result(mixed_table, regressor):
    X, y = mixed_table
    assert (make_regressor(cv=3, random_state=1).fit(X, y).predict(X) != regressor.predict(X)).all()


def test_rows_with_zero_weight_have_no_effect():
    X, y = make_mixed_table(400)
    weights = np.r_[np.ones(300), np.zeros(100)]
    corrupted_y = np.r_[y[:300], y[300:] * 1e3]
    model = make_regressor().fit(X, corrupted_y, weights)
    assert r2_score(y[300:], model.predict(X[300:])) > 0.9
    assert np.isnan(model.oof_prediction_[300:]).all()
    with pytest.raises(ValueError, match="-1 in row 300"):
        make_regressor().fit(X, y, 2 * weights - 1)


def test_time_limit_shortens_training(mixed_table, monkeypatch):
    X, y = mixed_table
    epochs = []
    monkeypatch.setattr(time, "time", lambda: float(len(epochs)))  # a round takes one second
    model = TabularRegressor(time_limit=10, n_threads=1).fit(X, y, callbacks=[epochs.append])
    assert 7 <= len(epochs) <= 11
    assert len(model.members_) == 1
    assert model.score(X, y) > 0.9


def test_expired_time_limit_still_gives_a_model(mixed_table):
    assert TabularRegressor(time_limit=1e-9).fit(*mixed_table).score(*mixed_table) > 0


@pytest.mark.parametrize("thread_count", [1, 2])
def test_interrupted_refit_keeps_the_previous_fit(mixed_table, regressor, thread_count):
    X, y = mixed_table
    model = pickle.loads(pickle.dumps(regressor)).set_params(n_threads=thread_count)

    def interrupt(fraction):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.fit(X[["weak"]], -y, progress=interrupt)
    np.testing.assert_array_equal(model.predict(X), regressor.predict(X))


def test_save_and_load_preserve_every_output(mixed_table, regressor, classifier, tmp_path):
    X, y = mixed_table
    with_splitter = make_regressor(cv=KFold(2), categorical=["flag"]).fit(X[:99], y[:99])
    for model in regressor, classifier, with_splitter:
        chainrule.save(model, tmp_path / "model.safetensors")
        loaded = chainrule.load(tmp_path / "model.safetensors")
        assert loaded.summary() == model.summary()
        assert loaded.oof_metrics_ == model.oof_metrics_
        assert loaded.categorical == model.categorical
        for method in "predict", "predict_proba", "predict_interval", "attributions", "transform":
            if hasattr(model, method):
                actual = getattr(loaded, method)(X[:50])
                np.testing.assert_array_equal(actual, getattr(model, method)(X[:50]))


def test_extreme_shapes():
    X = np.linspace(0, 1, 20)[:, None]
    assert make_regressor().fit(X, 5 * X[:, 0]).score(X, 5 * X[:, 0]) > 0.9
    assert (make_regressor().fit(X, np.full(20, 3.0)).predict(X) == 3).all()
    assert make_classifier().fit(X, ["only"] * 20).predict_proba(X[:2]).tolist() == [[1], [1]]
    assert make_classifier().fit([[0.0], [1.0]], ["a", "b"]).predict([[1.0]]) == ["b"]
    assert make_regressor().fit(X, X[:, 0]).predict(X[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (TabularClassifier(), np.linspace(0, 1, 300), "continuous.*Regressor"),
        (TabularClassifier(), np.arange(300), "300 values.*TabularRegressor"),
        (TabularRegressor(), ["a", "b"] * 150, "row 0: 'a'.*TabularClassifier"),
        (TabularRegressor(), np.zeros(299), "300 rows, but y has 299"),
        (TabularRegressor(loss="huber"), np.zeros(300), "loss must be one of 'squared_error'"),
        (TabularRegressor(loss="poisson"), np.arange(300) - 1, "y is -1.0 in row 0.*at least 0"),
        (TabularRegressor(loss="gamma"), np.arange(300), "row 0.*above 0.*tweedie"),
        (TabularRegressor(), "price", "X has no column 'price'"),
        (TabularClassifier(), np.full((300, 2), 2), "row 0, column 0, but a label is 0 or 1"),
        (TabularRegressor(effort="max"), np.zeros(300), "effort must be"),
        (TabularRegressor(time_limit=0), np.zeros(300), "time_limit must be"),
        (TabularRegressor(n_threads=0), np.zeros(300), "n_threads must be"),
        (TabularRegressor(cv=1), np.zeros(300), "cv must be"),
        (TabularRegressor(cv=[([0, 1], [300])]), np.zeros(300), "Split 0 of cv"),
    ],
)
def test_invalid_arguments_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(make_mixed_table(300)[0], y)


@pytest.mark.parametrize("estimator_class", [TabularClassifier, TabularRegressor])
def test_masked_target_is_missing(estimator_class):
    y = np.ma.masked_array(np.arange(50) % 2, np.arange(50) == 3)
    with pytest.raises(ValueError, match="row 3"):
        estimator_class().fit(np.ones((50, 2)), y)
