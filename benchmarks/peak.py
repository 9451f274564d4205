"""Measures peak floating-point throughput: independent multiply-adds in registers, on all cores."""

import argparse
import ctypes
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.target import Machine, get_target
from chainrule.utils.cores import count_available_cores

ACCUMULATOR_COUNT = 12


def compile_fma_loop(machine, iteration_count):
    builder = FunctionBuilder(machine, "fma_loop")
    simd = SimdBuilder(builder)
    buffer = builder.add_pointer_parameter()
    pointers = [buffer + index * machine.lane_count for index in range(ACCUMULATOR_COUNT)]
    factor = simd.load(buffer)
    accumulators = [Variable(simd.load(pointer)) for pointer in pointers]
    with builder.for_range(0, iteration_count):
        for accumulator in accumulators:
            accumulator.set(simd.fma(factor, factor, accumulator.get()))
    for pointer, accumulator in zip(pointers, accumulators, strict=True):
        simd.store(pointer, accumulator.get())
    return builder.compile()


def measure_peak_flops(quick=False):
    """Return the float32 operations per second of all available cores together."""
    iteration_count = 100_000 if quick else 50_000_000
    machine = Machine(get_target(), np.dtype(np.float32))
    function = compile_fma_loop(machine, iteration_count)
    run_loop = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(function.address)
    core_count = count_available_cores()
    buffers = np.ones((core_count, ACCUMULATOR_COUNT * machine.lane_count), machine.dtype)
    durations = []
    with ThreadPoolExecutor(core_count) as pool:
        for _ in range(5):
            start_time = time.perf_counter()
            list(pool.map(run_loop, [buffer.ctypes.data for buffer in buffers]))
            durations.append(time.perf_counter() - start_time)
    return 2 * buffers.size * iteration_count / min(durations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="smoke run")
    print(f"{measure_peak_flops(parser.parse_args().quick) / 1e9:.0f} GFLOP/s in float32")
