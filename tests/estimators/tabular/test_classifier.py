"""Labels, class weights and calibration of `TabularClassifier`."""

import numpy as np
import pytest
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import train_test_split
from table_factories import make_classifier

from chainrule import TabularClassifier


@pytest.mark.parametrize("load_dataset", [load_wine, load_iris])
def test_small_unscaled_tables(load_dataset):
    X, X_test, y, y_test = train_test_split(*load_dataset(return_X_y=True), random_state=0)
    assert TabularClassifier().fit(X, y).score(X_test, y_test) > 0.93


def test_weights_shift_the_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = rng.random(600) < 0.2
    for model in (
        make_classifier(class_weight="balanced").fit(X, y),
        make_classifier(class_weight={True: 4}).fit(X, y),
        make_classifier().fit(X, y, np.where(y, 4e9, 1e9)),
    ):
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.5, abs=0.07)


def test_rare_positives_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(22_000, 4))
    true_probabilities = 1 / (1 + np.exp(4.55 - 1.5 * X[:, 0]))
    y = rng.random(len(X)) < true_probabilities
    assert y.mean() == pytest.approx(0.027, abs=0.003)
    predicted = TabularClassifier().fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1]
    assert predicted.mean() == pytest.approx(y[:2000].mean(), rel=0.15)
    is_top_decile = predicted > np.quantile(predicted, 0.9)
    expected = true_probabilities[2000:][is_top_decile].mean()
    assert predicted[is_top_decile].mean() == pytest.approx(expected, rel=0.3)


def test_missing_label_in_a_series_is_named(mixed_table):
    X, _ = mixed_table
    with pytest.raises(ValueError, match="y is missing in row 23"):
        TabularClassifier().fit(X, X.kind.mask(X.index == 23))


@pytest.mark.parametrize("missing_value", [np.nan, ""])
def test_missing_label_in_a_list_is_not_a_class(mixed_table, missing_value):
    X, _ = mixed_table
    with pytest.raises(ValueError, match="y is missing in row 999"):
        TabularClassifier().fit(X, [*X.kind[:-1], missing_value])


def test_multilabel_targets(mixed_table):
    X, y = mixed_table
    Y = np.column_stack([y > 0, X.kind == "b", X.weak > 1])
    model = make_classifier().fit(X, Y)
    assert model.classes_.tolist() == [0, 1, 2]
    assert (model.predict(X) == Y).mean() > 0.96
    assert model.predict_proba(X).mean(axis=0) == pytest.approx(Y.mean(axis=0), abs=0.02)
    assert model.oof_metrics_["auc"] > 0.98
    attributions = np.abs(model.attributions(X[:100])).mean(axis=0)
    assert X.columns[attributions.argmax(axis=0)].tolist() == ["strong", "kind", "weak"]


def test_too_many_classes_are_refused_before_training():
    y = np.arange(30_003) % 10_001
    with pytest.raises(ValueError, match="10,001 classes or labels, but the limit is 10,000"):
        TabularClassifier().fit(np.ones((len(y), 1)), y)
