"""The callback that records metrics, such as accuracy, in the history."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from chainrule.engines.job import Examples, to_host_array
from chainrule.engines.model import Model
from chainrule.formulas.losses import ColumnLoss, Loss, SoftmaxCrossEntropy
from chainrule.metrics import compute_accuracy, compute_mae, compute_r2, compute_rmse
from chainrule.training.checkpointable import Checkpointable
from chainrule.training.loop import Epoch
from chainrule.training.sources.base import ExampleSource
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.utils.array_types import FloatArray

type Metric = Callable[..., float]
"""A function of the targets and the network's outputs, and optionally of ``sample_weight``."""

type MetricsArgument = str | Metric | Sequence[str | Metric] | Mapping[str, str | Metric]

_REGRESSION_METRICS: dict[str, Metric] = {
    "mae": compute_mae,
    "r2": compute_r2,
    "rmse": compute_rmse,
}


class MetricCallback(Checkpointable):
    """Evaluate metrics after each epoch, without dropout.

    Parameters
    ----------
    metrics : str, callable, or a list or dict of them
        ``"accuracy"``, ``"mae"``, ``"r2"``, ``"rmse"``, or a function of ``(Y, outputs)``.
    loss : Loss
        It determines how accuracy decides a class.
    source : ExampleSource
        The training rows. They are evaluated only if they are in memory.
    validation : Examples or None
    """

    checkpoint_key = "metrics"

    def __init__(
        self,
        metrics: MetricsArgument,
        loss: Loss,
        source: ExampleSource,
        validation: Examples | None,
    ) -> None:
        self._metrics = {
            name: _resolve_metric(metric, loss) for name, metric in _name_metrics(metrics).items()
        }
        self._training = source.examples if isinstance(source, InMemorySource) else None
        self._validation = validation
        if self._training is None and validation is None:
            raise ValueError("metrics needs validation if the training rows are not in memory.")
        for examples in filter(None, (self._training, validation)):
            for metric in _name_metrics(metrics).values():
                _require_applicable(metric, examples, loss)

    def __call__(self, epoch: Epoch) -> None:
        if self._training is not None:
            self._record_metrics(epoch.model, self._training, epoch.history.metrics)
        if self._validation is not None:
            self._record_metrics(epoch.model, self._validation, epoch.history.validation_metrics)

    def get_fingerprint(self) -> dict[str, object]:
        return {"metrics": list(self._metrics)}

    def _record_metrics(
        self, model: Model, examples: Examples, curves: dict[str, list[float]]
    ) -> None:
        assert examples.targets is not None
        outputs = to_host_array(model.predict(examples.inputs))
        has_class_indices = examples.layout.has_class_indices
        # A copy, so that a user's function cannot modify the training targets.
        targets = examples.targets.astype(np.intp if has_class_indices else outputs.dtype)
        for name, metric in self._metrics.items():
            options = {}
            if examples.sample_weights is not None and _accepts_sample_weight(metric):
                options["sample_weight"] = examples.sample_weights
            curves.setdefault(name, []).append(float(metric(targets, outputs, **options)))


def _name_metrics(metrics: Any) -> Mapping[str, object]:
    if isinstance(metrics, Mapping):
        return metrics
    items = metrics if isinstance(metrics, list | tuple) else [metrics]
    named_metrics = {
        item if isinstance(item, str) else getattr(item, "__name__", "metric"): item
        for item in items
    }
    if len(named_metrics) < len(items):
        raise ValueError("Two metrics have the same name. Pass metrics as a dict of names.")
    return named_metrics


def _resolve_metric(metric: object, loss: Loss) -> Metric:
    if callable(metric):
        return metric
    if not isinstance(metric, str) or metric not in ("accuracy", *_REGRESSION_METRICS):
        raise ValueError(
            "Each of metrics must be 'accuracy', 'mae', 'r2', 'rmse' or a function of "
            f"(Y, outputs), not {metric!r}."
        )
    if metric == "accuracy":
        return partial(_compute_output_accuracy, isinstance(loss, SoftmaxCrossEntropy))
    return _REGRESSION_METRICS[metric]


def _require_applicable(metric: object, examples: Examples, loss: Loss) -> None:
    """Raise ValueError if a built-in metric does not apply to ``examples``."""
    targets = examples.targets
    assert targets is not None
    if callable(metric):
        return
    if examples.sample_weights is not None and examples.sample_weights.ndim == 2:
        requirement = "one sample weight for each row"
    elif metric == "accuracy" and examples.layout.has_class_indices:
        return
    elif examples.layout.has_class_indices or isinstance(loss, ColumnLoss):
        requirement = "one target for each output"
    elif metric == "accuracy" and (targets.min() < 0 or targets.max() > 1):
        requirement = "class indices, or targets from 0 to 1"
    else:
        return
    raise ValueError(f"The metric {metric!r} needs {requirement}. Pass a function instead.")


def _accepts_sample_weight(metric: Metric) -> bool:
    return "sample_weight" in inspect.signature(metric).parameters


def _compute_output_accuracy(
    is_softmax: bool, Y: FloatArray, outputs: FloatArray, sample_weight: FloatArray | None = None
) -> float:
    if Y.ndim == 1:
        return compute_accuracy(Y, outputs.argmax(axis=1), sample_weight)
    if is_softmax:
        return compute_accuracy(Y.argmax(axis=1), outputs.argmax(axis=1), sample_weight)
    return compute_accuracy(Y > 0.5, outputs > 0.5, sample_weight)
