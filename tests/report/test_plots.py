"""Drawing, saving and the text of plots."""

import xml.etree.ElementTree as ET

import matplotlib
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from chainrule.report.formatting import format_number, format_percent
from chainrule.report.plots.bar import BarPlot
from chainrule.report.plots.confusion import ConfusionPlot
from chainrule.report.plots.ticks import configure_ticks
from chainrule.report.plots.xy import Axis, Series, XYPlot


def make_plots(text):
    series = [Series("line", [1, 2], [3, 5], label=text)]
    return [
        BarPlot("Title", "", [text], np.ones(1)),
        ConfusionPlot("Title", "", [text, "b"], np.eye(2, dtype=int)),
        XYPlot("Title", "", Axis(text), Axis(text), series),
    ]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["$x^$", r"$5 \$6 $7", "<b>&東京"])
def test_user_text_is_not_markup(text):
    with matplotlib.rc_context({"text.usetex": True}):
        for plot in make_plots(text):
            labels = [
                element.text for element in ET.fromstring(plot.to_svg()).iterfind(".//{*}text")
            ]
            assert text in labels


def test_draw_uses_given_axes():
    for plot in make_plots("$x^$"):
        figure = Figure()
        ax = figure.subplots(1, 2)[1]
        assert plot.draw(ax) is ax
        assert ax.get_title("left") == "Title"
        figure.draw_without_rendering()  # Invalid mathtext would raise here.
    assert list(ax.lines[0].get_ydata()) == [3, 5]


def test_save_selects_format_by_suffix(tmp_path):
    plot = make_plots("a")[-1]
    for name in "plot.svg", "plot.png", "plot.pdf":
        plot.save(tmp_path / name)
    assert (tmp_path / "plot.svg").read_text("utf-8") == plot._repr_svg_()
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


@settings(max_examples=40)
@given(st.floats(-1e30, 1e30), st.floats(1e-20, 1e30), st.sampled_from(["linear", "log"]))
def test_tick_labels_are_distinct(low, span, kind):
    assume(span > abs(low) * 1e-9 and (kind == "linear" or low > 1e-30))
    ax = Figure().subplots()
    ax.set(yscale=kind, ylim=(low, low + span))
    configure_ticks(ax.yaxis, kind)
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert 2 <= len(set(labels)) == len(labels)


def test_large_ticks_have_units_instead_of_exponents():
    ax = Figure().subplots()
    ax.set_ylim(0, 1_490_400)
    configure_ticks(ax.yaxis, "linear")
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0", "0.5M", "1.0M", "1.5M"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [(1_490_400, "1,490,400"), (-12.345, "−12.3"), (0.0000123, "0.0000123"), (0, "0")],
)
def test_format_number(value, expected):
    assert format_number(value) == expected


def test_format_percent_does_not_round_to_extremes():
    percentages = [format_percent(fraction) for fraction in (0, 1e-9, 0.25, 1 - 1e-9, 1)]
    assert percentages == ["0%", "<0.1%", "25.0%", ">99.9%", "100%"]
