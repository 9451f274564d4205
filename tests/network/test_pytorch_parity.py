"""Conversion to and from PyTorch, and agreement with its autograd in float64."""

import math

import numpy as np
import pytest
from factories import generate_targets

from chainrule import Network, activations, losses, optimizers
from chainrule.formulas.activations import ACTIVATIONS

torch = pytest.importorskip("torch")
nn = torch.nn
F = torch.nn.functional

X = np.random.default_rng(0).normal(size=(9, 5))
LABELS = np.arange(9) % 3
TOLERANCE = {"rtol": 0, "atol": 1e-10}


def assert_matches_autograd(network, trace, compute_cost):
    module = network.to_torch()
    inputs = torch.tensor(X, requires_grad=True)
    cost = compute_cost(module(inputs))
    cost.backward()
    gradients = [
        gradient.T
        for layer in trace.layers
        for gradient in (layer.dW, layer.db, layer.dscale, layer.dshift)
        if gradient is not None
    ]
    for gradient, parameter in zip(gradients, module.parameters(), strict=True):
        np.testing.assert_allclose(gradient, parameter.grad, **TOLERANCE)
    np.testing.assert_allclose(trace.dX, inputs.grad, **TOLERANCE)
    np.testing.assert_allclose(trace.cost, cost.item(), **TOLERANCE)


@pytest.mark.parametrize("normalization", [None, "layer", "rms"])
@pytest.mark.parametrize("activation", ["gelu", activations.Sine(3)])
def test_residual_and_normalized_layers(engine, normalization, activation):
    settings = {"residual": True, "normalization": normalization, "engine": engine}
    network = Network([5, 5, 19, 19, 3], activation, dtype="f8", **settings)
    network.fit(X, LABELS, epochs=2, learning_rate=0.05)
    trace = network.backprop(X, LABELS)
    assert_matches_autograd(network, trace, lambda z: F.cross_entropy(z, torch.tensor(LABELS)))


def compute_tweedie_cost(z, y, p=1.3):
    h = z.exp()
    terms = y ** (2 - p) / ((1 - p) * (2 - p)) - y * h ** (1 - p) / (1 - p) + h ** (2 - p) / (2 - p)
    return terms.sum(1).mean()


def compute_gaussian_cost(z, y):
    return -torch.distributions.Normal(z[:, :2], z[:, 2:].exp()).log_prob(y).sum(1).mean()


def compute_pinball_cost(z, y):
    quantiles = torch.tensor([0.1, 0.4, 0.5, 0.9], dtype=torch.float64)
    return torch.maximum(quantiles * (y - z), (quantiles - 1) * (y - z)).sum(1).mean()


@pytest.mark.parametrize(
    ("loss", "compute_cost"),
    [
        (losses.SoftmaxCrossEntropy(0.2), lambda z, y: F.cross_entropy(z, y, label_smoothing=0.2)),
        (losses.Gamma(), lambda z, y: ((z.exp() / y).log() + y / z.exp() - 1).sum(1).mean()),
        (losses.Tweedie(1.3), compute_tweedie_cost),
        (losses.Gaussian(2), compute_gaussian_cost),
        (losses.MultiQuantile([0.1, 0.4, 0.5, 0.9]), compute_pinball_cost),
    ],
)
def test_losses(engine, loss, compute_cost):
    network = Network([5, 6, 4], "tanh", loss, dtype="f8", engine=engine)
    Y = generate_targets(loss, np.random.default_rng(1), len(X), 4)
    trace = network.backprop(X, Y)
    assert_matches_autograd(network, trace, lambda z: compute_cost(z, torch.tensor(Y)))


def test_output_gradient_and_mask(engine):
    network = Network([5, 6, 3], "tanh", "mse", dtype="f8", engine=engine)
    Y = torch.tensor(X[:, :3])
    mask = F.one_hot(torch.tensor(LABELS))
    trace = network.backprop(X, output_gradient=Y)
    assert_matches_autograd(network, trace, lambda z: (z * Y).sum())
    trace = network.backprop(X, Y, mask)
    assert_matches_autograd(network, trace, lambda z: (0.5 * mask * (z - Y) ** 2).sum(1).mean())


def test_muon_follows_pytorch(engine):
    network = Network([5, 12, 7, 3], "tanh", dtype="f8", engine=engine)
    module = network.to_torch()
    initial_weights = [W.copy() for W in network.weights]
    matrices = [module[0].weight, module[2].weight]
    others = [module[0].bias, module[2].bias, *module[4].parameters()]
    references = [
        torch.optim.Muon(matrices, lr=0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(others, lr=0.01),
    ]
    for _ in range(3):
        network.train_batch(X, LABELS, optimizer=optimizers.Muon(0.01, weight_decay=0.1))
        module.zero_grad()
        F.cross_entropy(module(torch.tensor(X)), torch.tensor(LABELS)).backward()
        for reference in references:
            reference.step()
    for W, initial, linear in zip(network.weights, initial_weights, module[::2], strict=True):
        expected_change = linear.weight.detach().numpy().T - initial
        error = np.linalg.norm(W - initial - expected_change) / np.linalg.norm(expected_change)
        assert error < 0.1  # PyTorch orthogonalizes in bfloat16


def test_round_trip_keeps_every_setting():
    names = [*ACTIVATIONS, activations.LeakyReLU(0.3), activations.ELU(2)]
    network = Network(
        [5, *[6] * len(names), 3],
        names,
        dropout=0.1,
        input_dropout=0.2,
        residual=True,
        normalization=[[None, "layer", "rms"][index % 3] for index in range(len(names))],
    )
    network.fit(X, LABELS, epochs=1)
    module = network.to_torch()
    outputs = module(torch.tensor(X, dtype=torch.float32)).detach()
    np.testing.assert_allclose(outputs, network.layer_output(X), atol=1e-5)
    imported = Network.from_torch(module, "cross_entropy")
    assert imported.model.architecture == network.model.architecture
    np.testing.assert_array_equal(imported.predict(X), network.predict(X))


@pytest.mark.parametrize("last_module", [nn.Identity(), nn.Softmax(1), nn.Sigmoid(), nn.Tanh()])
def test_imported_network_predicts_like_the_module(last_module):
    relu = nn.ReLU()
    block = nn.Sequential(nn.Linear(7, 7, bias=False), nn.RMSNorm(7), relu, nn.Dropout(0.3))
    module = nn.Sequential(nn.Flatten(), nn.Linear(5, 7), relu, block, nn.Linear(7, 3), last_module)
    module = module.double().eval()
    expected = module(torch.tensor(X)).detach()
    np.testing.assert_allclose(Network.from_torch(module).predict(X), expected, **TOLERANCE)


@pytest.mark.parametrize("rectifier", [nn.ReLU(), nn.LeakyReLU(0.2)])
def test_dropout_may_precede_a_rectifier(rectifier):
    module = nn.Sequential(nn.Linear(5, 7), nn.Dropout(0.3), rectifier, nn.Linear(7, 3))
    module = module.double().eval()
    network = Network.from_torch(module)
    assert network.dropout == (0.3,)
    np.testing.assert_allclose(network.predict(X), module(torch.tensor(X)).detach(), **TOLERANCE)


def test_conversions_copy():
    module = nn.Sequential(nn.Linear(1, 1), nn.LayerNorm(1))
    network = Network.from_torch(module)
    exported = network.to_torch()
    for array in network.model.parameters:
        array[...] = math.nan
    assert all(tensor.isfinite().all() for tensor in [*module.parameters(), *exported.parameters()])


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ([nn.BatchNorm1d(3)], r"module\[1\], BatchNorm1d"),
        ([nn.GELU("tanh")], "approximate='tanh'"),
        ([nn.ReLU(), nn.LayerNorm(3)], "in this position"),
        ([nn.Dropout(), nn.Tanh()], "in this position"),
        ([nn.Tanh(), nn.Dropout(), nn.ReLU()], "in this position"),
        ([nn.Softmax(1), nn.Linear(3, 3)], "after a softmax"),
        ([nn.Softmax(0)], "Softmax"),
        ([nn.Linear(4, 2)], "W2"),
    ],
)
def test_unsupported_module_is_named(modules, message):
    with pytest.raises(ValueError, match=message):
        Network.from_torch(nn.Sequential(nn.Linear(2, 3), *modules))
