"""scikit-learn's estimator checks, and its installed MLP tests run on the classes of chainrule."""

import importlib.util

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from chainrule import MLPClassifier, MLPRegressor

EXPECTED_FAILURES = {
    "test_gradient": "private name: _loss_grad_lbfgs",
    "test_learning_rate_warmstart": "private name: _optimizer",
    "test_adaptive_learning_rate": "private name: _optimizer",
    "test_nonfinite_params": "difference: divergence raises at once, with its own message",
    "test_mlp_diverging_loss": "difference: divergence raises, also with early stopping",
    "test_early_stopping_stratified": "difference: the error names the label, not 'True'",
}


@parametrize_with_checks([MLPClassifier(max_iter=100), MLPRegressor(max_iter=100)])
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.fixture
def global_random_seed():
    return 42


def collect_sklearn_tests():
    spec = importlib.util.find_spec("sklearn.neural_network.tests.test_mlp")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for name, test in vars(module).items():
        if name.startswith("test_"):
            reason = EXPECTED_FAILURES.get(name)
            yield name, pytest.mark.xfail(reason=reason, strict=True)(test) if reason else test


# scikit-learn's decorators capture the classes while its module is executed.
with pytest.MonkeyPatch.context() as patch:
    patch.setattr("sklearn.neural_network.MLPClassifier", MLPClassifier)
    patch.setattr("sklearn.neural_network.MLPRegressor", MLPRegressor)
    globals().update(collect_sklearn_tests())
