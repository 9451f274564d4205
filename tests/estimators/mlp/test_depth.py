"""Skip connections, normalization, replaced weights and the constant-prediction warning."""

import pickle

import numpy as np
import pytest
from factories import make_xor_data

import chainrule
from chainrule import MLPClassifier

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = make_xor_data()


def make_classifier(**parameters):
    defaults = {"residual": True, "normalization": "layer", "random_state": 0, "max_iter": 3}
    return MLPClassifier([12] * 8, learning_rate_init=0.01, **defaults | parameters)


@pytest.mark.parametrize("normalization", [None, "layer", "rms"])
def test_deep_network_learns_and_is_stored(tmp_path, normalization):
    classifier = make_classifier(normalization=normalization, max_iter=60).fit(X, Y)
    assert classifier.score(X, Y) > 0.93
    assert classifier.network_.residual == (False, *[True] * 7, False)
    chainrule.save(classifier, tmp_path / "model.safetensors")
    expected = classifier.predict_proba(X)
    for restored in (
        chainrule.load(tmp_path / "model.safetensors"),
        pickle.loads(pickle.dumps(classifier)),
    ):
        np.testing.assert_array_equal(restored.predict_proba(X), expected)


def test_changing_a_parameter_keeps_the_learned_scales():
    classifier = make_classifier().fit(X, Y)
    expected = classifier.predict_proba(X)
    classifier.set_params(learning_rate_init=1e-12).partial_fit(X, Y)
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=1e-8)


def test_warm_start_rejects_another_structure():
    classifier = make_classifier(warm_start=True).fit(X, Y)
    expected = classifier.predict_proba(X)
    with pytest.raises(ValueError, match="fit without warm_start"):
        classifier.set_params(normalization=None).fit(X, Y)
    np.testing.assert_array_equal(classifier.predict_proba(X), expected)


def test_coefs_replaced_in_a_callback_are_trained():
    classifier = make_classifier()

    def copy_coefs(epoch):
        classifier.coefs_ = [weights.copy() for weights in classifier.coefs_]

    classifier.fit(X, Y, callbacks=[copy_coefs])
    np.testing.assert_array_equal(classifier.coefs_[0], make_classifier().fit(X, Y).coefs_[0])


def test_stopping_on_the_initial_plateau_warns():
    features = np.random.default_rng(0).uniform(-1, 1, (1000, 2))
    classifier = MLPClassifier(activation="logistic", random_state=0)
    with pytest.warns(chainrule.ConstantPredictionWarning, match="same class"):
        classifier.fit(features, features[:, 0] * features[:, 1] > 0.03)
