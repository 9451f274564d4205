"""A progress bar on one line, for terminals and notebooks."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from chainrule.training.loop import Callback, Epoch, PassiveCallback

_REDRAW_SECONDS = 0.1
_AUTOMATIC_DELAY_SECONDS = 0.5  # a fit that ends at once needs no bar
_BAR_WIDTH = 12


class ProgressBar:
    """A context manager that draws a bar on standard error.

    It redraws with a carriage return. rich's own live display moves the cursor, which a notebook
    supports only through ipywidgets.

    Parameters
    ----------
    total : float
        The value of ``completed`` at 100%.
    delay_seconds : float
        Nothing is drawn until this much time has passed.
    """

    def __init__(self, total: float, delay_seconds: float = 0.0) -> None:
        self._total = total
        self._completed = 0.0
        self._text = ""
        self._start_time = time.monotonic()
        self._next_draw_time = self._start_time + delay_seconds
        self._line_length = 0
        self._first_update: tuple[float, float] | None = None  # the time and the progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._line_length:
            self._first_update = None  # shows the elapsed time, also after an early stop
            self._draw()
            print(file=sys.stderr)

    def update(self, completed: float, text: str = "") -> None:
        """Set the progress and the ``text`` beside the bar, and redraw if that is due."""
        self._completed = completed
        self._text = text
        now = time.monotonic()
        self._first_update = self._first_update or (now, completed)
        if now >= self._next_draw_time:
            self._draw()

    def _draw(self) -> None:
        from rich import progress_bar  # rich is slow to import, and most fits draw no bar
        from rich.console import Console
        from rich.text import Text

        in_notebook = _is_notebook()
        console = Console(
            stderr=True,
            force_jupyter=False,
            force_terminal=in_notebook or None,
            width=120 if in_notebook else None,
        )
        now = time.monotonic()
        bar = progress_bar.ProgressBar(self._total, self._completed, _BAR_WIDTH)
        line = Text.assemble(*((part.text, part.style or "") for part in console.render(bar)))
        line.pad_right(_BAR_WIDTH - len(line))
        line.append(f" {self._format_status(now)}  {self._text}")
        self._line_length = min(max(self._line_length, len(line)), console.width - 1)
        line.truncate(self._line_length, overflow="crop", pad=True)  # covers the previous line
        with console.capture() as capture:
            console.print(line, end="", soft_wrap=True)
        print(f"\r{capture.get()}", end="", file=sys.stderr, flush=True)
        self._next_draw_time = now + _REDRAW_SECONDS

    def _format_status(self, now: float) -> str:
        status = f"{self._completed / self._total:4.0%}"
        # The first update includes compilation, or the epochs of a resumed run.
        first_time, first_completed = self._first_update or (now, self._completed)
        if not first_completed < self._completed < self._total:
            return f"{status} {_format_duration(now - self._start_time)}"
        rate = (now - first_time) / (self._completed - first_completed)
        return f"{status} {_format_duration(rate * (self._total - self._completed))} left"


class _EpochProgress(PassiveCallback):
    def __init__(self, bar: ProgressBar) -> None:
        self._bar = bar

    def __call__(self, epoch: Epoch) -> None:
        text = f"epoch {epoch.number}/{epoch.total}, cost {epoch.cost:.3g}"
        if epoch.validation_loss is not None:
            text += f", val {epoch.validation_loss:.3g}"
        history = epoch.history
        for name, values in (history.validation_metrics or history.metrics).items():
            text += f", {name} {values[-1]:.3g}"
        self._bar.update(epoch.number, text)


@contextmanager
def show_progress_bar(epoch_count: int, show: bool | None = None) -> Iterator[list[Callback]]:
    """Yield the callbacks that draw a bar. By default, only a terminal or a notebook gets one."""
    delay_seconds = 0.0
    if show is None:
        show = _is_notebook() or bool(sys.stderr and sys.stderr.isatty())
        delay_seconds = _AUTOMATIC_DELAY_SECONDS
    if not show:
        yield []
        return
    with ProgressBar(epoch_count, delay_seconds) as bar:
        yield [_EpochProgress(bar)]


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules


def _format_duration(seconds: float) -> str:
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes}:{whole_seconds:02}"
