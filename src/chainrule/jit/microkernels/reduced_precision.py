"""The base of microkernels that pack two 16-bit terms of each sum into one float32 lane.

In a depth pass of n terms, term p is paired with term p + ceil(n/2), so packing needs no shuffle.
A format with a shared scale stores it after the pairs, as one more element along the depth.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.microkernels.dense import Microkernel
from chainrule.jit.scalars import Int, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector


class ReducedPrecisionMicrokernel(Microkernel, ABC):
    """A matmul whose float32 operands are converted to 16 bits as they are packed."""

    terms_per_element = 2

    @abstractmethod
    def pack_pair(self, low: FloatVector, high: FloatVector, scale: FloatVector) -> FloatVector:
        """Convert two vectors to 16 bits, and return them in the two halves of each lane."""

    def compute_scale(self, max_magnitude: FloatVector) -> FloatVector:
        """Return the value of one unit of the format. It is used only if ``has_scales``."""
        raise NotImplementedError

    def compile_conversion(self, is_depth_contiguous: bool) -> CompiledFunction:
        """Return ``convert(source, destination, source_stride, destination_stride, count, depth)``.

        It converts ``count`` vectors of ``depth`` terms, which are the source's rows if
        ``is_depth_contiguous`` and else its columns, and keeps that orientation. It reads exactly
        the source's elements, and writes full SIMD vectors.
        """
        return _compile_conversion(self, is_depth_contiguous)


class _Conversion(NamedTuple):
    microkernel: ReducedPrecisionMicrokernel
    simd: SimdBuilder
    source: Pointer
    destination: Pointer
    source_stride: Int
    destination_stride: Int
    vector_count: Int
    depth: Int


@functools.cache
def _compile_conversion(
    microkernel: ReducedPrecisionMicrokernel, is_depth_contiguous: bool
) -> CompiledFunction:
    name = "convert_rows" if is_depth_contiguous else "convert_columns"
    builder = FunctionBuilder(microkernel.machine, name)
    conversion = _Conversion(
        microkernel,
        SimdBuilder(builder),
        builder.add_pointer_parameter(),
        builder.add_pointer_parameter(),
        *(builder.add_int_parameter() for _ in range(4)),
    )
    if is_depth_contiguous:
        _emit_row_conversion(conversion)
    else:
        _emit_column_conversion(conversion)
    return builder.compile()


def _take_larger_magnitude(magnitude: FloatVector, x: FloatVector) -> FloatVector:
    """Return ``max(magnitude, |x|)``. As an integer NaN is the largest, so it propagates."""
    return magnitude.bitcast_to_int().maximum(x.simd.abs(x).bitcast_to_int()).bitcast_to_float()


def _emit_scale(
    conversion: _Conversion,
    for_each_value: Callable[[Callable[[FloatVector], None]], None],
    is_shared_by_lanes: bool,
) -> FloatVector:
    """Return the scale of the vectors that ``for_each_value`` visits, or 1 if there are none."""
    simd = conversion.simd
    if not conversion.microkernel.has_scales:
        return simd.make_constant(1)
    magnitude = Variable(simd.make_constant(0))
    for_each_value(lambda x: magnitude.set(_take_larger_magnitude(magnitude.get(), x)))
    result = magnitude.get()
    if is_shared_by_lanes:
        result = simd.reduce_lanes(result, _take_larger_magnitude)
    return conversion.microkernel.compute_scale(result)


def _emit_row_conversion(conversion: _Conversion) -> None:
    microkernel, simd, *_, depth = conversion
    builder = simd.builder
    pair_count = depth.ceil_div(2)
    second_count = depth - pair_count
    full_count = second_count.round_down(simd.lane_count)
    with builder.for_range(0, conversion.vector_count) as row:
        source = conversion.source + row * conversion.source_stride
        destination = conversion.destination + row * conversion.destination_stride

        def for_each_pair(visit: Callable[[Int, FloatVector, FloatVector], None]) -> None:
            with builder.for_range(0, full_count, simd.lane_count) as start:
                visit(start, simd.load(source + start), simd.load(source + pair_count + start))
            with builder.if_(full_count < pair_count):
                low = simd.load_partial(source + full_count, pair_count - full_count)
                high = simd.load_partial(
                    source + pair_count + full_count, second_count - full_count
                )
                visit(full_count, low, high)

        def for_each_value(visit: Callable[[FloatVector], None]) -> None:
            for_each_pair(lambda _, low, high: visit(_take_larger_magnitude(simd.abs(low), high)))

        def store_pair(start: Int, low: FloatVector, high: FloatVector) -> None:
            (source + conversion.source_stride * 2 + start * 2).prefetch(cache_level=1)
            simd.store(destination + start, microkernel.pack_pair(low, high, scale))

        scale = _emit_scale(conversion, for_each_value, is_shared_by_lanes=True)
        for_each_pair(store_pair)
        simd.store(destination + pair_count, scale)


def _emit_column_conversion(conversion: _Conversion) -> None:
    microkernel, simd, *_, depth = conversion
    builder = simd.builder
    pair_count = depth.ceil_div(2)
    second_count = depth - pair_count

    def convert_columns(column: Int, count: Int | None) -> None:
        def get_source(row: Int) -> Pointer:
            return conversion.source + column + row * conversion.source_stride

        def get_destination(row: Int) -> Pointer:
            return conversion.destination + column + row * conversion.destination_stride

        def for_each_pair(visit: Callable[[Int, FloatVector, FloatVector], None]) -> None:
            with builder.for_range(0, second_count) as row:
                low = simd.load_partial(get_source(row), count)
                visit(row, low, simd.load_partial(get_source(row + pair_count), count))
            with builder.if_(second_count < pair_count):
                low = simd.load_partial(get_source(second_count), count)
                visit(second_count, low, simd.make_constant(0))

        def for_each_value(visit: Callable[[FloatVector], None]) -> None:
            for_each_pair(lambda _, low, high: visit(_take_larger_magnitude(simd.abs(low), high)))

        def store_pair(row: Int, low: FloatVector, high: FloatVector) -> None:
            for source_row in row, row + pair_count:
                (get_source(source_row) + 2 * simd.lane_count).prefetch(cache_level=2)
            simd.store(get_destination(row), microkernel.pack_pair(low, high, scale))

        scale = _emit_scale(conversion, for_each_value, is_shared_by_lanes=False)
        for_each_pair(store_pair)
        simd.store(get_destination(pair_count), scale)

    builder.for_each_vector(conversion.vector_count, convert_columns)
