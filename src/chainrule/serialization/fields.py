"""Conversion between objects and their stored fields, shared by model files and pickles."""

from typing import Any

import numpy as np

from chainrule.network.network import Network
from chainrule.serialization.registry import STORED_CLASSES
from chainrule.training.state import TrainingState

type Fields = dict[str, Any]


def is_estimator(value: object) -> bool:
    """Return whether ``value`` is a scikit-learn estimator or estimator class."""
    return hasattr(value, "get_params")


def serialize_fields(stored_name: str, value: object) -> Fields:
    """Return the attributes of ``value`` that the registry lists, by stored field name."""
    attribute_names = STORED_CLASSES[stored_name].attribute_names
    return {
        field_name: getattr(value, attribute_name)
        for field_name, attribute_name in attribute_names.items()
        if hasattr(value, attribute_name)  # such as feature_names_in_, which an array lacks
    }


def resolve_attribute_names(stored_name: str, fields: Fields) -> Fields:
    """Return ``fields`` by attribute name. Raise ValueError for a field that is not listed."""
    attribute_names = STORED_CLASSES[stored_name].attribute_names
    if unknown_names := fields.keys() - attribute_names.keys():
        raise ValueError(f"{stored_name} has no field {min(unknown_names)!r}")
    return {attribute_names[name]: value for name, value in fields.items()}


def initialize_object(instance: Any, stored_name: str, fields: Fields) -> None:
    """Initialize a new ``instance`` through its constructor, which validates the ``fields``."""
    arguments = resolve_attribute_names(stored_name, fields)
    if isinstance(instance, Network):
        _initialize_network(instance, **arguments)
    else:
        STORED_CLASSES[stored_name].import_class().__init__(instance, **arguments)


def _initialize_network(
    network: Network,
    activations: Any,
    weights: Any,
    biases: Any,
    scales: Any,
    shifts: Any,
    state: TrainingState | None,
    **settings: Any,
) -> None:
    Network.__init__(
        network,
        activation=activations[:-1],
        output_activation=activations[-1],
        dtype=weights[0].dtype,
        start=(weights, biases),
        **settings,
    )
    # An MLP estimator's coefs_ and intercepts_ are these same list objects.
    network.weights = weights
    network.biases = biases
    network.scales = scales
    network.shifts = shifts
    network.state = state


def validate_network_fields(fields: Fields) -> None:
    """Raise ValueError for stored fields that the `Network` constructor would accept wrongly."""
    arrays = [*fields["weights"], *fields["biases"]]
    arrays += [*fields["scales"].values(), *fields["shifts"].values()]
    if len({array.dtype for array in arrays}) > 1:  # the constructor would convert them
        raise ValueError("the weights and biases are not all of one dtype")


def validate_training_state(network: Network) -> None:
    """Raise ValueError unless ``network.state`` matches the network's parameters."""
    state = network.state
    if state is None:
        return
    parameter_count = sum(array.size for array in network.model.parameters)
    if (
        state.optimizer_state.shape != (len(state.state_names), parameter_count)
        or not np.isfinite(state.optimizer_state).all()
        or not all(type(count) is int and count >= 0 for count in (state.step, state.epoch))
    ):
        raise ValueError("the optimizer state does not match the network")
