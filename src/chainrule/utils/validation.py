"""Validation of the options and numbers that users pass as parameters."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any


def resolve_option[T](
    option: Any, base_class: type, factories: Mapping[str, Callable[[], T]], parameter_name: str
) -> T:
    """Return ``option`` if it is an instance of ``base_class``, or build the one that it names.

    Raises
    ------
    ValueError
        ``option`` is neither. The message names ``parameter_name`` and the keys of ``factories``.
    """
    if isinstance(option, str) and option in factories:
        return factories[option]()
    if not isinstance(option, base_class):
        raise ValueError(
            f"{parameter_name} must be one of {', '.join(map(repr, factories))} "
            f"or an instance of {base_class.__name__}, not {option!r}."
        )
    instance: Any = option
    return instance  # type: ignore[no-any-return]


def validate_float(
    parameter_name: str,
    value: object,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    below: float = math.inf,
) -> float:
    """Return ``value`` as a float. Raise ValueError unless it is finite and within the bounds."""
    # The test for float comes first because it is several times faster than that for Real.
    if isinstance(value, (float, numbers.Real)):
        number = float(value)
        if above < number < below and number >= at_least:
            return number
    bounds = {"at least": at_least, "above": above, "below": below}
    requirement = " and".join(
        f" {relation} {bound:g}" for relation, bound in bounds.items() if math.isfinite(bound)
    )
    raise ValueError(f"{parameter_name} must be a finite number{requirement}, not {value!r}.")


def validate_integer(parameter_name: str, value: object, at_least: int = 1) -> int:
    """Return ``value`` as an int. Raise ValueError unless it is an integer of ``at_least``."""
    if isinstance(value, (int, numbers.Integral)) and not isinstance(value, bool):
        integer = int(value)
        if integer >= at_least:
            return integer
    raise ValueError(f"{parameter_name} must be an integer of at least {at_least}, not {value!r}.")


def validate_float_field(instance: object, field_name: str, **bounds: float) -> None:
    """Validate a field of a frozen dataclass, and convert it to float.

    Kernels take a float as a run-time argument, so changing its value compiles nothing.
    """
    value = validate_float(field_name, getattr(instance, field_name), **bounds)
    object.__setattr__(instance, field_name, value)
