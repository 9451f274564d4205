"""Validation of a `Network`'s structural settings, and their conversion to an `Architecture`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from chainrule.backprop.engine import Precision
from chainrule.formulas.activations import Activation, Identity, resolve_activation
from chainrule.formulas.losses import LinkedLoss, Loss, SoftmaxCrossEntropy, resolve_loss
from chainrule.formulas.normalizations import Normalization, resolve_normalization
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import ApplyActivation, Dropout, list_normalization_operations
from chainrule.utils.validation import validate_float, validate_integer

MAX_WEIGHT_COUNT = 2**31


def validate_layer_sizes(sizes: Iterable[int]) -> tuple[int, ...]:
    """Return the widths of the input, each hidden layer and the output, as positive integers."""
    size_list = list(sizes) if isinstance(sizes, Iterable) else []
    if len(size_list) < 2:
        raise ValueError(
            f"sizes must list the inputs, any hidden layers and the outputs, not {sizes!r}."
        )
    widths = tuple(
        validate_integer(f"sizes[{index}]", size) for index, size in enumerate(size_list)
    )
    weight_count = sum(input_count * output_count for input_count, output_count in pairwise(widths))
    if weight_count > MAX_WEIGHT_COUNT:
        raise ValueError(
            f"sizes {widths} make {weight_count:,} weights; the limit is {MAX_WEIGHT_COUNT:,}."
        )
    return widths


def validate_layer_index(layer: object, layer_count: int, parameter: str = "layer") -> int:
    """Return ``layer`` as an index from 0. A negative index counts from the end."""
    if (
        not isinstance(layer, int | np.integer)
        or isinstance(layer, bool)  # a list of flags would be read as the indices 0 and 1
        or not -layer_count <= layer < layer_count
    ):
        raise ValueError(
            f"{parameter} must be an integer from {-layer_count} to {layer_count - 1}, "
            f"not {layer!r}."
        )
    return int(layer) % layer_count


def select_output_indices(output: int | None, output_count: int) -> Sequence[int]:
    """Return the index ``output`` as a list, or all indices for None."""
    if output is not None and output not in range(output_count):
        raise ValueError(f"output must be from 0 to {output_count - 1}, not {output!r}.")
    return range(output_count) if output is None else [output]


def resolve_dtype(dtype: Any) -> np.dtype[Any]:
    """Return float32 or float64, given any of NumPy's spellings of them."""
    error = ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    try:
        resolved_dtype: np.dtype[Any] = np.dtype(dtype)
    except TypeError, ValueError:
        raise error from None
    if dtype is None or resolved_dtype not in (np.float32, np.float64):
        raise error
    return resolved_dtype


def validate_precision(precision: object, dtype: np.dtype[Any]) -> Precision | None:
    """Return the reduced precision that ``precision`` requests, or None for that of ``dtype``."""
    if precision in (None, dtype.name):
        return None
    if precision not in ("mixed", "bfloat16"):
        raise ValueError(
            f"precision must be None, {dtype.name!r}, 'mixed' or 'bfloat16', not {precision!r}."
        )
    if dtype != np.float32:
        raise ValueError(f"precision={precision!r} keeps float32 weights: set dtype='float32'.")
    return "mixed" if precision == "mixed" else "bfloat16"


def expand_per_hidden_layer(parameter: str, value: Any, hidden_layer_count: int) -> list[Any]:
    """Return a value for each hidden layer, given one value for all or a list.

    A single value is repeated at least once, so that the caller validates it in any case.
    """
    if not isinstance(value, list | tuple):
        return [value] * max(hidden_layer_count, 1)
    if len(value) != hidden_layer_count:
        raise ValueError(
            f"{parameter} lists {len(value)} values for {hidden_layer_count} hidden layers."
        )
    return list(value)


def _expand_per_layer(parameter: str, value: Any, layer_count: int, output_value: Any) -> list[Any]:
    """Return a value for each layer, given one for all hidden layers or a list.

    A list may end with a value for the output layer, which otherwise gets ``output_value``.
    """
    if isinstance(value, list | tuple) and len(value) == layer_count:
        return list(value)
    hidden_count = layer_count - 1
    return [*expand_per_hidden_layer(parameter, value, hidden_count)[:hidden_count], output_value]


def _resolve_skip_connections(residual: object, sizes: Sequence[int]) -> tuple[bool, ...]:
    flags = _expand_per_layer("residual", residual, len(sizes) - 1, False)
    if not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise ValueError(f"residual must be True, False or a list of them, not {residual!r}.")
    has_equal_widths = [
        input_count == output_count for input_count, output_count in pairwise(sizes)
    ]
    if isinstance(residual, list | tuple):
        for index, flag in enumerate(flags):
            if flag and not has_equal_widths[index]:
                raise ValueError(
                    f"residual[{index}] is True, but that layer has {sizes[index]} inputs and "
                    f"{sizes[index + 1]} outputs."
                )
    return tuple(bool(flag) and equal for flag, equal in zip(flags, has_equal_widths, strict=True))


@dataclass(frozen=True)
class Structure:
    """The validated settings of a `Network` that cannot change after its construction.

    ``sizes`` includes the input, and ``dropout`` has an entry for each hidden layer. The other
    tuples have an entry for each layer.
    """

    sizes: tuple[int, ...]
    activations: tuple[Activation, ...]
    dropout: tuple[float, ...]
    normalizations: tuple[Normalization | None, ...]
    skip_connections: tuple[bool, ...]
    input_dropout: float
    loss: Loss

    @classmethod
    def resolve(
        cls,
        sizes: Iterable[int],
        activation: object,
        output_activation: str | Activation,
        dropout: object,
        normalization: object,
        residual: object,
        input_dropout: float,
        loss: str | Loss,
    ) -> Structure:
        """Validate and expand the parameters of `Network` with these names."""
        widths = validate_layer_sizes(sizes)
        hidden_count = len(widths) - 2
        hidden_activations = [
            resolve_activation(choice)
            for choice in expand_per_hidden_layer("activation", activation, hidden_count)
        ]
        dropout_rates = [
            validate_float("dropout", rate, at_least=0, below=1)
            for rate in expand_per_hidden_layer("dropout", dropout, hidden_count)
        ]
        normalizations = _expand_per_layer("normalization", normalization, hidden_count + 1, None)
        return cls(
            sizes=widths,
            activations=(
                *hidden_activations[:hidden_count],
                resolve_activation(output_activation, "output_activation"),
            ),
            dropout=tuple(dropout_rates[:hidden_count]),
            normalizations=tuple(map(resolve_normalization, normalizations)),
            skip_connections=_resolve_skip_connections(residual, widths),
            input_dropout=validate_float("input_dropout", input_dropout, at_least=0, below=1),
            loss=resolve_loss(loss),
        )

    def __post_init__(self) -> None:
        if isinstance(self.loss, LinkedLoss) and self.activations[-1] != Identity():
            raise ValueError(
                f"{type(self.loss).__name__} includes the output activation: "
                "leave output_activation out."
            )
        if isinstance(self.loss, SoftmaxCrossEntropy) and self.sizes[-1] == 1:
            raise ValueError(
                "A softmax over one output is always 1. Use loss='squared_error' for regression, "
                "or loss='sigmoid_cross_entropy' for two classes."
            )

    @property
    def layer_count(self) -> int:
        """The number of layers with weights."""
        return len(self.sizes) - 1

    def _build_layer(self, index: int) -> Layer:
        normalization = self.normalizations[index]
        operations = list_normalization_operations(normalization)
        if self.activations[index] != Identity():
            operations.append(ApplyActivation(self.activations[index]))
        if index < len(self.dropout) and self.dropout[index]:
            operations.append(Dropout(self.dropout[index]))
        return Layer(
            self.sizes[index],
            self.sizes[index + 1],
            tuple(operations),
            normalization=normalization,
            has_skip_connection=self.skip_connections[index],
        )

    def build_architecture(self) -> Architecture:
        """Return the equivalent `Architecture`."""
        layers = tuple(map(self._build_layer, range(self.layer_count)))
        return Architecture(layers, self.loss, input_dropout=self.input_dropout)
