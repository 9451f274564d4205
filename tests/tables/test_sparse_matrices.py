"""A wide sparse matrix stays sparse, and a narrow one is read like an array."""

import pickle

import numpy as np
import pytest
from scipy import sparse

from chainrule.tables.encoder import TableEncoder


def test_wide_matrix_keeps_its_frequent_columns_at_unit_row_norm(rng):
    X = sparse.random_array((200, 5000), density=0.004, rng=rng, format="csr")
    encoder = pickle.loads(pickle.dumps(TableEncoder.fit(X * 1e6)))
    numbers, _, slots, _ = encoder.transform(X * 1e6)
    frequent_columns = np.flatnonzero((X != 0).sum(axis=0) >= 2)
    assert numbers.shape == (200, 0)
    assert encoder.sparse_column_indices.tolist() == frequent_columns.tolist()
    assert np.square(slots.data).sum() / 200 == pytest.approx(1)
    np.testing.assert_array_equal(slots.toarray() != 0, X[:, frequent_columns].toarray() != 0)
    np.testing.assert_array_equal(encoder.transform(X.toarray() * 1e6).slots.data, slots.data)
    assert len(encoder.columns) == 5000


def test_narrow_matrix_encodes_like_its_array(rng, encode):
    X = sparse.random_array((200, 10), density=0.3, rng=rng)
    expected = encode(TableEncoder.fit(X.toarray()), X.toarray())
    np.testing.assert_array_equal(encode(TableEncoder.fit(X), X), expected)


def test_invalid_matrix_is_refused(rng):
    X = sparse.random_array((200, 100), density=0.05, rng=rng, format="lil")
    encoder = TableEncoder.fit(X)
    with pytest.raises(ValueError, match="X has 99 features"):
        encoder.transform(X[:, 1:])
    X[17, 3] = np.inf
    with pytest.raises(ValueError, match="'x3' has infinity in row 17"):
        encoder.transform(X)
