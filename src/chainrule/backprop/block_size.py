"""How many rows of a batch are processed at a time.

The block size determines the order of floating-point sums, so it depends only on shapes.
"""

from collections.abc import Sequence

from chainrule.layers.architecture import Architecture

BLOCK_ROW_MULTIPLE = 32
MAX_EXACT_BLOCK_ROWS = 3  # engines have dedicated kernels for each row count up to this
MAX_CPU_BLOCK_ROWS = 512  # larger blocks fall out of the cache
MAX_CPU_BLOCK_WORK = 5e9  # multiplications times their item size; Ctrl-C waits for one block
MAX_DEVICE_BLOCK_ROWS = 8192
MAX_DEVICE_BLOCK_VALUES = 1 << 25


def _clamp_block_size(row_count: int, max_row_count: int) -> int:
    row_count -= row_count % BLOCK_ROW_MULTIPLE
    return max(BLOCK_ROW_MULTIPLE, min(row_count, max_row_count))


def choose_cpu_block_size(
    architecture: Architecture, itemsize: int, sparse_bounds: Sequence[int]
) -> int:
    """Return the block size for the native and array engines, limited by cache and latency."""
    multiplications_per_row = sum(
        layer.input_count * layer.output_count // layer.group_count for layer in architecture.layers
    )
    for layer, bound in zip(architecture.input_layers, sparse_bounds, strict=True):
        if bound:
            multiplications_per_row -= max(layer.input_count - bound, 0) * layer.output_count
    row_count = int(MAX_CPU_BLOCK_WORK / (multiplications_per_row * itemsize))
    return _clamp_block_size(row_count, MAX_CPU_BLOCK_ROWS)


def choose_device_block_size(architecture: Architecture) -> int:
    """Return the block size for the PyTorch engines, limited only by memory."""
    values_per_row = sum(layer.input_count + layer.output_count for layer in architecture.layers)
    return _clamp_block_size(MAX_DEVICE_BLOCK_VALUES // values_per_row, MAX_DEVICE_BLOCK_ROWS)


def round_up_block_size(row_count: int) -> int:
    """Return a block size for ``row_count`` rows that similar row counts share."""
    if row_count <= MAX_EXACT_BLOCK_ROWS:
        return row_count
    return max(1 << (row_count - 1).bit_length(), BLOCK_ROW_MULTIPLE)
