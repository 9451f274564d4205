"""Training on tensors through the public interface: inputs, callbacks, interrupts and storage."""

import gc
import itertools
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import chainrule
from chainrule.engines.job import Examples

X = np.random.default_rng(0).normal(size=(100, 4)).astype(np.float32)
y = (X[:, 0] > X[:, 1]).astype(int)


def train_network(options, inputs=X, labels=y, epochs=4, **fit_options):
    network = chainrule.Network([4, 8, 2], dropout=0.1, **options)
    network.fit(inputs, labels, epochs=epochs, batch_size=16, **fit_options)
    return network


def assert_bit_identical(actual, expected):
    np.testing.assert_equal(actual.weights + actual.biases, expected.weights + expected.biases)
    np.testing.assert_equal(vars(actual.state), vars(expected.state))


def interrupt_chunk(monkeypatch, chunk_index):
    """Raise KeyboardInterrupt once, when the chunk ``chunk_index`` is about to be staged."""
    from chainrule.engines.pytorch.workspace import Workspace

    stage_rows = Workspace.stage_rows
    call_indices = itertools.count()

    def stage_or_interrupt(*arguments):
        if next(call_indices) == chunk_index:
            raise KeyboardInterrupt
        stage_rows(*arguments)

    monkeypatch.setattr(Workspace, "stage_rows", stage_or_interrupt)


def test_tensors_are_accepted_and_returned_without_autograd(torch, backend):
    inputs = torch.tensor(X.T, dtype=torch.float64, device=backend["device"], requires_grad=True).T
    labels = torch.tensor(y, device=inputs.device)
    for options in backend, {}:
        network = train_network(options, inputs, labels, validation=(inputs, labels))
        assert_bit_identical(network, train_network(options))
        predictions = network.predict(inputs)
        assert predictions.device == inputs.device
        assert predictions.dtype == torch.float32
        assert not predictions.requires_grad
        assert not predictions.is_inference()
        np.testing.assert_array_equal(predictions.cpu(), network.predict(X))
        assert network.cost(inputs, labels) == network.cost(X, y)
        assert network.predict(inputs.bfloat16()).shape == (100, 2)


def test_autocast_has_no_effect(torch, backend):
    with torch.autocast(backend["device"], torch.bfloat16):
        network = train_network(backend)
    assert_bit_identical(network, train_network(backend))


def test_sparse_rows_train_like_dense_rows(backend):
    inputs = X * (X > 0.5)
    network = train_network(backend, sparse.csr_array(inputs))
    assert_bit_identical(network, train_network(backend, inputs))


def test_invalid_tensors_are_refused_with_the_cause(torch, backend):
    network = chainrule.Network([4, 2], **backend)
    inputs = torch.tensor(X, device=backend["device"])
    with pytest.raises(ValueError, match="3 columns"):
        network.predict(inputs[:, :3])
    with pytest.raises(ValueError, match="complex"):
        network.predict(inputs * 1j)
    inputs[7, 2] = torch.nan
    with pytest.raises(ValueError, match="NaN in row 7, column 2"):
        network.fit(inputs, y)


def test_shapes_and_indices_are_validated_before_kernels_run(backend):
    model = chainrule.Network([4, 2], **backend).model
    for row_indices in [100], [-1]:
        with pytest.raises(ValueError, match="row indices from 0 to 99"):
            model.predict([X], np.array(row_indices))
    model.predict([X])
    for invalid_inputs in X.astype(np.float64), X[:, :3].copy():
        with pytest.raises(ValueError, match="Expected"):
            model.predict([invalid_inputs])
    with pytest.raises(ValueError, match="Expected"):
        model.compute_loss(Examples([X], np.zeros(99, np.float32)))


def test_callbacks_see_each_epoch_and_do_not_change_the_result(backend):
    snapshots = []

    def record_weights(epoch):
        snapshots.append(epoch.model.parameters[0].copy())

    network = train_network(backend, callbacks=[record_weights])
    assert_bit_identical(network, train_network(backend))
    np.testing.assert_array_equal(snapshots[1], train_network(backend, epochs=2).weights[0])


def test_synchronization_interval_does_not_change_the_result(backend, monkeypatch):
    expected = train_network(backend)
    monkeypatch.setattr("chainrule.training.sources.in_memory.MAX_QUEUED_SECONDS", 0)
    assert_bit_identical(train_network(backend), expected)


def test_writes_to_the_weights_take_effect(backend):
    network = train_network(backend)
    network.predict(X)
    network.weights[1][:] = 0
    network.biases[1][:] = 0
    np.testing.assert_array_equal(network.predict(X), 0.5)


def test_divergence_restores_the_weights(backend):
    network = chainrule.Network([4, 8, 1], loss="squared_error", **backend)
    initial_weights = [W.copy() for W in network.weights]
    with pytest.raises(chainrule.DivergenceError, match="Lower learning_rate"):
        network.fit(X, y, epochs=9, batch_size=16, optimizer="gradient_descent", learning_rate=1e4)
    np.testing.assert_equal(network.weights, initial_weights)
    assert network.state.step == 0


@pytest.mark.parametrize("callbacks", [[], [lambda epoch: False]])
def test_training_continues_exactly_after_ctrl_c(backend, monkeypatch, callbacks):
    network = train_network(backend, epochs=1)
    interrupt_chunk(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        network.fit(X, y, epochs=9, batch_size=16, callbacks=callbacks)
    network.fit(X, y, epochs=4 - network.state.epoch, batch_size=16)
    assert_bit_identical(network, train_network(backend))


def test_checkpoint_resumes_an_interrupted_run_exactly(torch, backend, monkeypatch, tmp_path):
    from chainrule.engines.pytorch.workspace import Workspace

    inputs = torch.tensor(X, device=backend["device"])
    path = tmp_path / "checkpoint"
    expected = train_network(backend)
    with monkeypatch.context() as patch:
        interrupt_chunk(patch, 2)
        with pytest.raises(KeyboardInterrupt):
            train_network(backend, inputs, checkpoint=path)

    stage_rows = Workspace.stage_rows
    staged_chunks = []  # one for each epoch
    monkeypatch.setattr(Workspace, "stage_rows", lambda *a: staged_chunks.append(stage_rows(*a)))
    assert_bit_identical(train_network(backend, inputs, checkpoint=path), expected)
    assert 0 < len(staged_chunks) < 4


def test_pickle_keeps_the_device_and_model_file_does_not(backend, tmp_path):
    network = train_network(backend)
    unpickled = pickle.loads(pickle.dumps(network))
    assert unpickled.device == backend["device"]
    np.testing.assert_array_equal(unpickled.predict(X), network.predict(X))
    chainrule.save(network, tmp_path / "network")
    loaded = chainrule.load(tmp_path / "network")
    assert not loaded.model.uses_torch
    np.testing.assert_allclose(loaded.predict(X), network.predict(X), atol=1e-6)


def test_documentation_example_runs(backend):
    page = (Path(__file__).parents[3] / "docs" / "gpu.md").read_text("utf-8")
    code = "".join(re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL))
    variables = {}
    exec(code.replace('"cuda"', repr(backend["device"])), variables)
    assert (variables["probabilities"].argmax(1) == variables["y"]).float().mean() > 0.9


def test_threads_share_a_device(backend):
    expected = train_network(backend)
    with ThreadPoolExecutor(4) as pool:
        for network in pool.map(train_network, [backend] * 12):
            assert_bit_identical(network, expected)


@pytest.mark.usefixtures("require_gpu")
def test_releasing_a_network_leaves_the_graphs_of_others_valid(torch):
    options = {"engine": "torch", "device": "cuda"}  # every matmul runs in cuBLAS
    network = train_network(options, epochs=3)
    for _ in range(3):
        train_network(options)
        gc.collect()
        torch.cuda.empty_cache()
        network.fit(X, y, epochs=3, batch_size=16)
    assert_bit_identical(network, train_network(options, epochs=12))


def test_gradients_match_finite_differences(backend):
    assert chainrule.check_gradients(train_network(backend), X[:9], y[:9], entries=5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator_name", ["MLPClassifier", "MLPRegressor"])
def test_mlp_estimators_accept_a_device_and_tensors(torch, backend, estimator_name, tmp_path):
    inputs = torch.tensor(X, device=backend["device"])
    labels = torch.tensor(y, device=backend["device"])
    estimator_class = getattr(chainrule, estimator_name)
    options = {"max_iter": 5, "early_stopping": True, "random_state": 0}
    estimator = estimator_class(device=backend["device"], **options).fit(inputs, labels)
    reference = estimator_class(**options).fit(X, y)
    assert estimator.network_.device == backend["device"]
    np.testing.assert_allclose(estimator.loss_curve_, reference.loss_curve_, rtol=1e-4)
    np.testing.assert_allclose(estimator.predict(inputs), reference.predict(X), atol=1e-4)

    chainrule.save(estimator, tmp_path / "model")
    assert chainrule.load(tmp_path / "model").device == "cpu"
    assert estimator.set_params(device="cpu").predict(X).shape == (100,)
    assert not estimator.network_.model.uses_torch
