"""The eager and the fused engine give the results of the NumPy engine."""

import numpy as np
import pytest
from scipy import sparse

import chainrule
from chainrule.engines.dispatch import bind_device
from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.formulas.activations import ACTIVATIONS, SELU, Activation, Sine
from chainrule.formulas.losses import LOSSES, SoftmaxCrossEntropy
from chainrule.formulas.optimizers import OPTIMIZERS, AdamW
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import ApplyActivation, BlendedActivation, Dropout, Scale
from chainrule.training.config import TrainingConfig
from chainrule.training.loop import run_epochs
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Trainer

USES_EMULATOR = True
FUSED_MODULE = "chainrule.engines.pytorch.fused"


def assert_arrays_close(actual_arrays, expected_arrays):
    for actual, expected in zip(actual_arrays, expected_arrays, strict=True):
        assert actual.dtype == expected.dtype
        tolerance = 2e-5 if actual.dtype == np.float32 else 1e-10  # TF32 would be off by 1e-3
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


def make_data(row_count, sizes, loss="softmax_cross_entropy"):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, sizes[0]))
    if loss == "softmax_cross_entropy":
        return X, rng.integers(sizes[-1], size=row_count)
    return X, rng.random((row_count, sizes[-1]))


def assert_training_agrees(backend, sizes, data, network_options=None, epochs=3, **fit_options):
    """Train on ``backend`` and on the NumPy engine, compare, and return both networks."""
    network = chainrule.Network(sizes, **(network_options or {}), **backend)
    reference = chainrule.Network(sizes, **(network_options or {}), engine="array")
    costs = network.fit(*data, epochs=epochs, **fit_options).cost
    expected_costs = reference.fit(*data, epochs=epochs, **fit_options).cost
    assert_arrays_close([np.array(costs, network.dtype)], [np.array(expected_costs, network.dtype)])
    assert_arrays_close(network.model.parameters, reference.model.parameters)
    assert network.state is None or network.state.step == reference.state.step
    return network, reference


@pytest.mark.parametrize("loss", LOSSES)
def test_loss_agrees_with_sample_weights(backend, loss):
    output_count = getattr(LOSSES[loss](), "output_count", 3)
    target_count = getattr(LOSSES[loss](), "target_count", output_count)
    sizes = (5, 6, output_count)
    options = {"loss": loss, "l2": 0.3, "dtype": "float64", "activation": "tanh"}
    data = (*make_data(23, (5, target_count), loss), np.linspace(0, 2, 23))
    assert_training_agrees(backend, sizes, data, options, batch_size=10)


@pytest.mark.parametrize("optimizer", [*OPTIMIZERS, "lbfgs"])
def test_optimizer_agrees(backend, optimizer):
    sizes = (5, 6, 3)
    options = {"l2": 0.3, "dtype": "float64", "activation": "tanh"}
    data = make_data(23, sizes)
    assert_training_agrees(backend, sizes, data, options, batch_size=10, optimizer=optimizer)


@pytest.mark.parametrize("normalization", [None, "layer", "rms"])
def test_skip_connections_normalization_and_input_dropout_agree(backend, normalization):
    sizes = (6, 6, 40, 40, 3)
    options = {"residual": True, "normalization": normalization, "dtype": "float64"}
    options |= {"dropout": 0.2, "input_dropout": 0.1}
    assert_training_agrees(backend, sizes, make_data(17, sizes), options, batch_size=7)


def test_skip_connection_around_sparse_inputs_agrees(backend):
    X, y = make_data(17, (6, 3))
    data = (sparse.csr_array(X * (X > 0.5)), y)
    assert_training_agrees(backend, (6, 6, 3), data, {"residual": True}, epochs=4, batch_size=7)


def test_row_sum_of_a_column_counts_every_output(backend):
    class BroadcastLoss(chainrule.Loss):
        def value(self, xp, z, y):
            return xp.row_sum(xp.row_max(z)) + xp.row_sum(1)

        def gradient(self, xp, z, y):
            return (z - y) / xp.row_sum(2)

    data = make_data(9, (4, 3), "squared_error")
    assert_training_agrees(backend, (4, 3), data, {"loss": BroadcastLoss(), "dtype": "float64"})


def test_every_activation_agrees(backend):
    sizes = (4, *[7] * len(ACTIVATIONS), 2)
    options = {"activation": list(ACTIVATIONS), "dtype": "float64"}
    assert_training_agrees(backend, sizes, make_data(9, sizes), options)


@pytest.mark.parametrize("sizes", [(8, 32, 32, 3), (1, 67, 300, 1, 5, 37), (260, 12, 9, 4)])
def test_float32_agrees_with_dropout_and_a_short_last_batch(backend, sizes):
    fit_options = {"batch_size": 7, "optimizer": "momentum", "schedule": "cosine"}
    assert_training_agrees(backend, sizes, make_data(17, sizes), {"dropout": 0.3}, **fit_options)


@pytest.mark.parametrize("clip_norm", [None, 0.1])
def test_batches_of_several_blocks_and_chunks_agree(backend, monkeypatch, clip_norm):
    monkeypatch.setattr("chainrule.backprop.block_size.MAX_DEVICE_BLOCK_ROWS", 32)
    monkeypatch.setattr("chainrule.engines.pytorch.workspace.MAX_STAGED_BLOCKS", 4)
    sizes = (3, 4, 2)
    X, y = make_data(333, sizes)
    options = {"dropout": 0.5, "dtype": "float64"}
    network, reference = assert_training_agrees(
        backend, sizes, (X, y), options, batch_size=70, clip_norm=clip_norm
    )
    assert_arrays_close([network.predict(X)], [reference.predict(X)])


def test_library_matmuls_and_split_kernels_agree(backend, monkeypatch):
    monkeypatch.setattr(f"{FUSED_MODULE}.MAX_FUSED_WEIGHTS", 50)
    monkeypatch.setattr(f"{FUSED_MODULE}.MAX_KERNEL_POINTERS", 6)
    sizes = (20, 8, 4, 30, 3)
    assert_training_agrees(backend, sizes, make_data(20, sizes), batch_size=8, optimizer="nesterov")


@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [
        ((784, 128, 10), 128),
        ((54, 256, 256, 7), 256),
        ((400, 25, 10), 200),
        ((9, 2999, 1001), 3000),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_large_layers_agree(backend, sizes, batch_size, dtype):
    if backend["device"] == "cpu":
        pytest.skip("too slow without a GPU")
    options = {"activation": "tanh", "dropout": 0.1, "dtype": dtype}
    data = make_data(3 * batch_size - 5, sizes)
    assert_training_agrees(
        backend, sizes, data, options, batch_size=batch_size, optimizer="momentum"
    )


def test_trace_agrees(backend):
    X, y = make_data(6, (5, 3))

    def list_signals(**options):
        trace = chainrule.Network(
            (5, 4, 4, 3), l2=1, residual=True, normalization="rms", **options
        ).backprop(X, y)
        names = ("Z", "A", "dA", "delta", "dW", "db")
        return [trace.dX, *(getattr(layer, name) for layer in trace.layers for name in names)]

    assert_arrays_close(list_signals(**backend), list_signals(engine="array"))


def test_branches_groups_sparse_rows_and_averaging_agree(backend):
    branches = (
        (Layer(3, 12, (ApplyActivation(Sine()),), group_count=3), Layer(12, 6, group_count=3)),
        (Layer(2, 2, (Scale(),), has_weights=False, has_bias=False),),
        (Layer(40, 4),),
    )
    trunk = (Layer(12, 8, (BlendedActivation(SELU()), Dropout(0.2))), Layer(8, 3))
    architecture = Architecture(trunk, SoftmaxCrossEntropy(), branches)
    rng = np.random.default_rng(0)
    sparse_input = sparse.random(21, 40, density=0.05, format="csr", random_state=0)
    inputs = [rng.normal(size=(21, 3)), rng.normal(size=(21, 2)), sparse_input]
    examples = Examples(inputs, rng.integers(3, size=21).astype(float))
    initial_parameters = [rng.normal(size=spec.shape) for spec in architecture.parameter_specs]

    def train_and_predict(engine):
        model = Model(architecture, [array.copy() for array in initial_parameters], engine)
        trainer = Trainer(model, TrainingConfig(AdamW(0.01), 8, ema_decay=0.9))
        run_epochs(trainer, InMemorySource(examples, seed=1), 3)
        return [*trainer.get_evaluation_model().parameters, model.predict(inputs)]

    assert_arrays_close(train_and_predict(bind_device(**backend)), train_and_predict("array"))


class BumpActivation(Activation):
    """Uses every operator, with conditions and constants on either side."""

    def value(self, xp, z):
        is_inside = ~(abs(z) >= np.float64(1)) & ((z != 0) | (z == 0))
        tail = xp.minimum(z, float("inf")) * (z <= -1)
        return is_inside * (1 - z**2) ** 2 + tail + (2 + z * z) ** -3 * xp.exp(-9.0)

    def slope(self, xp, z, a):
        return xp.where(abs(z) < 1, -4 * z * (1 - z * z), z <= -1)


def test_custom_activation_agrees(backend):
    options = {"activation": BumpActivation(), "dtype": "float64"}
    assert_training_agrees(backend, (3, 9, 2), make_data(12, (3, 2)), options)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda xp, z: z if z > 0 else 0, r"Write xp\.where"),
        (lambda xp, z: xp.row_sum(z), "Only a loss may use"),
    ],
)
def test_formula_that_cannot_compile_is_explained(backend, request, formula, message):
    class InvalidActivation(BumpActivation):
        value = staticmethod(formula)

    if "native" not in request.node.callspec.id:
        pytest.skip("the eager engine does not compile formulas")
    with pytest.raises(TypeError, match=message):
        chainrule.Network((3, 9, 2), InvalidActivation(), **backend).predict(np.ones((1, 3)))
