"""The fitted state of a tabular estimator, and prediction with it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from chainrule.data.errors import remap_row_errors
from chainrule.data.out_of_core import accept_lazy_input
from chainrule.data.prediction import map_row_blocks
from chainrule.engines.model import Model
from chainrule.estimators.savable import SavableEstimator
from chainrule.estimators.tabular.attribution import TypicalRow, compute_attributions
from chainrule.estimators.tabular.inputs import (
    BranchMatrices,
    select_branch_inputs,
    to_branch_matrices,
)
from chainrule.estimators.tabular.predictor import EnsemblePredictor
from chainrule.estimators.tabular.summary import Summary
from chainrule.tables.columns import ColumnSummary
from chainrule.tables.encoder import TableEncoder
from chainrule.tables.frames import FrameAdapter
from chainrule.utils.array_types import FloatArray, IndexArray
from chainrule.utils.validation import validate_integer

MAX_BLOCK_OUTPUTS = 1 << 20
MAX_ATTRIBUTION_BLOCK_ROWS = 1024
ATTRIBUTION_POINT_COUNT = 12


class OutOfFoldPredictions(TypedDict):
    """The predictions for those ``rows``, of ``row_count`` in all, that a member held out."""

    row_count: int
    rows: IndexArray
    values: FloatArray


class FittedEnsemble(TransformerMixin, SavableEstimator, ABC):  # type: ignore[misc]
    """Networks on an encoded table. The raw output is the weighted sum of theirs."""

    encoder_: TableEncoder
    members_: list[Model]
    member_weights_: FloatArray
    typical_row_: TypicalRow
    _oof_: OutOfFoldPredictions

    cache_attributes = ("_predictors_",)
    _unsaved_parameters = ("cv",)

    @abstractmethod
    def _make_attribution_seeds(self, matrices: BranchMatrices) -> list[FloatArray]:
        """Return (rows, outputs) coefficients on the raw outputs for each explained quantity."""

    def _get_thread_limit(self) -> int | None:
        return None if self.n_threads is None else validate_integer("n_threads", self.n_threads)

    def _sum_member_outputs(
        self, cache_key: str, members: list[Model], weights: FloatArray, matrices: BranchMatrices
    ) -> FloatArray:
        predictors: dict[str, EnsemblePredictor] = self.__dict__.setdefault("_predictors_", {})
        predictor = predictors.get(cache_key)
        if predictor is None or not predictor.matches(members, weights):
            predictor = predictors[cache_key] = EnsemblePredictor(members, weights)
        return predictor.compute_outputs(matrices, self._get_thread_limit())

    def _compute_raw_outputs(self, matrices: BranchMatrices) -> FloatArray:
        return self._sum_member_outputs("members", self.members_, self.member_weights_, matrices)

    def _attribute_block(
        self, matrices: BranchMatrices, all_seeds: list[FloatArray], point_count: int
    ) -> FloatArray:
        """Return attributions of shape (rows, columns, explained quantities), in raw units."""
        return compute_attributions(
            self.members_,
            self.member_weights_,
            self.encoder_,
            self.typical_row_,
            matrices,
            all_seeds=all_seeds,
            point_count=point_count,
        )

    def _map_encoded_blocks(
        self, X: Any, compute: Callable[[BranchMatrices], FloatArray], max_block_rows: int = 1 << 15
    ) -> FloatArray:
        """Encode X and apply ``compute`` block by block, which bounds the scratch memory."""
        if "members_" not in vars(self):  # scikit-learn's check takes as long as a one-row call
            check_is_fitted(self)
        frame = FrameAdapter(X)
        encoder = self.encoder_
        is_matched_by_name = encoder.has_column_names and frame.column_names
        if not is_matched_by_name and frame.column_count != self.n_features_in_:
            raise ValueError(
                f"X has {frame.column_count} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        output_count = self.members_[0].architecture.output_count
        block_rows = min(max_block_rows, encoder.block_row_count, MAX_BLOCK_OUTPUTS // output_count)
        blocks = encoder.transform_blocks(frame, block_rows)

        def compute_block(rows: slice) -> FloatArray:
            # The encoder's errors already count from row 0, which map_row_blocks does not expect.
            with remap_row_errors(-rows.start) if rows.start else nullcontext():
                return compute(to_branch_matrices(next(blocks)))

        result = map_row_blocks(compute_block, frame.row_count, block_rows)
        next(blocks, None)  # after its last block, the encoder warns of unseen labels
        return result

    def _compute_attributions(self, X: Any) -> FloatArray:
        def attribute(matrices: BranchMatrices) -> FloatArray:
            all_seeds = self._make_attribution_seeds(matrices)
            return self._attribute_block(matrices, all_seeds, ATTRIBUTION_POINT_COUNT)

        return self._map_encoded_blocks(X, attribute, MAX_ATTRIBUTION_BLOCK_ROWS)

    def _get_embedding_member(self) -> Model:
        """Return the network with the highest weight, other than a linear model."""
        has_hidden_layer = [len(member.architecture.trunk) > 1 for member in self.members_]
        return self.members_[np.argmax(np.where(has_hidden_layer, self.member_weights_, -1))]

    @accept_lazy_input
    def transform(self, X: Any) -> FloatArray:
        """Return the learned embedding of each row of X.

        Returns
        -------
        ndarray of float32, of shape (rows, units)
            The last hidden layer of the member with the highest weight.
        """

        def embed(matrices: BranchMatrices) -> FloatArray:
            member = self._get_embedding_member()
            member.n_threads = self._get_thread_limit()
            inputs = select_branch_inputs(matrices, member.architecture)
            if len(member.architecture.trunk) == 1:
                return member.compute_trunk_inputs(inputs)
            return member.compute_activations(inputs, [-2])[0]

        return self._map_encoded_blocks(X, embed)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the columns of `transform`: "embedding0", "embedding1", and so on."""
        check_is_fitted(self)
        width = self._get_embedding_member().architecture.trunk[-1].input_count
        return np.array([f"embedding{index}" for index in range(width)], object)

    @cached_property
    def oof_prediction_(self) -> FloatArray:
        """The out-of-fold prediction of each row, or NaN. With many classes it is large, so it is
        built on first use. A model file does not store it.
        """
        values = self._oof_["values"]
        predictions = np.full((self._oof_["row_count"], *values.shape[1:]), np.nan, values.dtype)
        predictions[self._oof_["rows"]] = values
        return predictions

    @property
    def columns_(self) -> list[ColumnSummary]:
        """How each column was read: its name, kind, number of missing values, and a detail."""
        return self.encoder_.columns

    def summary(self) -> Summary:
        """Return `columns_` as a string, which a notebook displays as a table."""
        check_is_fitted(self)
        return Summary.create(
            self.encoder_.format_summary(), self.columns_, self.feature_importances_
        )

    def prepare_for_saving(self) -> dict[str, Any]:
        parameters = super().prepare_for_saving()
        categorical = parameters["categorical"]
        if np.iterable(categorical) and not isinstance(categorical, str):
            parameters["categorical"] = list(categorical)  # such as a set or a pandas Index
        return parameters

    def finish_loading(self) -> None:
        if not self.members_ or len(self.members_) != len(self.member_weights_):
            raise ValueError("the members do not match their weights")
