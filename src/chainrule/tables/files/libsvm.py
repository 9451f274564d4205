"""The reader of LIBSVM and SVMlight files."""

import re

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

from chainrule.tables.files.reader import ReadRequest, SlicingReader

_FEATURE_NAME = re.compile(r"feature_(\d+)")


class LibsvmReader(SlicingReader):
    """Read the columns ``label``, ``qid`` if present, and ``feature_N`` for each index N."""

    def __init__(self, request: ReadRequest) -> None:
        super().__init__(request)
        with request.translate_errors("LIBSVM"):
            X, y, query_ids = load_svmlight_file(request.path, zero_based=True, query_id=True)
        self._row_count = len(y)
        self._leading_columns = pl.DataFrame({"label": y})
        if len(query_ids) == len(y):
            self._leading_columns = self._leading_columns.with_columns(qid=query_ids)
        # A file omits a feature that is zero in every row, so the model's features are added.
        matches = filter(None, map(_FEATURE_NAME.fullmatch, request.expected_names))
        expected_indices = [int(match[1]) for match in matches]
        first_index = 0 if 0 in expected_indices or (X.indices == 0).any() else 1
        index_count = max(X.shape[1], max(expected_indices, default=0) + 1)
        request.validate_column_count(index_count)
        request.validate_cell_count(index_count * len(y))
        X.resize(len(y), index_count)
        self._features = X[:, first_index:]
        names = [f"feature_{index}" for index in range(first_index, index_count)]
        self._set_column_names([*self._leading_columns.columns, *names])

    def _read_rows(self, start: int, row_count: int) -> pl.DataFrame:
        features = np.asfortranarray(self._features[start : start + row_count].toarray())
        leading_columns = self._leading_columns.slice(start, row_count)
        return leading_columns.hstack(pl.from_numpy(features, orient="row"))
