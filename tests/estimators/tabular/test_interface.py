"""Column names as arguments, metrics, embeddings, the summary, and warnings."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from table_factories import make_classifier, make_mixed_table, make_regressor

from chainrule.tables.log import TableWarning


def test_y_weights_and_groups_may_name_columns():
    X, y = make_mixed_table(120)
    weights = np.linspace(1, 2, 120)
    groups = np.arange(120) // 4
    expected = make_regressor().fit(X, y, weights, groups=groups)
    table = X.assign(price=y, exposure=weights, shop=groups)
    actual = make_regressor().fit(table, "price", "exposure", groups="shop")
    assert list(actual.feature_names_in_) == list(X.columns)
    np.testing.assert_array_equal(actual.predict(table), expected.predict(X))


def test_oof_metrics_have_ranking_scores_and_a_baseline(mixed_table, classifier):
    is_down = mixed_table[1] <= 0  # the rarer class
    probabilities = classifier.oof_prediction_[:, 0]
    metrics = classifier.oof_metrics_
    assert metrics["auc"] == pytest.approx(roc_auc_score(is_down, probabilities))
    expected_precision = average_precision_score(is_down, probabilities)
    assert metrics["average_precision"] == pytest.approx(expected_precision)
    assert metrics["baseline"]["average_precision"] == pytest.approx(is_down.mean())


def test_embedding_makes_the_target_linear(mixed_table, regressor):
    X, y = mixed_table
    embedding = regressor.transform(X)
    assert embedding.shape == (1000, len(regressor.get_feature_names_out()))
    assert LinearRegression().fit(embedding, y).score(embedding, y) > 0.97


def test_summary_is_text_and_an_escaped_html_table():
    X, y = make_mixed_table(60)
    summary = make_regressor().fit(X.rename(columns={"weak": "<b>"}), y).summary()
    assert summary.splitlines()[2].startswith("<b>")
    assert summary._repr_html_().count("<tr>") == 6
    assert "&lt;b&gt;" in summary._repr_html_()


def test_leak_is_reported():
    X, y = make_mixed_table(200)
    with pytest.warns(TableWarning, match="Possible leak: 'copy'"):
        make_regressor().fit(X.assign(copy=2 * y), y)


def test_left_out_column_is_reported():
    X, y = make_mixed_table(60)
    with pytest.warns(TableWarning, match="row_id"):
        make_regressor().fit(X.assign(row_id=range(60)), y)


def test_unseen_label_is_reported(mixed_table, regressor):
    with pytest.warns(TableWarning, match="'kind'"):
        regressor.predict(mixed_table[0][:3].assign(kind="new"))


def test_free_text_is_used_and_attributed_to_its_column():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    filler = [f"word{index}" for index in range(100)]
    keywords = np.array([["broken", "late"], ["lovely", "prompt"]])
    reviews = [" ".join([*rng.choice(filler, 8), rng.choice(keywords[label])]) for label in y]
    X = pd.DataFrame({"review": reviews, "noise": rng.normal(size=600)})
    model = make_classifier().fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    assert model.feature_importances_[0] > 0.8


def test_total_row_is_excluded():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(1, 9, (80, 2)), columns=["a", "b"]).eval("y = a + 2 * b")
    table.loc[80] = table.sum()
    with pytest.warns(TableWarning, match="totals.*row 80"):
        model = make_regressor().fit(table, "y")
    assert model.score(table[:80], table.y[:80]) > 0.95
