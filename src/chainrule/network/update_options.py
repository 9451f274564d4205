"""The options of an update that `Network.fit` and `Network.train_batch` share."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from chainrule.engines.model import Model
from chainrule.formulas.optimizers import OPTIMIZER_NAMES, Optimizer
from chainrule.formulas.schedules import Schedule
from chainrule.network.structure import validate_layer_index
from chainrule.training.lbfgs import LBFGS
from chainrule.utils.validation import resolve_option, validate_float

_MUTABLE_COLLECTIONS = (list, set, np.ndarray)
_OPTIMIZER_FACTORIES: dict[str, Callable[[], Optimizer | LBFGS]] = {
    **OPTIMIZER_NAMES,
    "lbfgs": LBFGS,
}


def to_comparable(value: object) -> object:
    """Return a collection as a tuple, which cannot change and compares as a whole."""
    return tuple(value) if isinstance(value, _MUTABLE_COLLECTIONS) else value


class UpdateOptions(NamedTuple):
    """The arguments of `Network.fit` with these names, before validation."""

    optimizer: str | Optimizer | LBFGS = "adam"
    learning_rate: float | None = None
    schedule: str | Schedule = "constant"
    clip_norm: float | None = None
    train_biases: bool = True
    frozen_layers: Sequence[int] = ()
    learning_rate_factors: Sequence[float] | None = None

    def resolve_optimizer(self) -> Optimizer | LBFGS:
        """Return the optimizer for the name or instance, with any given learning rate."""
        if isinstance(self.optimizer, LBFGS):
            return self.optimizer
        optimizer = resolve_option(self.optimizer, Optimizer, _OPTIMIZER_FACTORIES, "optimizer")
        if self.learning_rate is None or isinstance(optimizer, LBFGS):
            return optimizer
        return replace(optimizer, learning_rate=self.learning_rate)

    def apply_layer_factors(self, model: Model) -> Model:
        """Return a model that shares the parameters and has these learning rate factors."""
        architecture = model.architecture
        layer_factors = self._list_layer_factors(len(architecture.layers))
        if self.train_biases and all(factor == 1 for factor in layer_factors):
            return model
        layers = []
        for layer, parameters, factor in zip(
            architecture.layers, model.layer_parameters, layer_factors, strict=True
        ):
            factors = {} if factor == 1 else dict.fromkeys(parameters, factor)
            if not self.train_biases:
                factors["b"] = 0
            layers.append(replace(layer, learning_rate_factors=factors))
        return model.with_architecture(replace(architecture, trunk=tuple(layers)))

    def _list_layer_factors(self, layer_count: int) -> list[float]:
        factors = [1.0] * layer_count
        if self.learning_rate_factors is not None:
            values = self.learning_rate_factors
            if (
                not hasattr(values, "__len__")
                or isinstance(values, dict)
                or len(values) != layer_count
            ):
                raise ValueError(
                    f"learning_rate_factors must list a number for each of the {layer_count} "
                    f"layers, not {values!r}."
                )
            factors = [
                validate_float("learning_rate_factors", value, at_least=0) for value in values
            ]
        # train_batch may read the indices again, when an iterator would be exhausted.
        if not isinstance(self.frozen_layers, Collection):
            raise ValueError(f"frozen_layers must list layer indices, not {self.frozen_layers!r}.")
        for layer in self.frozen_layers:
            factors[validate_layer_index(layer, layer_count, "Each of frozen_layers")] = 0
        if not any(factors):
            raise ValueError("Every layer is frozen, so there is nothing to train.")
        return factors
