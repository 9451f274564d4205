"""Mixup (Zhang et al., 2018): training on convex combinations of pairs of rows.

It makes a network close to linear between the rows, so its errors differ from those of the others.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from chainrule.engines.job import Examples
from chainrule.estimators.tabular.rounds import RoundSource
from chainrule.training.trainer import Block
from chainrule.utils.arithmetic import round_up
from chainrule.utils.array_types import FloatArray, IndexArray

MIXED_ROW_FRACTION = 0.3
MAX_BLOCK_CELLS = 1 << 19


def mix_examples(
    examples: Examples, mixing_matrix: sparse.csr_array, output_count: int
) -> Examples:
    """Return ``mixing_matrix @ rows``, for a matrix whose rows sum to 1.

    Class indices become probabilities. A row's sample weight scales its part of a mixed target.
    """
    # Several branches may read one matrix.
    distinct_inputs = {id(matrix): matrix for matrix in examples.inputs}
    mixed_inputs = {key: mixing_matrix @ matrix for key, matrix in distinct_inputs.items()}
    weights = None
    if examples.sample_weights is not None:
        weights = mixing_matrix @ examples.sample_weights
        mixing_matrix = mixing_matrix.copy()
        row_weights = weights.repeat(np.diff(mixing_matrix.indptr))
        mixing_matrix.data *= examples.sample_weights[mixing_matrix.indices] / row_weights
    targets = examples.targets
    assert targets is not None
    if targets.ndim == 1:
        entries = (
            mixing_matrix.data,
            targets[mixing_matrix.indices].astype(np.int32),
            mixing_matrix.indptr,
        )
        mixed_targets: FloatArray = sparse.csr_array(
            entries, (mixing_matrix.shape[0], output_count)
        ).toarray()
    else:
        mixed_targets = mixing_matrix @ targets
    return Examples(
        [mixed_inputs[id(matrix)] for matrix in examples.inputs], mixed_targets, weights
    )


class MixupSource(RoundSource):
    """A `RoundSource` in which some rows are moved up to halfway toward another training row."""

    def __init__(
        self,
        examples: Examples,
        row_indices: IndexArray,
        round_row_count: int,
        seed: int,
        *,
        batch_size: int,
        output_count: int,
    ) -> None:
        super().__init__(examples, row_indices, round_row_count, seed)
        self._output_count = output_count
        row_size = (
            output_count + sum(matrix.size for matrix in examples.inputs) / examples.row_count
        )
        self._block_row_count = round_up(int(MAX_BLOCK_CELLS / row_size) + 1, batch_size)

    def _draw_mixing_matrix(self, rows: IndexArray, rng: np.random.Generator) -> sparse.csr_array:
        """Return the CSR matrix that selects ``rows``, and adds a partner to some of them."""
        is_mixed = rng.random(len(rows)) < MIXED_ROW_FRACTION
        offsets = np.append(0, np.cumsum(1 + is_mixed))
        columns = rows.repeat(1 + is_mixed)
        coefficients = np.ones(len(columns), np.float32)
        starts = offsets[:-1][is_mixed]
        partner_fractions = 0.5 * rng.random(len(starts), np.float32) ** 2
        coefficients[starts] -= partner_fractions
        coefficients[starts + 1] = partner_fractions
        columns[starts + 1] = rng.choice(self._pass_rows, len(starts))
        shape = len(rows), self.examples.row_count
        return sparse.csr_array((coefficients, columns, offsets), shape)

    def iterate_blocks(self, epoch_index: int) -> Iterator[Block]:
        rows = self._list_round_rows(epoch_index)
        rng = np.random.default_rng([self._shuffle_seed, epoch_index, 1])
        for start in range(0, len(rows), self._block_row_count):
            mixing_matrix = self._draw_mixing_matrix(
                rows[start : start + self._block_row_count], rng
            )
            yield mix_examples(self.examples, mixing_matrix, self._output_count), None
