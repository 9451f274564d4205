"""How a long step reports its progress to the caller."""

from collections.abc import Callable
from contextlib import AbstractContextManager

type ProgressCallback = Callable[[float], None]
"""Receives the fraction of a step that is complete."""

type ProgressFactory = Callable[[str], AbstractContextManager[ProgressCallback]]
"""Starts the progress display of one step, given its description."""
