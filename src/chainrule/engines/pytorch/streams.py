"""Where tensor operations run: immediately on the CPU, or on a CUDA stream as replayed graphs."""

import functools
import gc
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_GRAPHS_PER_QUEUE = 16
MAX_PENDING_RUNS = 4  # enough to keep the GPU busy, and few enough that Ctrl-C responds quickly

CAPTURE_LOCK = threading.RLock()
"""Held during graph capture, which changes the state of the garbage collector."""


class CpuQueue:
    """Runs one program's work synchronously."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Set up the context of all the program's work, whatever modes the caller has enabled."""
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            yield

    def upload(self, array: NDArray[Any]) -> Tensor:
        """Return a copy of ``array`` on the device."""
        return torch.tensor(array)

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        """Run ``work``. An equal ``key`` must mean the same operations on the same addresses."""
        work()

    def synchronize(self) -> None:
        """Wait until all work has finished."""


class _SharedStream:
    """A CUDA stream, and every graph that was captured on it.

    In some versions of PyTorch, destroying a graph frees the cuBLAS workspace of its stream, which
    the other graphs of that stream still use (pytorch/pytorch#193402). So these graphs are only
    ever destroyed all together, and those that are still needed are captured again.
    """

    def __init__(self, stream: torch.cuda.Stream) -> None:
        self.stream = stream
        self.lock = threading.RLock()  # a capture would also record another thread's work
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._has_unused_graphs = False

    def mark_graphs_unused(self) -> None:
        """Note that the owner of some graphs is gone. This is safe to call from a finalizer."""
        self._has_unused_graphs = True

    def replay(self, key: Hashable, work: Callable[[], None]) -> None:
        """Replay the graph of ``key``, after capturing ``work`` if there is none."""
        if key not in self._graphs:
            with CAPTURE_LOCK:
                if self._has_unused_graphs:
                    self._destroy_graphs()
                self._graphs[key] = torch.cuda.CUDAGraph()
                try:
                    # A proxy, so that a stored traceback cannot keep an incomplete graph alive.
                    _capture_graph(weakref.proxy(self._graphs[key]), work)
                except BaseException:
                    self._destroy_graphs()
                    raise
        self._graphs[key].replay()

    def _destroy_graphs(self) -> None:
        self._has_unused_graphs = False
        self.stream.synchronize()
        self._graphs.clear()


def _capture_graph(graph: torch.cuda.CUDAGraph, work: Callable[[], None]) -> None:
    """Capture ``work`` without `torch.cuda.graph`, whose emptying of the memory cache is slow."""
    was_gc_enabled = gc.isenabled()
    # Creating the cuBLAS handle, or collecting a CUDA object, would abort the capture.
    torch.cuda.current_blas_handle()
    gc.disable()
    try:
        with torch.inference_mode(False):  # it creates tensors that the user's graphs share
            graph.capture_begin(capture_error_mode="thread_local")
        work()
    finally:
        if torch.cuda.is_current_stream_capturing():
            graph.capture_end()
        if was_gc_enabled:
            gc.enable()


_queue_ids = itertools.count()


@functools.cache
def _get_device_stream(device: torch.device) -> _SharedStream:
    return _SharedStream(torch.cuda.Stream(device))


class CudaQueue(CpuQueue):
    """Runs work directly the first time, captures it the second time, and then replays it."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._shared = _get_device_stream(device)
        self._id = next(_queue_ids)
        self._seen_keys: set[Hashable] = set()
        self._has_graphs = False
        self._events = deque(torch.cuda.Event() for _ in range(MAX_PENDING_RUNS))

    @contextmanager
    def activate(self) -> Iterator[None]:
        stream = self._shared.stream
        with self._shared.lock, torch.cuda.device(self.device), super().activate():
            stream.wait_stream(torch.cuda.current_stream())  # which may still be computing X
            with torch.cuda.stream(stream):
                try:
                    yield
                finally:
                    self.synchronize()

    def upload(self, array: NDArray[Any]) -> Tensor:
        pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
        pinned.numpy()[...] = array
        return pinned.to(self.device, non_blocking=True)

    def run(self, key: Hashable, work: Callable[[], None]) -> None:
        self._events.rotate()
        self._events[0].synchronize()
        if key in self._seen_keys:
            if not self._has_graphs:
                weakref.finalize(self, self._shared.mark_graphs_unused)
                self._has_graphs = True
            self._shared.replay((self._id, key), work)
        else:
            work()
            if len(self._seen_keys) < MAX_GRAPHS_PER_QUEUE:
                self._seen_keys.add(key)
        self._events[0].record(self._shared.stream)

    def synchronize(self) -> None:
        self._shared.stream.synchronize()
