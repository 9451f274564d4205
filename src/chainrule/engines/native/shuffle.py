"""A branch-free Fisher-Yates shuffle. For a small network, NumPy's takes a tenth of each epoch."""

import ctypes
import functools

import numpy as np

from chainrule.jit import target
from chainrule.jit.compiler import CompiledFunction
from chainrule.jit.function import FunctionBuilder, Variable
from chainrule.jit.scalars import Int
from chainrule.jit.target import Machine
from chainrule.utils.allocation import get_address
from chainrule.utils.array_types import IndexArray

_MAX_CHUNK_WORDS = 1 << 15
_SHUFFLE_TYPE = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3, ctypes.c_int64)


@functools.cache
def _compile_shuffle() -> CompiledFunction:
    """Compile ``shuffle(values, last_index, draws, draw_count)``, which updates ``last_index``.

    Each 32-bit draw is masked to the bit length of the last unshuffled index, and rejected if it is
    above that index. The accepted draws are first moved to the front of ``draws``, so that the
    addresses of the swaps do not wait for that chain of comparisons.
    """
    builder = FunctionBuilder(Machine(target.get_target(), np.dtype(np.float64)), "shuffle")
    values = builder.add_pointer_parameter("i64")
    state = builder.add_pointer_parameter("i64")
    draws = builder.add_pointer_parameter("i32")
    draw_count = builder.add_int_parameter()
    first_index = state[0]
    last_index = Variable(first_index)
    position = Variable(builder.to_int(0))

    def filter_draws(mask: Int, count: int) -> None:
        """Emit the loop that takes ``count`` draws at a time, as long as ``mask`` applies."""
        with builder.while_(
            lambda: (
                (last_index.get() >= (mask >> 1) + count) & (position.get() <= draw_count - count)
            )
        ):
            for candidate in [draws[position.get() + offset] & mask for offset in range(count)]:
                index = last_index.get()
                draws[first_index - index] = candidate  # if rejected, the next one overwrites it
                last_index.set(index - ((candidate - 1 - index) >> 63))  # without a branch
            position.set(position.get() + count)

    with builder.while_(lambda: (last_index.get() > 0) & (position.get() < draw_count)):
        mask = builder.to_int(-1) >> last_index.get().count_leading_zeros()
        filter_draws(mask, 8)
        filter_draws(mask, 1)
    with builder.for_range(0, first_index - last_index.get()) as offset:
        other_index = draws[offset]
        other_value = values[other_index]
        values[other_index] = values[first_index - offset]
        values[first_index - offset] = other_value
    state[0] = last_index.get()
    return builder.compile()


def draw_permutation(seed: list[int], length: int) -> IndexArray:
    """Return ``np.random.default_rng(seed).permutation(length)``, for a length below 2³¹."""
    shuffle = _SHUFFLE_TYPE(_compile_shuffle().address)
    bit_generator = np.random.PCG64(seed)
    values = np.arange(length, dtype=np.int64)
    last_index = np.array([length - 1], np.int64)
    while last_index[0] > 0:
        # A word holds two draws, and an index takes about 1.4.
        words = bit_generator.random_raw(min(int(0.75 * last_index[0]) + 16, _MAX_CHUNK_WORDS))
        shuffle(get_address(values), get_address(last_index), get_address(words), 2 * len(words))
    return values
