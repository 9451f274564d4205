"""Conversion of checkpoints that released versions wrote to the current format.

Format 1 stored each setting as its ``repr``, and each state under the key ``INDEX.attribute``.
"""

import ast
import re
from typing import Any

from chainrule.training.checkpointable import STOPPING_RULE, VALIDATION_ROWS, StateDict
from chainrule.training.fingerprint import WILDCARD

_CLASS_NAMES = {"Stage": "Layer", "Activate": "ApplyActivation"}
_FIELD_NAMES = {
    "Stage": {
        "inputs": "input_count",
        "outputs": "output_count",
        "maps": "operations",
        "groups": "group_count",
        "link": "has_weights",
        "bias": "has_bias",
        "rates": "learning_rate_factors",
        "decays": "weight_decay_factors",
    },
    "Activate": {"g": "activation"},
}
_CONFIG_FIELD_NAMES = {
    "per_batch": "normalize_per_batch",
    "noise_schedule": "dropout_schedule",
    "averaging": "ema_decay",
}

# By the first attribute that an object stored: its checkpoint key, and its renamed attributes.
_STATE_NAMES: dict[str, tuple[str, dict[str, str]]] = {
    "memory": (
        "training_state",
        {"memory": "optimizer_state", "rate_factor": "learning_rate_factor"},
    ),
    "order": ("row_order", {"order": "row_order", "draws_state": "random_state"}),
    "cost": ("history", {}),
    "least": (
        "early_stopping",
        {"least": "best_loss", "_stalled": "stalled_epoch_count", "weights": "best_parameters"},
    ),
    "best_weights": ("mlp_monitor", {"best_weights": "best_parameters"}),
}
_RULE_FIELD_NAMES = {
    "early_stopping": ("patience", "tolerance"),
    "mlp_monitor": (
        "learning_rate",
        "power_t",
        "tol",
        "n_iter_no_change",
        "scoring",
        "early_stopping",
    ),
}


def migrate_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Convert the ``content`` of a checkpoint of format 1 to format 2."""
    settings = {name: _parse_repr(text) for name, text in content["identity"].items()}
    states, stopping_rules = _migrate_states(content, settings.pop("way of stopping"))
    fingerprint = {
        "network": [settings.pop("network")],
        "data": [settings.pop("data")],
        "shuffling": [settings.pop("shuffling")],
        VALIDATION_ROWS: settings.pop("validation rows"),
        STOPPING_RULE: stopping_rules,
    }
    if "number of epochs" in settings:
        fingerprint["number of epochs"] = [settings.pop("number of epochs")]
    settings["precision"] = "bfloat16" if settings.pop("bfloat16") else None
    return {
        "fingerprint": fingerprint,
        "config": {_CONFIG_FIELD_NAMES.get(name, name): item for name, item in settings.items()},
        "states": states,
        "parameters": content["weights"],
        "first_step": content["start"],
        "epoch_count": content["epochs"],
        "is_stopped": content["stopped"],
    }


def _migrate_states(
    content: dict[str, Any], objects: list[Any]
) -> tuple[dict[str, StateDict], list[object]]:
    """Return the states and stopping rules of ``objects``: (attribute names, rule) pairs."""
    states = {}
    stopping_rules: list[object] = []
    for index, (attribute_names, rule) in enumerate(objects):
        if not attribute_names:  # the time limit of a tabular estimator
            stopping_rules.append(rule)
            continue
        key, new_names = _STATE_NAMES[attribute_names[0]]
        states[key] = {
            new_names.get(name, name): content[f"{index}.{name}"] for name in attribute_names
        }
        if key == "mlp_monitor":  # only early stopping leaves best_loss_ undefined
            rule = [*rule, states[key]["counters"]["best_loss_"] is None]
        if rule is not None:
            stopping_rules.append(dict(zip(_RULE_FIELD_NAMES[key], rule, strict=True)))
    return states, stopping_rules


def _parse_repr(text: str) -> Any:
    """Convert a ``repr`` to a description of `chainrule.training.fingerprint`, without eval."""
    text = re.sub(r"[\w.]+\.<locals>\.", "", text)
    text = re.sub(r"<[\w.]*?(\w+) object>", r"\1(...)", text)
    text = re.sub(r"<[^<>]*>", "...", text)
    try:
        return _describe_expression(ast.parse(text, mode="eval").body)
    except SyntaxError, ValueError:  # a user's class with its own __repr__
        return WILDCARD


def _describe_expression(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=value) if value is ...:
            return WILDCARD
        case ast.Name(id="inf"):
            return float("inf")
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [_describe_expression(item) for item in items]
        case ast.Call(func=ast.Name(id="dtype") | ast.Attribute(value=ast.Name(id="np"))):
            return _describe_expression(node.args[0])
        case ast.Call(func=ast.Name(id=class_name) | ast.Attribute(attr=class_name)):
            new_names = _FIELD_NAMES.get(class_name, {})
            fields = {
                new_names.get(str(keyword.arg), keyword.arg): _describe_expression(keyword.value)
                for keyword in node.keywords
            }
            return {
                "class": _CLASS_NAMES.get(class_name, class_name),
                "fields": WILDCARD if node.args else fields,
            }
    return ast.literal_eval(node)
