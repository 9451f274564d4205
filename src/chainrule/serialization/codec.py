"""Conversion between a tree of Python values and strict JSON with named tensors.

A value that JSON cannot represent becomes an object whose ``"$"`` key names its type.
"""

import datetime
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chainrule.serialization.custom_formulas import (
    FORMULA_CLASSES,
    get_formula_settings,
    restore_formula,
)
from chainrule.serialization.objects import deserialize_object, serialize_object
from chainrule.serialization.registry import get_stored_name
from chainrule.training.state import TrainingState
from chainrule.utils.allocation import allocate_aligned

# datetime is a subclass of date, so it comes first.
_TEMPORAL_TYPES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}
_BIT_GENERATOR_NAMES = "MT19937", "PCG64", "PCG64DXSM", "SFC64", "Philox"


class Encoder:
    """Convert values to JSON, and collect their numeric arrays.

    Attributes
    ----------
    tensors : dict
        The arrays, by their key path in the tree, such as ``model.network_.weights.0``.
    """

    def __init__(self, include_optimizer: bool) -> None:
        self._include_optimizer = include_optimizer
        self.tensors: dict[str, NDArray[Any]] = {}

    def encode(self, value: Any, key_path: str) -> Any:
        """Return ``value`` as JSON. ``key_path`` identifies it in errors and tensor names."""
        if isinstance(value, TrainingState) and not self._include_optimizer:
            return None
        if stored_name := get_stored_name(type(value)):
            fields = serialize_object(stored_name, value)
            return {"$": stored_name, "fields": self._encode_fields(fields, key_path)}
        if isinstance(value, FORMULA_CLASSES):
            fields = self._encode_fields(get_formula_settings(value), key_path)
            return {"$": "own", "name": type(value).__name__, "fields": fields}
        if isinstance(value, np.datetime64 | np.timedelta64):
            return {"$": "scalar", "of": self._encode_array(np.array([value]), key_path)}
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"$": "float", "text": str(value)}
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, np.ndarray):
            return self._encode_array(value, key_path)
        if isinstance(value, list):
            return self._encode_items(value, key_path)
        if isinstance(value, tuple | range):
            return {"$": "tuple", "items": self._encode_items(value, key_path)}
        if isinstance(value, Mapping):
            if all(isinstance(key, str) and key != "$" for key in value):
                return self._encode_fields(value, key_path)
            return {"$": "dict", "items": self._encode_items(map(list, value.items()), key_path)}
        if isinstance(value, np.random.RandomState):
            state = value.get_state(legacy=False)
            if state["bit_generator"] in _BIT_GENERATOR_NAMES:  # no other could be loaded
                return {"$": "random", "state": self.encode(state, key_path)}
        for type_name, temporal_type in _TEMPORAL_TYPES.items():
            if isinstance(value, temporal_type):
                return {"$": type_name, "text": value.isoformat()}
        raise TypeError(
            f"Cannot save {key_path}: a model file cannot hold a {type(value).__name__}."
        )

    def _encode_fields(self, fields: Mapping[str, Any], key_path: str) -> dict[str, Any]:
        return {key: self.encode(value, f"{key_path}.{key}") for key, value in fields.items()}

    def _encode_items(self, items: Iterable[Any], key_path: str) -> list[Any]:
        return [self.encode(item, f"{key_path}.{index}") for index, item in enumerate(items)]

    def _encode_array(self, array: NDArray[Any], key_path: str) -> dict[str, Any]:
        if array.dtype.kind in "biuf":
            while key_path in self.tensors:  # dictionary keys with dots can collide
                key_path += "'"
            self.tensors[key_path] = np.asarray(array, array.dtype.newbyteorder("="), order="C")
            return {"$": "tensor", "name": key_path}
        if array.dtype.kind in "Mm":
            counts = self._encode_array(array.astype(np.int64), key_path)
            return {"$": "times", "dtype": array.dtype.name, "counts": counts}
        items = self._encode_items(array.ravel().tolist(), key_path)
        return {"$": "array", "text": array.dtype.kind == "U", "shape": array.shape, "items": items}


class Decoder:
    """The inverse of `Encoder`.

    Attributes
    ----------
    unused_tensors : dict
        The tensors that no decoded node has referred to yet.
    """

    def __init__(
        self,
        tensors: Mapping[str, NDArray[Any]],
        custom_formulas: Mapping[str, Any],
        format_version: int,
    ) -> None:
        self.unused_tensors = dict(tensors)
        self._custom_formulas = custom_formulas
        self._format_version = format_version

    def decode(self, node: Any) -> Any:
        """Return the value that the JSON ``node`` represents."""
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        entries = {key: self.decode(value) for key, value in node.items()}
        type_name = entries.get("$")
        match type_name:
            case None:
                return entries
            case "tensor":
                return self._pop_tensor(entries["name"])
            case "times":
                if np.dtype(entries["dtype"]).kind not in "Mm":
                    raise ValueError(f"{entries['dtype']!r} is not a type of dates or durations")
                return entries["counts"].astype(entries["dtype"])
            case "array":
                items = np.fromiter(entries["items"], object)
                return (items.astype(str) if entries["text"] else items).reshape(entries["shape"])
            case "scalar":
                return entries["of"][0]
            case "float":
                return float(entries["text"])
            case "tuple":
                return tuple(entries["items"])
            case "dict":
                return dict(entries["items"])
            case "random":
                return _restore_random_state(entries["state"])
            case "datetime" | "date" | "time":
                return _TEMPORAL_TYPES[type_name].fromisoformat(entries["text"])
            case "own":
                return restore_formula(entries["name"], entries["fields"], self._custom_formulas)
        return deserialize_object(type_name, entries["fields"], self._format_version)

    def _pop_tensor(self, name: str) -> NDArray[Any]:
        if name not in self.unused_tensors:
            raise ValueError(f"the tensor {name!r} is missing")
        tensor = self.unused_tensors.pop(name)
        aligned_tensor = allocate_aligned(tensor.size, tensor.dtype).reshape(tensor.shape)
        aligned_tensor[...] = tensor
        return aligned_tensor


def _restore_random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator_classes = {name: getattr(np.random, name) for name in _BIT_GENERATOR_NAMES}
    generator_class = generator_classes[state["bit_generator"]]
    # NumPy uses these two as indices without checking them.
    if not (0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4):
        raise ValueError("the random state is out of range")
    random_state = np.random.RandomState(generator_class())
    random_state.set_state(state)
    return random_state
