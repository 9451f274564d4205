"""Invalid data and parameters raise an error that names the cause."""

import numpy as np
import pytest

from chainrule import MLPClassifier, MLPRegressor

SHORT_FIT = {"hidden_layer_sizes": (7,), "max_iter": 5, "batch_size": 32, "random_state": 0}


def create_classifier(**parameters):
    return MLPClassifier(**SHORT_FIT | parameters)


def create_regressor(**parameters):
    return MLPRegressor(**SHORT_FIT | parameters)


def replace_value(array, index, value):
    array = np.array(array, type(value) if isinstance(value, float) else object)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda X, y: create_classifier().fit(X, y, replace_value(y, 4, -1.0)),
            "sample_weight is -1 in row 4",
        ),
        (
            lambda X, y: create_regressor(loss="poisson").fit(X, replace_value(y, 6, -1.0)),
            "y is -1 in row 6",
        ),
        (lambda X, y: create_classifier().fit(X, X[:, 0]), "continuous.*MLPRegressor"),
        (
            lambda X, y: create_classifier().fit(replace_value(X, (3, 2), np.nan), y),
            "NaN in row 3, column 2",
        ),
        (lambda X, y: create_classifier().fit(X, replace_value(y, 8, np.nan)), "NaN in row 8"),
        (
            lambda X, y: create_classifier().fit(X, replace_value(y.astype(str), 8, None)),
            "row 8: it is None",
        ),
        (lambda X, y: create_classifier().fit(X, np.c_[y > 0, y > 10] + 1), "row 0, column"),
        (lambda X, y: create_classifier().fit(X, y[1:]), "X has 90 rows, but y has 89"),
        (lambda X, y: create_classifier().partial_fit(X, y), "classes must be passed"),
        (lambda X, y: MLPRegressor((50,)).fit(X, y), r"MLPRegressor\(hidden_layer_sizes=\(50,\)\)"),
        (lambda X, y: create_regressor(loss="gaussian").fit(X, y), "Train a chainrule.Network"),
        (lambda X, y: create_classifier().fit(X, ["a"] * 89 + [np.nan]), "missing in row 89"),
        (lambda X, y: create_classifier().fit(X, [1, "1"] * 45), "mixes text with other labels"),
        (lambda X, y: create_classifier().fit(X, "label"), "can name a column only if"),
        (lambda X, y: create_classifier().fit("", "label"), "empty string"),
        (lambda X, y: create_classifier().fit(X.T, y), "pass X.T"),
        (
            lambda X, y: create_classifier().fit(X.reshape(90, 1, 5), y),
            r"X.reshape\(len\(X\), -1\)",
        ),
        (lambda X, y: create_classifier().fit(np.ma.masked_less(X, -2), y), "X has a masked value"),
        (lambda X, y: create_regressor().fit(X, np.ma.masked_equal(y, 0)), "y has a masked value"),
        (lambda X, y: create_classifier().fit(X, y).partial_fit(X, y + 1), "row 0 is"),
        (lambda X, y: create_classifier().fit(X, y).partial_fit(X, y.astype(str)), "row 0 is '"),
        (
            lambda X, y: create_classifier().fit(X, y).predict(replace_value(X, (1, 4), np.inf)),
            "row 1, column 4",
        ),
        (lambda X, y: create_classifier().fit(X, y, X_val=X), "together"),
        (
            lambda X, y: create_classifier().fit(X, y, X_val=X[:, 1:], y_val=y),
            "In X_val.*4 features",
        ),
        (
            lambda X, y: create_classifier(early_stopping=True).fit(X, ["a"] * 89 + ["b"]),
            "only 1 member",
        ),
        (lambda X, y: create_classifier(class_weight={"0": 2}).fit(X, y), "class_weight names"),
        (
            lambda X, y: create_classifier(class_weight="balanced").fit(X, y).partial_fit(X, y),
            "a dict",
        ),
        (lambda X, y: create_classifier(schedule="cosine").fit(X, y).partial_fit(X, y), "schedule"),
        (lambda X, y: create_classifier(solver="lbfgs", dropout=0.1).fit(X, y), "dropout"),
    ],
)
def test_invalid_input_is_named(X, y, call, message):
    with pytest.raises(ValueError, match=message):
        call(X, y)


@pytest.mark.parametrize("create_model", [create_classifier, create_regressor])
def test_every_invalid_parameter_is_named(X, y, create_model):
    for name in create_model().get_params():
        for value in object(), -1, (8.0,):
            with pytest.raises(ValueError, match=name):
                create_model(**{name: value}).fit(X, y)
