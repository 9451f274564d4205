"""Networks that are built from existing layers: slices, and imports from PyTorch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from chainrule.formulas.activations import Identity, Sigmoid
from chainrule.formulas.losses import Loss, SigmoidCrossEntropy, SoftmaxCrossEntropy, resolve_loss
from chainrule.layers.description import LayerDescription
from chainrule.network.base import PARAMETER_ATTRIBUTES, BaseNetwork


def _assemble_network[NetworkType: BaseNetwork](
    cls: type[NetworkType], layers: Sequence[LayerDescription], loss: str | Loss, **settings: Any
) -> NetworkType:
    """Return a network with copies of the parameters of ``layers``."""
    weights = [layer.parameters["W"] for layer in layers]
    structure: dict[str, Any] = {
        "sizes": [len(weights[0]), *(W.shape[1] for W in weights)],
        "activation": [layer.activation for layer in layers[:-1]],
        "output_activation": layers[-1].activation,
        "dropout": [layer.dropout for layer in layers[:-1]],
        "normalization": [layer.normalization for layer in layers],
        "residual": [layer.has_skip_connection for layer in layers],
        "dtype": weights[0].dtype,
        "start": (weights, [layer.parameters["b"] for layer in layers]),
    }
    network = cls(loss=loss, **structure | settings)
    for index, layer in enumerate(layers):
        for name in layer.parameters.keys() - {"W", "b"}:
            arrays = getattr(network, PARAMETER_ATTRIBUTES[name])
            arrays[index] = np.array(layer.parameters[name], network.dtype)
    network.get_writable_model()  # validates the shapes of those arrays
    return network


def slice_network[NetworkType: BaseNetwork](
    network: NetworkType, start: int | None, stop: int | None, loss: str | Loss
) -> NetworkType:
    """Implement `Network.slice_layers`."""
    layer_count = len(network.sizes) - 1
    for name, bound in ("start", start), ("stop", stop):
        if bound is not None and not (
            isinstance(bound, int | np.integer) and abs(bound) <= layer_count
        ):
            raise ValueError(
                f"{name} must be an integer from {-layer_count} to {layer_count}, not {bound!r}."
            )
    indices = range(layer_count)[start:stop]
    if not indices:
        raise ValueError(f"start={start} and stop={stop} select none of the {layer_count} layers.")
    layer_parameters = network.model.layer_parameters
    dropout_rates = (*network.dropout, 0.0)
    layers = [
        LayerDescription(
            layer_parameters[index],
            network.normalization[index],
            network.activations[index],
            dropout_rates[index],
            network.residual[index],
        )
        for index in indices
    ]
    names = "l2", "precision", "seed", "engine", "device", "n_threads"
    settings = {name: getattr(network, name) for name in names}
    if indices.start == 0:
        settings["input_dropout"] = network.input_dropout
    return _assemble_network(type(network), layers, loss, **settings)


def import_sequential[NetworkType: BaseNetwork](
    cls: type[NetworkType], sequential: object, loss: str | Loss | None, settings: Mapping[str, Any]
) -> NetworkType:
    """Implement `Network.from_torch`."""
    from chainrule.engines.pytorch.conversion import SequentialImporter  # PyTorch is optional

    importer = SequentialImporter(sequential)
    output_layer = importer.layers[-1]
    ends_with_sigmoid = (
        output_layer.activation == Sigmoid() and not output_layer.has_skip_connection
    )
    if loss is None and importer.ends_with_softmax:
        loss = "softmax_cross_entropy"
    elif loss is None:
        loss = "sigmoid_cross_entropy" if ends_with_sigmoid else "squared_error"
    loss = resolve_loss(loss)
    if importer.ends_with_softmax and not isinstance(loss, SoftmaxCrossEntropy):
        raise ValueError("A model that ends with a softmax needs loss='softmax_cross_entropy'.")
    if ends_with_sigmoid and isinstance(loss, SigmoidCrossEntropy):
        output_layer.activation = Identity()  # the loss includes it
    settings = {"input_dropout": importer.input_dropout, **settings}
    return _assemble_network(cls, importer.layers, loss, **settings)
