"""The settings and parameters of a `Network`, and the methods that leave them unchanged."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chainrule.data.prediction import compute_in_blocks
from chainrule.data.validation import (
    to_float_array,
    validate_examples,
    validate_features,
    validate_targets,
)
from chainrule.engines.dispatch import bind_device
from chainrule.engines.job import Examples, InputMatrix, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.formulas.activations import Activation
from chainrule.formulas.losses import Loss
from chainrule.formulas.normalizations import Normalization
from chainrule.layers.architecture import Architecture
from chainrule.layers.initializers import Initializer
from chainrule.network.parameters import create_parameters
from chainrule.network.structure import (
    Structure,
    resolve_dtype,
    select_output_indices,
    validate_layer_index,
    validate_precision,
)
from chainrule.network.theta import to_thetas, validate_thetas
from chainrule.network.trace import Trace, record_trace
from chainrule.network.training_cache import TrainingCache
from chainrule.training.loop import Callback, Epoch
from chainrule.training.state import TrainingState
from chainrule.utils.array_types import FloatArray
from chainrule.utils.validation import validate_float, validate_integer
from chainrule.utils.versioned_pickle import VersionedPickle

PARAMETER_ATTRIBUTES = {"W": "weights", "b": "biases", "scale": "scales", "shift": "shifts"}
"""The attribute of `Network` that holds the parameters with each name."""


class BaseNetwork(VersionedPickle):
    """The part of `Network` that does not train. `Network` documents the parameters."""

    batch_settings: Mapping[str, Any] = MappingProxyType({})
    """The settings that `Network.train_batch` has kept. A copy or a pickle keeps them too."""

    schedule_step: int = 0
    """The number of updates that `Network.train_batch` has made under its current schedule."""

    def __init__(
        self,
        sizes: Iterable[int],
        activation: str | Activation | Sequence[str | Activation] = "relu",
        loss: str | Loss = "softmax_cross_entropy",
        *,
        output_activation: str | Activation = "identity",
        l2: float = 0.0,
        dropout: float | Sequence[float] = 0.0,
        input_dropout: float = 0.0,
        residual: bool | Sequence[bool] = False,
        normalization: str | Normalization | Sequence[str | Normalization | None] | None = None,
        initializer: Initializer | None = None,
        dtype: DTypeLike = np.float32,
        precision: str | None = None,
        seed: int | None = 0,
        engine: str = "auto",
        device: Any = "cpu",
        n_threads: int | None = None,
        start: tuple[Sequence[ArrayLike], Sequence[ArrayLike]] | None = None,
    ) -> None:
        self._structure = Structure.resolve(
            sizes,
            activation,
            output_activation,
            dropout,
            normalization,
            residual,
            input_dropout,
            loss,
        )
        architecture = self._structure.build_architecture()
        dtype = resolve_dtype(dtype)
        validate_precision(precision, dtype)
        self.precision = precision
        self.l2 = validate_float("l2", l2, at_least=0)
        self.seed = secrets.randbelow(2**31) if seed is None else validate_integer("seed", seed, 0)
        self.engine = engine
        self.device = device
        self.n_threads = n_threads
        parameters = create_parameters(self._structure, dtype, self.seed, initializer, start)
        self.weights = parameters.weights
        self.biases = parameters.biases
        self.scales = parameters.scales
        self.shifts = parameters.shifts
        self.state: TrainingState | None = None
        self.training_cache = TrainingCache()
        self._bind_model(architecture, dtype)

    def __repr__(self) -> str:
        names = [type(g).__name__ for g in self.activations[:-1]]
        names += {type(choice).__name__: None for choice in self.normalization if choice}
        if any(self.residual):
            names.append("residual")
        names += [type(self.loss).__name__, str(self.dtype)]
        return f"<Network {list(self.sizes)}, {', '.join(names)}>"

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of inputs, of units in each hidden layer, and of outputs."""
        return self._structure.sizes

    @property
    def activations(self) -> tuple[Activation, ...]:
        """Each layer's activation. The last is `Identity` where the loss includes its own."""
        return self._structure.activations

    @property
    def dropout(self) -> tuple[float, ...]:
        """Each hidden layer's dropout rate."""
        return self._structure.dropout

    @property
    def input_dropout(self) -> float:
        """The dropout rate of the inputs."""
        return self._structure.input_dropout

    @property
    def residual(self) -> tuple[bool, ...]:
        """Whether each layer has a skip connection."""
        return self._structure.skip_connections

    @property
    def normalization(self) -> tuple[Normalization | None, ...]:
        """Each layer's normalization."""
        return self._structure.normalizations

    @property
    def loss(self) -> Loss:
        """The loss of one example."""
        return self._structure.loss

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of the weights and of all arithmetic."""
        return self._model.dtype

    @property
    def thetas(self) -> list[FloatArray]:
        """Each layer's Θ = [b | W.T]. These are copies: assign the list back to change them."""
        layers = self.model.layer_parameters
        return to_thetas((layer["W"] for layer in layers), (layer["b"] for layer in layers))

    @thetas.setter
    def thetas(self, thetas: Iterable[ArrayLike]) -> None:
        matrices, sizes = validate_thetas(thetas)
        if tuple(sizes) != self.sizes:
            raise ValueError(f"These thetas have layer sizes {sizes}, not {list(self.sizes)}.")
        self.weights[:] = [np.array(matrix[:, 1:].T, self.dtype, order="C") for matrix in matrices]
        self.biases[:] = [np.array(matrix[:, 0], self.dtype) for matrix in matrices]

    def _list_parameters(self) -> list[FloatArray]:
        """Return the arrays in the public attributes, in the order of `Model.parameters`."""
        layer_count = self._structure.layer_count
        if not len(self.weights) == len(self.biases) == layer_count:
            raise ValueError(f"weights and biases must each be a list of {layer_count} arrays.")
        if not (self.scales or self.shifts):  # the loop below is a tenth of a small prediction
            arrays = [*self.weights, *self.biases]
            arrays[::2] = self.weights
            arrays[1::2] = self.biases
            return arrays
        arrays = []
        for index in range(layer_count):
            arrays += (self.weights[index], self.biases[index])
            if index in self.scales:
                arrays.append(self.scales[index])
            if index in self.shifts:
                arrays.append(self.shifts[index])
        return arrays

    def _bind_model(self, architecture: Architecture, dtype: DTypeLike) -> Model:
        """Create the `Model` for the public attributes, converting arrays that cannot train."""
        for parameter_name, attribute in PARAMETER_ATTRIBUTES.items():
            arrays = getattr(self, attribute)
            if not isinstance(arrays, list | dict):
                arrays = list(arrays)
                setattr(self, attribute, arrays)
            indices = sorted(arrays) if isinstance(arrays, dict) else list(range(len(arrays)))
            specs = architecture.parameter_specs
            expected = [spec.layer_index for spec in specs if spec.name == parameter_name]
            if indices != expected:
                raise ValueError(f"{attribute} must have one array for each layer of {expected}.")
            for index in indices:
                converted = to_float_array(f"{attribute}[{index}]", arrays[index], dtype)
                arrays[index] = np.require(converted, requirements="W")
        engine = bind_device(self.engine, self.device)
        self._model: Model = Model(architecture, self._list_parameters(), engine, self.n_threads)
        self._bound_settings = (self.engine, self.device, self.n_threads)
        return self._model

    def _rebind_model(self) -> Model:
        return self._bind_model(self._model.architecture, self.dtype)

    @property
    def model(self) -> Model:
        """The `Model` for the current weights, engine, device and thread count."""
        has_same_settings = self._bound_settings == (self.engine, self.device, self.n_threads)
        if has_same_settings and self._model.has_parameters(self._list_parameters()):
            return self._model
        return self._rebind_model()

    def get_writable_model(self) -> Model:
        """Return `model`, after replacing any read-only array with a copy."""
        model = self.model
        is_writable = all(array.flags.writeable for array in model.parameters)
        return model if is_writable else self._rebind_model()

    def make_parameter_tracker(self) -> Callback:
        """Return a callback that copies replaced parameter arrays into those being trained.

        Compiled programs hold the addresses of the arrays. Run it after the user's callbacks.
        """
        model = self.model
        settings = self._bound_settings

        def track_parameters(epoch: Epoch) -> None:
            if model.has_parameters(self._list_parameters()):
                return
            # A replacement may be a view of another trained array.
            model.assign_parameters([array.copy() for array in self.model.parameters])
            for spec, array in zip(
                model.architecture.parameter_specs, model.parameters, strict=True
            ):
                getattr(self, PARAMETER_ATTRIBUTES[spec.name])[spec.layer_index] = array
            self._model = model
            self._bound_settings = settings

        return track_parameters

    def predict(self, X: InputMatrix) -> FloatArray:
        """Return the (rows, outputs) predictions for X: probabilities under a cross-entropy."""
        model = self.model
        predictions = model.predict_fast(X)
        return compute_in_blocks(X, model, model.predict) if predictions is None else predictions

    def layer_output(self, X: InputMatrix, layer: int = -1) -> FloatArray:
        """Return one layer's A, of shape (rows, units).

        ``layer`` 0 is the first hidden layer. Under a cross-entropy, -1 gives the logits.
        """
        model = self.model
        layer_index = validate_layer_index(layer, self._structure.layer_count)
        return compute_in_blocks(
            X, model, lambda inputs: model.compute_activations(inputs, [layer_index])[0]
        )

    def cost(self, X: InputMatrix, Y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean loss plus the penalty. The arguments are as for `fit`."""
        model = self.model
        examples = validate_examples(X, Y, sample_weight, model.architecture, self.dtype)
        l2 = validate_float("l2", self.l2, at_least=0)
        sum_of_squares = sum(float(np.square(W, dtype=np.float64).sum()) for W in self.weights)
        penalty = l2 * sum_of_squares / (2 * sum_sample_weights(examples))
        return model.compute_loss(examples) + penalty

    def backprop(
        self,
        X: InputMatrix,
        Y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        output_gradient: ArrayLike | None = None,
    ) -> Trace:
        """Return every value, error signal and gradient, without dropout or an update.

        Parameters
        ----------
        X, Y, sample_weight
            As for `fit`, in memory.
        output_gradient : array-like of shape (rows, outputs), optional
            Instead of Y: the derivative of your own cost with respect to ``layer_output(X)``. It
            is used as it is, so it must include any factor 1/rows.

        Returns
        -------
        Trace
        """
        model, examples = self._prepare_batch(X, Y, sample_weight, output_gradient)
        l2 = validate_float("l2", self.l2, at_least=0)
        return record_trace(model, examples, l2)

    def input_gradients(self, X: InputMatrix, output: int | None = None) -> FloatArray:
        """Return the derivatives of ``layer_output(X)`` with respect to X, for each row.

        Parameters
        ----------
        X : matrix of shape (rows, inputs)
        output : int, optional
            The index of the output to differentiate. By default, all.

        Returns
        -------
        ndarray of shape (rows, inputs) or (rows, outputs, inputs)
            The first for one output.
        """
        model = self.model
        output_indices = select_output_indices(output, self.sizes[-1])
        compute = partial(model.compute_jacobian, output_indices=output_indices)
        return compute_in_blocks(X, model, compute, self.sizes[0] * len(output_indices))

    def _prepare_batch(
        self,
        X: InputMatrix,
        Y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        output_gradient: ArrayLike | None,
    ) -> tuple[Model, Examples]:
        """Return the model to differentiate and the validated rows."""
        model = self.model
        if (Y is None) == (output_gradient is None):
            raise ValueError("Pass either Y or output_gradient.")
        if output_gradient is None:
            return model, validate_examples(X, Y, sample_weight, model.architecture, model.dtype)
        if sample_weight is not None:
            raise ValueError("Multiply output_gradient by the weights instead of passing both.")
        model = model.projection_model
        X = validate_features(X, self.sizes[0], model.dtype)
        gradient = validate_targets(
            output_gradient, X.shape[0], model.architecture, model.dtype, "output_gradient"
        )
        return model, Examples([X], gradient)
