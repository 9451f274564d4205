"""Chooses a dense matmul's microkernel and cache blocking, from its shape alone."""

import math

import numpy as np

from chainrule.backprop.engine import Precision
from chainrule.engines.native.tiling import Tiling
from chainrule.engines.native.workspace import Workspace
from chainrule.jit.microkernels.bfloat16 import Bfloat16Microkernel
from chainrule.jit.microkernels.dense import Microkernel
from chainrule.jit.microkernels.int16 import Int16Microkernel
from chainrule.jit.target import Machine
from chainrule.utils.arithmetic import ceil_div

COLUMN_BLOCK_BYTES = 192 << 10  # of packed panels, which stay in the L2 cache
ROW_BLOCK_BYTES = 16 << 10  # of results, which stay in the L1 cache
PASS_BYTES = 1536  # of each row of the left operand in one depth pass, which also stay in L1
MIN_ROW_BLOCK_MULTIPLIES = 100_000  # enough work to amortize the overhead of a row block
MIN_COLUMN_SPLIT_WEIGHTS = 16_000  # fewer do not amortize two more barriers


def select_microkernel(machine: Machine, precision: Precision | None) -> Microkernel:
    """Return the microkernel for ``precision``, or the exact one if ``machine`` has none."""
    if machine.dtype == np.float32:
        if precision == "mixed" and machine.target.supports_int16:
            return Int16Microkernel(machine)
        if precision == "bfloat16" and machine.target.supports_bfloat16:
            return Bfloat16Microkernel(machine)
    return Microkernel(machine)


def choose_microkernel(workspace: Workspace, *dimensions: int) -> Microkernel:
    """Return the microkernel for a matmul with the block size and these ``dimensions``."""
    microkernel = workspace.preferred_microkernel
    is_large = min(workspace.block_size, *dimensions) >= microkernel.min_dimension
    # A weight gradient sums over the whole block in one pass.
    if is_large and workspace.block_size <= microkernel.max_pass_depth:
        return microkernel
    return Microkernel(workspace.machine)


def count_last_panel_vectors(microkernel: Microkernel, width: int) -> int:
    """Return the vectors in the last panel. It absorbs a single leftover vector, which is slow."""
    vector_count = ceil_div(width, microkernel.machine.lane_count)
    return min(vector_count, (vector_count - 2) % microkernel.panel_vector_count + 2)


def choose_pass_depth(microkernel: Microkernel, depth: int) -> int:
    """Return the depth of each of the equal passes of a matmul with a row for each example."""
    fitting_depth = PASS_BYTES // microkernel.machine.item_size * microkernel.terms_per_element
    return ceil_div(depth, ceil_div(depth, min(fitting_depth, microkernel.max_pass_depth)))


def create_matmul_tiling(
    microkernel: Microkernel, depth: int, width: int, height: int | None, group_count: int
) -> Tiling:
    """Return a tiling with whole panels in each column block and whole tiles in each row block."""
    machine = microkernel.machine
    panel_width = microkernel.panel_vector_count * machine.lane_count
    last_vector_count = count_last_panel_vectors(microkernel, width)
    panel_count = ceil_div(width - last_vector_count * machine.lane_count, panel_width) + 1
    # With few examples, reading the weights dominates, so threads divide the columns instead.
    can_split_columns = (
        height is None
        and group_count == 1
        and panel_count > 1
        and depth * width >= MIN_COLUMN_SPLIT_WEIGHTS
    )
    column_split_max_rows = depth * width // (2 * (depth + width)) if can_split_columns else 0

    pass_depth = depth if height else choose_pass_depth(microkernel, depth)
    pass_depth = ceil_div(pass_depth, microkernel.terms_per_element)
    panel_bytes = max(pass_depth, 96) * machine.item_size * panel_width
    block_count = ceil_div(panel_count, max(1, COLUMN_BLOCK_BYTES // panel_bytes))
    if can_split_columns:
        block_count += block_count % 2
    block_width = ceil_div(panel_count, block_count) * panel_width
    block_count = ceil_div(panel_count * panel_width, block_width)

    vector_counts = {last_vector_count}
    if panel_count > 1:
        vector_counts.add(microkernel.panel_vector_count)
    tile_height = math.lcm(*(microkernel.get_tile_heights(count)[0] for count in vector_counts))
    if height and microkernel.terms_per_element > 1:  # the left operand is converted in vectors
        tile_height = math.lcm(tile_height, machine.lane_count)
    tile_count = ROW_BLOCK_BYTES // (block_width * machine.item_size * tile_height)
    if height:  # make enough row blocks to balance the threads
        min_tile_count = ceil_div(MIN_ROW_BLOCK_MULTIPLIES, pass_depth * block_width * tile_height)
        tile_count = min(tile_count, max(height // (16 * tile_height), min_tile_count))
    block_height = tile_height * max(1, tile_count)
    return Tiling(
        width, block_width, block_count, block_height, height, group_count, column_split_max_rows
    )
