import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from chainrule import MLPRegressor, Network
from chainrule.serialization.migrations import FORMAT_VERSION, MIGRATIONS
from chainrule.serialization.registry import STORED_CLASSES, get_stored_name
from chainrule.utils.versioned_pickle import VersionedPickle

X = np.random.default_rng(0).normal(size=(40, 3))
LABELS = X.argmax(axis=1)


class NamedNetwork(Network):
    def __init__(self, name):
        super().__init__([3, 5, 3], dropout=0.1)
        self.name = name


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("copy_model", [copy_by_pickle, copy.deepcopy])
def test_network_subclass_keeps_its_attributes_and_resumes_identically(copy_model):
    network = NamedNetwork("example")
    network.fit(X, LABELS, epochs=2)
    restored = copy_model(network)
    assert (type(restored), restored.name) == (NamedNetwork, "example")
    network.fit(X, LABELS, epochs=2)
    restored.fit(X, LABELS, epochs=2)
    assert_array_equal(restored.predict(X), network.predict(X))


def test_unpickled_coefs_remain_the_weights_of_the_network():
    model = copy_by_pickle(MLPRegressor(hidden_layer_sizes=(4,)).partial_fit(X, X[:, 0]))
    model.coefs_[1] = np.zeros((4, 1))
    assert_array_equal(model.predict(X), np.full(len(X), model.intercepts_[1][0]))


def test_pickle_from_a_newer_version_is_refused():
    state = Network([2, 2]).__getstate__() | {"format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="newer chainrule"):
        Network.__new__(Network).__setstate__(state)


def test_pickle_of_an_older_version_is_migrated(monkeypatch):
    state = Network([2, 2], l2=1.0).__getstate__()
    monkeypatch.setattr("chainrule.serialization.migrations.FORMAT_VERSION", FORMAT_VERSION + 1)
    migration = {"Network": lambda fields: fields | {"l2": 2 * fields["l2"]}}
    monkeypatch.setitem(MIGRATIONS, FORMAT_VERSION, migration)
    network = Network.__new__(Network)
    network.__setstate__(state)
    assert network.l2 == 2.0


@pytest.mark.parametrize("stored_name", STORED_CLASSES)
def test_registry_path_is_where_the_class_is_defined(stored_name):
    assert get_stored_name(STORED_CLASSES[stored_name].import_class()) == stored_name


@pytest.mark.parametrize("stored_name", [name for name in STORED_CLASSES if "." not in name])
def test_stored_class_pickles_with_a_version(stored_name):
    # Names with a dot are formulas, whose fields are public API. A tuple has no field names.
    assert issubclass(STORED_CLASSES[stored_name].import_class(), VersionedPickle | tuple)
