"""Probes: the small random networks and batches on which the code is called."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from chainrule.utils.array_types import FloatArray

MIN_KINK_DISTANCE = 1e-3  # of any z from 0, so that rounding cannot change the side of a ReLU
MAX_OUTPUT_MAGNITUDE = 4  # of the last z, so that an ε inside a logarithm has no visible effect
MAX_DRAW_COUNT = 50


class ProbeDesign(NamedTuple):
    """The sizes and λ of a probe. Each further hidden layer has two more units."""

    row_count: int
    input_count: int
    hidden_count: int
    output_count: int
    lam: float

    def list_sizes(self, hidden_layer_count: int, output_count: int | None = None) -> list[int]:
        """Return the number of inputs, of units in each hidden layer, and of outputs."""
        output_count = output_count or self.output_count
        # With many outputs the hidden layers grow, so that all sizes still differ.
        first_count = self.hidden_count + (7 if output_count >= self.hidden_count else 0)
        hidden_counts = [first_count + 2 * index for index in range(hidden_layer_count)]
        return [self.input_count, *hidden_counts, output_count]


# Within a design all sizes differ, even with a bias unit added. So transposed code cannot run, and
# each number in a shape has one meaning. The designs differ so that a factor of m can be
# distinguished from a factor of K or 2.
DESIGNS = (
    ProbeDesign(7, 5, 9, 3, 1.7),
    ProbeDesign(13, 3, 8, 5, 3.1),
    ProbeDesign(6, 2, 7, 4, 0.9),
)


@dataclass(frozen=True, eq=False)
class Probe:
    """A network and a batch, in the layout that all comparisons use.

    Attributes
    ----------
    thetas : list of ndarray
        Each layer's Θ = [b | W.T]. Column 0 is zero unless ``has_biases``.
    X : ndarray of shape (rows, inputs)
    Y : ndarray of shape (rows, outputs)
        One-hot, or 0 and 1 for a single output.
    lam : float
        The λ of the calls that test the penalty.
    """

    thetas: list[FloatArray]
    X: FloatArray
    Y: FloatArray
    lam: float
    has_biases: bool = True

    @property
    def row_count(self) -> int:
        return len(self.X)

    @property
    def sizes(self) -> list[int]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return [self.X.shape[1], *map(len, self.thetas)]

    def add_bias_unit(self, activations: FloatArray) -> FloatArray:
        """Prepend the column a₀ to (rows, units) ``activations``. It is 0 without biases."""
        bias_unit = np.full((len(activations), 1), float(self.has_biases))
        return np.concatenate([bias_unit, activations], axis=1)

    def describe_sizes(self) -> str:
        """Return a sentence that says what each number in a shape stands for."""
        input_count, *hidden_counts, output_count = self.sizes
        hidden = f", hidden units {' and '.join(map(str, hidden_counts))}" if hidden_counts else ""
        return (
            f"In this probe: examples {self.row_count}, inputs {input_count}{hidden}, "
            f"outputs {output_count}."
        )


def draw_probe(
    sizes: list[int], row_count: int, lam: float, has_biases: bool, rng: np.random.Generator
) -> Probe:
    """Draw a probe in which every class occurs."""
    output_count = sizes[-1]
    class_count = max(output_count, 2)
    for _ in range(MAX_DRAW_COUNT):
        thetas = [
            rng.normal(0, (1 + input_count) ** -0.5, (unit_count, 1 + input_count))
            for input_count, unit_count in pairwise(sizes)
        ]
        for theta in thetas:
            theta[:, 0] *= has_biases
        class_indices = rng.permutation(np.arange(row_count) % class_count)
        Y = np.eye(class_count)[class_indices, -output_count:]
        probe = Probe(thetas, rng.normal(0, 1, (row_count, sizes[0])), Y, lam, has_biases)
        if _is_well_conditioned(probe):
            break
    return probe


def _is_well_conditioned(probe: Probe) -> bool:
    """Return whether, with ReLUs, no z is near the kink and each row has an active unit."""
    activations = probe.X
    for layer, theta in enumerate(probe.thetas, 1):
        z = probe.add_bias_unit(activations) @ theta.T
        activations = np.maximum(z, 0)
        if abs(z).min() < MIN_KINK_DISTANCE:
            return False
        if layer < len(probe.thetas) and not activations.any(axis=1).all():
            return False
    return bool(abs(z).max() < MAX_OUTPUT_MAGNITUDE)


@lru_cache(maxsize=32)
def draw_probes(
    hidden_layer_count: int, output_count: int | None, has_biases: bool, seed: int
) -> tuple[Probe, ...]:
    """Draw one probe of each design. ``output_count`` overrides that of the designs."""
    rng = np.random.default_rng(seed)
    probes = []
    for design in DESIGNS:
        sizes = design.list_sizes(hidden_layer_count, output_count)
        probes.append(draw_probe(sizes, design.row_count, design.lam, has_biases, rng))
    return tuple(probes)
