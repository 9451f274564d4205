"""Migrations that let every later version open what a released version stored.

`chainrule/__init__.py` imports this module, so it imports nothing heavy at module level.
"""

import dataclasses
import pkgutil
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from chainrule.serialization.table_migrations import add_encoder_schema

FORMAT_VERSION = 2
"""Of model files and pickles. Increase it with the first format change after a release."""

type Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _name_tabular_branches(fields: dict[str, Any]) -> dict[str, Any]:
    """Name the branches of each member. Format 1 identified them by position and structure."""
    for member in fields.get("members_", ()):
        branches = member.architecture.branches
        dense_names = ["numeric", "binary"] if fields["encoder_"].numeric_features else ["binary"]
        names = []
        for branch in branches:
            if len(branch) > 1:
                names.append("periodic")
            elif branch[0].has_weights:
                names.append("categorical")
            else:
                names.append(dense_names.pop(0))
        member.architecture = dataclasses.replace(member.architecture, branch_names=tuple(names))
    return fields


def _migrate_tabular_regressor(fields: dict[str, Any]) -> dict[str, Any]:
    """Keep the unbounded predictions and the constant, symmetric intervals of format 1."""
    import numpy as np

    from chainrule.estimators.tabular.intervals import symmetrize_residuals

    if "members_" not in fields:  # a pickle of an unfitted estimator
        return fields
    absolute_residuals = fields["residuals_"]
    return _name_tabular_branches(fields) | {
        "lower_bound_": np.full(np.shape(fields["target_mean_"]), -np.inf),
        "scale_members_": [],
        "residual_bin_centers_": np.zeros((1, absolute_residuals.shape[1])),
        "residuals_": symmetrize_residuals(absolute_residuals)[None],
    }


MIGRATIONS: dict[int, dict[str, Migration]] = {
    1: {
        "Network": lambda fields: fields | {"scales": {}, "shifts": {}},
        "TableEncoder": add_encoder_schema,
        "TabularClassifier": _name_tabular_branches,
        "TabularRegressor": _migrate_tabular_regressor,
    },
}
"""For each format version and stored class name: converts its fields to the next version."""


def migrate_fields(stored_name: str, fields: dict[str, Any], format_version: int) -> dict[str, Any]:
    """Convert the ``fields`` of one object from ``format_version`` to the current version."""
    for version in range(format_version, FORMAT_VERSION):
        if migration := MIGRATIONS[version].get(stored_name):
            fields = migration(dict(fields))
    return fields


# Pickles of format 1 have no version. Their state is the instance dictionary, whose keys are the
# stored field names of format 1, with these exceptions.
_VERSION_1_CACHES = {
    "Architecture": {"stages", "entrances", "parameters", "is_noisy"},
    "Levels": {"_slots"},
    "Network": {"_kept", "_model", "_settings", "_sizes", "_activations", "_dropout"},
    "TableEncoder": {"starts"},
}


def convert_unversioned_state(stored_name: str, attributes: dict[str, Any]) -> dict[str, Any]:
    """Convert the instance dictionary in a pickle of format 1 to a versioned state."""
    from chainrule.serialization.registry import STORED_CLASSES

    excluded_names = _VERSION_1_CACHES.get(stored_name, set()) | {"_sklearn_version"}
    fields = {name: value for name, value in attributes.items() if name not in excluded_names}
    if stored_name == "Network":
        dtype = attributes["_model"].dtype
        for name in "weights", "biases":  # arrays assigned by hand were converted only when used
            fields[name][:] = [_convert_array(array, dtype) for array in fields[name]]
        for name in "sizes", "activations", "dropout":
            fields[name] = attributes[f"_{name}"]
        fields["loss"] = attributes["_model"].architecture.loss
    extra_names = []
    if stored_name.startswith(("Network", "MLP", "Tabular")):
        field_names = STORED_CLASSES[stored_name].attribute_names
        extra_names = [name for name in fields if name not in field_names]
    extra_attributes = {name: fields.pop(name) for name in extra_names}
    return {"format_version": 1, "fields": fields, "extra_attributes": extra_attributes}


def _convert_array(array: Any, dtype: Any) -> Any:
    import numpy as np

    return np.asarray(array, dtype)


class DiscardedCache:
    """Receives a cached value from a pickle of format 1. The value is computed again on use."""


_DISCARDED = "chainrule.serialization.migrations:DiscardedCache"

RELEASED_CLASS_PATHS = {
    "chainrule.engines.selection": {"OnTensors": "chainrule.engines.dispatch:TorchEngineSpec"},
    "chainrule.layers.architecture": {
        "Parameter": _DISCARDED,
        "Stage": "chainrule.layers.architecture:Layer",
    },
    "chainrule.layers.maps": {
        "Activate": "chainrule.layers.operations:ApplyActivation",
        "Blend": "chainrule.layers.operations:BlendedActivation",
        "Dropout": "chainrule.layers.operations:Dropout",
        "Scale": "chainrule.layers.operations:Scale",
    },
    "chainrule.network.fitting": {"KeptTrainer": _DISCARDED},
    "chainrule.tables.features": {
        "Curve": "chainrule.tables.features:PiecewiseLinearFeature",
        "Levels": "chainrule.tables.features:CategoryLookup",
        "Marks": "chainrule.tables.features:ValueLookup",
    },
}
"""By released module and class name: the current path of each pickled class that has moved."""


class _ReleasedModuleLoader:
    """Load a module, if it still exists, and resolve the classes that have moved out of it."""

    def __init__(self, source_loader: Any) -> None:
        self._source_loader = source_loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        class_paths = RELEASED_CLASS_PATHS[module.__name__]

        def resolve_class(name: str) -> Any:
            if name not in class_paths:
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return pkgutil.resolve_name(class_paths[name])

        vars(module)["__getattr__"] = resolve_class
        if self._source_loader is not None:
            self._source_loader.exec_module(module)


class _ReleasedModuleFinder:
    """Give the modules of `RELEASED_CLASS_PATHS` a `_ReleasedModuleLoader`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in RELEASED_CLASS_PATHS:
            return None
        spec: Any = PathFinder.find_spec(name, path) or ModuleSpec(name, None)
        spec.loader = _ReleasedModuleLoader(spec.loader)
        return spec  # type: ignore[no-any-return]


def install_released_class_paths() -> None:
    """Let `pickle`, which imports each class by its stored path, find the classes that moved."""
    sys.meta_path.insert(0, _ReleasedModuleFinder())
