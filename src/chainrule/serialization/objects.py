"""What a model file stores of each object, and the validation of a loaded object."""

from typing import Any

from chainrule.data.validation import require_finite
from chainrule.engines.model import Model
from chainrule.network.network import Network
from chainrule.serialization.fields import (
    Fields,
    initialize_object,
    is_estimator,
    resolve_attribute_names,
    serialize_fields,
    validate_network_fields,
    validate_training_state,
)
from chainrule.serialization.migrations import migrate_fields
from chainrule.serialization.registry import STORED_CLASSES


def _require_finite_parameters(value: Model | Network) -> None:
    model = value.model if isinstance(value, Network) else value
    for spec, array in zip(model.architecture.parameter_specs, model.parameters, strict=True):
        require_finite(spec.label, array)


def serialize_object(stored_name: str, value: Any) -> Fields:
    """Return the fields from which `deserialize_object` builds an equivalent object."""
    if is_estimator(value):
        parameters = value.prepare_for_saving()
        return {"parameters": parameters} | serialize_fields(stored_name, value)
    if not isinstance(value, Model | Network):
        return serialize_fields(stored_name, value)
    _require_finite_parameters(value)
    fields = serialize_fields(stored_name, value)
    # The file may be loaded on a machine without the native engine, PyTorch or a GPU.
    fields["engine"] = "array" if value.engine == "array" else "auto"
    fields.pop("device", None)
    return fields


def deserialize_object(stored_name: str, fields: Fields, format_version: int) -> Any:
    """Build and validate an object from ``fields`` that were stored in ``format_version``."""
    if stored_name not in STORED_CLASSES:
        raise ValueError(
            f"it holds a {stored_name!r}, which this version of chainrule does not know"
        )
    cls = STORED_CLASSES[stored_name].import_class()
    if is_estimator(cls):
        estimator = cls(**fields.pop("parameters"))
        fields = migrate_fields(stored_name, fields, format_version)
        for name, value in resolve_attribute_names(stored_name, fields).items():
            setattr(estimator, name, value)
        estimator.finish_loading()
        return estimator
    fields = migrate_fields(stored_name, fields, format_version)
    if issubclass(cls, tuple):
        return cls(**resolve_attribute_names(stored_name, fields))
    if cls is Network:
        validate_network_fields(fields)
    instance = cls.__new__(cls)
    initialize_object(instance, stored_name, fields)
    if isinstance(instance, Network):
        validate_training_state(instance)
    if isinstance(instance, Model | Network):
        _require_finite_parameters(instance)
    return instance
