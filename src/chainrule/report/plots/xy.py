"""Lines, dots and bands over two axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from chainrule.report.plots.base import Plot
from chainrule.report.plots.text import LITERAL_TEXT, measure_widest, truncate_label
from chainrule.report.plots.theme import BLUE, LINE_HEIGHT
from chainrule.report.plots.ticks import AxisKind, configure_ticks
from chainrule.utils.arithmetic import ceil_div

AXES_HEIGHT = 250  # points, including the tick labels and the label of the x axis
Y_AXIS_WIDTH = 65  # points that the y axis and its labels typically take
LEGEND_HANDLE_WIDTH = 32
MAX_LARGE_DOT_COUNT = 100


@dataclass(frozen=True)
class Axis:
    """The label and scale of one axis. Without `limits` it covers the data."""

    label: str
    kind: AxisKind = "linear"
    limits: tuple[float, float] | None = None


class Series(NamedTuple):
    """One set of points. A "guide" is a dashed line; a "band" is filled from `low` up to `y`."""

    style: Literal["line", "guide", "dots", "band"]
    x: ArrayLike
    y: ArrayLike
    color: str = BLUE
    label: str = ""
    opacity: float = 1.0
    low: ArrayLike = 0.0


@dataclass(frozen=True, eq=False, repr=False)
class XYPlot(Plot):
    """A plot of `series`, drawn in order. The legend lists those that have a label."""

    x: Axis
    y: Axis
    series: Sequence[Series]

    def compute_height(self, width: float) -> float:
        return AXES_HEIGHT + self._compute_legend_shape(width)[0] * LINE_HEIGHT

    def draw_content(self, ax: Axes, width: float) -> float:
        artists = {series.label: _draw_series(ax, series) for series in self.series}
        artists.pop("", None)
        has_positive_value = any((np.asarray(series.y) > 0).any() for series in self.series)
        y_kind = "linear" if self.y.kind == "log" and not has_positive_value else self.y.kind
        if y_kind == "log":
            ax.set_yscale("log", nonpositive="mask")
        if self.x.limits:
            ax.set_xlim(*self.x.limits)
        if self.y.limits:
            low, high = self.y.limits
            ax.set_ylim(low, high + 0.02 * (high - low))  # A line at the limit stays visible.
        ax.autoscale_view()
        tick_label_width = configure_ticks(ax.yaxis, y_kind)
        axes_width = width - max(tick_label_width + 2 * LINE_HEIGHT, Y_AXIS_WIDTH)
        configure_ticks(ax.xaxis, self.x.kind, axes_width)
        ax.set_xlabel(truncate_label(self.x.label, axes_width), **LITERAL_TEXT)
        ax.set_ylabel(truncate_label(self.y.label, AXES_HEIGHT - 50), **LITERAL_TEXT)
        ax.grid(axis="y")
        row_count, column_count = self._compute_legend_shape(width)
        if artists:
            _draw_legend(ax, artists, column_count)
        return row_count * LINE_HEIGHT

    def _compute_legend_shape(self, width: float) -> tuple[int, int]:
        """Return the numbers of rows and columns of the legend."""
        labels = {series.label for series in self.series if series.label}
        entry_width = measure_widest(labels) + LEGEND_HANDLE_WIDTH
        column_count = max(int((width - Y_AXIS_WIDTH) // entry_width), 1)
        return ceil_div(len(labels), column_count), column_count


def _draw_series(ax: Axes, series: Series) -> Artist:
    if series.style == "band":
        return ax.fill_between(
            series.x, series.low, series.y, facecolor=series.color, alpha=series.opacity, lw=0
        )
    (line,) = ax.plot(series.x, series.y, color=series.color, alpha=series.opacity)
    point_count = np.size(series.x)
    if series.style == "dots" or point_count == 1:
        marker_size = 6 if point_count < MAX_LARGE_DOT_COUNT else 3.5
        line.set(linestyle="none", marker="o", markersize=marker_size, markeredgewidth=0)
    elif series.style == "guide":
        line.set(linestyle=(0, (4, 4)), linewidth=1)
    else:
        line.set(linewidth=1 if series.opacity < 1 else 2)
    return line


def _draw_legend(ax: Axes, artists: dict[str, Artist], column_count: int) -> None:
    """Draw the legend above the axes, where it covers no data."""
    legend = ax.legend(
        list(artists.values()),
        list(artists),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=column_count,
        frameon=False,
        borderpad=0,
        borderaxespad=0.3,
        columnspacing=0.9,
        handlelength=1.2,
        handletextpad=0.5,
        labelspacing=0.3,
    )
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
