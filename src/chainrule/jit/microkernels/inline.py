"""Register tiles that are emitted into the calling kernel, which receives the sums in registers."""

from collections.abc import Callable

from chainrule.jit.function import Variable
from chainrule.jit.scalars import Int, IntLike, Pointer
from chainrule.jit.simd import SimdBuilder
from chainrule.jit.vectors import FloatVector

type Tile = list[list[FloatVector]]
"""Sums by row, and then by vector of columns."""


def fits_registers(register_count: int, height: int, vector_count: int) -> bool:
    """Return whether a tile's sums, and its operands for one depth step, fit in registers."""
    return height * vector_count + min(height, vector_count) + 1 <= register_count


def _create_sums(simd: SimdBuilder, height: int, width: int) -> list[list[Variable[FloatVector]]]:
    return [[Variable(simd.make_constant(0)) for _ in range(width)] for _ in range(height)]


def _emit_outer_product(
    sums: list[list[Variable[FloatVector]]],
    load_left: Callable[[int], FloatVector],
    load_right: Callable[[int], FloatVector],
) -> None:
    """Emit ``sums[i][j] += left(i) * right(j)``. Only the shorter side stays in registers."""
    height = len(sums)
    width = len(sums[0])
    cells = [(row, column) for row in range(height) for column in range(width)]
    if width > height:
        cells.sort(key=lambda cell: cell[1])
    left_values: dict[int, FloatVector] = {}
    right_values: dict[int, FloatVector] = {}
    for row, column in cells:
        if row not in left_values:
            left_values[row] = load_left(row)
        if column not in right_values:
            right_values[column] = load_right(column)
        total = sums[row][column]
        total.set(left_values[row].simd.fma(left_values[row], right_values[column], total.get()))


def emit_outer_product_tile(
    simd: SimdBuilder,
    left_rows: list[Pointer],
    left_depth_stride: IntLike,
    panel: Pointer,
    panel_stride: Int,
    vector_count: int,
    depth: Int,
) -> Tile:
    """Return ``Σₚ left[i, p] · panel[p, :]``, summed in order like every dense microkernel."""
    builder = simd.builder
    sums = _create_sums(simd, len(left_rows), vector_count)
    with builder.for_range(0, depth) as step:
        left_offset = step * left_depth_stride
        panel_row = panel + step * panel_stride
        _emit_outer_product(
            sums,
            lambda row: simd.broadcast(left_rows[row] + left_offset),
            lambda vector: simd.load(panel_row + vector * simd.lane_count),
        )
    return [[total.get() for total in row] for row in sums]


def emit_dot_product_tile(
    simd: SimdBuilder, left_rows: list[Pointer], right_columns: list[Pointer], depth: Int
) -> Tile:
    """Return, for each left row, one vector whose lane j is its dot product with column j.

    The lanes run over the depth, so a result that is narrower than a vector wastes none. Both
    operands must be contiguous along the depth.
    """
    sums = _create_sums(simd, len(left_rows), len(right_columns))

    def add_terms(start: Int, count: Int | None) -> None:
        _emit_outer_product(
            sums,
            lambda row: simd.load_partial(left_rows[row] + start, count),
            lambda column: simd.load_partial(right_columns[column] + start, count),
        )

    simd.builder.for_each_vector(depth, add_terms)
    return [[_sum_lanes_of_each(simd, [total.get() for total in row])] for row in sums]


def _sum_lanes_of_each(simd: SimdBuilder, vectors: list[FloatVector]) -> FloatVector:
    """Return the vector whose lane j is the sum of the lanes of ``vectors[j]``."""
    lane_count = simd.lane_count
    lanes = range(lane_count)
    for level in range(lane_count.bit_length() - 1):
        distance = 1 << level
        # Merge pairs: lanes with this bit clear sum the first vector, and the others the second.
        own_lanes = [lane + lane_count if lane & distance else lane for lane in lanes]
        partner_lanes = [lane ^ distance for lane in own_lanes]
        pairs = [
            (vectors[index], vectors[min(index + 1, len(vectors) - 1)])
            for index in range(0, len(vectors), 2)
        ]
        vectors = [
            simd.shuffle(*pair, own_lanes) + simd.shuffle(*pair, partner_lanes) for pair in pairs
        ]
    return vectors[0]
