"""What ``chainrule info`` and ``chainrule train`` say about a model, as plain data."""

from typing import Any

from chainrule.estimators.fitted_model import FittedModel
from chainrule.workflow.model_file import ModelFile


def describe_model(model: ModelFile) -> dict[str, Any]:
    """Return the main facts about a saved model. A fact that does not apply is None."""
    fitted = model.fitted
    metadata = model.training_metadata
    architecture = fitted.weighted_members[0].architecture
    trunk = architecture.trunk
    plain_network = getattr(model.estimator, "network", None)
    # The trunk of a linear member only adds up its branches.
    is_linear = plain_network is None and len(trunk) == 1 and architecture.branches
    sizes = [trunk[0].input_count, *(layer.output_count for layer in trunk)]
    classes = fitted.classes if fitted.task == "classification" else None
    return {
        "kind": type(model.estimator).__name__,
        "task": fitted.task,
        "target": metadata.get("target"),
        "classes": None if classes is None else classes.tolist(),
        "file": metadata.get("file"),
        "rows": metadata.get("rows"),
        "weight_column": metadata.get("weight_column"),
        "time_column": metadata.get("time_column"),
        "group_column": metadata.get("group_column"),
        "inputs": fitted.feature_count,
        "networks": len(fitted.weighted_members),
        "layers": None if is_linear else sizes,
        "parameters": fitted.count_trained_parameters(),
        "loss": type(fitted.members[0].architecture.loss).__name__,
        "plain_network": None if plain_network is None else vars(plain_network),
    }


def describe_columns(fitted: FittedModel) -> list[dict[str, Any]] | None:
    """Return how a tabular model reads each column, with its importance; None for other models."""
    if fitted.encoder is None or fitted.feature_importances is None:
        return None
    pairs = zip(fitted.encoder.columns, fitted.feature_importances, strict=True)
    return [column._asdict() | {"importance": float(importance)} for column, importance in pairs]
