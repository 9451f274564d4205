import datetime
import json
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import chainrule
from chainrule import MLPClassifier, MLPRegressor, ModelFileError, Network, load, save
from chainrule.utils.checksum import compute_file_checksum

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal(size=(90, 5))
LABELS = X[:, :3].argmax(axis=1)
SMALL_MLP = {"hidden_layer_sizes": (7,), "max_iter": 2, "batch_size": 32, "random_state": 0}


@dataclass(frozen=True)
class AsymmetricLinear(chainrule.Activation):
    asymmetry: float = 0.1

    def value(self, xp, z):
        return z + self.asymmetry * xp.abs(z)

    def slope(self, xp, z, a):
        return xp.where(z < 0, 1 - self.asymmetry, 1 + self.asymmetry)


class ScaledError(chainrule.Loss):
    def __init__(self, factor):
        self.factor = factor

    def value(self, xp, z, y):
        return 0.5 * self.factor * (z - y) ** 2

    def gradient(self, xp, z, y):
        return self.factor * (z - y)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def saved_path(path):
    save(MLPClassifier(**SMALL_MLP).fit(X, LABELS), path, optimizer=True)
    return path


def edit_model_file(path, change):
    """Apply ``change(header, model, tensors)`` to a file, and update its checksum."""
    with safe_open(path, "numpy") as file:
        header = file.metadata()
    model = json.loads(header["model"])
    tensors = load_file(path)
    change(header, model, tensors)
    header["model"] = json.dumps(model)
    header["model_checksum"] = compute_file_checksum(header["model"], tensors)
    save_file(tensors, path, header)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_resumed_network_is_bit_identical(path, dtype):
    network = Network([5, 7, 3], "elu", l2=0.1, dropout=0.2, dtype=dtype, seed=4)
    network.fit(X, LABELS, epochs=2, batch_size=32)
    save(network, path, optimizer=True)
    loaded = load(path)
    assert repr(loaded) == repr(network)
    for trained_model in network, loaded:
        trained_model.fit(X, LABELS, epochs=2, batch_size=32)
    assert_array_equal(loaded.predict(X), network.predict(X), strict=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0.2, "class_weight": {0: 2.0}},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "n_iter_no_change": 2},
        {"random_state": np.random.RandomState(1), "n_iter_no_change": np.inf},
    ],
    ids=["dropout", "invscaling", "adaptive", "generator"],
)
def test_resumed_estimator_is_bit_identical(path, settings):
    model = MLPClassifier(**SMALL_MLP | settings).fit(X, LABELS)
    save(model, path, optimizer=True)
    loaded = load(path)
    for trained_model in [model, loaded] * 4:
        trained_model.partial_fit(X, LABELS)
    assert loaded.loss_curve_ == model.loss_curve_
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_optimizer_state_is_omitted_by_default(saved_path):
    size = saved_path.stat().st_size
    save(load(saved_path), saved_path)
    assert saved_path.stat().st_size < size
    assert load(saved_path).network_.state is None
    assert load(saved_path).partial_fit(X, LABELS).network_.state.step == 3


@pytest.mark.parametrize(
    "y",
    [
        LABELS.astype(np.int8),
        LABELS > 0,
        np.array(["é", "$", "long label"])[LABELS],
        np.array(["a", "b", "c"], object)[LABELS],
        np.c_[LABELS > 0, LABELS > 1],
    ],
    ids=["int8", "bool", "text", "object", "multilabel"],
)
def test_every_attribute_is_restored(path, y):
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = MLPClassifier(early_stopping=True, **SMALL_MLP).fit(frame, y)
    save(model, path)
    loaded = load(path)
    for name in vars(model).keys() - {"network_", *model.cache_attributes}:
        assert_equal(getattr(loaded, name), getattr(model, name), err_msg=name)
    assert_array_equal(loaded.predict(frame), model.predict(frame), strict=True)


def test_metadata_round_trips(path):
    metadata = {
        "text": "naïve",
        "$": [1, 2.5, None, True, float("-inf")],
        "keys": {(1, 2): {"a.b": np.arange(3), "a": {"b": np.eye(2)}}},
        "when": [datetime.date(2020, 1, 2), np.array(["2020-01-02", "NaT"], "M8[D]")],
    }
    save(Network([2, 2]), path, metadata=metadata)
    assert_equal(chainrule.load_metadata(path), metadata)
    save(Network([2, 2]), path)
    assert chainrule.load_metadata(path) == {}


def test_custom_formulas_are_restored_with_their_settings(path):
    activations = [AsymmetricLinear(0.3), AsymmetricLinear(0.6)]
    model = MLPRegressor(ScaledError(3.0), (7, 7), activations, max_iter=1).fit(X, X[:, 0])
    save(model, path)
    with pytest.raises(ModelFileError, match=r"your own ScaledError.*custom=\[ScaledError"):
        load(path, custom=[AsymmetricLinear])
    for custom in (
        [AsymmetricLinear, ScaledError(1.0)],
        {"AsymmetricLinear": AsymmetricLinear(), "ScaledError": ScaledError(1.0)},
    ):
        loaded = load(path, custom=custom)
        assert (loaded.activation, loaded.network_.loss.factor) == (activations, 3.0)
        assert_array_equal(loaded.predict(X), model.predict(X))


def test_failed_save_keeps_the_old_file(saved_path):
    original_bytes = saved_path.read_bytes()
    model = load(saved_path)
    with pytest.raises(TypeError, match=r"metadata\.f: .* function"):
        save(model, saved_path, metadata={"f": lambda: 0})
    with pytest.raises(TypeError, match="pickle"):
        save(make_pipeline(model), saved_path)
    with pytest.raises(NotFittedError):
        save(MLPRegressor(), saved_path)
    model.coefs_[1][2, 0] = np.nan
    with pytest.raises(ValueError, match="W2 contains NaN"):
        save(model, saved_path)
    assert saved_path.read_bytes() == original_bytes
    assert list(saved_path.parent.iterdir()) == [saved_path]


def test_truncated_and_foreign_files_are_refused(saved_path):
    file_bytes = saved_path.read_bytes()
    for content in b"", file_bytes[:5], file_bytes[:200], file_bytes[:-1], b"a,b\n1,2\n" * 9:
        saved_path.write_bytes(content)
        with pytest.raises(ModelFileError, match="truncated, or not a model"):
            load(saved_path)
    save_file({"w": np.zeros(2)}, saved_path)
    with pytest.raises(ModelFileError, match="not a chainrule model"):
        load(saved_path)
    with pytest.raises(FileNotFoundError, match="absent"):
        load(saved_path.with_name("absent"))


WEIGHTS_KEY = "model.network_.weights.0"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, model, tensors: header.update(format_version="99"), "newer chainrule"),
        (lambda header, model, tensors: tensors.pop(WEIGHTS_KEY), "weights.0' is missing"),
        (
            lambda header, model, tensors: tensors.update({"model.extra": np.zeros(1)}),
            "nothing refers to",
        ),
        (
            lambda header, model, tensors: tensors.update({WEIGHTS_KEY: np.zeros((5, 6))}),
            r"W1 must be .* \(5, 7\)",
        ),
        (
            lambda header, model, tensors: tensors.update({WEIGHTS_KEY: np.zeros((5, 7), int)}),
            "dtype",
        ),
        (
            lambda header, model, tensors: tensors.update({WEIGHTS_KEY: np.full((5, 7), np.nan)}),
            "W1 contains NaN",
        ),
        (
            lambda header, model, tensors: tensors.update({"model.classes_": np.arange(4)}),
            "classes do not match",
        ),
        (
            lambda header, model, tensors: tensors.update(
                {"model.network_.state.memory": np.zeros((2, 3))}
            ),
            "state",
        ),
        (
            lambda header, model, tensors: model["fields"].update(n_features_in_=4),
            "features do not match",
        ),
        (lambda header, model, tensors: model["fields"].update(predict=1), "no field 'predict'"),
        (lambda header, model, tensors: model["fields"].pop("t_"), "'t_' is missing"),
        (
            lambda header, model, tensors: model["fields"].update(loss_curve_=None),
            "loss_curve_ cannot be None",
        ),
        (
            lambda header, model, tensors: tensors.update(
                {"model.network_.biases.0": np.zeros(7, int)}
            ),
            "one dtype",
        ),
        (lambda header, model, tensors: model.update({"$": "pathlib:Path"}), "does not know"),
    ],
)
def test_inconsistent_file_is_refused(saved_path, change, message):
    edit_model_file(saved_path, change)
    with pytest.raises(ModelFileError, match=message):
        load(saved_path)


def test_loading_a_network_needs_no_scikit_learn(path):
    save(Network([2, 2]), path)
    script = (
        "import sys, chainrule; chainrule.load(sys.argv[1]); sys.exit('sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)


@pytest.mark.parametrize("name", ["MT19937", "PCG64", "PCG64DXSM", "SFC64", "Philox"])
def test_random_state_is_restored(path, name):
    random = np.random.RandomState(getattr(np.random, name)(1))
    random.normal()
    save(Network([2, 2]), path, metadata={"random": random})
    assert chainrule.load_metadata(path)["random"].bytes(99) == random.bytes(99)


def test_numpy_boolean_of_a_custom_formula_is_restored(path):
    class OptionalNegation(chainrule.Activation):
        def __init__(self, negate=False):
            self.negate = negate

        def value(self, xp, z):
            return -z if self.negate else z

        def slope(self, xp, z, a):
            return -1 if self.negate else 1

    save(Network([2, 3, 2], OptionalNegation(np.True_)), path)
    assert load(path, custom=OptionalNegation).activations[0].negate


def test_any_flipped_bit_is_refused(path):
    save(Network([2, 2], engine="array"), path, metadata={"weights": np.ones(2)})
    file_bytes = path.read_bytes()
    for index in range(len(file_bytes)):
        damaged_bytes = bytearray(file_bytes)
        damaged_bytes[index] ^= 1
        path.write_bytes(damaged_bytes)
        with pytest.raises(ModelFileError):
            (load(path), chainrule.load_metadata(path))
