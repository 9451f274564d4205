import numpy as np
import pytest
from scipy import sparse

from chainrule.engines.job import CheckedCsrMatrix


def test_checked_indices_are_independent_of_the_original_matrix():
    matrix = sparse.csr_array(np.eye(3, dtype=np.float32))
    matrix.indptr = matrix.indptr.astype(np.int64)
    checked = CheckedCsrMatrix(matrix)
    matrix.indices[:] = 10**6
    matrix.indptr[:] = 10**6
    assert checked.column_indices.tolist() == [0, 1, 2]
    assert checked.row_offsets.tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("attribute", "value"), [("indices", 3), ("indices", -1), ("indptr", 4), ("indptr", 0)]
)
def test_out_of_range_indices_are_rejected(attribute, value):
    matrix = sparse.csr_array(np.eye(3, dtype=np.float32))
    getattr(matrix, attribute)[-1] = value
    with pytest.raises(ValueError, match="not valid CSR"):
        CheckedCsrMatrix(matrix)
