"""The scores agree with scikit-learn's, with and without sample weights."""

import numpy as np
import pytest
from sklearn import metrics as reference

from chainrule import metrics
from chainrule.losses import Gamma, Poisson, Tweedie

ROW_COUNT = 200


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request, rng):
    return rng.integers(0, 4, ROW_COUNT) if request.param == "weighted" else None


@pytest.mark.parametrize("shape", [(ROW_COUNT,), (ROW_COUNT, 3)])
def test_regression_scores_match_sklearn(rng, weights, shape):
    y = rng.normal(size=shape)
    predictions = y + rng.normal(size=shape)
    scores, baseline = metrics.score_regression(y, predictions, weights)
    squared_error = reference.mean_squared_error(y, predictions, sample_weight=weights)
    assert scores == pytest.approx(
        {
            "rmse": squared_error**0.5,
            "mae": reference.mean_absolute_error(y, predictions, sample_weight=weights),
            "r2": reference.r2_score(y, predictions, sample_weight=weights),
        }
    )
    means = np.broadcast_to(np.average(y, axis=0, weights=weights), shape)
    assert baseline == pytest.approx(metrics.score_regression(y, means, weights)[0])


@pytest.mark.parametrize(("predictions", "expected"), [([0.1] * 3, 1.0), ([0.1, 0.1, 3], 0.0)])
def test_r2_of_constant_target(predictions, expected):
    assert metrics.compute_r2([0.1] * 3, predictions) == expected


@pytest.mark.parametrize("rare_class", [0, 1])
def test_binary_scores_treat_rarer_class_as_positive(rng, weights, rare_class):
    is_rare = rng.random(ROW_COUNT) < 0.2
    rare_probabilities = np.round(0.1 + 0.5 * rng.random(ROW_COUNT) + 0.3 * is_rare, 1)  # Ties.
    probabilities = np.repeat(1 - rare_probabilities[:, None], 2, axis=1)
    probabilities[:, rare_class] = rare_probabilities
    y = np.where(is_rare, rare_class, 1 - rare_class)
    scores, baseline = metrics.score_classification(y, probabilities, weights)
    assert scores == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, probabilities.argmax(1), sample_weight=weights),
            "log_loss": reference.log_loss(y, probabilities, sample_weight=weights),
            "auc": reference.roc_auc_score(is_rare, rare_probabilities, sample_weight=weights),
            "average_precision": reference.average_precision_score(
                is_rare, rare_probabilities, sample_weight=weights
            ),
        }
    )
    assert baseline["average_precision"] == pytest.approx(np.average(is_rare, weights=weights))


def test_multiclass_baseline_is_score_of_class_frequencies(rng, weights):
    y = rng.integers(0, 4, ROW_COUNT)
    probabilities = rng.dirichlet(np.ones(4), ROW_COUNT)
    scores, baseline = metrics.score_classification(y, probabilities, weights)
    expected = reference.roc_auc_score(y, probabilities, multi_class="ovr", sample_weight=weights)
    assert scores["auc"] == pytest.approx(expected)
    frequencies = np.average(np.eye(4)[y], axis=0, weights=weights)
    constant = np.tile(frequencies, (ROW_COUNT, 1))
    assert baseline == pytest.approx(metrics.score_classification(y, constant, weights)[0])


def test_multilabel_scores_match_sklearn(rng, weights):
    y = rng.random((ROW_COUNT, 3)) < 0.3
    probabilities = 0.05 + 0.6 * rng.random(y.shape) + 0.3 * y
    scores, _ = metrics.score_multilabel(y, probabilities, weights)
    losses = [
        reference.log_loss(y[:, i], probabilities[:, i], sample_weight=weights) for i in range(3)
    ]
    assert scores == pytest.approx(
        {
            "accuracy": reference.accuracy_score(y, probabilities > 0.5, sample_weight=weights),
            "log_loss": np.mean(losses),
            "auc": reference.roc_auc_score(y, probabilities, sample_weight=weights),
            "average_precision": reference.average_precision_score(
                y, probabilities, sample_weight=weights
            ),
        }
    )


def test_ranking_scores_are_undefined_for_one_class():
    assert np.isnan(metrics.compute_auc([True, True], [0.1, 0.2]))
    assert np.isnan(metrics.compute_average_precision([False, False], [0.1, 0.2]))
    scores, _ = metrics.score_classification([0, 0], [[0.9, 0.1], [0.8, 0.2]])
    assert set(scores) == {"accuracy", "log_loss"}


@pytest.mark.parametrize(("loss", "power"), [(Poisson(), 1), (Tweedie(1.3), 1.3), (Gamma(), 2)])
def test_deviance_matches_sklearn(rng, weights, loss, power):
    predictions = rng.uniform(0.5, 3, ROW_COUNT)
    y = rng.poisson(predictions) + (0.1 if power == 2 else 0)
    scores, baseline = metrics.score_regression(y, predictions, weights, loss)
    expected = reference.mean_tweedie_deviance(y, predictions, sample_weight=weights, power=power)
    assert scores["deviance"] == pytest.approx(expected)
    explained = reference.d2_tweedie_score(y, predictions, sample_weight=weights, power=power)
    assert 1 - scores["deviance"] / baseline["deviance"] == pytest.approx(explained)
    assert np.isnan(metrics.compute_deviance(-y, predictions, loss))
