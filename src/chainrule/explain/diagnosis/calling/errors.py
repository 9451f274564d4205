"""Failures of a call that leave no numbers to compare."""

from collections.abc import Callable
from enum import IntEnum

from chainrule.explain.diagnosis.result import Mistake


class Phase(IntEnum):
    """How far a call got. The layout under which it gets furthest is most likely the right one."""

    FORWARD = 0
    BACKWARD = 1
    RESULT = 2
    COST = 3
    VALUES = 4


class CallError(Exception):
    """The code raised an exception, or its result has the wrong form.

    Parameters
    ----------
    progress : tuple of int
        The `Phase`, and then the position within it.
    explain : callable
        Returns the mistake. It is deferred because most errors come from a wrong layout.
    """

    def __init__(self, progress: tuple[int, ...], explain: Callable[[], Mistake]) -> None:
        super().__init__()
        self.progress = progress
        self.explain = explain

    @classmethod
    def from_mistake(cls, mistake: Mistake, *progress: int) -> CallError:
        return cls(progress, lambda: mistake)
