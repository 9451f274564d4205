"""Compilation of CUDA C++ with NVRTC, and kernel launches on PyTorch's current stream."""

import functools
import logging
import time
import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from chainrule.engines.pytorch.streams import CAPTURE_LOCK

logger = logging.getLogger(__name__)

MAX_CACHED_MODULES = 128


def _unwrap_result(result: tuple[Any, ...]) -> Any:
    """Check the status that a call of cuda-bindings returned first, and return its value."""
    status = result[0]
    if status:
        raise RuntimeError(f"CUDA failed with {status.name}.")
    return result[-1]


@functools.cache
def list_supported_architectures() -> list[int]:
    """Return the compute capabilities that NVRTC compiles for, such as 90 for 9.0."""
    from cuda.bindings import nvrtc

    return list(_unwrap_result(nvrtc.nvrtcGetSupportedArchs()))


def compile_cubin(source: str, capability: tuple[int, int]) -> bytes:
    """Compile ``source`` to machine code for one compute capability. This needs no GPU."""
    from cuda.bindings import nvrtc

    start_time = time.perf_counter()
    program = _unwrap_result(nvrtc.nvrtcCreateProgram(source.encode(), b"step.cu", 0, [], []))
    try:
        options = [b"--gpu-architecture=sm_%d%d" % capability, b"--std=c++17"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status:
            log = bytearray(_unwrap_result(nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(f"NVRTC failed; engine='torch' does not use it.\n{log.decode()}")
        cubin = bytearray(_unwrap_result(nvrtc.nvrtcGetCUBINSize(program)))
        _unwrap_result(nvrtc.nvrtcGetCUBIN(program, cubin))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    logger.debug("NVRTC compiled in %.2f s:\n%s", time.perf_counter() - start_time, source)
    return bytes(cubin)


class CudaModule:
    """The kernels of ``source``, loaded on the current device."""

    def __init__(self, source: str, device: torch.device) -> None:
        from cuda.bindings import driver

        cubin = compile_cubin(source, torch.cuda.get_device_capability(device))
        self._driver = driver
        self._functions: dict[str, object] = {}
        with CAPTURE_LOCK:  # loading may synchronize the device, which would abort a capture
            self._handle = _unwrap_result(driver.cuModuleLoadData(cubin))
        finalizer = weakref.finalize(self, driver.cuModuleUnload, self._handle)
        finalizer.atexit = False

    def launch(
        self, name: str, grid_size: int, thread_count: int, arguments: NDArray[np.int64]
    ) -> None:
        """Launch a kernel whose only parameter is a struct of the 64-bit ``arguments``."""
        driver = self._driver
        if name not in self._functions:
            result = driver.cuModuleGetFunction(self._handle, name.encode())
            self._functions[name] = _unwrap_result(result)
        parameters = np.array([arguments.ctypes.data])
        dimensions = (grid_size, 1, 1, thread_count, 1, 1)
        stream = torch.cuda.current_stream().cuda_stream
        function = self._functions[name]
        _unwrap_result(
            driver.cuLaunchKernel(function, *dimensions, 0, stream, parameters.ctypes.data, 0)
        )


@functools.lru_cache(MAX_CACHED_MODULES)
def load_module(source: str, device: torch.device) -> CudaModule:
    """Compile and load ``source``, unless this process has recently done so."""
    return CudaModule(source, device)
