"""Each library's implementation of a workload, written as its users would write it for speed.

A ``prepare_*`` function takes a workload and returns ``(train, predict)``. ``train(epochs)``
reshuffles in each epoch; ``predict(X)`` takes and returns a NumPy array. Either is None if the
library does not support that task for the workload.
"""

import warnings
from functools import partial
from itertools import pairwise

import numpy as np
from workloads import LEARNING_RATE


def prepare_chainrule(workload, **settings):
    import chainrule

    X, Y = workload.generate_data()
    network = chainrule.Network(
        workload.sizes,
        workload.activation,
        workload.loss,
        dropout=workload.dropout,
        residual=workload.residual,
        normalization=workload.normalization,
        dtype=workload.dtype,
        **settings,
    )
    options = {
        "optimizer": workload.optimizer,
        "learning_rate": LEARNING_RATE,
        "batch_size": workload.batch_size,
    }
    return lambda epochs: network.fit(
        X, Y, epochs=epochs, progress=False, **options
    ), network.predict


def prepare_scikit_learn(workload):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    activations = {"relu": "relu", "tanh": "tanh", "sigmoid": "logistic", "identity": "identity"}
    solvers = {
        "adam": {},
        "nesterov": {"solver": "sgd"},
        "momentum": {"solver": "sgd", "nesterovs_momentum": False},
        "gradient_descent": {"solver": "sgd", "momentum": 0},
    }
    estimator_classes = {
        "softmax_cross_entropy": MLPClassifier,
        "sigmoid_cross_entropy": MLPClassifier,
        "squared_error": MLPRegressor,
        "poisson": partial(MLPRegressor, loss="poisson"),
    }
    if (
        workload.dropout
        or workload.residual
        or workload.normalization
        or not (
            workload.activation in activations
            and workload.optimizer in solvers
            and workload.loss in estimator_classes
        )
    ):
        return None, None
    warnings.simplefilter("ignore")
    X, Y = workload.generate_data()
    model = estimator_classes[workload.loss](
        hidden_layer_sizes=workload.sizes[1:-1],
        activation=activations[workload.activation],
        batch_size=workload.batch_size,
        alpha=0,
        n_iter_no_change=10**9,
        **solvers[workload.optimizer],
    )
    predict = getattr(model, "predict_proba", model.predict)
    return lambda epochs: model.set_params(max_iter=epochs).fit(X, Y), predict


def build_torch_model(workload, device):
    """Return the network, its loss, and the function from its outputs to predictions."""
    import torch
    from torch import nn
    from torch.nn import functional as F

    class Sine(nn.Module):
        def forward(self, z):
            return z.sin()

    class Residual(nn.Sequential):
        def forward(self, x):
            return x + super().forward(x)

    activation = {
        "identity": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU,
        "leaky_relu": nn.LeakyReLU, "elu": nn.ELU, "selu": nn.SELU, "gelu": nn.GELU,
        "silu": nn.SiLU, "softplus": nn.Softplus, "sine": Sine,
    }[workload.activation]  # fmt: skip
    tensor_options = {"device": device, "dtype": getattr(torch, workload.dtype)}
    layers = []
    for inputs, outputs in pairwise(workload.sizes[:-1]):
        block = [nn.Linear(inputs, outputs, **tensor_options)]
        if workload.normalization:
            normalization = {"layer": nn.LayerNorm, "rms": nn.RMSNorm}[workload.normalization]
            block.append(normalization(outputs, **tensor_options))
        block.append(activation())
        if workload.dropout:
            block.append(nn.Dropout(workload.dropout))
        layers += [Residual(*block)] if workload.residual and inputs == outputs else block
    layers.append(nn.Linear(*workload.sizes[-2:], **tensor_options))
    loss, link = {
        "softmax_cross_entropy": (F.cross_entropy, nn.Softmax(1)),
        "sigmoid_cross_entropy": (F.binary_cross_entropy_with_logits, nn.Sigmoid()),
        "squared_error": (F.mse_loss, nn.Identity()),
        "absolute_error": (F.l1_loss, nn.Identity()),
        "huber": (F.huber_loss, nn.Identity()),
        "quantile": (F.l1_loss, nn.Identity()),  # the median, up to a factor
        "poisson": (F.poisson_nll_loss, torch.exp),
    }[workload.loss]
    return nn.Sequential(*layers), loss, link


def prepare_pytorch(workload, compiled=False, device="cpu", bfloat16=False):
    import torch
    from torch import optim

    model, loss, link = build_torch_model(workload, device)
    X, Y = (torch.from_numpy(array).to(device) for array in workload.generate_data())
    optimizer = {
        "gradient_descent": partial(optim.SGD, fused=True),
        "momentum": partial(optim.SGD, momentum=0.9, fused=True),
        "nesterov": partial(optim.SGD, momentum=0.9, nesterov=True, fused=True),
        "rmsprop": partial(optim.RMSprop, foreach=True),
        "adam": partial(optim.Adam, fused=True),
        "adamw": partial(optim.AdamW, fused=True),
    }[workload.optimizer](model.parameters(), lr=LEARNING_RATE)

    def compute_loss(x, y):
        return loss(model(x), y)

    if bfloat16:
        compute_loss = torch.autocast(device, torch.bfloat16)(compute_loss)
    if compiled:
        torch.compiler.reset()
        compute_loss = torch.compile(compute_loss, dynamic=False)

    def train(epochs):
        model.train()
        for _ in range(epochs):
            for row_indices in torch.randperm(workload.row_count, device=device).view(
                -1, workload.batch_size
            ):
                optimizer.zero_grad()
                value = compute_loss(X.index_select(0, row_indices), Y.index_select(0, row_indices))
                value.backward()
                optimizer.step()
        return value.item()

    @torch.inference_mode()
    def predict(X):
        if model.training:
            model.eval()
        return link(model(torch.from_numpy(X).to(device))).cpu().numpy()

    return train, predict


def _initialize_weights(workload):
    rng = np.random.default_rng(0)
    layers = [
        [
            rng.normal(0, shape[0] ** -0.5, shape).astype(workload.dtype),
            np.zeros(shape[1], workload.dtype),
        ]
        for shape in pairwise(workload.sizes)
    ]
    for layer, width in zip(layers, workload.sizes[1:-1], strict=False):
        if workload.normalization:
            layer.append(np.ones(width, workload.dtype))
        if workload.normalization == "layer":
            layer.append(np.zeros(width, workload.dtype))
    return layers


def prepare_jax(workload, unroll=1, bfloat16=False):
    """Run each epoch as one jitted scan, on JAX's default device."""
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    custom_activations = {
        "identity": lambda z: z,
        "sine": jnp.sin,
        "gelu": partial(jax.nn.gelu, approximate=False),
    }
    activation = custom_activations.get(workload.activation) or getattr(jax.nn, workload.activation)
    loss, link = {
        "softmax_cross_entropy": (optax.softmax_cross_entropy_with_integer_labels, jax.nn.softmax),
        "sigmoid_cross_entropy": (optax.sigmoid_binary_cross_entropy, jax.nn.sigmoid),
        "squared_error": (optax.l2_loss, jnp.asarray),
        "absolute_error": (lambda z, y: abs(z - y), jnp.asarray),
        "huber": (optax.huber_loss, jnp.asarray),
        "quantile": (lambda z, y: abs(z - y) / 2, jnp.asarray),
        "poisson": (lambda z, y: jnp.exp(z) - y * z, jnp.exp),
    }[workload.loss]
    optimizer = {
        "gradient_descent": optax.sgd,
        "momentum": partial(optax.sgd, momentum=0.9),
        "nesterov": partial(optax.sgd, momentum=0.9, nesterov=True),
        "rmsprop": optax.rmsprop,
        "adam": optax.adam,
        "adamw": optax.adamw,
    }[workload.optimizer](LEARNING_RATE)

    def matmul(a, W):
        if not bfloat16:
            return a @ W
        return jnp.dot(a.astype("bfloat16"), W.astype("bfloat16"), preferred_element_type="float32")

    def normalize(z, scale=None, shift=None):
        if shift is not None:
            return jax.nn.standardize(z) * scale + shift
        if scale is not None:
            return z * jax.lax.rsqrt(jnp.square(z).mean(-1, keepdims=True) + 1e-5) * scale
        return z

    def forward(weights, a, key=None):
        for index, (W, b, *normalization_parameters) in enumerate(weights[:-1]):
            inputs = a
            a = activation(normalize(matmul(a, W) + b, *normalization_parameters))
            if workload.dropout and key is not None:
                keep_mask = jax.random.bernoulli(
                    jax.random.fold_in(key, index), 1 - workload.dropout, a.shape
                )
                a = jnp.where(keep_mask, a / (1 - workload.dropout), 0)
            if workload.residual and inputs.shape == a.shape:
                a = inputs + a
        return matmul(a, weights[-1][0]) + weights[-1][1]

    @partial(jax.jit, donate_argnums=0)
    def run_epoch(state, X, Y, order):
        def run_step(state, row_indices):
            weights, optimizer_state = state
            key = jax.random.key(row_indices[0], impl="rbg")
            cost, gradient = jax.value_and_grad(
                lambda w: loss(forward(w, X[row_indices], key), Y[row_indices]).mean()
            )(weights)
            updates, optimizer_state = optimizer.update(gradient, optimizer_state, weights)
            return (optax.apply_updates(weights, updates), optimizer_state), cost

        state, costs = jax.lax.scan(run_step, state, order, unroll=unroll)
        return state, costs.mean()

    X, Y = map(jnp.asarray, workload.generate_data())
    weights = jax.tree.map(jnp.asarray, _initialize_weights(workload))
    rng = np.random.default_rng(0)
    state = weights, optimizer.init(weights)

    def train(epochs):
        nonlocal state
        for _ in range(epochs):  # NumPy shuffles faster than JAX does
            order = (
                rng.permutation(workload.row_count)
                .astype(np.int32)
                .reshape(-1, workload.batch_size)
            )
            state, cost = run_epoch(state, X, Y, order)
        return float(cost)

    predict = jax.jit(lambda weights, X: link(forward(weights, X)))
    return train, lambda X: np.asarray(predict(state[0], X))


def prepare_onnx_runtime(workload):
    """Predict with a graph of the standard operators that the runtime fuses. It cannot train."""
    import os

    import onnxruntime
    from onnx import helper, numpy_helper
    from onnxruntime.capi.onnxruntime_pybind11_state import Fail, NotImplemented

    activation = {
        "leaky_relu": "LeakyRelu", "sine": "Sin", "silu": "Sigmoid",
    }.get(workload.activation, workload.activation.capitalize())  # fmt: skip
    links = {
        "softmax_cross_entropy": "Softmax",
        "sigmoid_cross_entropy": "Sigmoid",
        "poisson": "Exp",
    }
    nodes = []
    constants = []
    for index, (W, b) in enumerate(_initialize_weights(workload)):
        constants += [
            numpy_helper.from_array(W, f"W{index}"),
            numpy_helper.from_array(b, f"b{index}"),
        ]
        nodes.append(
            helper.make_node("Gemm", [f"a{index}", f"W{index}", f"b{index}"], [f"z{index}"])
        )
        if index == len(workload.sizes) - 2:
            nodes.append(
                helper.make_node(links.get(workload.loss, "Identity"), [f"z{index}"], ["h"])
            )
        elif workload.activation == "silu":
            nodes.append(helper.make_node(activation, [f"z{index}"], [f"s{index}"]))
            nodes.append(helper.make_node("Mul", [f"z{index}", f"s{index}"], [f"a{index + 1}"]))
        else:
            nodes.append(helper.make_node(activation, [f"z{index}"], [f"a{index + 1}"]))
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(workload.dtype))
    signatures = [
        [helper.make_tensor_value_info(name, element_type, [None, width])]
        for name, width in (("a0", workload.sizes[0]), ("h", workload.sizes[-1]))
    ]
    graph = helper.make_graph(nodes, workload.name, *signatures, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Fail, NotImplemented:  # it lacks some operators in float64
        return None, None
    return None, lambda X: session.run(None, {"a0": X})[0]


IMPLEMENTATIONS = {
    "chainrule": prepare_chainrule,
    "scikit-learn": prepare_scikit_learn,
    "PyTorch": prepare_pytorch,
    "PyTorch compiled": partial(prepare_pytorch, compiled=True),
    "JAX": prepare_jax,
    "ONNX Runtime": prepare_onnx_runtime,
    "chainrule mixed": partial(prepare_chainrule, precision="mixed"),
    "chainrule bfloat16": partial(prepare_chainrule, precision="bfloat16"),
    "PyTorch bfloat16": partial(prepare_pytorch, bfloat16=True),
    "JAX bfloat16": partial(prepare_jax, bfloat16=True),
}
