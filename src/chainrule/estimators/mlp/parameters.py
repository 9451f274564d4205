"""The parameters that both estimators share, their validation, and the objects they select."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chainrule.formulas import optimizers
from chainrule.formulas.activations import ACTIVATION_NAMES, Activation, Sigmoid
from chainrule.formulas.normalizations import NORMALIZATIONS
from chainrule.formulas.schedules import Constant, Schedule, resolve_schedule
from chainrule.network.structure import expand_per_hidden_layer
from chainrule.training.lbfgs import LBFGS
from chainrule.utils.validation import resolve_option, validate_float, validate_integer

AUTO_BATCH_SIZE = 200

_ACTIVATION_NAMES: dict[str, type[Activation]] = {"logistic": Sigmoid, **ACTIVATION_NAMES}
_STRING_OPTIONS = {
    "solver": ("adam", "sgd", "lbfgs", "adamw", "rmsprop"),
    "learning_rate": ("constant", "invscaling", "adaptive"),
    "scoring": (None, "loss"),
    "normalization": (None, *NORMALIZATIONS),
    "precision": (None, "float32", "mixed", "bfloat16"),
}


class PositionalParameters:
    """The parameters that each estimator declares itself, because their positions differ."""

    hidden_layer_sizes: int | Sequence[int]
    activation: str | Activation | Sequence[str | Activation]


@dataclass(eq=False, repr=False, kw_only=True)
class MLPParameters(PositionalParameters):
    """The keyword parameters, which scikit-learn requires to be stored without validation."""

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float | Sequence[float] = 0.0
    residual: bool = False
    normalization: str | None = None
    weight_decay: float | None = None
    schedule: str | Schedule = "constant"
    scoring: str | None = None
    precision: str | None = None
    n_threads: int | None = None
    device: Any = "cpu"


@dataclass(frozen=True)
class ResolvedParameters:
    """The objects and normalized values that valid `MLPParameters` select."""

    hidden_layer_sizes: tuple[int, ...]
    activations: tuple[Activation, ...]  # one for each hidden layer, and at least one
    dropout: tuple[float, ...]
    batch_size: int
    schedule: Schedule
    optimizer: optimizers.Optimizer | LBFGS
    learning_rate_rule: str


def resolve_parameters(parameters: MLPParameters) -> ResolvedParameters:
    """Validate ``parameters``. Raise a ValueError that names the first invalid one."""
    _validate_scalars(parameters)
    sizes = parameters.hidden_layer_sizes
    hidden_layer_sizes = tuple(
        validate_integer("Each of hidden_layer_sizes", size)
        for size in (sizes if isinstance(sizes, Iterable) else [sizes])
    )
    layer_count = len(hidden_layer_sizes)
    activations = tuple(
        resolve_option(activation, Activation, _ACTIVATION_NAMES, "activation")
        for activation in expand_per_hidden_layer("activation", parameters.activation, layer_count)
    )
    dropout = tuple(
        validate_float("dropout", rate, at_least=0, below=1)
        for rate in expand_per_hidden_layer("dropout", parameters.dropout, layer_count)
    )
    batch_size = AUTO_BATCH_SIZE
    if not (isinstance(parameters.batch_size, str) and parameters.batch_size == "auto"):
        batch_size = validate_integer("batch_size, unless 'auto',", parameters.batch_size)
    resolved = ResolvedParameters(
        hidden_layer_sizes,
        activations,
        dropout[:layer_count],
        batch_size,
        resolve_schedule(parameters.schedule),
        _create_optimizer(parameters),
        # As in scikit-learn, only sgd follows learning_rate.
        parameters.learning_rate if parameters.solver == "sgd" else "constant",
    )
    if parameters.solver == "lbfgs":
        _reject_stochastic_options(parameters, resolved)
    return resolved


def _reject_stochastic_options(parameters: MLPParameters, resolved: ResolvedParameters) -> None:
    is_set_by_name = {
        "dropout": any(resolved.dropout),
        "weight_decay": bool(parameters.weight_decay),
        "schedule": resolved.schedule != Constant(),
        f"precision={parameters.precision!r}": parameters.precision not in (None, "float32"),
    }
    for name, is_set in is_set_by_name.items():
        if is_set:
            raise ValueError(f"{name} cannot be used with solver='lbfgs'.")


def _validate_scalars(parameters: MLPParameters) -> None:
    for name, options in _STRING_OPTIONS.items():
        value = getattr(parameters, name)
        if not isinstance(value, str | None) or value not in options:
            raise ValueError(f"{name} must be one of {options}, not {value!r}.")
    for name in "shuffle", "warm_start", "nesterovs_momentum", "early_stopping", "residual":
        value = getattr(parameters, name)
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {value!r}.")
    for name in "alpha", "power_t", "tol":
        validate_float(name, getattr(parameters, name), at_least=0)
    for name in "learning_rate_init", "epsilon":
        validate_float(name, getattr(parameters, name), above=0)
    for name in "validation_fraction", "beta_1", "beta_2":
        validate_float(name, getattr(parameters, name), at_least=0, below=1)
    if validate_float("momentum", parameters.momentum, at_least=0) > 1:
        raise ValueError(f"momentum must be from 0 to 1, not {parameters.momentum!r}.")
    for name in "max_iter", "max_fun":
        validate_integer(name, getattr(parameters, name))
    if parameters.n_iter_no_change != math.inf:
        validate_integer("n_iter_no_change", parameters.n_iter_no_change)
    if not isinstance(parameters.verbose, bool | np.bool_):
        validate_integer("verbose", parameters.verbose, 0)
    if parameters.n_threads is not None:
        validate_integer("n_threads", parameters.n_threads)
    seed: object = parameters.random_state
    is_integer_seed = isinstance(seed, numbers.Integral) and 0 <= int(seed) < 2**32
    if not is_integer_seed and not isinstance(seed, np.random.RandomState | None):
        raise ValueError(
            f"random_state must be None, a RandomState or from 0 to 2**32 - 1, not {seed!r}."
        )


def _create_optimizer(parameters: MLPParameters) -> optimizers.Optimizer | LBFGS:
    solver = parameters.solver
    if solver == "lbfgs":
        return LBFGS(parameters.tol, parameters.max_fun)
    options = {"learning_rate": parameters.learning_rate_init}
    if parameters.weight_decay is not None:
        options["weight_decay"] = parameters.weight_decay
    if solver == "sgd":
        sgd_class = optimizers.Nesterov if parameters.nesterovs_momentum else optimizers.Momentum
        return sgd_class(momentum=parameters.momentum, **options)
    options["epsilon"] = parameters.epsilon
    if solver == "rmsprop":
        return optimizers.RMSprop(**options)
    adam_class = optimizers.AdamW if solver == "adamw" else optimizers.Adam
    return adam_class(beta_1=parameters.beta_1, beta_2=parameters.beta_2, **options)
