"""The confusion matrix, with every class visible at any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array
from numpy.typing import NDArray

from chainrule.report.formatting import format_percent
from chainrule.report.plots.base import Plot
from chainrule.report.plots.text import LITERAL_TEXT, measure_text, measure_widest, truncate_label
from chainrule.report.plots.theme import (
    BLUE,
    FONT_SIZE,
    GRID,
    LINE_HEIGHT,
    ORANGE,
    PLOT_WIDTH,
    SURFACE,
    TEXT,
    WIDE_PLOT_WIDTH,
)
from chainrule.utils.array_types import FloatArray

MAX_NARROW_CLASS_COUNT = 10
MAX_PERCENTAGE_CLASS_COUNT = 4  # Up to here, a cell also shows its percentage of the row.
MIN_MATRIX_HEIGHT = 190
AXIS_LABEL_SIZE = 34  # points for "Actual" or "Predicted", with padding
MIN_FONT_SIZE = FONT_SIZE - 1
_CELL_CORNERS = 0.47 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


class MatrixLayout(NamedTuple):
    """The labels and the cell size, in points, that fit one figure width."""

    row_labels: list[str]
    column_labels: list[str]
    is_rotated: bool
    cell_width: float
    cell_height: float


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionPlot(Plot):
    """``counts[i, j]`` rows of class ``labels[i]`` were predicted to be ``labels[j]``."""

    labels: Sequence[str]
    counts: NDArray[np.intp]

    @property
    def width(self) -> float:
        return PLOT_WIDTH if len(self.labels) <= MAX_NARROW_CLASS_COUNT else WIDE_PLOT_WIDTH

    def compute_height(self, width: float) -> float:
        layout = self._compute_layout(width)
        label_height = measure_widest(layout.column_labels) if layout.is_rotated else FONT_SIZE
        return len(self.labels) * layout.cell_height + label_height + AXIS_LABEL_SIZE

    def draw_content(self, ax: Axes, width: float) -> float:
        layout = self._compute_layout(width)
        fractions = self.counts / np.maximum(self.counts.sum(axis=1, keepdims=True), 1)
        opacities = _compute_opacities(fractions)
        _draw_cells(ax, opacities)
        if measure_text(f"{self.counts.max():,}") * MIN_FONT_SIZE / FONT_SIZE < layout.cell_width:
            self._draw_counts(ax, fractions, opacities)
        positions = range(len(self.labels))
        ax.set_yticks(positions, layout.row_labels, color=TEXT, **LITERAL_TEXT)
        column_labels = ax.set_xticks(positions, layout.column_labels, color=TEXT, **LITERAL_TEXT)
        for tick in column_labels:
            if layout.is_rotated:
                tick.label1.set(rotation=90, rotation_mode="anchor", ha="right", va="center")
            if layout.cell_width < FONT_SIZE:
                tick.label1.set(fontsize=MIN_FONT_SIZE)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.set(xlim=(-0.5, len(positions) - 0.5), ylim=(len(positions) - 0.5, -0.5))
        ax.set(xlabel="Predicted", ylabel="Actual")
        return 0

    def _compute_layout(self, width: float) -> MatrixLayout:
        class_count = len(self.labels)
        cell_height = max(MIN_MATRIX_HEIGHT / class_count, LINE_HEIGHT)
        labels = [truncate_label(label, min(0.28 * width, 150)) for label in self.labels]
        cell_width = (width - AXIS_LABEL_SIZE - measure_widest(labels)) / class_count
        is_single_character = all(len(label) == 1 for label in labels)
        if measure_widest(labels) + 4 <= cell_width or (is_single_character and cell_width > 11):
            return MatrixLayout(labels, labels, False, cell_width, cell_height)
        if cell_width >= FONT_SIZE + 2:
            return MatrixLayout(labels, labels, True, cell_width, cell_height)
        # Not even rotated labels fit: number the classes, and label every few columns by number.
        row_labels = [f"{label} {number:\u2007>2}" for number, label in enumerate(labels, 1)]
        cell_width = (width - AXIS_LABEL_SIZE - measure_widest(row_labels)) / class_count
        stride = math.ceil((measure_text(str(class_count)) + 5) / max(cell_width, 1))
        numbers = ["" if index % stride else str(index + 1) for index in range(class_count)]
        return MatrixLayout(row_labels, numbers, False, cell_width, cell_height)

    def _draw_counts(self, ax: Axes, fractions: FloatArray, opacities: FloatArray) -> None:
        has_percentages = len(self.labels) <= MAX_PERCENTAGE_CLASS_COUNT
        for (row, column), count in np.ndenumerate(self.counts):
            if not count and not has_percentages:
                continue
            text = f"{count:,}"
            if has_percentages:
                text += "\n" + format_percent(fractions[row, column])
            ax.text(
                column,
                row,
                text,
                color=SURFACE if opacities[row, column] > 0.65 else TEXT,
                fontsize=FONT_SIZE if has_percentages else MIN_FONT_SIZE,
                ha="center",
                va="center",
                in_layout=False,
            )


def _compute_opacities(fractions: FloatArray) -> FloatArray:
    """Return the opacity of each cell from its fraction of the row; 0 for an empty cell."""
    is_diagonal = np.eye(len(fractions), dtype=bool)
    # In a large matrix every error is rare, so errors are shaded relative to the most frequent.
    full_scale = 1.0
    if len(fractions) > MAX_PERCENTAGE_CLASS_COUNT:
        full_scale = min(1.5 * float(fractions[~is_diagonal].max()) or 1, 1)
    strengths = np.where(is_diagonal, fractions, (fractions / full_scale) ** 0.75)
    return np.where(fractions, 0.1 + 0.9 * strengths, 0).round(2)


def _draw_cells(ax: Axes, opacities: FloatArray) -> None:
    """Draw translucent cells, which suit a light and a dark background alike."""
    edges = np.arange(len(opacities) + 1) - 0.5
    ax.hlines(edges, edges[0], edges[-1], color=GRID, linewidth=0.6, zorder=0)
    ax.vlines(edges, edges[0], edges[-1], color=GRID, linewidth=0.6, zorder=0)
    rows, columns = np.nonzero(opacities)
    colors = to_rgba_array([ORANGE, BLUE])[(rows == columns).astype(int)]
    colors[:, 3] = opacities[rows, columns]
    corners = np.column_stack([columns, rows])[:, None] + _CELL_CORNERS
    ax.add_collection(PolyCollection(list(corners), facecolors=colors, linewidths=0))
