"""Counter-based random numbers, identical on every engine, thread count and resumed run."""

from chainrule.formulas.namespace import Array, Namespace


def hash_int32(x: Array) -> Array:
    """Mix 32-bit integers so that each input bit flips about half of the output bits."""
    for multiplier in (0x7FEB352D, 0x2C1B3C6D):
        x = (x ^ (x >> 16 & 0xFFFF)) * multiplier  # the mask undoes the signed shift
    return x


def generate_uniform_noise(xp: Namespace, position: Array, key: Array) -> Array:
    """Return a number in [0, 1) for each 32-bit ``position``. The ``key`` acts as the seed."""
    top_bits = hash_int32((position * 0x61C88647) ^ key) >> 8 & 0xFFFFFF
    return xp.to_float(top_bits) * 2.0**-24
