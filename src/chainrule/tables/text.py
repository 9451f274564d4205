"""Free text as TF-IDF weights of hashed word and character n-grams.

The n-grams of all strings are hashed at once, in NumPy. The hash function is part of the model
file format: a stored `TextFeature` lists hash buckets.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from chainrule.tables.raw_columns import Factorized
from chainrule.utils.array_types import IndexArray
from chainrule.utils.versioned_pickle import VersionedPickle

type HashArray = NDArray[np.uint64]

MAX_NGRAM_COUNT = 1 << 15
"""Inputs for one column. A quarter of them at most are character n-grams."""

_HASH_BITS = 21
_FIRST_CHARACTER_BUCKET = 1 << _HASH_BITS  # word n-grams have the buckets below
_BUCKET_COUNT = 2 * _FIRST_CHARACTER_BUCKET
_CHARACTER_NGRAM_LENGTHS = 3, 4
_MAX_CHARACTER_POSITION = 200  # in a longer text, the words carry the information
_MIN_DOCUMENT_FREQUENCY = 2
_CHUNK_CHARACTER_COUNT = 1 << 18
_MAX_FIT_CHARACTER_COUNT = 1 << 25

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_POSITION_WEIGHTS = np.cumprod(np.full(64, _MULTIPLIER))
_SPACE = ord(" ")
_FIRST_IDEOGRAPH = 0x2E80  # Chinese, Japanese and Korean: each character counts as a word


def _reduce_to_buckets(hashes: HashArray) -> IndexArray:
    mixed_hashes = (hashes ^ (hashes >> np.uint64(32))) * _MULTIPLIER
    return (mixed_hashes >> np.uint64(64 - _HASH_BITS)).astype(np.intp)


def _hash_word_ngrams(
    code_points: NDArray[np.uint32], documents: IndexArray
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield the documents and the buckets of the words, and then of the pairs of words."""
    is_letter = np.strings.isalnum(code_points.view("<U1"))
    is_ideograph = code_points >= _FIRST_IDEOGRAPH
    is_start = is_letter.copy()
    is_start[1:] &= ~is_letter[:-1] | is_ideograph[1:] | is_ideograph[:-1]
    letters = code_points[is_letter]
    starts = np.flatnonzero(is_start[is_letter])
    if not len(starts):
        return
    positions = np.arange(len(letters)) - np.repeat(starts, np.diff(starts, append=len(letters)))
    hashes = np.add.reduceat(letters * _POSITION_WEIGHTS.take(positions, mode="wrap"), starts)
    word_documents = documents[is_start]
    yield word_documents, _reduce_to_buckets(hashes)
    is_pair = word_documents[1:] == word_documents[:-1]
    pair_hashes = (hashes[:-1] ^ (hashes[:-1] >> np.uint64(29))) * _MULTIPLIER + hashes[1:]
    yield word_documents[1:][is_pair], _reduce_to_buckets(pair_hashes[is_pair])


def _hash_character_ngrams(
    code_points: NDArray[np.uint32], documents: IndexArray
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield the documents and the buckets of the n-grams that have spaces at their ends only."""
    hashes = code_points.astype(np.uint64)
    is_within_word = np.ones(len(code_points), bool)
    for length in range(2, max(_CHARACTER_NGRAM_LENGTHS) + 1):
        hashes = hashes[:-1] * _MULTIPLIER + code_points[length - 1 :]
        is_within_word = is_within_word[:-1]
        if length > 2:
            is_within_word &= code_points[length - 2 : -1] != _SPACE
        if length in _CHARACTER_NGRAM_LENGTHS:
            starts = np.flatnonzero(is_within_word)
            yield documents[starts], _reduce_to_buckets(hashes[starts]) + _FIRST_CHARACTER_BUCKET


def _concatenate(texts: Sequence[str]) -> tuple[NDArray[np.uint32], IndexArray]:
    """Return the code points of ``texts``, each between spaces, and their text indices."""
    joined_text = "".join([f" {text} " for text in texts])
    code_points = np.frombuffer(joined_text.encode("utf-32-le", "surrogatepass"), "<u4")
    return code_points, np.repeat(np.arange(len(texts)), [len(text) + 2 for text in texts])


def _hash_ngrams(strings: Sequence[str]) -> tuple[IndexArray, IndexArray]:
    """Return the index of the string, and the bucket, for each occurrence of an n-gram."""
    texts = [" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in strings]
    prefixes = [text[:_MAX_CHARACTER_POSITION] for text in texts]
    occurrences = [
        *_hash_word_ngrams(*_concatenate(texts)),
        *_hash_character_ngrams(*_concatenate(prefixes)),
    ]
    documents, buckets = zip(*occurrences, strict=True)
    return np.concatenate(documents), np.concatenate(buckets)


def _split_into_chunks(strings: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield runs of ``strings`` whose scratch arrays fit in the processor's cache."""
    start = 0
    character_count = 0
    for stop, string in enumerate(strings, 1):
        character_count += len(string) + 2
        if character_count >= _CHUNK_CHARACTER_COUNT or stop == len(strings):
            yield strings[start:stop]
            start = stop
            character_count = 0


def _count_occurrences(
    documents: IndexArray, ngrams: IndexArray
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Return the distinct pairs of a document and an n-gram, sorted, with their counts."""
    keys, counts = np.unique(documents * _BUCKET_COUNT + ngrams, return_counts=True)
    return keys // _BUCKET_COUNT, keys % _BUCKET_COUNT, counts


def _select_most_frequent(frequencies: IndexArray, max_count: int) -> IndexArray:
    candidates = np.flatnonzero(frequencies >= _MIN_DOCUMENT_FREQUENCY)
    return np.sort(candidates[np.argsort(-frequencies[candidates], kind="stable")[:max_count]])


@dataclass(frozen=True, eq=False)
class TextFeature(VersionedPickle):
    """A sparse input for each frequent n-gram of a text column.

    The word n-grams of a row have a Euclidean norm of 1, and so do its character n-grams.

    Attributes
    ----------
    column_index : int
        The source column.
    buckets : ndarray of shape (ngram_count,)
        The sorted hash bucket of each input.
    weights : ndarray of shape (ngram_count,)
        The inverse document frequency of each input.
    """

    column_index: int
    buckets: NDArray[np.int32]
    weights: NDArray[np.float32]

    @classmethod
    def fit(cls, column_index: int, strings: Sequence[str], max_ngram_count: int) -> Self:
        """Select the n-grams that occur in most of the distinct ``strings``."""
        strings = strings[:: 1 + sum(map(len, strings)) // _MAX_FIT_CHARACTER_COUNT]
        frequencies = np.zeros(_BUCKET_COUNT, np.intp)
        for chunk in _split_into_chunks(strings):
            np.add.at(frequencies, _count_occurrences(*_hash_ngrams(chunk))[1], 1)
        max_ngram_count = min(max_ngram_count, MAX_NGRAM_COUNT)
        word_frequencies, character_frequencies = np.split(frequencies, 2)
        character_buckets = _select_most_frequent(character_frequencies, max_ngram_count // 4)
        word_buckets = _select_most_frequent(
            word_frequencies, max_ngram_count - len(character_buckets)
        )
        buckets = np.r_[word_buckets, character_buckets + _FIRST_CHARACTER_BUCKET]
        weights = 1 + np.log((1 + len(strings)) / (1 + frequencies[buckets]))
        return cls(column_index, buckets.astype(np.int32), weights.astype(np.float32))

    def __len__(self) -> int:
        return len(self.buckets)

    @cached_property
    def _slots_by_bucket(self) -> NDArray[np.int32]:
        """One more than the slot, so that the untouched pages of zeros take no memory."""
        slots = np.zeros(_BUCKET_COUNT, np.int32)
        slots[self.buckets] = np.arange(1, len(self) + 1)
        return slots

    def _transform_chunk(self, strings: Sequence[str]) -> Any:
        documents, buckets = _hash_ngrams(strings)
        slots = self._slots_by_bucket[buckets].astype(np.intp) - 1
        is_known = slots >= 0
        documents, slots, counts = _count_occurrences(documents[is_known], slots[is_known])
        values = (1 + np.log(counts)) * self.weights[slots]
        groups = 2 * documents + (self.buckets[slots] >= _FIRST_CHARACTER_BUCKET)
        values = values / np.sqrt(np.bincount(groups, values**2))[groups]
        row_offsets = documents.searchsorted(np.arange(len(strings) + 1))
        arrays = values.astype(np.float32), slots, row_offsets
        return sparse.csr_matrix(arrays, (len(strings), len(self)))

    def transform(self, strings: Factorized[str]) -> Any:
        """Return a float32 CSR matrix of shape (row_count, ngram_count)."""
        chunks = [
            self._transform_chunk(chunk) for chunk in _split_into_chunks(strings.values or [""])
        ]
        matrix = chunks[0] if len(chunks) == 1 else sparse.vstack(chunks, "csr")
        return matrix[strings.codes]
