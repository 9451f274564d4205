"""Attributions and feature importances."""

import pytest


def test_attributions_sum_to_the_prediction(mixed_table, regressor, classifier):
    X = mixed_table[0][:200]
    log_probabilities = classifier.predict_log_proba(X)
    log_odds = log_probabilities[:, 1] - log_probabilities[:, 0]
    for model, output in (regressor, regressor.predict(X)), (classifier, log_odds):
        remainder = output - model.attributions(X).sum(axis=1)
        assert remainder.std() < 0.02 * output.std()


def test_importances_rank_the_relevant_columns_first(mixed_table, regressor, classifier):
    X, _ = mixed_table
    for model in regressor, classifier:
        ranking = X.columns[model.feature_importances_.argsort()[::-1]]
        assert ranking[0] == "strong"
        assert set(ranking[3:]) == {"noise", "flag"}
        assert model.feature_importances_.sum() == pytest.approx(1)


def test_attribution_of_a_category_is_its_effect(mixed_table, regressor):
    X, _ = mixed_table
    attributions = regressor.attributions(X)[:, 3]
    is_b = X.kind == "b"
    assert attributions[is_b].mean() - attributions[~is_b].mean() == pytest.approx(2, abs=0.3)
