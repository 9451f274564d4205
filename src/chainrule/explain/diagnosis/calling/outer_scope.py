"""Functions that read parameters or sizes from global or enclosing variables, as in a notebook."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import FunctionType, SimpleNamespace
from typing import NamedTuple

import numpy as np

from chainrule.explain.diagnosis.calling.roles import PARAMETER_ROLES, Role, infer_role

_SIZE_ROLES = Role.INPUT_COUNT, Role.HIDDEN_COUNT, Role.OUTPUT_COUNT, Role.ROW_COUNT


class OuterScope(NamedTuple):
    """A function's outer variables as an object, and the function as a method of that object."""

    variables: SimpleNamespace
    method: Callable[..., object]


def find_global_sizes(function: object) -> dict[str, Role]:
    """Return the integers in the module of ``function`` whose names stand for sizes."""
    variables = getattr(function, "__globals__", {})
    roles = {name: infer_role(name) for name, value in variables.items() if type(value) is int}
    return {name: role for name, role in roles.items() if role and role in _SIZE_ROLES}


@contextmanager
def override_global_sizes(function: object, settings: Mapping[Role, object]) -> Iterator[None]:
    """Set the sizes in the module of ``function`` to those of a probe, and then restore them."""
    variables = getattr(function, "__globals__", {})
    sizes = {name: settings[role] for name, role in find_global_sizes(function).items()}
    original_sizes = {name: variables[name] for name in sizes}
    variables.update(sizes)
    try:
        yield
    finally:
        variables.update(original_sizes)


def wrap_outer_parameters(function: object) -> OuterScope | None:
    """Return the scope of a function that takes X but no parameters, and else None."""
    if not isinstance(function, FunctionType):
        return None
    signature = inspect.signature(function)
    roles = set(map(infer_role, signature.parameters))
    if Role.X not in roles or roles & {*PARAMETER_ROLES, Role.CACHE}:
        return None
    closure = inspect.getclosurevars(function)
    variables = {
        name: value
        for name, value in {**closure.globals, **closure.nonlocals}.items()
        if isinstance(value, dict | list | np.ndarray | int | float)
    }

    def call_in_scope(scope: SimpleNamespace, *arguments: object, **keywords: object) -> object:
        _assign_variables(function, vars(scope))
        try:
            return function(*arguments, **keywords)
        finally:
            _assign_variables(function, variables)

    scope_parameter = inspect.Parameter("scope", inspect.Parameter.POSITIONAL_ONLY)
    method_signature = signature.replace(
        parameters=[scope_parameter, *signature.parameters.values()]
    )
    call_in_scope.__signature__ = method_signature  # type: ignore[attr-defined]
    return OuterScope(SimpleNamespace(**variables), call_in_scope)


def _assign_variables(function: FunctionType, values: Mapping[str, object]) -> None:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for name, value in values.items():
        if name in cells:
            cells[name].cell_contents = value
        else:
            function.__globals__[name] = value
