"""The functions of a learner's program, found from the function, class or module that is passed."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Literal, NamedTuple

from chainrule.explain.diagnosis.calling.instances import NetworkInstance
from chainrule.explain.diagnosis.calling.outer_scope import wrap_outer_parameters
from chainrule.explain.diagnosis.calling.roles import (
    PARAMETER_ROLES,
    Role,
    bind_by_name,
    get_size_settings,
    infer_role,
    list_parameters,
)
from chainrule.explain.diagnosis.probes import DESIGNS

type Function = Callable[..., object]
type Stage = Literal["forward", "cost", "backward"]

# The first match counts, so that "cost_and_gradient" is a backward function.
_STAGE_PATTERNS: dict[Stage, str] = {
    "backward": r"back|bprop|grad|prime",
    "forward": r"forward|fprop|fwd",
    "cost": r"cost|loss",
}


class LearnerFunction(NamedTuple):
    """A function, or an unbound method of the network object."""

    name: str
    function: Function
    is_method: bool = False


class Program(NamedTuple):
    """The functions that the user passed, and those among which the others are looked for."""

    functions: dict[Stage, LearnerFunction]
    neighbors: list[LearnerFunction]
    instances: dict[int, NetworkInstance]


def infer_stage(name: str) -> Stage | None:
    """Return what a function computes, judging by its name, or None."""
    if re.search("numeric|check|derivative|delta", name, re.IGNORECASE):
        return None
    for stage, pattern in _STAGE_PATTERNS.items():
        if re.search(pattern, name, re.IGNORECASE):
            return stage
    return None


def get_function_name(function: object) -> str:
    if isinstance(function, partial):
        return get_function_name(function.func)
    return getattr(function, "__name__", type(function).__name__)


def load_program(code: object, hidden_layer_counts: Sequence[int]) -> Program:
    """Return the program of ``code``. Its backward function may remain to be selected."""
    if isinstance(code, list | tuple):
        return _load_functions(code, hidden_layer_counts)
    if isinstance(code, ModuleType):
        for _, member in inspect.getmembers(code, inspect.isclass):
            if member.__module__ == code.__name__ and _has_gradient_method(member):
                return load_program(member, hidden_layer_counts)
        return Program({}, _list_functions(vars(code)), {})

    owner = code
    if inspect.ismethod(code):
        owner = code.__self__
    elif inspect.isfunction(code) and code.__code__.co_varnames[:1] == ("self",):
        owner = code.__globals__.get(code.__qualname__.partition(".")[0])
    instances = _create_instances(owner, hidden_layer_counts)
    if instances and owner is code:
        return Program({}, _list_methods(instances), instances)
    if not callable(code) or isinstance(code, type):
        raise TypeError(
            "function must be a function, a sequence of functions, or a network's class or object "
            f"with attributes such as weights, params or W1, not {code!r:.60}."
        )
    name = get_function_name(code)
    if instances:
        method = LearnerFunction(name, getattr(code, "__func__", code), is_method=True)
        if not _infer_roles(method) & PARAMETER_ROLES:
            return _make_program(method, _list_methods(instances), instances)
    scope = wrap_outer_parameters(code)
    if scope and (instances := _create_instances(scope.variables, [])):
        return _make_program(LearnerFunction(name, scope.method, is_method=True), [], instances)
    neighbors = _list_functions(getattr(inspect.unwrap(code), "__globals__", {}))
    return _make_program(LearnerFunction(name, code), neighbors, {})


def _infer_roles(callee: LearnerFunction) -> set[Role | None]:
    parameters = list_parameters(callee.function, callee.is_method)
    return {infer_role(parameter.name) for parameter in parameters}


def _make_program(
    callee: LearnerFunction, neighbors: list[LearnerFunction], instances: dict[int, NetworkInstance]
) -> Program:
    """Return the program of one function, which computes the gradients unless it is the forward."""
    is_forward = infer_stage(callee.name) == "forward" and Role.Y not in _infer_roles(callee)
    return Program({"forward" if is_forward else "backward": callee}, neighbors, instances)


def _has_gradient_method(network_class: type) -> bool:
    """Return whether a class is a network, whose gradient method takes X and Y, not a layer."""
    return any(
        infer_stage(name) in ("backward", "cost")
        and {Role.X, Role.Y} <= _infer_roles(LearnerFunction(name, function, is_method=True))
        for name, function in inspect.getmembers(network_class, inspect.isfunction)
    )


def _load_functions(functions: Sequence[object], hidden_layer_counts: Sequence[int]) -> Program:
    """Return the program of a sequence of functions. No others are looked for."""
    if not 1 <= len(functions) <= 3 or not all(map(callable, functions)):
        raise TypeError(f"function must list 1 to 3 functions, not {functions!r:.60}.")
    programs = [load_program(function, hidden_layer_counts) for function in functions]
    if not all(program.functions for program in programs):
        raise TypeError(f"function must list functions, not {functions!r:.60}.")
    callees = [callee for program in programs for callee in program.functions.values()]
    stages = [infer_stage(callee.name) for callee in callees]
    if "backward" not in stages or None in stages or len(set(stages)) < len(stages):
        leading_stages: list[Stage | None] = ["forward", "cost"]
        stages = [*leading_stages[: len(callees) - 1], "backward"]
    by_stage = {stage: callee for stage, callee in zip(stages, callees, strict=True) if stage}
    return Program(by_stage, [], programs[stages.index("backward")].instances)


def _list_functions(namespace: Mapping[str, object]) -> list[LearnerFunction]:
    return [
        LearnerFunction(name, value)
        for name, value in namespace.items()
        if inspect.isfunction(value)
    ]


def _list_methods(instances: Mapping[int, NetworkInstance]) -> list[LearnerFunction]:
    instance = next(iter(instances.values())).instance
    methods = [
        LearnerFunction(name, function, not _is_static(instance, name))
        for name, function in inspect.getmembers(type(instance), inspect.isfunction)
    ]
    # Nielsen's network2 keeps its cost as an object with a function fn(a, y).
    if cost_function := getattr(getattr(instance, "cost", None), "fn", None):
        methods.append(LearnerFunction("cost.fn", cost_function))
    return methods


def _is_static(instance: object, method_name: str) -> bool:
    return isinstance(inspect.getattr_static(instance, method_name), staticmethod)


def _create_instances(
    owner: object, hidden_layer_counts: Sequence[int]
) -> dict[int, NetworkInstance]:
    """Inspect an object, or construct one from a class for each depth that it supports."""
    objects = [owner]
    if isinstance(owner, type):
        objects = [_construct_network(owner, count) for count in hidden_layer_counts]
    inspected = [NetworkInstance.inspect(instance) for instance in objects]
    return {instance.hidden_layer_count: instance for instance in inspected if instance}


def _construct_network(network_class: type, hidden_layer_count: int) -> object:
    parameters = list_parameters(network_class, is_method=False)
    settings = get_size_settings(DESIGNS[0].list_sizes(hidden_layer_count))
    for default_roles in (
        [Role.LAYER_SIZES],
        [Role.INPUT_COUNT, Role.HIDDEN_COUNT, Role.OUTPUT_COUNT],
    ):
        arguments = bind_by_name(
            parameters, default_roles, forbidden_roles=set(Role) - set(settings)
        )
        if arguments is not None:
            return network_class(**{name: settings[role] for name, role, _ in arguments})
    raise TypeError(
        f"The arguments of {network_class.__name__} are not recognized as layer sizes. Construct "
        "the network, and pass the object."
    )
