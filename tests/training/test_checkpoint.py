"""Resuming a run from its checkpoint."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone

from chainrule import MLPClassifier, Network, PlainNetwork, TabularClassifier
from chainrule.training import checkpoint
from chainrule.training.checkpointable import Checkpointable

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

TRAINING_SCRIPT = """
import sys, time, chainrule

def print_epoch(epoch):
    print(epoch.number, flush=True)
    time.sleep(0.2)

rows, path = sys.argv[1:]
chainrule.Network([6, 16, 4], dropout=0.2).fit(
    rows, "label", epochs=40, batch_size=2000, checkpoint=path, callbacks=[print_epoch]
)
"""


@pytest.fixture(autouse=True)
def write_in_every_epoch(monkeypatch):
    monkeypatch.setattr(checkpoint, "MIN_TRAINING_TO_WRITE_RATIO", -1)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def make_interrupt_callback(epoch_number):
    def interrupt(epoch):
        if epoch.number == epoch_number:
            raise KeyboardInterrupt

    return interrupt


def test_killed_process_resumes_bit_identically(parquet_directory, path):
    command = [sys.executable, "-c", TRAINING_SCRIPT, parquet_directory, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert [int(process.stdout.readline()) for _ in range(3)] == [1, 2, 3]
        process.kill()
    resumed = Network([6, 16, 4], dropout=0.2)
    expected = Network([6, 16, 4], dropout=0.2)
    epochs = []
    options = {"X": parquet_directory, "Y": "label", "epochs": 40, "batch_size": 2000}
    history = resumed.fit(checkpoint=path, callbacks=[epochs.append], **options)
    assert 1 < epochs[0].number < 40
    assert history == expected.fit(**options)
    assert np.array_equal(resumed.weights[0], expected.weights[0])
    assert np.array_equal(resumed.state.optimizer_state, expected.state.optimizer_state)


@pytest.mark.parametrize("reuses_network", [True, False])
def test_schedule_and_early_stopping_survive_an_interruption(sorted_rows, path, reuses_network):
    X, y = sorted_rows
    options = {"epochs": 30, "schedule": "cosine", "learning_rate": 0.1, "patience": 4}
    options |= {"X": X[::50], "Y": y[::50], "validation": (X[1::50], y[1::50])}
    uninterrupted = Network([6, 16, 4])
    expected = uninterrupted.fit(**options)
    assert expected.best_epoch < len(expected.cost) - 1 < 29
    network = Network([6, 16, 4])
    interrupt = make_interrupt_callback(len(expected.cost) - 1)
    with pytest.raises(KeyboardInterrupt):
        network.fit(checkpoint=path, callbacks=[interrupt], **options)
    for _ in range(2):  # the second call finds a finished run
        network = network if reuses_network else Network([6, 16, 4])
        assert network.fit(checkpoint=path, **options) == expected
        assert np.array_equal(network.weights[0], uninterrupted.weights[0])


def test_finished_run_without_a_schedule_can_be_extended(sorted_rows, path):
    Network([6, 4]).fit(*sorted_rows, epochs=2, checkpoint=path)
    history = Network([6, 4]).fit(*sorted_rows, epochs=5, checkpoint=path)
    assert history == Network([6, 4]).fit(*sorted_rows, epochs=5)


@pytest.mark.parametrize(
    "parameters",
    [
        {"early_stopping": True, "dropout": 0.1, "random_state": 3},
        {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 0.1},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_mlp_resumes_bit_identically(sorted_rows, parquet_directory, path, parameters, is_streamed):
    data = (parquet_directory, "label") if is_streamed else sorted_rows
    model = MLPClassifier((16,), max_iter=8, **parameters)
    expected = clone(model).set_params(random_state=model.random_state or 0).fit(*data)
    with pytest.raises(KeyboardInterrupt):
        clone(model).fit(*data, checkpoint=path, callbacks=[make_interrupt_callback(6)])
    epochs = []
    model.fit(*data, checkpoint=path, callbacks=[epochs.append])
    assert [epoch.number for epoch in epochs] == [6, 7, 8]
    assert np.array_equal(model.coefs_[0], expected.coefs_[0])
    for name in "loss_curve_", "validation_scores_", "t_", "n_iter_", "best_loss_":
        assert getattr(model, name) == getattr(expected, name)


def test_checkpointable_callback_is_saved(sorted_rows, path):
    class EpochCounter(Checkpointable):
        count = 0

        def __call__(self, epoch):
            self.count += 1

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

    Network([6, 4]).fit(*sorted_rows, epochs=2, checkpoint=path, callbacks=[EpochCounter()])
    counter = EpochCounter()
    Network([6, 4]).fit(*sorted_rows, epochs=3, checkpoint=path, callbacks=[counter])
    assert counter.count == 3
    with pytest.raises(ValueError, match="differs in its callback"):
        Network([6, 4]).fit(*sorted_rows, epochs=3, checkpoint=path)


def test_checkpoint_of_another_run_is_rejected_and_unchanged(sorted_rows, path):
    X, y = sorted_rows
    Network([6, 4]).fit(X, y, epochs=2, checkpoint=path)
    content = path.read_bytes()
    changed_X = X.copy()
    changed_X[-1, -1] += 1
    for network, changed_options, difference in [
        (Network([6, 5, 4]), {}, "network"),
        (Network([6, 4], seed=1), {}, "seed"),
        (Network([6, 4]), {"X": changed_X}, "data"),
        (Network([6, 4]), {"learning_rate": 0.1}, "optimizer"),
        (Network([6, 4]), {"patience": 2}, "stopping rule"),
        (Network([6, 4]), {"epochs": 1}, "number of epochs"),
    ]:
        with pytest.raises(ValueError, match=f"differs in its {difference}"):
            network.fit(**{"X": X, "Y": y, "epochs": 2} | changed_options, checkpoint=path)
    assert path.read_bytes() == content


def test_swapping_inputs_and_targets_changes_the_data(sorted_rows, path):
    X, _ = sorted_rows
    network = Network([6, 6], loss="squared_error")
    network.fit(X, -X, epochs=1, checkpoint=path)
    with pytest.raises(ValueError, match="differs in its data"):
        network.fit(-X, X, epochs=1, checkpoint=path)


@pytest.mark.parametrize("model_kind", ["network", "mlp", "tabular"])
def test_other_validation_rows_are_rejected(sorted_rows, path, model_kind):
    X, y = (array[::100] for array in sorted_rows)

    def fit_model(rows):
        validation = {"X_val": X[rows], "y_val": y[rows]}
        if model_kind == "network":
            Network([6, 4]).fit(X, y, epochs=1, validation=(X[rows], y[rows]), checkpoint=path)
        elif model_kind == "mlp":
            MLPClassifier((2,), max_iter=1).fit(X, y, checkpoint=path, **validation)
        else:
            TabularClassifier(effort="fast").fit(X, y, checkpoint=path.parent, **validation)

    fit_model(slice(0, None, 2))
    with pytest.raises(ValueError, match=r"differs in its .*validation rows"):
        fit_model(slice(1, None, 2))


@pytest.mark.parametrize("network", [None, PlainNetwork((2,), epochs=3)])
def test_checkpoint_under_another_time_limit_is_rejected(sorted_rows, tmp_path, network):
    X, y = (array[::100] for array in sorted_rows)
    model = TabularClassifier(effort="fast", network=network, time_limit=1e-9)
    model.fit(X, y, checkpoint=tmp_path)
    with pytest.raises(ValueError, match=r"differs in its .*stopping rule"):
        model.set_params(time_limit=None).fit(X, y, checkpoint=tmp_path)


def test_invalid_path_fails_before_training_and_overwrites_nothing(sorted_rows, path):
    network = Network([6, 4])
    epochs = []
    path.write_text("my notes")
    with pytest.raises(ValueError, match="not a checkpoint"):
        network.fit(*sorted_rows, checkpoint=path, callbacks=[epochs.append])
    with pytest.raises(OSError, match="Cannot write"):
        network.fit(*sorted_rows, checkpoint=path.parent / "a" / "b", callbacks=[epochs.append])
    with pytest.raises(ValueError, match="checkpoint cannot be used with"):
        network.fit(*sorted_rows, checkpoint=path, optimizer="lbfgs")
    assert path.read_text() == "my notes"
    assert epochs == []


@pytest.mark.parametrize(
    "corrupt",
    [
        pytest.param(lambda content: content[:-9] + bytes(9), id="tensor"),
        pytest.param(lambda content: content.replace(b'epoch\\": 2', b'epoch\\": 1'), id="counter"),
    ],
)
def test_corrupt_checkpoint_is_rejected(sorted_rows, path, corrupt):
    Network([6, 4]).fit(*sorted_rows, epochs=2, checkpoint=path)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(ValueError, match=r"run\.checkpoint is corrupt"):
        Network([6, 4]).fit(*sorted_rows, epochs=3, checkpoint=path)


def test_switching_early_stopping_changes_the_stopping_rule(sorted_rows, path):
    X, y = sorted_rows
    model = MLPClassifier((2,), max_iter=1).fit(X, y, X_val=X, y_val=y, checkpoint=path)
    with pytest.raises(ValueError, match="differs in its stopping rule"):
        model.set_params(early_stopping=True).fit(X, y, X_val=X, y_val=y, checkpoint=path)
