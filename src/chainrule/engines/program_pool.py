"""The compiled programs of a model, shared between threads."""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from chainrule.engines.job import Job, Program
from chainrule.utils.array_types import FloatArray

MAX_CACHED_PLANS = 16
MIN_LEASE_BYTES = 1 << 18  # smaller gradients are faster to copy
MAX_LEASES = 2  # a loop holds its previous result while it computes the next one


def split_arrays(memory: FloatArray, shapes: Sequence[tuple[int, ...]]) -> list[FloatArray]:
    """Return consecutive views of the flat array ``memory``, one with each of ``shapes``."""
    views = []
    start = 0
    for shape in shapes:
        stop = start + math.prod(shape)
        views.append(memory[start:stop].reshape(shape))
        start = stop
    return views


def pop_idle[T](idle_items: list[T]) -> T | None:
    """Remove and return the last item, or None. Unlike a test followed by a pop, this is atomic."""
    try:
        return idle_items.pop()
    except IndexError:
        return None


class PooledProgram(NamedTuple):
    """A program, and the flat array to which it writes the gradients, if it computes them."""

    program: Program
    gradients: FloatArray | None = None


class ProgramPool:
    """Idle programs by key. A running program is not in the pool, so no other thread can use it."""

    def __init__(self) -> None:
        self._idle_programs: dict[Hashable, list[PooledProgram]] = {}
        self._leases: list[None] = []  # a counter with atomic operations

    def run(
        self, key: Hashable, create: Callable[[], PooledProgram], job: Job, n_threads: int | None
    ) -> tuple[list[float], FloatArray | None]:
        """Run ``job`` on an idle or new program. Return its totals and any flat gradients."""
        if key not in self._idle_programs and len(self._idle_programs) >= MAX_CACHED_PLANS:
            self._idle_programs = {}
        idle_programs = self._idle_programs.setdefault(key, [])
        pooled = pop_idle(idle_programs) or create()
        totals = pooled.program.run(job, n_threads)
        gradients = pooled.gradients
        if (
            gradients is not None
            and gradients.nbytes >= MIN_LEASE_BYTES
            and len(self._leases) < MAX_LEASES
        ):
            return totals, self._lease_gradients(pooled, gradients, idle_programs)
        gradients = None if gradients is None else gradients.copy()
        idle_programs.append(pooled)
        return totals, gradients

    def _lease_gradients(
        self, pooled: PooledProgram, gradients: FloatArray, idle_programs: list[PooledProgram]
    ) -> FloatArray:
        """Return ``gradients`` without a copy. The program stays busy while any view exists."""
        # Every view of this array refers to it, because its own base is not an array.
        lease = np.frombuffer(gradients.data, gradients.dtype)
        leases = self._leases
        leases.append(None)

        def release() -> None:
            leases.pop()
            idle_programs.append(pooled)

        weakref.finalize(lease, release)
        return lease
