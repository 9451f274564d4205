"""The structure of a network: optional input branches, a trunk of layers, and a loss."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from chainrule.formulas.activations import Activation, Identity
from chainrule.formulas.losses.base import Loss, is_elementwise
from chainrule.formulas.normalizations import Normalization
from chainrule.layers.operations import ApplyActivation, ElementwiseOperation
from chainrule.utils.validation import validate_float_field, validate_integer
from chainrule.utils.versioned_pickle import VersionedPickle


@dataclass(frozen=True)
class ParameterSpec:
    """The description of one learned array.

    Attributes
    ----------
    layer_index : int
        The index of its layer in `Architecture.layers`.
    name : str
        ``"W"``, ``"b"``, or a name that one of the layer's operations declares.
    shape : tuple of int
    learning_rate_factor, weight_decay_factor : float
        Multipliers of the optimizer's settings.
    initial_value : float
        The value of every element before training. Initializers overwrite that of W.
    """

    layer_index: int
    name: str
    shape: tuple[int, ...]
    learning_rate_factor: float
    weight_decay_factor: float
    initial_value: float

    @property
    def is_penalized(self) -> bool:
        """Whether the L2 penalty applies."""
        return self.name == "W"

    @property
    def is_frozen(self) -> bool:
        """Whether training leaves the array unchanged. Its gradient is then not computed."""
        return self.learning_rate_factor == 0

    @property
    def label(self) -> str:
        """The name that users see, with layers numbered from 1, such as ``W1``."""
        return f"{self.name}{self.layer_index + 1}"


@dataclass(frozen=True)
class Layer(VersionedPickle):
    """A layer that computes Z = inputs @ W + b, and A by applying each operation to Z in turn.

    With both options, A = inputs + operations(normalization(Z)).

    Attributes
    ----------
    input_count, output_count : int
    operations : tuple of ElementwiseOperation
    group_count : int
        Splits the inputs and outputs into equal groups, each with its own matrix. W stacks the
        matrices, in shape (input_count, output_count / group_count).
    has_weights : bool
        If False, there is no W, and Z = inputs + b.
    has_bias : bool
    learning_rate_factors : mapping of str to float
        By parameter name. The default is 1. A factor of 0 freezes the parameter.
    weight_decay_factors : mapping of str to float
        By parameter name. The default is 1 for W, and 0 for other parameters.
    normalization : Normalization or None
        Standardizes each row of Z. A learned `Scale` and `Shift` belong in ``operations``.
    has_skip_connection : bool
        Whether the inputs are added to A.
    """

    input_count: int
    output_count: int
    operations: tuple[ElementwiseOperation, ...] = ()
    group_count: int = 1
    has_weights: bool = True
    has_bias: bool = True
    learning_rate_factors: Mapping[str, float] = field(default_factory=dict)
    weight_decay_factors: Mapping[str, float] = field(default_factory=dict)
    normalization: Normalization | None = None
    has_skip_connection: bool = False

    def __post_init__(self) -> None:
        for name in "input_count", "output_count", "group_count":
            object.__setattr__(self, name, validate_integer(name, getattr(self, name)))
        sizes = f"input_count={self.input_count} and output_count={self.output_count}"
        if self.input_count % self.group_count or self.output_count % self.group_count:
            raise ValueError(f"group_count={self.group_count} must divide {sizes}.")
        if not self.has_weights and self.input_count != self.output_count:
            raise ValueError(f"A layer with has_weights=False needs equal sizes, not {sizes}.")
        if self.has_skip_connection and self.input_count != self.output_count:
            raise ValueError(f"A skip connection needs equal sizes, not {sizes}.")
        names = [name for operation in self.operations for name in operation.initial_parameters]
        if len(set(names)) < len(names):
            raise ValueError(f"The operations of one layer repeat a parameter name: {names}.")

    @property
    def is_dense(self) -> bool:
        """Whether W is one full matrix. Only such a layer accepts sparse input."""
        return self.has_weights and self.group_count == 1

    @property
    def activation(self) -> Activation:
        """The function of the layer's `ApplyActivation`, or the identity if it has none."""
        for operation in self.operations:
            if isinstance(operation, ApplyActivation):
                return operation.activation
        return Identity()

    def list_parameter_specs(self, layer_index: int) -> list[ParameterSpec]:
        """Return the specs of W, b and the operations' parameters, in that order."""
        initial_values = {}
        if self.has_weights:
            initial_values["W"] = 0.0
        if self.has_bias:
            initial_values["b"] = 0.0
        for operation in self.operations:
            initial_values.update(operation.initial_parameters)
        weight_shape = (self.input_count, self.output_count // self.group_count)
        return [
            ParameterSpec(
                layer_index=layer_index,
                name=name,
                shape=weight_shape if name == "W" else (self.output_count,),
                learning_rate_factor=float(self.learning_rate_factors.get(name, 1)),
                weight_decay_factor=float(
                    self.weight_decay_factors.get(name, 1 if name == "W" else 0)
                ),
                initial_value=initial_value,
            )
            for name, initial_value in initial_values.items()
        ]


@dataclass(frozen=True)
class Architecture(VersionedPickle):
    """The layers and the loss of a network, without parameter values.

    Attributes
    ----------
    trunk : tuple of Layer
        Reads the concatenated outputs of the branches or, without branches, the only input.
    loss : Loss
    branches : tuple of tuple of Layer
        Branch i reads input matrix i.
    branch_names : tuple of str
        A unique name for each branch. The default is ``"input0"``, ``"input1"``, and so on.
    input_dropout : float
        The probability that training drops each input value.
    """

    trunk: tuple[Layer, ...]
    loss: Loss
    branches: tuple[tuple[Layer, ...], ...] = ()
    branch_names: tuple[str, ...] = field(default=(), repr=False)
    input_dropout: float = 0.0

    def __post_init__(self) -> None:
        validate_float_field(self, "input_dropout", at_least=0, below=1)
        if not self.branch_names or not self.branches:
            names = tuple(f"input{index}" for index in range(len(self.branches)))
            object.__setattr__(self, "branch_names", names)
        if not len(self.branches) == len(self.branch_names) == len(set(self.branch_names)):
            raise ValueError(
                f"branch_names must be {len(self.branches)} unique names, not {self.branch_names}."
            )
        for indices in *self.branch_layer_indices.values(), self.trunk_layer_indices:
            self._validate_sequence(indices)
        concatenated_width = sum(branch[-1].output_count for branch in self.branches)
        first_layer = self.trunk[0]
        accepts_branches = first_layer.is_dense and first_layer.input_count == concatenated_width
        if self.branches and not accepts_branches:
            raise ValueError(
                f"The trunk must start with a dense layer with input_count={concatenated_width}."
            )
        if len(self.branches) > 1 and first_layer.has_skip_connection:
            raise ValueError("The layer that reads several branches cannot have a skip connection.")
        self.loss.count_targets(self.output_count)

    def _validate_sequence(self, layer_indices: range) -> None:
        if not layer_indices:
            raise ValueError("The trunk and each branch must have at least one layer.")
        for previous_index, index in pairwise(layer_indices):
            actual = self.layers[index].input_count
            expected = self.layers[previous_index].output_count
            if actual != expected:
                raise ValueError(
                    f"Layer {index} has input_count={actual}, "
                    f"but layer {previous_index} has output_count={expected}."
                )

    @cached_property
    def layers(self) -> tuple[Layer, ...]:
        """Every layer in execution order: each branch in turn, then the trunk."""
        return tuple(layer for sequence in (*self.branches, self.trunk) for layer in sequence)

    @cached_property
    def input_layer_indices(self) -> tuple[int, ...]:
        """The index in `layers` of the layer that reads each input matrix."""
        return tuple(indices.start for indices in self.branch_layer_indices.values()) or (0,)

    @cached_property
    def input_layers(self) -> tuple[Layer, ...]:
        """The layer that reads each input matrix."""
        return tuple(self.layers[index] for index in self.input_layer_indices)

    def list_producer_indices(self, layer_index: int) -> tuple[int, ...]:
        """Return the indices of the layers whose concatenated outputs this layer reads."""
        if layer_index in self.input_layer_indices:
            return ()
        if layer_index == self.trunk_layer_indices.start:
            return self.branch_output_indices
        return (layer_index - 1,)

    @cached_property
    def branch_layer_indices(self) -> dict[str, range]:
        """The indices in `layers` of each branch, by branch name, in input order."""
        indices = {}
        start = 0
        for name, branch in zip(self.branch_names, self.branches, strict=True):
            indices[name] = range(start, start + len(branch))
            start += len(branch)
        return indices

    @property
    def branch_output_indices(self) -> tuple[int, ...]:
        """The index in `layers` of the last layer of each branch."""
        return tuple(indices[-1] for indices in self.branch_layer_indices.values())

    @property
    def trunk_layer_indices(self) -> range:
        """The indices in `layers` of the trunk."""
        return range(len(self.layers) - len(self.trunk), len(self.layers))

    @property
    def output_count(self) -> int:
        """The width of the last layer."""
        return self.trunk[-1].output_count

    @cached_property
    def target_count(self) -> int:
        """The number of targets of an example, unless they are given as a class index."""
        return self.loss.count_targets(self.output_count)

    @cached_property
    def has_elementwise_loss(self) -> bool:
        """Whether the loss is a sum of independent terms, so that each output can have a weight."""
        return is_elementwise(self.loss)

    @cached_property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        """The spec of every learned array, layer by layer."""
        return tuple(
            spec
            for layer_index, layer in enumerate(self.layers)
            for spec in layer.list_parameter_specs(layer_index)
        )

    @cached_property
    def frozen_layer_indices(self) -> tuple[int, ...]:
        """The indices in `layers` of the layers whose W is frozen."""
        specs = self.parameter_specs
        return tuple(spec.layer_index for spec in specs if spec.name == "W" and spec.is_frozen)

    @cached_property
    def has_dropout(self) -> bool:
        """Whether training is stochastic."""
        return self.input_dropout > 0 or any(
            operation.is_stochastic for layer in self.layers for operation in layer.operations
        )

    def group_by_layer[T](self, values: Iterable[T]) -> list[dict[str, T]]:
        """Arrange one value for each of `parameter_specs` by layer index and parameter name."""
        grouped: list[dict[str, T]] = [{} for _ in self.layers]
        for spec, value in zip(self.parameter_specs, values, strict=True):
            grouped[spec.layer_index][spec.name] = value
        return grouped
