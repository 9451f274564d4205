"""Training on a re-iterable of batches."""

import numpy as np
import pytest

from chainrule import Network

X = np.random.default_rng(0).normal(size=(100, 3))
LABELS = X.argmax(axis=1)
WEIGHTS = np.r_[np.zeros(32), np.linspace(1, 2, 68)]


class Batches:
    """An iterable without a length, which counts its complete passes."""

    def __init__(self, *arrays):
        self.arrays = arrays
        self.pass_count = 0

    def __iter__(self):
        for start in range(0, len(X), 32):
            yield tuple(array[start : start + 32] for array in self.arrays)
        self.pass_count += 1


def create_network(l2=0.0):
    return Network([3, 8, 3], l2=l2, dtype="float64")


@pytest.mark.parametrize("arrays", [(X, LABELS), (X, LABELS, WEIGHTS)], ids=["plain", "weighted"])
@pytest.mark.parametrize("l2", [0, 2])
@pytest.mark.parametrize(
    "options", [{}, {"schedule": "cosine", "clip_norm": 0.1}, {"optimizer": "lbfgs"}], ids=str
)
def test_batches_train_like_unshuffled_arrays(arrays, l2, options):
    network = create_network(l2)
    history = network.fit(Batches(*arrays), epochs=3, **options)
    expected = create_network(l2)
    expected_history = expected.fit(*arrays, epochs=3, batch_size=32, shuffle=False, **options)
    assert history.cost == pytest.approx(expected_history.cost, abs=1e-12)
    np.testing.assert_allclose(network.weights[0], expected.weights[0], rtol=0, atol=1e-12)


def test_rows_are_not_counted_unless_needed():
    batches = Batches(X, LABELS)
    create_network().fit(batches, epochs=3)
    assert batches.pass_count == 3


def test_data_loader_is_accepted():
    torch = pytest.importorskip("torch")
    dataset = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(LABELS))
    history = create_network().fit(torch.utils.data.DataLoader(dataset, 32), epochs=2)
    assert history == create_network().fit(Batches(X, LABELS), epochs=2)


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        (iter([(X, LABELS)]), {}, "exhausted after one pass"),
        ([], {}, "yielded no batches"),
        ([X], {}, "item 0 is of type ndarray"),
        ([(X, LABELS), (X, LABELS + 1)], {}, "In batch 1: Y is 3 in row"),
        ([(X, LABELS)], {"checkpoint": "unused"}, "checkpoint cannot be used"),
        ([(X, LABELS)], {"metrics": "accuracy"}, "metrics needs validation"),
    ],
)
def test_invalid_batches_are_named(batches, options, message):
    with pytest.raises(ValueError, match=message):
        create_network().fit(batches, **options)
