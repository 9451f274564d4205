"""One read-only view of any fitted model, for export, reports, explanations and the command line.

These consumers call `inspect_model`, and never test an estimator's type or use its private methods.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from chainrule.data.validation import validate_features, validate_targets
from chainrule.engines.job import to_host_array
from chainrule.engines.model import Model
from chainrule.estimators.output_namespace import OutputNamespace
from chainrule.formulas.losses import SigmoidCrossEntropy, SoftmaxCrossEntropy
from chainrule.formulas.namespace import Array
from chainrule.network.network import Network
from chainrule.training.loop import History
from chainrule.utils.array_types import FloatArray, IndexArray

if TYPE_CHECKING:
    from chainrule.tables.encoder import TableEncoder

type Task = Literal["classification", "multilabel", "regression"]


class OutOfFold(NamedTuple):
    """What a fit predicted for the rows that its members held out."""

    row_count: int
    """The number of training rows."""

    row_indices: IndexArray
    """The rows that were held out."""

    predictions: FloatArray
    """As `FittedModel.predict_outputs`, for those rows."""

    loss: float
    """The log-loss or RMSE of the predictions."""


class FittedModel(ABC):
    """A fitted `Network`, MLP estimator or tabular estimator.

    Attributes
    ----------
    estimator : object
        The user's model.
    members : sequence of Model
        Its networks. Only a tabular estimator has more than one.
    auxiliary_members : sequence of Model
        Networks that only its intervals use. They follow the members in a member index.
    task : {"classification", "multilabel", "regression"}
    classes : ndarray or None
        The label of each column of `predict_outputs`. None for regression.
    feature_count : int
        The number of columns of X.
    feature_names : list of str or None
        Their names, if the model was fitted on a frame.
    has_probabilities : bool
        Whether `predict_outputs` gives probabilities. If not, a predicted class has a 1.
    encoder : TableEncoder or None
        How a tabular estimator converts a table to matrices.
    feature_importances : ndarray or None
        The fraction that each column of X contributes, if the fit computed it.
    out_of_fold : OutOfFold or None
        None unless the fit made such predictions and the model was not saved since.
    l2 : float
        λ of the penalty that was part of the training cost.
    histories : sequence of History
        The losses of each member during training, if the estimator stores them.
    history_unit : {"epoch", "round"}
        What one entry of a history spans.
    history_metric : str
        The name of the quantity in the histories, such as "RMSE".
    settings : mapping of str to str
        The main hyperparameters, as text for display.
    portfolio : sequence of mappings
        The "name", "weight" and "member_count" of each candidate that a tabular fit tried.
    target_scale : float or None
        The smallest standard deviation among the outputs of y, if the fit standardized y.
    """

    estimator: Any
    members: Sequence[Model]
    auxiliary_members: Sequence[Model] = ()
    task: Task
    classes: NDArray[Any] | None = None
    feature_count: int
    feature_names: list[str] | None = None
    has_probabilities: bool = True
    encoder: TableEncoder | None = None
    feature_importances: FloatArray | None = None
    out_of_fold: OutOfFold | None = None
    l2: float = 0.0
    histories: Sequence[History] = ()
    history_unit: Literal["epoch", "round"] = "epoch"
    history_metric: str = "Loss"
    settings: Mapping[str, str] = MappingProxyType({})
    portfolio: Sequence[Mapping[str, Any]] = ()
    target_scale: float | None = None

    @abstractmethod
    def encode_inputs(self, X: Any, member_index: int = 0) -> list[Any]:
        """Return the validated input matrices of one member, for X as ``predict`` takes it."""

    @abstractmethod
    def encode_targets(self, y: Any) -> FloatArray:
        """Return y as the members train on it: (rows,) class indices, or (rows, outputs)."""

    @abstractmethod
    def predict_outputs(self, X: Any) -> FloatArray:
        """Return probabilities of shape (rows, classes), or values of shape (rows, outputs)."""

    def get_input_fields(self, member_index: int) -> Sequence[str]:
        """Return, for each input of one member, the field of the encoded table that it reads.

        Without an `encoder` the only input is ``"X"``.
        """
        return ["X"]

    def compute_named_outputs(
        self,
        xp: OutputNamespace,
        member_outputs: Sequence[Array],
        coverage: float,
        quantiles: Sequence[float] = (),
    ) -> dict[str, Array]:
        """Compute the results of the estimator's prediction methods with ``xp``, for export.

        Parameters
        ----------
        xp : OutputNamespace
        member_outputs : sequence of arrays of shape (rows, outputs)
            The raw output of each member, and then of each auxiliary member.
        coverage : float
            The fraction of rows that an interval must contain.
        quantiles : sequence of float
            The levels of the output "quantiles", if any.

        Returns
        -------
        dict
            Some of "prediction", "label", "probabilities", "interval" and "quantiles".
        """
        return {"prediction": self.members[0].architecture.loss.predict(xp, member_outputs[0])}

    def decode_values(self, values: FloatArray) -> FloatArray:
        """Convert (rows, outputs) regression values from the members' scale to that of y."""
        return values

    def predict_with_intervals(
        self, X: Any, coverage: float
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return `predict_outputs`, and bounds of shape (rows, outputs, 2) if the model has them.

        A bound is infinite if too few rows were held out for ``coverage``.
        """
        return self.predict_with_quantiles(X, [(1 - coverage) / 2, (1 + coverage) / 2])

    def predict_with_quantiles(
        self, X: Any, levels: Sequence[float]
    ) -> tuple[FloatArray, FloatArray | None]:
        """Return `predict_outputs`, and quantiles of shape (rows, outputs, levels) or None."""
        return self.predict_outputs(X), None

    def compute_out_of_fold_intervals(self, coverage: float) -> FloatArray | None:
        """Return (rows, outputs, 2) bounds for the predictions of `out_of_fold`, or None."""
        return None

    @property
    def weighted_members(self) -> Sequence[Model]:
        """The members that predictions use. An ensemble keeps its first member even at weight 0."""
        return self.members

    def count_trained_parameters(self) -> int:
        """Return the number of trained weights and biases in all members."""
        return sum(array.size for member in self.weighted_members for array in member.parameters)


@runtime_checkable
class SupportsInspection(Protocol):
    """An estimator that provides its own `FittedModel`."""

    def as_fitted_model(self) -> FittedModel:
        """Return the view of the current fit. Raise NotFittedError if there is none."""


class FittedNetwork(FittedModel):
    """The view of a `Network`, whose loss determines the task."""

    def __init__(self, network: Network) -> None:
        self.estimator = network
        self.members = [network.model]
        self.feature_count = network.sizes[0]
        self.l2 = network.l2
        self.task = "regression"
        if isinstance(network.loss, SoftmaxCrossEntropy | SigmoidCrossEntropy):
            is_softmax = isinstance(network.loss, SoftmaxCrossEntropy)
            self.task = "classification" if is_softmax else "multilabel"
            self.classes = np.arange(network.sizes[-1])

    def encode_inputs(self, X: Any, member_index: int = 0) -> list[Any]:
        return [validate_features(to_host_array(X), self.feature_count, self.estimator.dtype)]

    def encode_targets(self, y: Any) -> FloatArray:
        model = self.members[0]
        return validate_targets(y, np.shape(y)[0], model.architecture, model.dtype, "y")

    def predict_outputs(self, X: Any) -> FloatArray:
        return np.asarray(self.estimator.predict(to_host_array(X)))


def inspect_model(model: object) -> FittedModel:
    """Return the `FittedModel` of a `Network` or a fitted estimator.

    Raises
    ------
    TypeError
        ``model`` is not one of chainrule's models.
    sklearn.exceptions.NotFittedError
        The estimator is not fitted.
    """
    if isinstance(model, Network):
        return FittedNetwork(model)
    if isinstance(model, SupportsInspection):
        return model.as_fitted_model()
    raise TypeError(
        "model must be a chainrule Network, MLP* or Tabular* model, not "
        f"{type(model).__module__}.{type(model).__name__}."
    )
