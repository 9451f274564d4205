"""User-defined formulas. A model file holds the class name and the settings, never the code."""

import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import Loss
from chainrule.formulas.schedules import Schedule

FORMULA_CLASSES = Activation, Loss, Schedule


class MissingFormulaError(Exception):
    """The file names a formula that the caller did not pass. The argument is its class name."""


def _is_storable(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_storable, value))
    return isinstance(value, str | int | float | np.number | np.bool_ | np.ndarray | None)


def get_formula_settings(formula: object) -> dict[str, Any]:
    """Return the attributes of ``formula`` that are numbers, text, arrays or lists of them."""
    return {name: value for name, value in vars(formula).items() if _is_storable(value)}


def _get_class(formula: Any) -> type:
    return formula if isinstance(formula, type) else type(formula)


def index_formulas(custom: Any) -> dict[str, Any]:
    """Return the ``custom`` argument of `load` as a dict, by stored class name."""
    if not isinstance(custom, Mapping):
        formulas = custom if isinstance(custom, Iterable) else [custom]
        custom = {_get_class(formula).__name__: formula for formula in formulas}
    for formula in custom.values():
        if not issubclass(_get_class(formula), FORMULA_CLASSES):
            raise ValueError(f"custom must hold activations, losses or schedules, not {formula!r}.")
    return dict(custom)


def restore_formula(
    class_name: str, settings: dict[str, Any], custom_formulas: Mapping[str, Any]
) -> Any:
    """Return a new instance of the user's formula ``class_name``, with the stored ``settings``."""
    if class_name not in custom_formulas:
        raise MissingFormulaError(class_name)
    template = custom_formulas[class_name]
    if not isinstance(template, type):
        formula = copy.copy(template)
    elif dataclasses.is_dataclass(template):
        parameter_names = {field.name for field in dataclasses.fields(template) if field.init}
        formula = template(**{name: settings[name] for name in parameter_names & settings.keys()})
    else:
        try:
            formula = template()
        except TypeError:  # the constructor needs arguments, so the caller must pass an instance
            raise MissingFormulaError(class_name) from None
    for name in get_formula_settings(formula).keys() & settings.keys():
        vars(formula)[name] = settings[name]
    return formula
