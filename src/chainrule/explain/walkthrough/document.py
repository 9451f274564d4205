"""`Walkthrough`: a trace with the options for showing it, rendered as text or as a page."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import jinja2
from markupsafe import Markup

from chainrule.explain.notation import NOTATIONS
from chainrule.explain.walkthrough.annotations import Annotations
from chainrule.explain.walkthrough.page_data import collect_page_data
from chainrule.explain.walkthrough.text import format_trace
from chainrule.network.trace import Trace
from chainrule.utils.atomic_write import write_atomically
from chainrule.utils.validation import validate_float

MAX_PAGE_LAYERS = 24  # the page's finite differences take time in the square of the depth

# In the order of their dependencies.
SCRIPT_NAMES = (
    "typeset",
    "numbers",
    "state",
    "matrices",
    "forward_steps",
    "backward_steps",
    "sequence",
    "drawing",
    "inspector",
    "panels",
    "page",
)


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("chainrule.explain.walkthrough", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {
        "separators": (",", ":"),
        "default": lambda array: array.tolist(),
    }
    return environment


@cache
def _read_asset(name: str) -> Markup:
    """Return a script or style sheet of this package, which is inserted without escaping."""
    environment = _create_environment()
    assert environment.loader is not None
    return Markup(environment.loader.get_source(environment, name)[0])


@dataclass(frozen=True)
class Walkthrough:
    """A trace with the options for showing it.

    Attributes
    ----------
    notation : {"batch", "theta"}
        The notation of the text, and the one that the page opens in.
    learning_rate : float
        That of the update in the last step.
    input_names, output_names : sequence, optional
        One for each input or output unit.
    annotations : Annotations
        How the trace relates to a fitted model and its table.
    """

    trace: Trace
    notation: str = "batch"
    learning_rate: float = 0.1
    title: str = "Backpropagation, step by step"
    input_names: Sequence[object] | None = None
    output_names: Sequence[object] | None = None
    annotations: Annotations = Annotations()  # noqa: RUF009 (an immutable tuple)

    def __post_init__(self) -> None:
        if self.notation not in NOTATIONS:
            raise ValueError(f"notation must be 'batch' or 'theta', not {self.notation!r}.")
        validate_float("learning_rate", self.learning_rate, above=0)
        sizes = self.trace.sizes
        _validate_names("input_names", self.input_names, sizes[0])
        _validate_names("output_names", self.output_names, sizes[-1])

    def render_text(self) -> str:
        """Return every step as plain text."""
        notation = NOTATIONS[self.notation]
        input_names = _convert_names(self.input_names)
        learning_rate = float(self.learning_rate)
        return format_trace(self.trace, notation, learning_rate, input_names, self.annotations)

    def render_page(self) -> str:
        """Return one HTML document that contains its script, style and data."""
        layer_count = len(self.trace.layers)
        if layer_count > MAX_PAGE_LAYERS:
            raise ValueError(
                f"The page draws at most {MAX_PAGE_LAYERS} layers, and this network has "
                f"{layer_count}. The trace's text has no such limit."
            )
        data = collect_page_data(
            self.trace,
            float(self.learning_rate),
            _convert_names(self.input_names),
            _convert_names(self.output_names),
            self.annotations,
        )
        template = _create_environment().get_template("page.html.jinja")
        return template.render(
            title=self.title,
            style=_read_asset("page.css"),
            data=data | {"notation": self.notation},
            scripts=[_read_asset(f"{name}.js") for name in SCRIPT_NAMES],
        )

    def save_page(self, path: str | os.PathLike[str]) -> None:
        """Write the page to ``path``."""
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self.render_page(), "utf-8")

    def render_frame(self) -> str:
        """Return the page in an iframe, which isolates its keys and style from a notebook's."""
        template = _create_environment().get_template("frame.html.jinja")
        if len(self.trace.layers) > MAX_PAGE_LAYERS:
            return template.render(page=None, text=self.render_text())
        return template.render(page=self.render_page(), title=self.title)


def _validate_names(parameter_name: str, names: Sequence[object] | None, unit_count: int) -> None:
    if names is not None and len(names) != unit_count:
        raise ValueError(f"{parameter_name} must have {unit_count} names, not {len(names)}.")


def _convert_names(names: Sequence[object] | None) -> list[str] | None:
    return None if names is None else [str(name) for name in names]
