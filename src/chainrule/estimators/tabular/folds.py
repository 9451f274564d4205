"""Cross-validation folds: the rows that a member trains on, and the rows that it holds out."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chainrule.data.errors import RowError
from chainrule.tables.cells import is_missing
from chainrule.utils.array_types import FloatArray, IndexArray

MAX_HELD_OUT_ROWS = 20_000
MAX_HELD_OUT_OUTPUTS = 1 << 22


def get_max_held_out_rows(output_count: int) -> int:
    """Return the size of an automatic fold on a large table. More would not improve estimates."""
    return min(MAX_HELD_OUT_ROWS, MAX_HELD_OUT_OUTPUTS // output_count)


class Fold(NamedTuple):
    """The row indices of one split."""

    train: IndexArray
    held_out: IndexArray


def _iterate_stratified_folds(
    row_indices: IndexArray, targets: FloatArray, fold_count: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """Yield shuffled folds, stratified for class targets. A class's only row is never held out."""
    row_indices = rng.permutation(row_indices)
    singleton_rows = row_indices[:0]
    if targets.ndim == 1:
        class_indices = targets[row_indices].astype(np.intp)
        is_singleton = np.bincount(class_indices)[class_indices] == 1
        singleton_rows = row_indices[is_singleton]
        class_order = class_indices[~is_singleton].argsort(kind="stable")
        row_indices = row_indices[~is_singleton][class_order]
    fold_count = min(fold_count, max(len(row_indices), 1))
    for fold_index in range(fold_count):
        held_out = slice(fold_index, None, fold_count)
        train_rows = np.concatenate([singleton_rows, np.delete(row_indices, held_out)])
        yield Fold(train_rows, row_indices[held_out].copy())


def _iterate_group_folds(
    row_indices: IndexArray, groups: NDArray[Any], fold_count: int, rng: np.random.Generator
) -> Iterator[Fold]:
    """Yield folds that keep the rows of each group together."""
    labels = groups[row_indices]
    if labels.dtype.kind == "O":
        for row_index, label in zip(row_indices, labels, strict=True):
            if is_missing(label):
                raise RowError("groups is missing in ", row_index)
    distinct_labels, group_indices = np.unique(labels, return_inverse=True)
    group_count = len(distinct_labels)
    if group_count < 2:
        raise ValueError("groups must have two or more values, so that one can be held out.")
    fold_indices = (rng.permutation(group_count) % fold_count)[group_indices]
    for fold_index in range(min(fold_count, group_count)):
        is_held_out = fold_indices == fold_index
        yield Fold(row_indices[~is_held_out], row_indices[is_held_out])


def make_random_folds(
    row_indices: IndexArray,
    targets: FloatArray,
    groups: NDArray[Any] | None,
    *,
    fold_count: int,
    split_count: int,
    rng: np.random.Generator,
) -> list[Fold]:
    """Return ``split_count`` splits of ``row_indices``, each holding out 1/``fold_count`` of them.

    If ``split_count`` exceeds ``fold_count``, the rows are shuffled and partitioned again.
    """
    folds: list[Fold] = []
    while len(folds) < split_count:
        if groups is None:
            partition = _iterate_stratified_folds(row_indices, targets, fold_count, rng)
        else:
            partition = _iterate_group_folds(row_indices, groups, fold_count, rng)
        folds += islice(partition, split_count - len(folds))
    return folds


def resolve_user_folds(
    cv: Any, X: Any, y: NDArray[Any], groups: NDArray[Any] | None, row_indices: IndexArray
) -> list[Fold]:
    """Return the splits of a splitter or of (train, test) pairs, restricted to ``row_indices``."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter, or (train, test) pairs, not {cv!r}."
        )
    all_rows = np.arange(len(y))
    is_usable = np.zeros(len(y), bool)
    is_usable[row_indices] = True
    folds = []
    splits = cv.split(X, y, groups) if hasattr(cv, "split") else cv
    for split_index, split in enumerate(splits):
        try:
            train_rows, test_rows = (all_rows[selection] for selection in split)
        except IndexError as error:
            raise ValueError(
                f"Split {split_index} of cv does not fit the rows of X: {error}"
            ) from None
        fold = Fold(train_rows[is_usable[train_rows]], test_rows[is_usable[test_rows]])
        if not len(fold.train):
            raise ValueError(f"Split {split_index} of cv has no rows to train on.")
        folds.append(fold)
    if not folds:
        raise ValueError("cv gave no splits.")
    return folds
