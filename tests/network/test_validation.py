"""Invalid arguments raise errors that name the cause."""

import numpy as np
import pytest
from factories import flatten_weights, make_xor_data
from scipy import sparse

from chainrule import Network

X, Y = make_xor_data()


def replace_value(array, index, value):
    array = array.astype(float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X[:, :3]}, "3 columns, but the network takes 4"),
        ({"X": X[:, 0]}, r"shape \(rows, 4\)"),
        ({"X": X[:0], "Y": Y[:0]}, "no rows"),
        ({"X": replace_value(X, (7, 2), np.nan)}, "NaN in row 7, column 2"),
        ({"X": replace_value(X, (7, 2), 1e300)}, "too large for float32 in row 7"),
        ({"X": sparse.csr_array(replace_value(X, (9, 1), np.inf))}, "infinity.*row 9, column 1"),
        ({"X": [[1, 2, "a", 4]] * 300}, "real numbers, but holds 'a' in row 0, column 2"),
        ({"X": [[1, 2, 3, 4], [1]]}, "X must be a rectangular array of real numbers"),
        (
            {"X": np.ma.masked_equal(replace_value(X, (7, 2), -999), -999)},
            "masked.*row 7, column 2",
        ),
        ({"Y": np.ma.masked_equal(replace_value(Y, 3, -1), -1)}, r"masked.*row 3\."),
        ({"sample_weight": Y * 1e-40}, "Rescale"),
        ({"sample_weight": Y * 1e38}, "Rescale"),
        ({"callbacks": print}, "list of functions"),
        ({"callbacks": [3]}, "list of functions"),
        ({"X": X * 1j}, "real numbers"),
        ({"Y": Y[:5]}, "300 rows, but Y has 5"),
        ({"Y": replace_value(Y, 3, 2)}, "Y is 2 in row 3.*0 to 1"),
        ({"Y": replace_value(Y, 3, 0.5)}, "Y is 0.5 in row 3"),
        ({"Y": replace_value(Y, 3, np.nan)}, "Y contains NaN in row 3"),
        ({"Y": np.ones((300, 2))}, "sum to 1"),
        ({"sample_weight": replace_value(Y, 4, -1)}, "-1 in row 4"),
        ({"sample_weight": Y * 0}, "zero"),
        ({"validation": (X[:, :2], Y)}, "In validation: X has 2 columns"),
        ({"epochs": 0}, "epochs"),
        ({"batch_size": 2.5}, "batch_size"),
        ({"learning_rate": -1}, "learning_rate"),
        ({"optimizer": "adan"}, "optimizer must be one of .*'adam', .*'lbfgs'"),
        ({"optimizer": "lbfgs", "clip_norm": 1}, "clip_norm"),
    ],
)
def test_invalid_fit_argument_raises_and_leaves_the_weights(arguments, message):
    network = Network([4, 16, 2], "tanh")
    initial_weights = flatten_weights(network)
    with pytest.raises(ValueError, match=message):
        network.fit(**{"X": X, "Y": Y} | arguments)
    np.testing.assert_array_equal(flatten_weights(network), initial_weights)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sizes": [4]}, "sizes"),
        ({"sizes": [4, 0, 2]}, r"sizes\[1\]"),
        ({"sizes": [10**6, 10**6]}, "limit"),
        ({"sizes": [4, 1]}, "softmax over one output"),
        ({"activation": "rleu"}, "activation must be one of"),
        ({"activation": ["relu"] * 2}, "2 values for 1 hidden"),
        ({"output_activation": "sigmoid"}, "includes the output activation"),
        ({"dropout": 1}, "dropout"),
        ({"dtype": "int32"}, "dtype"),
        ({"engine": "gpu"}, "engine"),
        ({"n_threads": 0}, "n_threads"),
    ],
)
def test_invalid_setting_raises(settings, message):
    with pytest.raises(ValueError, match=message):
        Network(**{"sizes": [4, 3, 2]} | settings)


@pytest.mark.parametrize("layer", [2, -3, 0.0, None])
def test_invalid_layer_index_raises(layer):
    with pytest.raises(ValueError, match="layer must be an integer from -2 to 1"):
        Network([4, 3, 2]).layer_output(X, layer)


def test_names_from_other_libraries_are_accepted():
    network = Network([4, 3, 2], "linear", "mse", dtype="f4")
    assert repr(network) == "<Network [4, 3, 2], Identity, SquaredError, float32>"
    assert Network([4, 2], loss="cross_entropy").loss == Network([4, 2]).loss
