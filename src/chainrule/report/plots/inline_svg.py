"""Conversion of Matplotlib's SVG documents to elements of a themed HTML page."""

import re
import xml.etree.ElementTree as ET

from markupsafe import Markup

from chainrule.report.plots.base import Plot
from chainrule.report.plots.theme import PALETTE

_CSS_VARIABLES = {color.light: f"var(--{name})" for name, color in PALETTE.items()}


def render_inline_svg(plot: Plot, width: float) -> Markup:
    """Return `plot` as an ``<svg>`` element that takes its colors and font from the page."""
    root = ET.fromstring(plot.render_svg(width, has_title=False))
    for metadata in root.findall("{*}metadata"):
        root.remove(metadata)
    for element in root.iter():
        _adapt_element(element)
    for group in root.iter("g"):
        _hoist_common_style(group)
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": plot.title}
    # The serializer escapes all text and attribute values.
    return Markup(ET.tostring(root, encoding="unicode"))


def _adapt_element(element: ET.Element) -> None:
    """Remove namespaces, indentation and the font, and replace colors with CSS variables."""
    element.tag = _remove_namespace(element.tag)
    element.attrib = {_remove_namespace(name): value for name, value in element.items()}
    element.tail = None
    if len(element):
        element.text = None
    if element.tag == "g":
        element.attrib.pop("id", None)  # Every figure has the same group ids.
    if style := element.get("style"):
        style = re.sub(r"font-family: [^;]*;? ?", "", style)
        style = re.sub("#[0-9a-f]{6}", lambda match: _CSS_VARIABLES.get(match[0], match[0]), style)
        element.set("style", style)


def _hoist_common_style(group: ET.Element) -> None:
    """Move the style that all markers of a scatter plot repeat to their group."""
    if len(group) < 2 or any(child.tag != "use" for child in group):
        return
    styles = {child.get("style", "") for child in group}
    if len(styles) == 1:
        group.set("style", styles.pop())
        for child in group:
            child.attrib.pop("style", None)


def _remove_namespace(name: str) -> str:
    return name.rpartition("}")[2]
