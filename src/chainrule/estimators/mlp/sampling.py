"""The validation split and the order of the rows, from the same random draws as scikit-learn's."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from chainrule.engines.job import Examples
from chainrule.training.checkpointable import StateDict
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Block, RowOrder
from chainrule.utils.array_types import IndexArray

_MAX_CACHED_PERMUTATION_ROWS = 10_000


@functools.lru_cache(maxsize=16)
def _get_first_permutation(seed: int, row_count: int) -> IndexArray:
    """Return a cached result: seeding a RandomState takes longer than a small ``partial_fit``."""
    return np.random.RandomState(seed).permutation(row_count)


class RandomDraws:
    """The random numbers of one call. An integer ``random_state`` restarts in every call."""

    def __init__(self, random_state: int | np.random.RandomState | None) -> None:
        self._random_state = random_state

    @functools.cached_property
    def rng(self) -> np.random.RandomState:
        """The generator, created on first use."""
        rng: np.random.RandomState = check_random_state(self._random_state)
        return rng

    def draw_seed(self) -> int:
        """Return a seed for another generator."""
        return self.rng.randint(2**31)

    def draw_permutation(self, row_count: int, is_last_draw: bool) -> IndexArray:
        """Return the next permutation. ``is_last_draw`` promises that no other draw follows."""
        seed = self._random_state
        is_only_draw = is_last_draw and "rng" not in vars(self)
        is_cacheable = is_only_draw and row_count <= _MAX_CACHED_PERMUTATION_ROWS
        if is_cacheable and isinstance(seed, int | np.integer):
            return _get_first_permutation(seed, row_count)
        return self.rng.permutation(row_count)


class ReshuffledSource(InMemorySource):
    """Rows in memory. As in scikit-learn, each epoch permutes the order of the previous one."""

    checkpoint_key = "row_order"

    def __init__(
        self, examples: Examples, row_indices: RowOrder, draws: RandomDraws, epoch_count: int
    ) -> None:
        super().__init__(examples, row_indices=row_indices)
        self._draws = draws
        self._row_order = row_indices
        self._is_single_epoch = epoch_count == 1

    def iterate_blocks(self, epoch_index: int) -> Iterable[Block]:
        permutation = self._draws.draw_permutation(self.row_count, self._is_single_epoch)
        if self._row_order is None:
            self._row_order = permutation.astype(np.int64, copy=False)
        else:
            self._row_order = self._row_order.take(permutation)
        return [(self.examples, self._row_order)]

    def state_dict(self) -> StateDict:
        random_state = self._draws.rng.get_state(legacy=False)
        return {"row_order": self._row_order, "random_state": random_state}

    def load_state_dict(self, state: StateDict) -> None:
        self._row_order = state["row_order"]
        self._draws.rng.set_state(state["random_state"])


def validate_split_size(row_count: int, validation_fraction: float) -> None:
    """Raise ValueError if ``validation_fraction`` of the rows is fewer than two."""
    if validation_fraction * row_count <= 1:
        raise ValueError(
            f"The validation set is too small: validation_fraction={validation_fraction} of "
            f"n_samples={row_count} is fewer than 2 rows. Raise validation_fraction, or pass X_val "
            "and y_val."
        )


def split_validation_rows(
    row_count: int, validation_fraction: float, strata: NDArray[Any] | None, draws: RandomDraws
) -> tuple[IndexArray, IndexArray]:
    """Return the indices of the training rows and of the validation rows."""
    from sklearn.model_selection import train_test_split  # takes 0.1 s to import

    validate_split_size(row_count, validation_fraction)
    training_rows, validation_rows = train_test_split(
        np.arange(row_count, dtype=np.int64),
        test_size=validation_fraction,
        random_state=draws.rng,
        stratify=strata,
    )
    return training_rows, validation_rows
