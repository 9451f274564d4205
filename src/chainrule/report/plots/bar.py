"""A horizontal bar for each label."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from chainrule.report.formatting import format_percent
from chainrule.report.plots.base import Plot
from chainrule.report.plots.text import LITERAL_TEXT, measure_widest, truncate_label
from chainrule.report.plots.theme import BLUE, MUTED, TEXT
from chainrule.utils.array_types import FloatArray

BAR_SPACING = 22  # points from one bar to the next
VALUE_LABEL_WIDTH = 54
MAX_LABEL_FRACTION = 0.55  # of the figure's width


@dataclass(frozen=True, eq=False, repr=False)
class BarPlot(Plot):
    """A bar for each of `labels`, whose length is the matching fraction in `shares`."""

    labels: Sequence[str]
    shares: FloatArray
    color: str = BLUE

    def compute_height(self, width: float) -> float:
        return len(self.labels) * BAR_SPACING + 10

    def draw_content(self, ax: Axes, width: float) -> float:
        positions = range(len(self.labels))
        labels = [truncate_label(label, MAX_LABEL_FRACTION * width) for label in self.labels]
        bars = ax.barh(positions, self.shares, height=0.68, color=self.color)
        percentages = [format_percent(share) for share in self.shares]
        ax.bar_label(bars, percentages, padding=4, color=MUTED, in_layout=False)
        ax.set_yticks(positions, labels, color=TEXT, **LITERAL_TEXT)
        ax.set_ylim(len(labels) - 0.5, -0.5)
        # Extend the axis past the longest bar, so that its percentage fits.
        axes_width = width - measure_widest(labels) - 14
        bar_width = max(axes_width - VALUE_LABEL_WIDTH, 1)
        ax.set_xlim(0, (float(self.shares.max()) or 1) * axes_width / bar_width)
        ax.set_xticks([])
        ax.spines[:].set_visible(False)
        return 0
