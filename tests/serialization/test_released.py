"""Files that a released version stored open, and give the outputs that they gave then.

The files under released/ stand for those that users hold. Never regenerate them.
"""

import pickle
import pkgutil
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import chainrule
from chainrule.serialization.migrations import RELEASED_CLASS_PATHS

DIRECTORY = Path(__file__).parent / "released" / "33cc55e"
EXPECTED = np.load(DIRECTORY / "expected.npz")
TABLE = pd.read_csv(DIRECTORY / "table.csv").drop(columns=["price", "band"])
METHOD_NAMES = {
    "network": "predict",
    "mlp": "predict_proba",
    "regressor": "predict",
    "plain": "predict_proba",
}


def load_pickle(name):
    return pickle.loads((DIRECTORY / f"{name}.pickle").read_bytes())


def assert_released_outputs(model, name):
    X = EXPECTED["X"] if name in ("network", "mlp") else TABLE
    assert_allclose(getattr(model, METHOD_NAMES[name])(X), EXPECTED[name], rtol=1e-4, atol=1e-5)
    if name == "regressor":
        assert_allclose(model.predict_interval(X), EXPECTED["regressor_interval"], rtol=1e-4)


@pytest.mark.parametrize("name", METHOD_NAMES)
@pytest.mark.parametrize("file_format", ["safetensors", "pickle"])
def test_released_model_keeps_its_outputs_when_stored_again(name, file_format, tmp_path):
    if file_format == "pickle":
        model = load_pickle(name)
    else:
        model = chainrule.load(DIRECTORY / f"{name}.safetensors")
    assert_released_outputs(model, name)
    assert_released_outputs(pickle.loads(pickle.dumps(model)), name)
    chainrule.save(model, tmp_path / "model.safetensors")
    assert_released_outputs(chainrule.load(tmp_path / "model.safetensors"), name)


@pytest.mark.parametrize(
    "path", sorted((DIRECTORY / "with_outputs").iterdir()), ids=lambda path: path.stem
)
def test_released_file_gives_the_outputs_in_its_metadata(path):
    model = chainrule.load(path)
    metadata = chainrule.load_metadata(path)
    assert type(model) is getattr(chainrule, path.stem)
    rows = metadata["rows"]
    X = pl.DataFrame(rows) if isinstance(rows, dict) else rows
    for method_name, expected in metadata["outputs"].items():
        actual = getattr(model, method_name)(X)
        if expected.dtype.kind == "f":
            assert_allclose(actual, expected, atol=1e-4, strict=True)
        else:
            assert actual.tolist() == expected.tolist()


def test_released_pipeline_keeps_its_outputs():
    pipeline = joblib.load(DIRECTORY / "pipeline.joblib")
    assert_allclose(pipeline.predict(EXPECTED["X"]), EXPECTED["pipeline"], atol=1e-9)


def test_released_mlp_pickle_continues_training():
    model = load_pickle("mlp")
    step_count = model.network_.state.step
    initial_weights = model.coefs_[0].copy()
    model.partial_fit(EXPECTED["X"], model.predict(EXPECTED["X"]))
    assert model.network_.state.step > step_count
    assert not np.array_equal(model.coefs_[0], initial_weights)


def test_released_pickle_keeps_out_of_fold_predictions():
    assert len(load_pickle("regressor").oof_prediction_) == len(TABLE)


def test_released_pickles_of_other_objects_open():
    objects = load_pickle("objects")
    assert len(objects["history"].cost) == 2
    assert "cost" in repr(objects["history"])
    assert objects["cuda_network"].device == "cuda"
    network = objects["edited_network"]
    assert (network.note, network.engine, network.dtype) == ("kept", "array", np.float64)
    assert network.predict(EXPECTED["X"]).shape == (len(EXPECTED["X"]), 3)


def test_released_unfitted_estimators_get_the_defaults_of_new_parameters():
    expected_estimators = [
        chainrule.MLPClassifier(alpha=0.5),
        chainrule.MLPRegressor(alpha=0.5),
        chainrule.TabularClassifier(effort="fast"),
        chainrule.TabularRegressor(
            network=chainrule.PlainNetwork((3,), optimizer=chainrule.LBFGS(0.1))
        ),
    ]
    estimators = load_pickle("objects")["unfitted"]
    for estimator, expected in zip(estimators, expected_estimators, strict=True):
        assert estimator.get_params() == expected.get_params()


@pytest.mark.parametrize("module_name", RELEASED_CLASS_PATHS)
def test_every_released_class_path_resolves(module_name):
    for class_name, current_path in RELEASED_CLASS_PATHS[module_name].items():
        actual = pkgutil.resolve_name(f"{module_name}:{class_name}")
        assert actual is pkgutil.resolve_name(current_path)
