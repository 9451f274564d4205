"""JSON descriptions of a run's settings, and their comparison with the settings of a later run.

An object is described as ``{"class": name, "fields": {...}}``. A dataclass field that the
description lacks matches its default value, so adding a field does not invalidate checkpoints.
"""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

WILDCARD = {"class": None}
"""Matches any value. A migration uses it for what an older format did not record."""

_MAX_DEPTH = 12  # a user's object may refer to itself


def describe_value(value: object, depth: int = 0) -> Any:
    """Return a JSON-serializable description of ``value``."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if depth == _MAX_DEPTH:
        return WILDCARD
    if isinstance(value, list | tuple):
        return [describe_value(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {str(key): describe_value(item, depth + 1) for key, item in value.items()}
    fields = describe_value(_get_fields(value), depth)
    return {"class": _get_class_name(value), "fields": fields}


def matches_description(value: object, description: Any) -> bool:
    """Return whether ``description``, from this or an earlier version, describes ``value``."""
    if description == WILDCARD:
        return True
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | int | float):
        return bool(value == description)
    if isinstance(value, list | tuple):
        return (
            isinstance(description, list)
            and len(value) == len(description)
            and all(map(matches_description, value, description, strict=True))
        )
    if not isinstance(description, dict):
        return False
    if isinstance(value, Mapping):
        return {*map(str, value)} == description.keys() and all(
            matches_description(item, description[str(key)]) for key, item in value.items()
        )
    if description.get("class") != _get_class_name(value):
        return False
    return not list_changed_fields(value, description["fields"])


def list_changed_fields(value: object, field_descriptions: dict[str, Any]) -> list[str]:
    """Return the names of the fields of ``value`` that differ from ``field_descriptions``."""
    if field_descriptions == WILDCARD:
        return []
    fields = _get_fields(value)
    expected_fields = describe_value(_get_default_fields(value)) | field_descriptions
    return [
        name
        for name in sorted(fields.keys() | expected_fields.keys())
        if name not in fields
        or name not in expected_fields
        or not matches_description(fields[name], expected_fields[name])
    ]


def _get_class_name(value: object) -> str:
    if inspect.isroutine(value) or inspect.isclass(value):
        return str(value.__name__)
    return type(value).__name__


def _get_fields(value: object) -> dict[str, object]:
    if inspect.isclass(value) or inspect.ismodule(value):
        return {}
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        return {field.name: getattr(value, field.name) for field in fields if field.compare}
    attributes = getattr(value, "__dict__", {})
    return {name: item for name, item in attributes.items() if not name.startswith("_")}


def _get_default_fields(value: object) -> dict[str, object]:
    if inspect.isclass(value) or not dataclasses.is_dataclass(value):
        return {}
    defaults = {}
    for field in dataclasses.fields(value):
        if field.compare and field.default is not dataclasses.MISSING:
            defaults[field.name] = field.default
        elif field.compare and field.default_factory is not dataclasses.MISSING:
            defaults[field.name] = field.default_factory()
    return defaults
