"""Conversion between a ``torch.nn.Sequential`` and the layers of a network. Weights are copied."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from chainrule.engines.job import to_host_array
from chainrule.engines.model import Model
from chainrule.formulas import activations
from chainrule.formulas.activations import Activation
from chainrule.formulas.normalizations import LayerNormalization, RMSNormalization
from chainrule.layers.architecture import Layer
from chainrule.layers.description import LayerDescription
from chainrule.layers.operations import ApplyActivation, Dropout
from chainrule.utils.array_types import FloatArray

# For each activation: the module class, and the module's attribute for each dataclass field.
_ACTIVATION_MODULES: dict[type[Activation], tuple[type, dict[str, str]]] = {
    activations.Sigmoid: (nn.Sigmoid, {}),
    activations.Tanh: (nn.Tanh, {}),
    activations.ReLU: (nn.ReLU, {}),
    activations.LeakyReLU: (nn.LeakyReLU, {"leak": "negative_slope"}),
    activations.ELU: (nn.ELU, {"alpha": "alpha"}),
    activations.SELU: (nn.SELU, {}),
    activations.GELU: (nn.GELU, {}),
    activations.SiLU: (nn.SiLU, {}),
    activations.Softplus: (nn.Softplus, {}),
}
_REQUIRED_MODULE_ATTRIBUTES = {"approximate": "none", "beta": 1}  # of GELU and Softplus

# The position of each optional part of a layer, after its nn.Linear.
_NORMALIZATION, _ACTIVATION, _DROPOUT, _END = range(1, 5)


class Residual(nn.Sequential):  # type: ignore[misc]
    """A sequence of modules with a skip connection around it."""

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _AutogradNamespace:
    """The elementwise functions of ``xp``, on tensors with the dtype and device of ``template``."""

    def __init__(self, template: Tensor) -> None:
        self._template = template

    def to_float(self, x: object) -> Tensor:
        return torch.as_tensor(x, dtype=self._template.dtype, device=self._template.device)

    def where(self, condition: object, if_true: object, if_false: object) -> Tensor:
        return torch.where(self.to_float(condition) != 0, *map(self.to_float, (if_true, if_false)))

    def __getattr__(self, name: str) -> Callable[..., Tensor]:
        return lambda *operands: getattr(torch, name)(*map(self.to_float, operands))


class FormulaActivation(nn.Module):  # type: ignore[misc]
    """An `Activation` that PyTorch has no module for, such as `Sine` or a user's own."""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        xp: Any = _AutogradNamespace(x)
        return self.activation.value(xp, x)

    def extra_repr(self) -> str:
        return repr(self.activation)


def _export_activation(activation: Activation) -> nn.Module:
    if type(activation) not in _ACTIVATION_MODULES:
        return FormulaActivation(activation)
    module_class, attributes = _ACTIVATION_MODULES[type(activation)]
    return module_class(**{attributes[name]: getattr(activation, name) for name in attributes})


def _export_layer(layer: Layer, parameters: dict[str, FloatArray]) -> list[nn.Module]:
    tensors = {
        name: nn.Parameter(torch.tensor(array.T.copy())) for name, array in parameters.items()
    }
    # The meta device skips the random initialization, which would advance PyTorch's generator.
    linear = nn.Linear(layer.input_count, layer.output_count, device="meta")
    linear.weight = tensors["W"]
    linear.bias = tensors["b"]
    modules = [linear]
    if layer.normalization:
        module_class = nn.LayerNorm if layer.normalization.is_centered else nn.RMSNorm
        modules.append(module_class(layer.output_count, eps=layer.normalization.epsilon))
        modules[-1].weight = tensors["scale"]
        if "shift" in tensors:
            modules[-1].bias = tensors["shift"]
    for operation in layer.operations:
        if isinstance(operation, ApplyActivation):
            modules.append(_export_activation(operation.activation))
        elif isinstance(operation, Dropout):
            modules.append(nn.Dropout(operation.rate))
    return [Residual(*modules)] if layer.has_skip_connection else modules


def export_sequential(model: Model) -> nn.Sequential:
    """Return a module, in evaluation mode, that computes the last A of a `Network`'s model."""
    architecture = model.architecture
    modules = [nn.Dropout(architecture.input_dropout)] if architecture.input_dropout else []
    for layer, parameters in zip(architecture.layers, model.layer_parameters, strict=True):
        modules += _export_layer(layer, parameters)
    return nn.Sequential(*modules).eval()


class SequentialImporter:
    """The settings and parameters of the network that is equivalent to ``sequential``.

    Attributes
    ----------
    layers : list of LayerDescription
    input_dropout : float
    ends_with_softmax : bool
    """

    def __init__(self, sequential: nn.Sequential) -> None:
        if type(sequential) not in (nn.Sequential, nn.Linear):
            raise TypeError(
                f"from_torch takes a torch.nn.Sequential, not a {type(sequential).__name__}. "
                "List the model's modules in one, in the order that its forward method calls them."
            )
        self.layers: list[LayerDescription] = []
        self.input_dropout = 0.0
        self.ends_with_softmax = False
        self._position = _END  # of the last part that the current layer received
        for name, module in _iterate_modules(sequential, "module"):
            self._import_module(name, module)
        if not self.layers:
            raise ValueError("from_torch needs at least one nn.Linear.")
        if self.layers[-1].dropout:
            raise ValueError("from_torch cannot import an nn.Dropout after the last nn.Linear.")

    def _import_module(self, name: str, module: nn.Module) -> None:
        module_class = type(module)
        is_softmax = module_class in (nn.Softmax, nn.LogSoftmax) and module.dim in (None, 1, -1)
        if module_class is nn.Identity or (module_class is nn.Flatten and not self.layers):
            return
        if self.ends_with_softmax:
            raise ValueError(f"from_torch cannot import {name}, {module}, after a softmax.")
        if module_class is nn.Linear:
            self._import_linear(module)
        elif module_class is Residual:
            self._import_residual(name, module)
        elif module_class is nn.Dropout and not self.layers and not self.input_dropout:
            self.input_dropout = module.p
        elif module_class is nn.Dropout:
            self._advance(name, module, _DROPOUT).dropout = module.p
        elif module_class in (nn.LayerNorm, nn.RMSNorm):
            _import_normalization(self._advance(name, module, _NORMALIZATION), module)
        elif is_softmax:
            self._advance(name, module, _ACTIVATION)
            self.ends_with_softmax = True
        elif self._position == _DROPOUT and self._commutes_with_dropout(module):
            self.layers[-1].activation = _import_activation(name, module)
        else:
            activation = _import_activation(name, module)
            self._advance(name, module, _ACTIVATION).activation = activation

    def _commutes_with_dropout(self, module: nn.Module) -> bool:
        """Return whether ``module`` is the layer's only activation, with g(c·z) = c·g(z), c ≥ 0."""
        is_homogeneous = type(module) in (nn.ReLU, nn.LeakyReLU)
        return is_homogeneous and self.layers[-1].activation == activations.Identity()

    def _import_linear(self, module: nn.Linear) -> None:
        weights = to_host_array(module.weight).T
        biases = np.zeros(module.out_features) if module.bias is None else module.bias
        self.layers.append(LayerDescription({"W": weights, "b": to_host_array(biases)}))
        self._position = 0

    def _import_residual(self, name: str, module: Residual) -> None:
        if [type(child) is nn.Linear for child in module] != [True] + [False] * (len(module) - 1):
            raise ValueError(f"from_torch cannot import {name}: it must hold exactly one layer.")
        for index, child in enumerate(module):
            self._import_module(f"{name}[{index}]", child)
        self.layers[-1].has_skip_connection = True
        self._position = _END

    def _advance(self, name: str, module: nn.Module, position: int) -> LayerDescription:
        """Return the current layer, if it can still receive the part at ``position``."""
        if position <= self._position:
            raise ValueError(
                f"from_torch cannot import {name}, {module}, in this position. Each nn.Linear may "
                "be followed by one normalization, one activation and one dropout, in that order."
            )
        self._position = position
        return self.layers[-1]


def _iterate_modules(module: nn.Module, name: str) -> Iterator[tuple[str, nn.Module]]:
    """Yield the modules within nested sequences. A module that is used twice is yielded twice."""
    if type(module) is not nn.Sequential:
        yield name, module
        return
    for index, child in enumerate(module):
        yield from _iterate_modules(child, f"{name}[{index}]")


def _import_normalization(layer: LayerDescription, module: nn.LayerNorm | nn.RMSNorm) -> None:
    if type(module) is nn.LayerNorm:
        layer.normalization = LayerNormalization(module.eps)
    else:
        default_epsilon = float(np.finfo(layer.parameters["W"].dtype).eps)
        layer.normalization = RMSNormalization(module.eps or default_epsilon)
    for name, attribute in ("scale", "weight"), ("shift", "bias"):
        if getattr(module, attribute, None) is not None:
            layer.parameters[name] = to_host_array(getattr(module, attribute))


def _import_activation(name: str, module: nn.Module) -> Activation:
    if type(module) is FormulaActivation:
        activation: Activation = module.activation
        return activation
    is_standard = all(
        getattr(module, attribute, value) == value
        for attribute, value in _REQUIRED_MODULE_ATTRIBUTES.items()
    )
    for activation_class, (module_class, attributes) in _ACTIVATION_MODULES.items():
        if type(module) is module_class and is_standard:
            return activation_class(**{key: getattr(module, attributes[key]) for key in attributes})
    supported = ", ".join(module_class.__name__ for module_class, _ in _ACTIVATION_MODULES.values())
    raise ValueError(
        f"from_torch cannot import {name}, {module}. It supports Linear, LayerNorm, RMSNorm, "
        f"Dropout, Identity, a leading Flatten, a final Softmax or LogSoftmax, and {supported}."
    )
