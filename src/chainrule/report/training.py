"""The plots of training: the losses, and the δ and gradient of each layer."""

from collections.abc import Sequence

import numpy as np

from chainrule.estimators.fitted_model import FittedModel
from chainrule.explain.walkthrough.health import DELTA_RATIO_THRESHOLD
from chainrule.report.evaluation import ModelEvaluation
from chainrule.report.formatting import format_number
from chainrule.report.plots.base import Plot
from chainrule.report.plots.theme import BLUE, LAYER_COLORS, ORANGE, TEXT
from chainrule.report.plots.xy import Axis, Series, XYPlot
from chainrule.report.recorder import TrainingRecorder
from chainrule.training.loop import History
from chainrule.utils.array_types import FloatArray

MIN_LOG_SCALE_RATIO = 5  # of the largest loss to the smallest


def plot_training(
    evaluation: ModelEvaluation, recorder: TrainingRecorder | None
) -> dict[str, Plot]:
    """Return, by name, the plots for which the model or `recorder` has a record."""
    model = evaluation.model
    time_axis = Axis("Round of training" if model.history_unit == "round" else "Epoch", "integer")
    plots: dict[str, Plot] = {}
    histories = _select_histories(model, recorder)
    if histories:
        plots["learning_curves"] = _plot_learning_curves(model, histories, time_axis)
    if recorder is None or recorder.architecture is None:
        return plots
    member_specs = [member.architecture.parameter_specs for member in model.members]
    if recorder.architecture.parameter_specs not in member_specs:
        raise ValueError("recorder holds the training of another model.")
    member_index = member_specs.index(recorder.architecture.parameter_specs)
    sample = evaluation.encode_sample(member_index)
    norms = recorder.compute_signal_norms(sample)
    network = "one of the networks" if len(model.members) > 1 else "the network"
    if model.members[member_index] not in model.weighted_members:
        network = "the first candidate network, which the ensemble gave no weight"
    plots["deltas"] = XYPlot(
        "Error signal δ, by layer",
        f"How much of a row's error reaches each layer of {network}."
        f" {_describe_final_deltas(norms.deltas[-1])}",
        time_axis,
        Axis("Norm of a row's δ", "log"),
        _make_layer_series(norms.epochs, norms.deltas),
    )
    plots["gradients"] = XYPlot(
        "Weight gradient, by layer",
        "How steeply the loss changes with each layer's weights. Like δ, it is measured on the"
        f" same {sample.row_count:,} rows throughout.",
        time_axis,
        Axis("Norm of ∂C/∂W", "log"),
        _make_layer_series(norms.epochs, norms.gradients),
    )
    return plots


def _select_histories(model: FittedModel, recorder: TrainingRecorder | None) -> list[History]:
    """Return the histories of `model`, or that of `recorder` if it has more information."""
    histories = [history for history in model.histories if history.cost]
    is_complete = model.encoder is not None  # A tabular estimator stores validation losses too.
    if not is_complete and recorder is not None and recorder.history.cost:
        return [recorder.history]
    return histories


def _plot_learning_curves(model: FittedModel, histories: list[History], time_axis: Axis) -> Plot:
    series = _make_loss_series([history.cost for history in histories], BLUE, "training rows")
    validation_curves = [history.validation_loss for history in histories]
    series += _make_loss_series(validation_curves, ORANGE, "held-out rows")
    series.sort(key=lambda curve: curve.opacity)  # The means are drawn last, on top.
    caption = "Lower is better."
    if any(validation_curves):
        caption += " A held-out loss that rises while the training loss falls shows overfitting."
    best_epoch = histories[0].best_epoch
    if len(histories) > 1:
        caption += f" Bold lines are the mean of the {len(histories)} networks."
        if best_epoch:
            caption += " Each keeps the weights that had its lowest held-out loss."
    elif validation_curves[0] and best_epoch:
        best_loss = validation_curves[0][best_epoch - 1]
        series.append(Series("dots", [best_epoch], [best_loss], TEXT, "kept"))
    if any(member.architecture.has_dropout for member in model.members):
        caption += " Dropout raises the training loss."
    losses = np.hstack([curve.y for curve in series])
    is_steep = losses.max() > MIN_LOG_SCALE_RATIO * losses.min() > 0
    loss_axis = Axis(model.history_metric, "log" if is_steep else "linear")
    return XYPlot("Learning curves", caption, time_axis, loss_axis, series)


def _make_loss_series(curves: Sequence[list[float]], color: str, label: str) -> list[Series]:
    """Return a faint line for each of several curves, and a bold line for their mean."""
    curves = [curve for curve in curves if curve]
    if not curves:
        return []
    epochs = np.arange(max(map(len, curves))) + 1
    # A network that has stopped keeps its last loss, so that the mean does not jump.
    padded = [np.pad(curve, (0, len(epochs) - len(curve)), "edge") for curve in curves]
    mean = Series("line", epochs, np.mean(padded, axis=0), color, label)
    if len(curves) == 1:
        return [mean]
    lines = [Series("line", epochs[: len(y)], np.array(y), color, opacity=0.2) for y in curves]
    return [*lines, mean]


def _make_layer_series(epochs: list[int], norms: FloatArray) -> list[Series]:
    """Return a line for the output layer and for evenly spaced hidden layers, violet to green."""
    hidden_count = norms.shape[1] - 1
    line_count = min(hidden_count, len(LAYER_COLORS))
    layer_indices = np.linspace(0, hidden_count - 1, line_count).round().astype(int)
    color_indices = np.linspace(0, len(LAYER_COLORS) - 1, max(line_count, 3)).round().astype(int)
    series = [
        Series("line", epochs, norms[:, layer], LAYER_COLORS[color], f"hidden {layer + 1}")
        for layer, color in zip(layer_indices, color_indices, strict=False)
    ]
    return [*series, Series("line", epochs, norms[:, -1], ORANGE, "output")]


def _describe_final_deltas(delta_norms: FloatArray) -> str:
    """Say whether δ vanishes or explodes, by the rule of the walkthrough page."""
    output_norm = delta_norms[-1]
    if len(delta_norms) == 1 or not output_norm > 0:
        return ""
    ratios = delta_norms[:-1] / output_norm
    if ratios.min() < 1 / DELTA_RATIO_THRESHOLD:
        size = "at zero"
        if ratios.min():
            size = f"{format_number(1 / ratios.min())} times smaller than at the output"
        return f"In hidden layer {ratios.argmin() + 1} it ends {size}: δ vanishes."
    if ratios.max() > DELTA_RATIO_THRESHOLD:
        size = f"{format_number(ratios.max())} times larger than at the output"
        return f"In hidden layer {ratios.argmax() + 1} it ends {size}: δ explodes."
    return (
        f"All layers end within a factor of {DELTA_RATIO_THRESHOLD} of the output layer,"
        " so δ neither vanishes nor explodes."
    )
