"""Validation of the options of ``chainrule train`` that describe a plain network."""

import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any


def get_plain_network_arguments(
    layers: str | None, *, has_checkpoint: bool, **options: Any
) -> dict[str, Any] | None:
    """Return the arguments of `PlainNetwork` that the user gave, or None without ``--layers``.

    The library validates them too, but its errors name keywords instead of flags.
    """
    arguments = {name: value for name, value in options.items() if value is not None}
    if layers is None:
        for name in arguments:
            flag = "--lambda" if name == "l2" else "--" + name.replace("_", "-")
            raise ValueError(f"{flag} is for a plain network. Give its --layers, such as 64,32.")
        return None

    from chainrule.formulas.activations import ACTIVATION_NAMES
    from chainrule.formulas.optimizers import OPTIMIZER_NAMES

    _validate_choice("--activation", arguments.get("activation"), ACTIVATION_NAMES)
    _validate_choice("--optimizer", arguments.get("optimizer"), [*OPTIMIZER_NAMES, "lbfgs"])
    if not math.isfinite(arguments.get("l2", 0)):
        raise ValueError(f"--lambda must be finite, not {arguments['l2']}.")
    if arguments.get("optimizer") == "lbfgs" and (has_checkpoint or "learning_rate" in arguments):
        flag = "--checkpoint" if has_checkpoint else "--learning-rate"
        raise ValueError(f"{flag} cannot be combined with --optimizer lbfgs.")
    return arguments | {"hidden": _parse_layer_sizes(layers)}


@contextmanager
def explain_divergence(is_plain_network: bool) -> Iterator[None]:
    """Reword the `DivergenceError` of a plain network so that it names the flag to change."""
    from chainrule.training.loop import DivergenceError

    try:
        yield
    except DivergenceError:
        if not is_plain_network:
            raise
        raise DivergenceError(
            "Training diverged: the cost or the weights became non-finite. Lower --learning-rate."
        ) from None


def _validate_choice(flag: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise ValueError(f"{flag} must be one of {', '.join(choices)}, not {value!r}.")


def _parse_layer_sizes(layers: str) -> tuple[int, ...]:
    sizes = layers.replace(",", " ").split()
    if sizes == ["0"]:
        return ()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--layers takes sizes such as 64,32 (or 0 for none), not {layers!r}.")
    return tuple(map(int, sizes))
