"""Interfaces: which functions of a program are called, and the roles of their arguments."""

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

from chainrule.explain.diagnosis.calling.instances import NetworkInstance
from chainrule.explain.diagnosis.calling.programs import (
    LearnerFunction,
    Program,
    Stage,
    get_function_name,
    infer_stage,
    load_program,
)
from chainrule.explain.diagnosis.calling.roles import (
    BACKWARD_ORDERS,
    FORWARD_RESULT_ROLES,
    NAMED_SIGNATURES,
    PARAMETER_ROLES,
    Argument,
    Role,
    bind_by_name,
    bind_by_position,
    infer_role,
    list_parameters,
)
from chainrule.explain.diagnosis.options import SignatureName

MAX_COMPANION_COUNT = 2  # forward functions, or cost functions, that are tried with a backward one


class Step(NamedTuple):
    """A function with the roles of its arguments."""

    callee: LearnerFunction
    arguments: list[Argument]

    @property
    def roles(self) -> set[Role]:
        return {argument.role for argument in self.arguments}

    def describe(self) -> str:
        return f"{self.callee.name}({', '.join(argument.name for argument in self.arguments)})"


@dataclass(frozen=True)
class Interface:
    """One way to call the learner's code.

    Attributes
    ----------
    backward : Step
        Computes the gradients, and possibly the cost.
    forward, cost : Step or None
        Separate functions. ``cost`` is called only if no other step returns the cost.
    instances : mapping of int to NetworkInstance
        The network object for each number of hidden layers. Empty for plain functions.
    takes_lambda : bool
        Whether the gradients are meant to include a penalty.
    guessed_names : tuple of str
        The arguments of ``backward`` whose names do not identify their roles.
    """

    backward: Step
    forward: Step | None
    cost: Step | None
    instances: Mapping[int, NetworkInstance]
    takes_lambda: bool
    guessed_names: tuple[str, ...] = ()

    @property
    def arguments(self) -> list[Argument]:
        steps = filter(None, [self.forward, self.cost, self.backward])
        return [argument for step in steps for argument in step.arguments]


def list_interfaces(
    code: object, notation: SignatureName | None, hidden_layer_counts: Sequence[int]
) -> list[Interface]:
    """Return the interfaces that ``code`` may have, the most likely first.

    Raises
    ------
    TypeError
        ``code`` is no function, sequence of functions, network object, class or module.
    """
    program = load_program(code, hidden_layer_counts)
    if "backward" not in program.functions:
        program = _select_backward(program, code)
    callee = program.functions["backward"]
    if notation:
        parameters = list_parameters(callee.function, callee.is_method)
        arguments = bind_by_position(parameters, NAMED_SIGNATURES[notation].roles)
        return [Interface(Step(callee, arguments), None, None, {}, True)] if arguments else []

    interfaces = _list_program_interfaces(program)
    if infer_stage(callee.name) == "cost":
        # For SciPy's optimizers, the gradient is often a second function with the same arguments.
        for twin in program.neighbors:
            if infer_stage(twin.name) == "backward" and _have_same_parameters(twin, callee):
                functions: dict[Stage, LearnerFunction] = {"cost": callee, "backward": twin}
                interfaces += _list_program_interfaces(program._replace(functions=functions))
    return interfaces


def _have_same_parameters(first: LearnerFunction, second: LearnerFunction) -> bool:
    first_names, second_names = (
        [parameter.name for parameter in list_parameters(callee.function, callee.is_method)]
        for callee in (first, second)
    )
    return first_names == second_names


def _list_program_interfaces(program: Program) -> list[Interface]:
    callee = program.functions["backward"]
    interfaces = []
    forward_steps = _list_companions(program, "forward")
    cost_steps = _list_companions(program, "cost")
    for forward, cost_step in product(forward_steps, cost_steps):
        for backward in _bind_backward(callee, forward):
            cost = cost_step
            if cost_step and _have_same_parameters(cost_step.callee, callee):
                cost = Step(cost_step.callee, backward.arguments)
            interface = _combine_steps(program, backward, forward, cost)
            if interface and interface not in interfaces:
                interfaces.append(interface)
    # The cost is omitted only after every cost function has failed.
    return sorted(interfaces, key=lambda interface: interface.cost is None)


def _combine_steps(
    program: Program, backward: Step, forward: Step | None, cost: Step | None
) -> Interface | None:
    """Return the interface of these steps, or None if they do not go together."""
    cost_roles = cost.roles if cost else set()
    needs_forward = bool((backward.roles | cost_roles) & FORWARD_RESULT_ROLES)
    if needs_forward and forward is None:
        return None
    # A method may read what the forward method has stored.
    if not (needs_forward or backward.callee.is_method or "forward" in program.functions):
        forward = None
    takes_lambda = Role.LAMBDA in backward.roles or (
        "cost" in program.functions and Role.LAMBDA in cost_roles
    )
    takes_lambda |= any(instance.has_lambda for instance in program.instances.values())
    guessed_names = tuple(
        name
        for name, role, _ in backward.arguments
        if infer_role(name) is None and role is not Role.CACHE
    )
    interface = Interface(backward, forward, cost, program.instances, takes_lambda, guessed_names)
    roles = {argument.role for argument in interface.arguments}
    has_data = Role.EXAMPLE_PAIRS in roles or {Role.X, Role.Y} <= roles
    return interface if has_data and (program.instances or roles & PARAMETER_ROLES) else None


def _bind_backward(callee: LearnerFunction, forward: Step | None) -> list[Step]:
    parameters = list_parameters(callee.function, callee.is_method)
    forward_code = getattr(forward and forward.callee.function, "__code__", None)
    cached_names = forward_code.co_varnames if forward_code else ()
    bind = partial(bind_by_name, parameters, is_method=callee.is_method, cached_names=cached_names)
    if arguments := bind([]):
        bindings = [arguments]
        if callee.is_method and Role.Y not in {argument.role for argument in arguments}:
            # In backward(self, X, output), the output is the target.
            bindings.append(bind([Role.Y], forbidden_roles=[Role.PREDICTIONS]) or arguments)
        return [Step(callee, arguments) for arguments in bindings]

    candidates = [bind([Role.PARAMETERS, Role.X, Role.Y, Role.LAMBDA])]
    if forward:
        candidates.append(bind([Role.CACHE, Role.Y, Role.LAMBDA]))
    if not callee.is_method:
        by_position = filter(
            None, (bind_by_position(parameters, roles) for roles in BACKWARD_ORDERS)
        )
        candidates += sorted(by_position, key=_count_name_conflicts)
    return [Step(callee, arguments) for arguments in candidates if arguments is not None]


def _count_name_conflicts(arguments: Sequence[Argument]) -> int:
    return sum(infer_role(argument.name) not in (None, argument.role) for argument in arguments)


def _bind_companion(callee: LearnerFunction, stage: Stage, program: Program) -> Step | None:
    """Return the step of a forward or cost function, or None if its arguments do not fit."""
    if stage == "cost" and _have_same_parameters(callee, program.functions["backward"]):
        return Step(callee, [])  # it gets the arguments of the backward step
    parameters = list_parameters(callee.function, callee.is_method)
    bind = partial(bind_by_name, parameters, is_method=callee.is_method)
    if stage == "forward":
        arguments = bind([Role.X, Role.PARAMETERS], forbidden_roles=FORWARD_RESULT_ROLES)
        step = Step(callee, arguments or [])
        return step if Role.X in step.roles else None
    has_inputs = any(infer_role(parameter.name) is Role.X for parameter in parameters)
    first_role = Role.PARAMETERS if has_inputs else Role.PREDICTIONS
    step = Step(callee, bind([first_role, Role.Y, Role.LAMBDA]) or [])
    return step if Role.Y in step.roles else None


def _compare_names(backward: LearnerFunction, companion: LearnerFunction, stage: Stage) -> float:
    """Return how well the names correspond, from 0 to 1, as "nn_backward" and "nn_forward" do."""
    expected_name = re.sub("back(ward)?", stage, backward.name, flags=re.IGNORECASE)
    return difflib.SequenceMatcher(None, expected_name, companion.name).ratio()


def _list_companions(program: Program, stage: Stage) -> list[Step | None]:
    """Return the candidates for a forward or cost step. None stands for doing without it."""
    if stage in program.functions:
        step = _bind_companion(program.functions[stage], stage, program)
        return [step] if step else []
    backward = program.functions["backward"]
    backward_parameters = list_parameters(backward.function, backward.is_method)
    backward_roles = {infer_role(parameter.name) for parameter in backward_parameters}

    def rank(step: Step) -> tuple[bool, float]:
        differs_in_lambda = (Role.LAMBDA in step.roles) != (Role.LAMBDA in backward_roles)
        similarity = _compare_names(backward, step.callee, stage)
        return stage == "cost" and differs_in_lambda and bool(step.arguments), -similarity

    steps = [
        _bind_companion(callee, stage, program)
        for callee in program.neighbors
        if infer_stage(callee.name) == stage and callee.function is not backward.function
    ]
    return [*sorted(filter(None, steps), key=rank)[:MAX_COMPANION_COUNT], None]


def _select_backward(program: Program, code: object) -> Program:
    """Select the function of a module or object that computes the gradients."""
    neighbors = program.neighbors
    if forward := program.functions.get("forward"):
        neighbors = sorted(
            neighbors, key=lambda callee: -_compare_names(callee, forward, "forward")
        )
    for stage in "backward", "cost":
        for callee in neighbors:
            if infer_stage(callee.name) != stage:
                continue
            candidate = program._replace(functions=program.functions | {"backward": callee})
            # A helper for one layer also has "backward" in its name, but takes no targets.
            for interface in _list_program_interfaces(candidate):
                if not interface.guessed_names:
                    return candidate
    raise TypeError(
        f"{get_function_name(code)} has no function for the gradients, with a name such as "
        "backprop and arguments such as X and Y. Pass that function itself."
    )
