"""The pickled state of chainrule's classes: a format version and the stored fields.

A model file holds only the fields that the registry lists. A pickle also keeps every other
attribute, such as those of a subclass, except caches.
"""

import functools
from typing import Any

from chainrule.network.network import Network
from chainrule.serialization.fields import (
    Fields,
    initialize_object,
    is_estimator,
    resolve_attribute_names,
    serialize_fields,
)
from chainrule.serialization.migrations import (
    FORMAT_VERSION,
    convert_unversioned_state,
    migrate_fields,
)
from chainrule.serialization.registry import STORED_CLASSES, get_stored_name


def _find_stored_name(instance: object) -> str:
    return next(filter(None, map(get_stored_name, type(instance).__mro__)))


@functools.cache
def _get_network_attribute_names() -> frozenset[str]:
    """Return the attributes that the `Network` constructor sets, which need not be pickled."""
    return frozenset(vars(Network([1, 2], engine="array")))


def _get_extra_attributes(instance: Any, stored_name: str) -> Fields:
    if isinstance(instance, Network):
        instance.model  # noqa: B018 - converts arrays that were assigned since the last call
        excluded_names = _get_network_attribute_names()
    elif is_estimator(instance):
        stored_names = STORED_CLASSES[stored_name].attribute_names.values()
        excluded_names = frozenset([*stored_names, *instance.cache_attributes])
    else:
        return {}
    return {name: value for name, value in vars(instance).items() if name not in excluded_names}


def export_state(instance: object) -> dict[str, Any]:
    """Return the state to pickle for ``instance``."""
    stored_name = _find_stored_name(instance)
    extra_attributes = _get_extra_attributes(instance, stored_name)
    return {
        "format_version": FORMAT_VERSION,
        "fields": serialize_fields(stored_name, instance),
        "extra_attributes": extra_attributes,
    }


def import_state(instance: Any, state: dict[str, Any]) -> None:
    """Initialize a new ``instance`` from a state that any released version pickled."""
    stored_name = _find_stored_name(instance)
    if "format_version" not in state:
        state = convert_unversioned_state(stored_name, state)
    format_version = state["format_version"]
    if format_version > FORMAT_VERSION:
        raise ValueError(
            f"This {stored_name} was pickled by a newer chainrule (format {format_version}; this "
            f"one reads up to {FORMAT_VERSION}). Upgrade chainrule."
        )
    fields = migrate_fields(stored_name, state["fields"], format_version)
    if is_estimator(instance):
        if format_version < FORMAT_VERSION:  # parameters added since then take their defaults
            vars(instance).update(STORED_CLASSES[stored_name].import_class()().get_params(False))
        vars(instance).update(resolve_attribute_names(stored_name, fields))
    else:
        initialize_object(instance, stored_name, fields)
    vars(instance).update(state["extra_attributes"])
