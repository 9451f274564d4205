"""A fitted MLP: its network and attributes, and everything that needs no training."""

import copy
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from chainrule.data.blocks import Matrix
from chainrule.data.out_of_core import is_lazy, map_partitions
from chainrule.data.prediction import MAX_BLOCK_VALUES, compute_in_blocks
from chainrule.engines.model import Model
from chainrule.estimators.fitted_model import FittedModel
from chainrule.estimators.mlp.inspection import InspectedMLP
from chainrule.estimators.mlp.monitor import FitProgress
from chainrule.estimators.mlp.parameters import (
    MLPParameters,
    ResolvedParameters,
    resolve_parameters,
)
from chainrule.estimators.mlp.targets import ExampleEncoder
from chainrule.estimators.mlp.weights import NetworkListAttribute, reuse_matching_arrays
from chainrule.estimators.savable import SavableEstimator
from chainrule.estimators.validation import validate_prediction_input
from chainrule.formulas import losses
from chainrule.network.network import Network
from chainrule.network.structure import select_output_indices, validate_layer_index
from chainrule.utils.array_types import FloatArray

type BlockFunction = Callable[[Model, list[Matrix]], NDArray[Any]]

PROGRESS_ATTRIBUTES = tuple(field.name for field in dataclasses.fields(FitProgress))

_OUTPUT_ACTIVATIONS = {
    losses.SoftmaxCrossEntropy: "softmax",
    losses.SigmoidCrossEntropy: "logistic",
    losses.Poisson: "exp",
}


def _get_output_activation(loss: losses.Loss) -> str:
    for loss_class, name in _OUTPUT_ACTIVATIONS.items():
        if isinstance(loss, loss_class):
            return name
    return "identity"


def _require_output_activation(name: object, loss: losses.Loss) -> None:
    expected = _get_output_activation(loss)
    if name != expected:
        raise ValueError(
            f"out_activation_ cannot be {name!r}: the loss makes it {expected!r}. "
            "logits(X) gives the outputs before it, to apply another function to."
        )


class FittedMLP(MLPParameters, SavableEstimator, ABC):
    """The fitted attributes. ``coefs_`` and ``intercepts_`` alias the lists of ``network_``."""

    coefs_ = NetworkListAttribute("weights")
    intercepts_ = NetworkListAttribute("biases")
    network_: Network
    n_outputs_: int

    _fitted_attributes: ClassVar[tuple[str, ...]] = (
        "network_",
        "n_features_in_",
        "feature_names_in_",
        *PROGRESS_ATTRIBUTES,
    )
    _unsaved_parameters = ("device",)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def out_activation_(self) -> str:
        """The activation of the last layer. The loss determines it, so it cannot be changed."""
        if "out_activation_" not in vars(self):
            raise AttributeError("out_activation_ exists only after fit.")
        return str(vars(self)["out_activation_"])

    @out_activation_.setter
    def out_activation_(self, name: str) -> None:
        if "network_" in vars(self):
            _require_output_activation(name, self.network_.loss)
        self.__dict__["out_activation_"] = name

    @classmethod
    def from_sklearn(cls, fitted: Any) -> Self:
        """Convert a fitted scikit-learn MLP, with its parameters and curves.

        The weights are copied. The optimizer state is private to scikit-learn, and is not.
        """
        from sklearn import neural_network

        class_name = "MLPClassifier" if is_classifier(cls()) else "MLPRegressor"
        if not isinstance(fitted, getattr(neural_network, class_name)):
            raise TypeError(f"from_sklearn takes scikit-learn's {class_name}, not {fitted!r}.")
        check_is_fitted(fitted)
        estimator = cls(**copy.deepcopy(fitted.get_params(deep=False)))
        for name in *cls._fitted_attributes, "coefs_", "intercepts_", "out_activation_":
            if not name.startswith("_") and hasattr(fitted, name):
                setattr(estimator, name, copy.deepcopy(getattr(fitted, name)))
        estimator._get_network()
        return estimator

    def logits(self, X: Any) -> FloatArray:
        """Return the last layer's Z, before any softmax, sigmoid or exponential.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_outputs_)
        """
        return self._compute_in_blocks(X, lambda model, block: model.compute_activations(block)[0])

    def hidden_activations(self, X: Any, layer: int = -1) -> FloatArray:
        """Return the activations of one hidden layer.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        layer : int, default=-1
            0 is the first hidden layer, and -1 the last.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
        """
        hidden_sizes = self._get_network().sizes[1:-1]
        if not hidden_sizes:
            raise ValueError(f"layer is {layer!r}, but the network has no hidden layer.")
        index = validate_layer_index(layer, len(hidden_sizes))
        return self._compute_in_blocks(
            X,
            lambda model, block: model.compute_activations(block, [index])[0],
            hidden_sizes[index],
        )

    def input_gradients(self, X: Any, output: int | None = None) -> FloatArray:
        """Return the derivatives of `logits` with respect to the features, for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        output : int, optional
            The column of `logits` to differentiate. By default, all.

        Returns
        -------
        ndarray of shape (n_samples, n_features) or (n_samples, n_outputs_, n_features)
            The first for one output.
        """
        feature_count, *_, output_count = self._get_network().sizes
        output_indices = select_output_indices(output, output_count)
        compute = partial(Model.compute_jacobian, output_indices=output_indices)
        return self._compute_in_blocks(X, compute, feature_count * len(output_indices))

    def as_fitted_model(self) -> FittedModel:
        """Return the view of this fit that export, reports and explanations read."""
        network = self._get_network()
        return InspectedMLP(self, network, self._create_encoder())

    def prepare_for_saving(self) -> dict[str, Any]:
        self._get_network()
        return super().prepare_for_saving()

    def finish_loading(self) -> None:
        input_count = self.network_.sizes[0]
        feature_names = getattr(self, "feature_names_in_", range(input_count))
        if not self.n_features_in_ == len(feature_names) == input_count:
            raise ValueError(f"the features do not match the network's {input_count} inputs")
        for name in PROGRESS_ATTRIBUTES:
            value = vars(self)[name]
            if value is None and name.startswith(("best_", "validation_")):
                continue
            is_curve = name in ("loss_curve_", "validation_scores_")
            if not isinstance(value, list | np.ndarray if is_curve else int | float):
                raise ValueError(f"{name} cannot be {value!r}")
        self._set_derived_attributes()

    @abstractmethod
    def _resolve_loss(self, output_count: int) -> losses.Loss:
        """Return the loss that the parameter ``loss`` selects."""

    @abstractmethod
    def _create_encoder(self) -> ExampleEncoder:
        """Return the encoder of the targets that the estimator has been set up for."""

    def _get_network(self) -> Network:
        """Return ``network_``, rebuilt if the user assigned weights that it cannot hold."""
        network: Network | None = vars(self).get("network_")
        if network is not None:
            network.device = self.device
            network.n_threads = self.n_threads
            try:
                network.model  # noqa: B018 - binds newly assigned arrays, or rejects their shapes
                return network
            except ValueError:
                pass
        elif not hasattr(self, "coefs_") or not hasattr(self, "intercepts_"):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            )
        elif hasattr(self, "out_activation_"):
            loss = self._resolve_loss(np.size(self.intercepts_[-1]))
            _require_output_activation(self.out_activation_, loss)
        parameters = copy.copy(self)
        parameters.hidden_layer_sizes = [np.size(biases) for biases in self.intercepts_[:-1]]
        seed = 0 if network is None else network.seed
        self._build_network(self.coefs_, self.intercepts_, resolve_parameters(parameters), seed)
        return self.network_

    def _build_network(
        self,
        coefs: list[FloatArray],
        intercepts: list[FloatArray],
        resolved: ResolvedParameters,
        seed: int,
    ) -> None:
        """Set ``network_`` to a network that holds these very lists."""
        if not len(coefs) or any(np.ndim(weights) != 2 for weights in coefs):
            raise ValueError("coefs_ must be a list of matrices, one for each layer.")
        sizes = [len(coefs[0]), *(np.shape(weights)[1] for weights in coefs)]
        is_float32 = self.precision is not None or np.asarray(coefs[0]).dtype == np.float32
        previous = vars(self).get("network_")
        self.network_ = Network(
            sizes,
            resolved.activations[: len(resolved.hidden_layer_sizes)],
            self._resolve_loss(sizes[-1]),
            dropout=resolved.dropout,
            residual=self.residual,
            normalization=self.normalization,
            dtype=np.float32 if is_float32 else np.float64,
            precision=self.precision,
            seed=seed,
            device=self.device,
            n_threads=self.n_threads,
            start=(coefs, intercepts),
        )
        self.network_.weights = coefs  # the constructor made copies
        self.network_.biases = intercepts
        if previous is not None:
            reuse_matching_arrays(previous.scales, self.network_.scales)
            reuse_matching_arrays(previous.shifts, self.network_.shifts)
        self.network_.model  # noqa: B018 - converts the arrays in these lists to the network's dtype
        self._set_derived_attributes()
        for name, initial_value in vars(FitProgress()).items():
            self.__dict__.setdefault(name, initial_value)

    def _set_derived_attributes(self) -> None:
        network = self.network_
        self.coefs_ = network.weights
        self.intercepts_ = network.biases
        self.n_features_in_ = network.sizes[0]
        self.n_outputs_ = network.sizes[-1]
        self.n_layers_ = len(network.sizes)
        self.__dict__["out_activation_"] = _get_output_activation(network.loss)

    def _compute_in_blocks(self, X: Any, compute: BlockFunction, width: int = 0) -> NDArray[Any]:
        """Apply ``compute`` to each block of X. ``width`` is as in `compute_in_blocks`."""
        model = self._get_network().model
        if not is_lazy(X):
            X = validate_prediction_input(self, X)
            return compute_in_blocks(X, model, partial(compute, model), width)
        feature_names = list(getattr(self, "feature_names_in_", ()))

        def compute_partition(rows: Any) -> NDArray[Any]:
            # A file may have other columns too, such as the target.
            if feature_names and set(feature_names) <= set(getattr(rows, "columns", ())):
                rows = rows[feature_names]
            return self._compute_in_blocks(rows, compute, width)

        result: NDArray[Any] = map_partitions(compute_partition, X)
        return result

    def _predict_outputs(
        self, X: Any, convert: Callable[[FloatArray], NDArray[Any]], converts_in_place: bool = False
    ) -> NDArray[Any]:
        """Return ``convert`` of the network's outputs. A plain array skips all validation.

        Unless ``converts_in_place``, many rows go in blocks, so that the outputs are never whole.
        """
        network = self._get_network()
        if type(X) is np.ndarray and X.ndim == 2 and "feature_names_in_" not in vars(self):
            is_one_block = converts_in_place or len(X) * self.n_outputs_ <= MAX_BLOCK_VALUES
            if is_one_block and (outputs := network.model.predict_fast(X)) is not None:
                return convert(outputs)
        return self._compute_in_blocks(X, lambda model, block: convert(model.predict(block)))
