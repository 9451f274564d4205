"""What each argument of a learner's function stands for, inferred from its name or position."""

import inspect
import re
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from chainrule.explain.diagnosis.options import SignatureName


class Role(Enum):
    """The meaning of an argument or of an attribute."""

    PARAMETERS = auto()  # all weights and biases in one container
    WEIGHTS = auto()
    BIASES = auto()
    LAYER_WEIGHTS = auto()  # of the layer whose number is in the name, such as W1
    LAYER_BIASES = auto()
    X = auto()
    Y = auto()
    EXAMPLE_PAIRS = auto()  # a list of (x, y)
    LAMBDA = auto()
    LEARNING_RATE = auto()
    KEEP_PROBABILITY = auto()
    ROW_COUNT = auto()
    INPUT_COUNT = auto()
    HIDDEN_COUNT = auto()
    OUTPUT_COUNT = auto()
    LAYER_SIZES = auto()
    HIDDEN_SIZES = auto()
    PREDICTIONS = auto()  # from the forward function
    CACHE = auto()  # any other result of the forward function


PARAMETER_ROLES = frozenset({Role.PARAMETERS, Role.WEIGHTS, Role.LAYER_WEIGHTS})
FORWARD_RESULT_ROLES = frozenset({Role.PREDICTIONS, Role.CACHE})
_REPEATABLE_ROLES = FORWARD_RESULT_ROLES | {Role.LAYER_WEIGHTS, Role.LAYER_BIASES}

_COUNT = r"(layer)?(size|dim|units|nodes|neurons|count)"
# Matched against the whole name, in lower case and without underscores. The first match counts.
_NAME_PATTERNS = {
    Role.LAYER_WEIGHTS: r"(w|weights?|t|theta)\d+",
    Role.LAYER_BIASES: r"(b|bias|biases)\d+",
    Role.WEIGHTS: r"ws?|weights?",
    Role.BIASES: r"bs?|bias|biases",
    Role.X: r"xs?|x(train|batch|data)|(train|batch)x|inputs?(data)?|features|data|images",
    Role.Y: r"ys?|t|y(train|batch|data|true|onehot|enc|encoded|matrix)|(train|batch|onehot)y"
    r"|targets?|labels?|classes|expected",
    Role.EXAMPLE_PAIRS: r"(mini)?batch",
    Role.LEARNING_RATE: r"learningrate|lr|eta",
    Role.KEEP_PROBABILITY: r"keepprob",
    Role.ROW_COUNT: r"m|(n|num)(examples|samples)|batchsize",
    Role.INPUT_COUNT: rf"inputs?{_COUNT}|(n|num)(x|in|inputs?|features)|din",
    Role.HIDDEN_SIZES: r"hidden(layer)?(sizes|dims)",
    Role.HIDDEN_COUNT: rf"hidden({_COUNT})?|(n|num)(h|hidden)",
    Role.OUTPUT_COUNT: rf"outputs?{_COUNT}|(n|num)(y|out|outputs?|labels|classes)|dout|k",
    Role.LAYER_SIZES: r"(layers?)?(sizes|dims)|layers|architecture",
    Role.LAMBDA: r"(\w|l2)?(lam|lm|lb)[bda]*(reg|val|value|rate|param)?|λ|l2?|weightdecay"
    r"|(l2)?reg(ularization|ularisation)?(lambda|param|strength|rate)?",
    Role.PARAMETERS: r"\w*(params?|parameters|thetas?)\w*|model",
    Role.PREDICTIONS: r"a(l|\d+)|y(hat|pred)|predictions?|preds?|outputs?|out|probs|scores",
    Role.CACHE: r"caches?|memory|z\d+",
}

_SIZE_ROLES = Role.INPUT_COUNT, Role.HIDDEN_COUNT, Role.OUTPUT_COUNT
_DATA_ROLES = Role.X, Role.Y, Role.LAMBDA


class NamedSignature(NamedTuple):
    """A signature that the option ``notation`` selects."""

    roles: tuple[Role, ...]
    usage: str


NAMED_SIGNATURES: dict[SignatureName, NamedSignature] = {
    "theta": NamedSignature(
        (Role.PARAMETERS, *_DATA_ROLES), "fn(thetas, X, Y, lam) -> (cost, gradients)"
    ),
    "batch": NamedSignature(
        (Role.WEIGHTS, Role.BIASES, *_DATA_ROLES),
        "fn(weights, biases, X, Y, lam) -> (cost, weight_gradients, bias_gradients)",
    ),
    "unrolled": NamedSignature(
        (Role.PARAMETERS, *_SIZE_ROLES, *_DATA_ROLES),
        "fn(params, input_size, hidden_size, num_labels, X, y, lam) -> (cost, gradient)",
    ),
}

# The argument orders that are tried where the names do not identify the roles.
BACKWARD_ORDERS = [
    *(signature.roles for signature in NAMED_SIGNATURES.values()),
    *(signature.roles[:-1] for signature in NAMED_SIGNATURES.values()),
    (Role.PARAMETERS, Role.LAYER_SIZES, *_DATA_ROLES),
    (Role.X, Role.Y, Role.PARAMETERS),
    (Role.X, Role.Y, Role.PARAMETERS, Role.LAMBDA),
    (Role.X, Role.Y, Role.WEIGHTS, Role.BIASES),
]


class Argument(NamedTuple):
    """A parameter of a learner's function. Those that keep their default have no `Argument`."""

    name: str
    role: Role
    is_positional: bool


@lru_cache(maxsize=1024)
def infer_role(name: str) -> Role | None:
    """Return the role that the name of an argument or attribute suggests, or None."""
    normalized_name = name.lower().replace("_", "")
    for role, pattern in _NAME_PATTERNS.items():
        if re.fullmatch(pattern, normalized_name):
            return role
    return None


def get_size_settings(sizes: Sequence[int]) -> dict[Role, object]:
    """Return the value of each role that describes a network with these layer ``sizes``."""
    return {
        Role.INPUT_COUNT: sizes[0],
        Role.HIDDEN_COUNT: sizes[1],
        Role.OUTPUT_COUNT: sizes[-1],
        Role.LAYER_SIZES: list(sizes),
        Role.HIDDEN_SIZES: list(sizes[1:-1]),
    }


def parse_layer_number(name: str) -> int | None:
    """Return the last number in a name such as "dW2", or None."""
    numbers = re.findall(r"\d+", name)
    return int(numbers[-1]) if numbers else None


def list_parameters(function: Callable[..., object], is_method: bool) -> list[inspect.Parameter]:
    """Return the parameters of ``function``, without the ``self`` of an unbound method."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled code may have no signature
        return [inspect.Parameter("args", inspect.Parameter.VAR_POSITIONAL)]
    return parameters[1:] if is_method else parameters


def bind_by_name(
    parameters: Sequence[inspect.Parameter],
    default_roles: Sequence[Role],
    *,
    is_method: bool = False,
    cached_names: Collection[str] = (),
    forbidden_roles: Collection[Role] = (),
) -> list[Argument] | None:
    """Assign roles by name. Return None if a required parameter has none, or a role repeats.

    Parameters
    ----------
    default_roles : sequence of Role
        For required parameters whose names suggest nothing: the roles that are still missing.
    cached_names : collection of str
        Local variables of the forward function, which it may return.
    """
    roles = {parameter.name: infer_role(parameter.name) for parameter in parameters}
    for name, role in roles.items():
        if role is Role.WEIGHTS and Role.BIASES not in roles.values():
            roles[name] = Role.PARAMETERS
        elif role is None and name in cached_names:
            roles[name] = Role.CACHE
        elif role in forbidden_roles or (role is Role.LEARNING_RATE and not is_method):
            roles[name] = None
    if Role.EXAMPLE_PAIRS in roles.values() and "n" in roles:
        roles["n"] = Role.ROW_COUNT

    present_roles = set(roles.values())
    if is_method or present_roles & PARAMETER_ROLES:
        present_roles.add(Role.PARAMETERS)
    missing_roles = [role for role in default_roles if role not in present_roles]
    arguments: list[Argument] = []
    is_positional = True
    for parameter in parameters:
        role = roles[parameter.name]
        if parameter.kind is parameter.VAR_KEYWORD:
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            return None
        if role is None and parameter.default is not parameter.empty:
            is_positional = False
            continue
        if role is None and not missing_roles:
            return None
        role = role or missing_roles.pop(0)
        if role not in _REPEATABLE_ROLES and any(other.role is role for other in arguments):
            return None
        is_positional = is_positional and parameter.kind is not parameter.KEYWORD_ONLY
        arguments.append(Argument(parameter.name, role, is_positional))
    return arguments


def bind_by_position(
    parameters: Sequence[inspect.Parameter], roles: Sequence[Role]
) -> list[Argument] | None:
    """Assign ``roles`` in order. Return None if the function takes another number of arguments."""
    try:
        inspect.Signature(parameters).bind(*roles)
    except TypeError:
        return None
    positional_kinds = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [parameter.name for parameter in parameters if parameter.kind in positional_kinds]
    names += [
        role.name.lower() if len(role.name) > 1 else role.name for role in roles[len(names) :]
    ]
    return [Argument(name, role, True) for name, role in zip(names, roles, strict=False)]
