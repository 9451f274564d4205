"""Tick positions and labels that can be read without an offset or a multiplier."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from chainrule.report.formatting import MAX_POSITIONAL, MIN_POSITIONAL
from chainrule.report.plots.text import measure_widest

type AxisKind = Literal["linear", "log", "percent", "integer"]

MAX_INTERVAL_COUNT = 6
LABEL_SPACING = 8  # points
_UNITS = (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class LinearTickFormatter(Formatter):
    """Label evenly spaced ticks in one unit: 0, 0.5M, 1.0M."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return f"{x:,g}"

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        if len(values) < 2:
            return [self(value) for value in values]
        step = abs(values[1] - values[0])
        magnitude = max(map(abs, values))
        if not step or not MIN_POSITIONAL <= magnitude < MAX_POSITIONAL:
            digit_count = math.ceil(math.log10(magnitude / step)) + 1 if step else 3
            labels = [f"{value:.{digit_count}g}" for value in values]
        else:
            unit, suffix = _select_unit(magnitude, step)
            decimal_count = max(0, -math.floor(math.log10(step / unit) + 1e-3))
            labels = [f"{value / unit:,.{decimal_count}f}{suffix}" for value in values]
        return [
            "0" if abs(value) <= step * 1e-6 else label.replace("-", "−")
            for value, label in zip(values, labels, strict=True)
        ]


class LogTickFormatter(Formatter):
    """Label the ticks of a logarithmic axis: 0.002, 50, 2×10⁻⁷."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if 1e-4 <= x < 1e6:
            return f"{x:,g}"
        mantissa, exponent = f"{x:.0e}".split("e")
        power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
        return power if mantissa == "1" else f"{mantissa}×{power}"


def configure_ticks(axis: Axis, kind: AxisKind, length: float = math.inf) -> float:
    """Set the locator and formatter of `axis`, whose limits must be final.

    The labels of a horizontal axis of `length` points do not overlap. Returns the width of the
    widest label in points.
    """
    low, high = sorted(axis.get_view_interval())
    axis.set_minor_locator(NullLocator())
    if kind == "log" and high >= 10 * low:
        multiples = (1.0, 2.0, 5.0) if high < 400 * low else (1.0,)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=MAX_INTERVAL_COUNT + 1))
        axis.set_major_formatter(LogTickFormatter())
        return _measure_labels(axis)
    axis.set_major_formatter(LinearTickFormatter())
    for interval_count in range(MAX_INTERVAL_COUNT, 0, -1):
        locator = MaxNLocator(
            interval_count,
            steps=[1, 2, 5, 10],
            integer=kind == "integer",
            min_n_ticks=min(interval_count, 2),
        )
        axis.set_major_locator(locator)
        step = np.diff(axis.get_majorticklocs())[0]
        if kind == "percent":
            decimal_count = max(0, -math.floor(math.log10(100 * step) + 1e-3))
            axis.set_major_formatter(PercentFormatter(1, decimal_count))
        label_width = _measure_labels(axis)
        # The last label can extend past the end of the axis, which shortens it.
        if label_width + LABEL_SPACING <= (length - label_width / 2) * step / (high - low):
            break
    return label_width


def _measure_labels(axis: Axis) -> float:
    ticks = np.asarray(axis.get_majorticklocs()).tolist()
    return measure_widest(axis.get_major_formatter().format_ticks(ticks))


def _select_unit(magnitude: float, step: float) -> tuple[float, str]:
    """Return the largest unit in which `step` needs at most one decimal, and its suffix."""
    for unit, suffix in _UNITS:
        if magnitude >= max(unit, 1e4) and step >= unit / 10:
            return unit, suffix
    return 1.0, ""
