"""Export of `Network`, with built-in and custom formulas."""

import subprocess
import sys

import numpy as np
import pytest

import chainrule
from chainrule import Network, to_onnx


class CustomActivation(chainrule.Activation):
    def value(self, xp, z):
        is_inner = (z > -1) & ~(z >= 1) | (z == 5)
        piecewise = xp.where(is_inner, z**3, np.float32(0.5) * abs(z))
        return piecewise + (z <= 0) * xp.cos(z) - (z != 2) * 2 / (1 + z**2) + xp.exp(1.0)

    def slope(self, xp, z, a):
        return 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("activation", chainrule.activations.ACTIVATIONS)
def test_activation_matches_at_any_scale(export_and_run, assert_close, X, activation, dtype):
    network = Network(
        [4, 9, 7, 3], activation, "squared_error", dropout=0.3, dtype=dtype, engine="array"
    )
    for scale in 1e-6, 1, 10 if activation == "sine" else 1e4:
        assert_close(export_and_run(network, X * scale)["prediction"], network.predict(X * scale))


@pytest.mark.parametrize("loss", chainrule.losses.LOSSES)
def test_prediction_of_loss_matches(export_and_run, assert_close, X, loss):
    output_count = getattr(chainrule.losses.LOSSES[loss](), "output_count", 3)
    network = Network([4, 5, output_count], "tanh", loss, engine="array")
    assert_close(export_and_run(network, X)["prediction"], network.predict(X))


@pytest.mark.parametrize("normalization", [None, "layer", "rms"])
@pytest.mark.parametrize("residual", [False, True])
def test_skip_connections_and_normalization_match(
    export_and_run, run_onnx, assert_close, X, residual, normalization
):
    options = {"residual": residual, "normalization": normalization, "input_dropout": 0.2}
    network = Network([4, 4, 9, 9, 3], "gelu", engine="array", **options)
    network.fit(X, X[:, :3].argmax(axis=1), epochs=2, learning_rate=0.1)
    assert_close(export_and_run(network, X)["prediction"], network.predict(X))
    inputs = {"X": np.zeros((0, 4), np.float32)}
    assert run_onnx(to_onnx(network), inputs)["prediction"].shape == (0, 3)


def test_custom_activation_and_loss_export(export_and_run, assert_close, X):
    class UnitNormLoss(chainrule.losses.SquaredError):
        def predict(self, xp, z):
            return z / xp.sqrt(xp.row_sum(z * z)) + xp.row_sum(xp.row_max(z))

    network = Network([4, 6, 2], CustomActivation(), UnitNormLoss())
    assert_close(export_and_run(network, X)["prediction"], network.predict(X))


def test_numpy_call_in_formula_names_the_replacement():
    class NumpyActivation(CustomActivation):
        def value(self, xp, z):
            return np.exp(z)

    with pytest.raises(TypeError, match=r"Write xp\.exp"):
        to_onnx(Network([4, 3, 2], NumpyActivation(), engine="array"))


def test_nan_propagates_to_its_row_only(run_onnx, X):
    X[3, 1] = np.nan
    outputs = run_onnx(to_onnx(Network([4, 8, 3])), {"X": X.astype(np.float32)})
    assert np.isnan(outputs["prediction"]).any(axis=1).nonzero()[0].tolist() == [3]


def test_file_names_its_producer():
    onnx_model = to_onnx(Network([4, 3]))
    assert onnx_model.producer_name == "chainrule"
    assert onnx_model.producer_version == chainrule.__version__
    assert not onnx_model.metadata_props


def test_invalid_arguments_are_named():
    with pytest.raises(TypeError, match=r"not builtins\.str"):
        to_onnx("model.safetensors")
    with pytest.raises(ValueError, match="dtype must be float32 or float64"):
        to_onnx(Network([4, 3]), dtype="int8")
    with pytest.raises(ValueError, match="coverage"):
        to_onnx(Network([4, 3]), coverage=90)


def test_weights_beyond_the_file_limit_are_refused(monkeypatch):
    monkeypatch.setattr("chainrule.export.builder.MAX_WEIGHT_BYTES", 1000)
    with pytest.raises(ValueError, match="an ONNX file holds 2 GiB"):
        to_onnx(Network([40, 30]))


def test_missing_onnx_package_is_named():
    code = (
        "import sys, chainrule; sys.modules['onnx'] = None\n"
        "chainrule.to_onnx(chainrule.Network([2, 2]))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stderr.endswith("pip install onnx\n")
