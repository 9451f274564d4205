"""The colors and dimensions that the plots and the page share."""

from typing import Any, NamedTuple

# One Matplotlib point is one CSS pixel, so a plot is at about full size on a 390 px screen.
POINTS_PER_INCH = 72
PLOT_WIDTH = 350
WIDE_PLOT_WIDTH = 900
FONT_SIZE = 12
LINE_HEIGHT = 1.5 * FONT_SIZE


class ThemeColor(NamedTuple):
    """One color of the palette in both themes, as ``#rrggbb``."""

    light: str
    dark: str


# Plots are drawn in the light colors. The page replaces each with the CSS variable of its name.
PALETTE = {
    "surface": ThemeColor("#ffffff", "#1b2029"),
    "text": ThemeColor("#1b2230", "#e8ebf0"),
    "muted": ThemeColor("#5d6675", "#a6aebb"),
    "grid": ThemeColor("#e7e8ea", "#313845"),
    "gray": ThemeColor("#8b93a1", "#7d8696"),
    "blue": ThemeColor("#1a5fc2", "#6ea8ff"),
    "orange": ThemeColor("#c94f08", "#ff9a57"),
    "layer-1": ThemeColor("#6d3bbd", "#b794f6"),
    "layer-2": ThemeColor("#4b4dc0", "#9aa0ff"),
    "layer-3": ThemeColor("#1f6fc4", "#62b0ff"),
    "layer-4": ThemeColor("#1787ac", "#4cc4e6"),
    "layer-5": ThemeColor("#14a096", "#3fd1c4"),
    "layer-6": ThemeColor("#4aa45c", "#74d686"),
    "layer-7": ThemeColor("#84a524", "#b9d957"),
}
SURFACE = PALETTE["surface"].light
TEXT = PALETTE["text"].light
MUTED = PALETTE["muted"].light
GRID = PALETTE["grid"].light
GRAY = PALETTE["gray"].light
BLUE = PALETTE["blue"].light
ORANGE = PALETTE["orange"].light
LAYER_COLORS = [color.light for name, color in PALETTE.items() if name.startswith("layer-")]

MATPLOTLIB_STYLE: dict[str, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": GRAY,
    "axes.labelcolor": MUTED,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": FONT_SIZE + 2,
    "axes.titleweight": "bold",
    "font.size": FONT_SIZE,
    "grid.color": GRID,
    "legend.labelcolor": MUTED,
    "svg.fonttype": "none",  # Text stays selectable, and the viewer supplies any missing glyph.
    "svg.hashsalt": "chainrule",  # Element ids are otherwise random.
    "text.color": TEXT,
    "xtick.color": GRAY,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.left": False,
}
