"""Fixtures that run exported models in ONNX Runtime."""

import numpy as np
import pytest

from chainrule import onnx_inputs, to_onnx


@pytest.fixture(scope="session", autouse=True)
def run_onnx():
    """Return a function that validates an ONNX model, runs it, and returns its outputs by name."""
    onnx = pytest.importorskip("onnx")
    onnxruntime = pytest.importorskip("onnxruntime")

    def run(onnx_model, inputs):
        onnx.checker.check_model(onnx_model, full_check=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            onnx_model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))

    return run


@pytest.fixture(scope="session")
def export_and_run(run_onnx):
    """Return a function that exports a model with ``options`` and runs it on ``X``."""

    def run(model, X, **options):
        inputs = onnx_inputs(model, X, dtype=options.get("dtype"))
        return run_onnx(to_onnx(model, **options), inputs)

    return run


@pytest.fixture(scope="session")
def assert_close():
    """Return a function that compares two arrays relative to the largest expected value."""

    def compare(actual, expected):
        assert actual.shape == expected.shape
        assert np.abs(actual - expected).max() <= 1e-5 * np.abs(expected).max()

    return compare


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(120, 4))
