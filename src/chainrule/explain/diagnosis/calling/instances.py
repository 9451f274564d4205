"""Network objects that keep their parameters in attributes, as Nielsen's and CS231n's do."""

import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Self

import numpy as np

from chainrule.explain.diagnosis.calling.roles import Role, infer_role, parse_layer_number
from chainrule.utils.array_types import FloatArray

type AttributePath = tuple[str, ...]

MAX_NESTING_DEPTH = 3  # reaches network.layers[0].W
MAX_CONTAINER_LENGTH = 100  # longer containers hold data or histories

_WEIGHT_NAME = re.compile(r"_*(w(\d*|[iho]{1,2}\d*|s|_\w+)|(\w+_)?(weight|theta)\w*|syn\d)", re.I)
_BIAS_NAME = re.compile(r"_*(b(\d*|[iho]{1,2}\d*|s|_\w+)|(\w+_)?bias\w*)", re.I)
_GRADIENT_NAME = re.compile(r"_*(d_?(w|b|theta)\w*|\w*(grad|nabla)\w*)", re.I)
_NORMALIZATION_NAME = re.compile(r"(?:gamma|beta)(\d+)")  # one value for each unit of a layer
_OPTIMIZER_NAME = re.compile(r"\w*(velocit|moment|cache|best|prev|delta|optim)\w*", re.I)


def _iter_arrays(
    value: object, path: AttributePath = (), depth: int = 0
) -> Iterator[tuple[AttributePath, FloatArray]]:
    """Yield each array inside ``value``, with the attribute names and keys that lead to it."""
    if isinstance(value, np.ndarray):
        yield path, value
        return
    children: Sequence[tuple[object, object]] = ()
    if isinstance(value, Mapping):
        children = list(value.items())
    elif isinstance(value, list | tuple):
        children = list(enumerate(value))
    elif hasattr(value, "__dict__") and not isinstance(value, type | ModuleType):
        children = list(vars(value).items())
    if depth < MAX_NESTING_DEPTH and len(children) <= MAX_CONTAINER_LENGTH:
        for key, child in children:
            yield from _iter_arrays(
                child, (*path, key) if isinstance(key, str) else path, depth + 1
            )


def _find_parameters(instance: object, pattern: re.Pattern[str]) -> list[FloatArray]:
    """Return the distinct arrays whose names match ``pattern``, in the order of the layers."""
    matches: dict[int, tuple[int, FloatArray]] = {}
    for path, array in _iter_arrays(instance):
        is_excluded = any(
            _GRADIENT_NAME.fullmatch(name) or _OPTIMIZER_NAME.fullmatch(name) for name in path
        )
        if path and pattern.fullmatch(path[-1]) and not is_excluded:
            matches.setdefault(id(array), (parse_layer_number(path[-1]) or 0, array))
    return [array for _, array in sorted(matches.values(), key=lambda match: match[0])]


def find_stored_gradients(instance: object) -> tuple[FloatArray, ...]:
    """Return the arrays that ``instance`` keeps under names such as ``dW1`` or ``grads``."""
    return tuple(
        array for path, array in _iter_arrays(instance) if any(map(_GRADIENT_NAME.fullmatch, path))
    )


@dataclass(frozen=True, eq=False)
class NetworkInstance:
    """A learner's object and the arrays that are its parameters. It is never modified."""

    instance: object
    weights: list[FloatArray]
    biases: list[FloatArray]

    @classmethod
    def inspect(cls, instance: object) -> Self | None:
        """Find the parameters of ``instance``. Return None if it has no weight matrices."""
        weights = [array for array in _find_parameters(instance, _WEIGHT_NAME) if array.ndim == 2]
        if not weights:
            return None
        # Code that counts layers from 1 keeps a placeholder at index 0.
        return cls(instance, weights, _find_parameters(instance, _BIAS_NAME)[-len(weights) :])

    @property
    def hidden_layer_count(self) -> int:
        return len(self.weights) - 1

    @property
    def has_lambda(self) -> bool:
        """Whether an attribute is the strength of the penalty."""
        return Role.LAMBDA in self._get_setting_roles().values()

    def _get_setting_roles(self) -> dict[str, Role]:
        """Return the role of each attribute that is a number or a list of sizes."""
        roles: dict[str, Role] = {}
        for name, value in vars(self.instance).items():
            role = infer_role(name)
            if role in (Role.LAYER_SIZES, Role.HIDDEN_SIZES):
                if isinstance(value, list | tuple) and all(isinstance(size, int) for size in value):
                    roles[name] = role
            elif (
                role and isinstance(value, int | float) and name != "L"
            ):  # L is the number of layers
                roles[name] = role
        return roles

    def create_copy(
        self,
        weights: Sequence[FloatArray],
        biases: Sequence[FloatArray],
        settings: Mapping[Role, object],
    ) -> object:
        """Return a deep copy with other parameters, and with ``settings`` in its attributes."""
        # Through the memo, every reference to a parameter is replaced, such as a layer object's.
        pairs = zip([*self.weights, *self.biases], [*weights, *biases], strict=True)
        replacements = {id(old): new for old, new in pairs}
        for path, array in _iter_arrays(self.instance):
            if path and (match := _NORMALIZATION_NAME.fullmatch(path[-1])):
                layer_biases = biases[int(match[1]) - 1 :]
                replacements[id(array)] = (
                    np.resize(array, layer_biases[0].shape) if layer_biases else array.copy()
                )
        duplicate = copy.deepcopy(self.instance, replacements)
        for name, role in self._get_setting_roles().items():
            if role in settings:
                setattr(duplicate, name, settings[role])
        return duplicate
