"""Cross-validation, and the honesty of the out-of-fold estimates."""

import numpy as np
import polars as pl
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import TimeSeriesSplit
from table_factories import make_classifier, make_mixed_table, make_regressor


def test_oof_scores_describe_the_oof_predictions(mixed_table, regressor, classifier):
    _, y = mixed_table
    assert regressor.oof_score_ == pytest.approx(r2_score(y, regressor.oof_prediction_))
    expected_loss = log_loss(y > 0, classifier.oof_prediction_)
    assert classifier.oof_loss_ == pytest.approx(expected_loss, rel=1e-4)


def test_oof_scores_are_close_to_test_scores(regressor, classifier):
    X, y = make_mixed_table(3000, seed=1)
    assert regressor.oof_score_ == pytest.approx(regressor.score(X, y), abs=0.015)
    accuracy = classifier.score(X, np.where(y > 0, "up", "down"))
    assert classifier.oof_score_ == pytest.approx(accuracy, abs=0.025)


def test_pure_noise_shows_no_skill():
    r2_scores = []
    log_losses = []
    for seed in range(3):  # in small folds, selecting the best round would bias the score most
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 8))
        y = rng.normal(size=60)
        r2_scores.append(make_regressor(cv=10).fit(X, y).oof_score_)
        log_losses.append(make_classifier(cv=10).fit(X, y > np.median(y)).oof_loss_)
    assert np.mean(r2_scores) < 0
    assert np.mean(log_losses) > np.log(2) - 0.005


def test_groups_are_held_out_whole():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 10)
    X = rng.normal(size=(40, 4))[groups]
    y = rng.normal(size=40)[groups]
    assert make_regressor().fit(X, y).oof_score_ > 0.8
    assert make_regressor().fit(X, y, groups=groups).oof_score_ < 0.3


def test_missing_group_is_named():
    X, y = make_mixed_table(100)
    with pytest.raises(ValueError, match="groups is missing in row 7"):
        make_regressor().fit(X, y, groups=X.kind.mask(X.index == 7))


def test_time_ordered_folds_leave_the_first_block_unscored():
    X, y = make_mixed_table(400)
    model = make_regressor(cv=TimeSeriesSplit(3)).fit(pl.from_pandas(X), pl.Series(y))
    assert np.isnan(model.oof_prediction_).tolist() == [True] * 100 + [False] * 300


def test_validation_set_replaces_the_folds():
    X, y = make_mixed_table(400)
    X_val, y_val = make_mixed_table(150, seed=1)
    model = make_regressor().fit(X, y, X_val=X_val, y_val=y_val)
    assert model.oof_score_ == pytest.approx(model.score(X_val, y_val), abs=0.01)
    with pytest.raises(ValueError, match=r"In X_val and y_val: X lacks.*'weak'"):
        make_regressor().fit(X, y, X_val=X_val.drop(columns="weak"), y_val=y_val)


def test_only_row_of_a_class_is_never_held_out():
    X, y = load_iris(return_X_y=True)
    X = np.vstack([X, [12, 9, 0.1, 7]])
    model = make_classifier(cv=3).fit(X, np.r_[y, 7])
    assert model.classes_.tolist() == [0, 1, 2, 7]
    assert np.isnan(model.oof_prediction_).any(axis=1).tolist() == [False] * 150 + [True]
    assert model.predict_proba(X)[:, 3].argmax() == 150
