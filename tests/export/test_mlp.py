"""Export of `MLPClassifier` and `MLPRegressor`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from chainrule import MLPClassifier, MLPRegressor, onnx_inputs, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def make_class_indices(X):
    return np.digitize(X[:, 0], [-0.5, 0.5])


CLASSIFIER_CASES = {
    "booleans": (lambda X: X[:, 0] > 0, "log_loss"),
    "strings": (lambda X: np.where(X[:, 0] > 0, "no", "sí"), "log_loss"),
    "softmax": (lambda X: make_class_indices(X) * 10, "log_loss"),
    "one_versus_rest": (lambda X: make_class_indices(X).astype("f4"), "sigmoid_cross_entropy"),
    "no_probabilities": (lambda X: make_class_indices(X).astype("u1"), "squared_error"),
    "multilabel": (lambda X: (X[:, :3] > 0).astype(int), "log_loss"),
    "single_class": (lambda X: np.full(len(X), 7), "log_loss"),
}


@pytest.mark.parametrize("case", CLASSIFIER_CASES)
def test_classifier_outputs_match(export_and_run, assert_close, X, case):
    make_labels, loss = CLASSIFIER_CASES[case]
    model = MLPClassifier((8,), loss=loss, max_iter=30, learning_rate_init=0.03, random_state=0)
    model.fit(X, make_labels(X))
    outputs = export_and_run(model, X)
    assert outputs.pop("label").tolist() == model.predict(X).tolist()
    if hasattr(model, "predict_proba"):
        assert_close(outputs.pop("probabilities"), model.predict_proba(X))
    assert not outputs


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("dtype", [None, "float32"])
def test_regressor_outputs_match(export_and_run, assert_close, X, loss, dtype):
    y = X[:, 0] ** 2 if loss == "poisson" else X[:, :2]
    model = MLPRegressor(loss, (8,), max_iter=5, random_state=0).fit(X, y)
    prediction = export_and_run(model, sparse.csr_array(X), dtype=dtype)["prediction"]
    assert prediction.dtype == (dtype or "float64")
    assert_close(prediction, model.predict(X))


def test_metadata_lists_classes_and_features(X):
    frame = pd.DataFrame(X, columns=list("abcd"))
    labels = np.array(["x", "y", "z"])[make_class_indices(X)]
    model = MLPClassifier((8,), max_iter=2).fit(frame, labels)
    metadata = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert metadata == {"classes": ["x", "y", "z"], "features": ["a", "b", "c", "d"]}
    with pytest.raises(ValueError, match="feature names"):
        onnx_inputs(model, frame[list("dcba")])


def test_unfitted_estimator_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(MLPRegressor())
