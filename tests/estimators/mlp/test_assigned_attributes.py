"""Estimators that users subclass, or whose fitted attributes they assign."""

import numpy as np
import pytest
from sklearn import neural_network

import chainrule


def test_subclass_with_other_parameters(X, y):
    def compute_loss_curves(base_class):
        class Fixed(base_class):
            def __init__(self):
                super().__init__((5,), max_iter=2, random_state=0)

        class Wide(base_class):
            def __init__(self, width=5):
                super().__init__((width,), random_state=0)
                self.width = width

        wide = Wide().partial_fit(X, y, classes=np.unique(y)).partial_fit(X, y)
        wide.batch_size = 20
        return Fixed().fit(X, y).loss_curve_ + wide.partial_fit(X, y).loss_curve_

    actual = compute_loss_curves(chainrule.MLPClassifier)
    reference = compute_loss_curves(neural_network.MLPClassifier)
    np.testing.assert_allclose(actual, reference, atol=1e-10)


def test_weights_given_as_an_array_of_arrays(X, targets):
    source = chainrule.MLPRegressor(hidden_layer_sizes=(4,), max_iter=2).fit(
        X, targets["regression"]
    )
    model = chainrule.MLPRegressor()
    model.coefs_ = np.fromiter(source.coefs_, object)
    model.intercepts_ = np.fromiter(source.intercepts_, object)
    model.out_activation_ = "identity"
    np.testing.assert_array_equal(model.predict(X), source.predict(X))


def test_another_output_activation_is_rejected(X, targets):
    model = chainrule.MLPRegressor(hidden_layer_sizes=(4,), max_iter=2)
    assert not hasattr(model, "out_activation_")
    model.fit(X, targets["poisson"]).out_activation_ = "identity"
    with pytest.raises(ValueError, match="out_activation_ cannot be 'relu'"):
        model.out_activation_ = "relu"
    assert model.set_params(loss="poisson").fit(X, targets["poisson"]).out_activation_ == "exp"

    reference = neural_network.MLPRegressor(max_iter=2).fit(X, targets["poisson"])
    reference.out_activation_ = "relu"
    with pytest.raises(ValueError, match="out_activation_ cannot be 'relu'"):
        chainrule.MLPRegressor.from_sklearn(reference)


def test_classes_renamed_by_a_list_predict_and_load(X, y, tmp_path):
    model = chainrule.MLPClassifier(4, max_iter=2).fit(X, y)
    expected = np.array(["c", "a", "b"])[model.predict_proba(X).argmax(axis=1)]
    model.classes_ = ["c", "a", "b"]
    chainrule.save(model, tmp_path / "model")
    np.testing.assert_array_equal(chainrule.load(tmp_path / "model").predict(X), expected)
