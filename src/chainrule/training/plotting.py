"""The plot of a training history."""

from collections.abc import Mapping, Sequence

from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_PANEL_INCHES = 4.8, 3.4
_MIN_LOG_SCALE_RATIO = 30
_MAX_MARKED_POINTS = 20


def plot_curves(
    panels: Mapping[str, Mapping[str, Sequence[float]]], best_epoch: int | None
) -> Figure:
    """Return a figure with one panel of labeled curves for each name in ``panels``."""
    width, height = _PANEL_INCHES
    figure, axes_grid = pyplot.subplots(
        ncols=len(panels),
        figsize=(width * len(panels), height),
        squeeze=False,
        layout="constrained",
    )
    for axes, (name, curves) in zip(axes_grid[0], panels.items(), strict=True):
        for label, values in curves.items():
            if values:
                marker = "." if len(values) <= _MAX_MARKED_POINTS else ""
                axes.plot(range(1, len(values) + 1), values, marker=marker, label=label)
        if best_epoch is not None:
            axes.axvline(best_epoch, color="gray", linestyle=":", label="best epoch")
        all_values = [value for values in curves.values() for value in values]
        minimum = min(all_values, default=0)
        if minimum > 0 and max(all_values) > _MIN_LOG_SCALE_RATIO * minimum:
            axes.set_yscale("log")
        axes.set_xlabel("epoch")
        axes.set_ylabel(name, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        axes.grid(alpha=0.3)
        if all_values:
            axes.legend(frameon=False)
    return figure
