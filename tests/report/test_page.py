"""The page in a browser."""

import string

import numpy as np
import polars as pl
import pytest

import chainrule
from chainrule.cli.app import main

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

SCRIPT = "<script>alert(1)</script>"
IMAGE = '"><img src=x onerror=alert(1)>'
LONG_NAME = "A very long column name, " * 8
LABELS = ["</svg><b>", "=1+1", "$x^$ & 東京"]
MIN_FONT_PIXELS = 10.5
MIN_CONTRAST = 4.5

# Returns the SVG texts that leave their plot or overlap another, and the elements that overflow.
FIND_LAYOUT_FAULTS = """() => {
  const faults = [...document.querySelectorAll("svg")].flatMap(svg => {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")].map(t => [t, t.getBoundingClientRect()]);
    const isClipped = box => box.left < frame.left - 2 || box.right > frame.right + 2
      || box.top < frame.top - 2 || box.bottom > frame.bottom + 2;
    const overlap = (a, b) => a.left + 2 < b.right && b.left + 2 < a.right
      && a.top + 3 < b.bottom && b.top + 3 < a.bottom;
    return texts.filter(([text, box]) => isClipped(box)
      || texts.some(([other, otherBox]) => other !== text && overlap(box, otherBox)));
  }).map(([text]) => text.textContent);
  const overflowing = [...document.querySelectorAll("html, .card, .card > div")]
    .filter(element => element.scrollWidth > element.clientWidth + 1);
  return [...faults, ...overflowing.map(element => element.id || element.tagName)];
}"""
GET_SMALLEST_FONT = """() => Math.min(...[...document.querySelectorAll("svg text")]
  .filter(text => text.getBoundingClientRect().width)
  .map(text => parseFloat(getComputedStyle(text).fontSize)
    * text.closest("svg").getScreenCTM().a))"""
GET_TEXT_COLORS = """() => [
  getComputedStyle(document.querySelector(".card")).backgroundColor,
  ...new Set([...document.querySelectorAll("figure:not(#confusion) text")]
    .map(text => getComputedStyle(text).fill)),
  ...new Set([...document.querySelectorAll("h3, figcaption, td")]
    .map(element => getComputedStyle(element).color))]"""


def compute_luminance(css_color):
    """Return the relative luminance of "rgb(r, g, b)", as WCAG defines it."""
    channels = np.array(css_color[4:-1].split(","), float) / 255
    linear = np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.fixture(scope="module")
def table():
    x = np.random.default_rng(0).normal(size=(3, 260))
    columns = {SCRIPT: x[0], "=1+1": x[1] * 1e6, LONG_NAME: x[2], "</td><i>": np.ones(260)}
    return pl.DataFrame(columns | {IMAGE: np.array(LABELS)[np.digitize(x[0], [-0.5, 0.5])]})


def test_names_and_labels_stay_text(table, visit, tmp_path):
    table_path = tmp_path / "a&b.csv"
    report_path = tmp_path / "report.html"
    table.write_csv(table_path)
    options = ["--model", str(tmp_path / "m.safetensors"), "--report", str(report_path)]
    assert main(["train", str(table_path), "--target", IMAGE, "--effort", "fast", *options]) == 0
    page = visit(report_path.read_text("utf-8"))
    assert page.locator("script, img, i, svg b").count() == 0
    assert page.locator("h1").inner_text() == "a&b.csv"
    assert page.locator("header b").inner_text() == IMAGE
    names = page.locator("#columns td:first-child").all_inner_texts()
    assert {SCRIPT, "=1+1", "</td><i>"} <= set(names)
    assert "e+0" not in page.locator("main").text_content()  # A column has values near 1e6.
    assert SCRIPT in page.locator("#importances").text_content()
    assert SCRIPT in page.locator(".warning").inner_text()  # The column is a leak.
    assert all(label in page.locator("#confusion").text_content() for label in LABELS)
    assert page.locator("#learning_curves, #deltas, #gradients, #calibration").count() == 4


@pytest.mark.parametrize("case", ["binary", "3 classes", "26 letters", "52 names", "regression"])
def test_page_is_legible_at_every_width_in_both_themes(table, case, visit):
    X = table.drop(IMAGE)
    x = table[SCRIPT].to_numpy()
    ranks = x.argsort().argsort()
    y = {
        "binary": np.where(x > 1.2, LONG_NAME, "\0no"),
        "3 classes": table[IMAGE].to_numpy(),
        "26 letters": np.array(list(string.ascii_uppercase))[ranks // 10],
        "52 names": np.array([f"The class numbered {rank // 5}" for rank in ranks]),
        "regression": x - 1_234_567_890,
    }[case]
    estimator = chainrule.TabularRegressor if case == "regression" else chainrule.TabularClassifier
    recorder = chainrule.TrainingRecorder()
    model = estimator(network=chainrule.PlainNetwork((8,), epochs=5))
    model.fit(X, y, callbacks=[recorder])
    texts = {"title": SCRIPT * 5, "target": LONG_NAME, "notes": [IMAGE], "warnings": [SCRIPT]}
    report = chainrule.Report(model, X, y, recorder=recorder, **texts)
    for width in 1280, 390:
        page = visit(report.to_html(), width)
        assert page.evaluate(FIND_LAYOUT_FAULTS) == []
        assert page.evaluate(GET_SMALLEST_FONT) >= MIN_FONT_PIXELS
        assert page.locator("svg:visible").count() == len(report.plots)
        assert page.locator("script, img").count() == 0
        if case == "26 letters":
            labels = page.locator("#confusion svg:visible text").all_text_contents()
            assert all(labels.count(letter) == 2 for letter in string.ascii_uppercase)
        for theme in "light", "dark":
            page.emulate_media(color_scheme=theme)
            background, *foregrounds = map(compute_luminance, page.evaluate(GET_TEXT_COLORS))
            assert (background > 0.5) == (theme == "light")
            ratios = (np.array(foregrounds) + 0.05) / (background + 0.05)
            assert np.maximum(ratios, 1 / ratios).min() >= MIN_CONTRAST
