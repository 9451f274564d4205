"""The base class of the plots: drawing on axes, rendering and saving."""

import io
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from chainrule.report.plots.text import LITERAL_TEXT, ignore_missing_glyphs
from chainrule.report.plots.theme import MATPLOTLIB_STYLE, PLOT_WIDTH, POINTS_PER_INCH
from chainrule.utils.atomic_write import write_atomically

TITLE_HEIGHT = 26
TITLE_PADDING = 8
RASTER_DPI = 216


@dataclass(frozen=True, eq=False, repr=False)
class Plot(ABC):
    """One plot of a `Report`. It displays itself in Jupyter, and its fields hold its numbers."""

    title: str
    caption: str

    @property
    def width(self) -> float:
        """The preferred width in points."""
        return PLOT_WIDTH

    @abstractmethod
    def compute_height(self, width: float) -> float:
        """Return the height in points, without the title, of a figure `width` points wide."""

    @abstractmethod
    def draw_content(self, ax: Axes, width: float) -> float:
        """Draw everything but the title, fitting the labels to `width` points.

        Returns the height in points of what was drawn above the axes.
        """

    def __repr__(self) -> str:
        return f"<Plot {self.title!r}>"

    def draw(self, ax: Axes | None = None) -> Axes:
        """Draw the plot with Matplotlib, in the current style.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, the axes of a new pyplot figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            from matplotlib import pyplot  # Importing pyplot selects a GUI backend.

            _, ax = pyplot.subplots(figsize=self._get_size(self.width, True), layout="constrained")
        grid = ax.get_gridspec()
        column_count = 1 if grid is None else grid.ncols
        figure_width = ax.figure.bbox.width / ax.figure.dpi * POINTS_PER_INCH
        self._draw_with_title(ax, figure_width / column_count)
        return ax

    def to_svg(self) -> str:
        """Return the plot as an SVG document."""
        return self.render_svg(self.width, has_title=True)

    _repr_svg_ = to_svg

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plot atomically, in the format of the suffix of `path`: .svg, .png, .pdf."""
        image_format = Path(path).suffix.removeprefix(".").lower() or "png"
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            if image_format == "svg":
                file.write(self.to_svg().encode())
            else:
                self._render(file, image_format, self.width, has_title=True)

    def render_svg(self, width: float, *, has_title: bool) -> str:
        """Return an SVG document that is `width` points wide."""
        buffer = io.BytesIO()
        with ignore_missing_glyphs():
            self._render(buffer, "svg", width, has_title=has_title)
        return buffer.getvalue().decode()

    def _render(self, file: IO[bytes], image_format: str, width: float, *, has_title: bool) -> None:
        # Starting from the default style makes the output independent of the user's rcParams.
        with matplotlib.style.context(["default", MATPLOTLIB_STYLE]):
            figure = Figure(self._get_size(width, has_title), POINTS_PER_INCH)
            FigureCanvasSVG(figure)
            ax = figure.subplots()
            if has_title:
                self._draw_with_title(ax, width)
            else:
                self.draw_content(ax, width)
            # With a layout engine attached to the figure, savefig would draw everything twice.
            ConstrainedLayoutEngine().execute(figure)
            metadata = {"Date": None} if image_format == "svg" else None
            figure.savefig(file, format=image_format, dpi=RASTER_DPI, metadata=metadata)

    def _draw_with_title(self, ax: Axes, width: float) -> None:
        legend_height = self.draw_content(ax, width)
        ax.set_title(self.title, loc="left", pad=legend_height + TITLE_PADDING, **LITERAL_TEXT)

    def _get_size(self, width: float, has_title: bool) -> tuple[float, float]:
        """Return the figure size in inches."""
        height = self.compute_height(width) + (TITLE_HEIGHT if has_title else 0)
        return width / POINTS_PER_INCH, height / POINTS_PER_INCH
