"""The buffers of one layer, and the epilogues that apply the chain rule within it.

Values flow through a layer in this order. Without the optional steps, Ẑ is Z and G is A.

    Z = inputs @ W + b
    Ẑ = normalization(Z)        optional; a function of the whole row
    G = operations(Ẑ)           elementwise: scale, shift, activation, dropout
    A = inputs + G              optional: the skip connection
"""

from itertools import pairwise
from typing import NamedTuple

from chainrule.backprop.engine import BatchBuffer, BatchSetting, RowContext, UnitContext
from chainrule.formulas.namespace import Array
from chainrule.formulas.noise import generate_uniform_noise
from chainrule.layers.architecture import Architecture, Layer
from chainrule.layers.operations import ElementwiseOperation, GradientTerms, Operands
from chainrule.utils.array_types import FloatArray


class PassMode(NamedTuple):
    """What a pass does besides computing each A."""

    backward: bool = False
    """Store the values that backpropagation needs."""

    apply_dropout: bool = False

    traced: bool = False
    """Also store every Z and ∂C/∂A, and backpropagate through every layer."""


class NoiseLayout(NamedTuple):
    """Numbers the units of all layers, so that each example and unit gets its own noise."""

    total_unit_count: int
    first_unit_index: int


class LayerPass:
    """One layer within a pass. Every buffer has shape (rows, units), and is filled only if needed.

    Attributes
    ----------
    parameters : dict of str to ndarray
    inputs, z, z_hat, g, a : BatchBuffer
        The forward values.
    upstream, z_hat_gradient, delta : BatchBuffer
        ∂C/∂A, ∂C/∂Ẑ and δ = ∂C/∂Z.
    gradient_terms : dict of str to BatchBuffer
        For each per-unit parameter, the matrix whose column sums are its gradient.
    needs_delta : bool
        Whether the backward pass must reach this layer. It need not if this layer and all that
        precede it are frozen.
    consumer : LayerPass or None
        The layer that reads A.
    consumer_columns : slice
        The columns of the consumer's inputs that hold A.
    """

    def __init__(
        self,
        layer: Layer,
        parameters: dict[str, FloatArray],
        inputs: BatchBuffer,
        mode: PassMode,
        noise_layout: NoiseLayout,
    ) -> None:
        self.layer = layer
        self.parameters = parameters
        self.inputs = inputs
        self.needs_delta = True
        self.consumer: LayerPass | None = None
        self.consumer_columns = slice(None)
        self._noise_layout = noise_layout
        self.operations = [
            operation
            for operation in layer.operations
            if mode.apply_dropout or not operation.is_stochastic
        ]
        backward_reads_z_hat = len(self.operations) > 1 or any(
            operation.needs_input for operation in self.operations
        )
        backpropagates_skip = mode.backward and layer.has_skip_connection
        # Derivatives that depend on Ẑ share most of their work with the forward formulas, so the
        # forward pass computes and stores them.
        self._stores_derivatives = mode.backward and backward_reads_z_hat and not mode.traced
        self._stores_z = bool(layer.normalization or mode.traced)
        self._stores_upstream = mode.traced or backpropagates_skip

        width = layer.output_count
        self.z = BatchBuffer(width)
        self.z_hat = BatchBuffer(width) if layer.normalization else self.z
        self.a = BatchBuffer(width)
        self.g = BatchBuffer(width) if backpropagates_skip else self.a
        self.upstream = BatchBuffer(width)
        self.delta = BatchBuffer(width)
        # Unless it is traced, ∂C/∂Ẑ is overwritten by δ, which leaves more of the cache free.
        keeps_z_hat_gradient = layer.normalization and mode.traced
        self.z_hat_gradient = BatchBuffer(width) if keeps_z_hat_gradient else self.delta
        self.gradient_terms = {
            name: self.delta if name == "b" else BatchBuffer(width)
            for name in parameters
            if name != "W"
        }
        self._slope = BatchBuffer(width)  # ∂G/∂Ẑ
        self._parameter_slopes = {  # ∂G/∂p for each parameter p of the operations
            name: BatchBuffer(width)
            for operation in self.operations
            for name in operation.initial_parameters
        }

    @property
    def is_affine(self) -> bool:
        """Whether A is Z."""
        return not (self.operations or self.layer.normalization or self.layer.has_skip_connection)

    def _load_operands(self, context: UnitContext) -> Operands:
        operands = {
            name: context[self.parameters[name]]
            for operation in self.operations
            for name in operation.initial_parameters
        }
        if any(operation.is_stochastic for operation in self.operations):
            position, key = context.get_noise_position(*self._noise_layout)
            operands["noise"] = generate_uniform_noise(context.xp, position, key)
            operands["dropout_factor"] = context.get_setting(BatchSetting.DROPOUT_FACTOR)
        return operands

    def forward(self, context: UnitContext, weighted_sum: Array) -> None:
        """Compute Z = ``weighted_sum`` + b and, unless Z must be normalized first, A."""
        z = weighted_sum + context[self.parameters["b"]] if self.layer.has_bias else weighted_sum
        if self._stores_z:
            context[self.z] = z
        if not self.layer.normalization:
            self.activate(context, z)

    def normalize(self, context: RowContext) -> None:
        """Compute Ẑ from Z."""
        assert self.layer.normalization
        z = context[self.z]
        context[self.z_hat] = self.layer.normalization.forward(context.xp, z, self.z.width)

    def activate(self, context: UnitContext, z_hat: Array) -> None:
        """Compute A from Ẑ."""
        operands = self._load_operands(context)
        values = self._apply_operations(context, z_hat, self.operations, operands)
        if self._stores_derivatives:
            slope, parameter_slopes = self._apply_chain_rule(context, values, 1, operands)
            context[self._slope] = slope
            for name, parameter_slope in parameter_slopes.items():
                context[self._parameter_slopes[name]] = parameter_slope
        g = values[-1]
        if self.g is not self.a:
            context[self.g] = g
        context[self.a] = context[self.inputs] + g if self.layer.has_skip_connection else g

    def backward(self, context: UnitContext, upstream: Array) -> None:
        """Compute ∂C/∂Ẑ = ∂C/∂A · g'(Ẑ), where ``upstream`` is ∂C/∂A."""
        if self._stores_upstream:
            context[self.upstream] = upstream
        if self._stores_derivatives:
            gradient = upstream * context[self._slope]
            terms = {
                name: upstream * context[slope] for name, slope in self._parameter_slopes.items()
            }
        else:
            operands = self._load_operands(context)
            z_hat = context[self.z_hat] if self._stores_z else None
            values = self._apply_operations(context, z_hat, self.operations[:-1], operands)
            values.append(context[self.g])
            gradient, terms = self._apply_chain_rule(context, values, upstream, operands)
        for name, term in terms.items():
            context[self.gradient_terms[name]] = term
        context[self.z_hat_gradient] = gradient

    @staticmethod
    def _apply_operations(
        context: UnitContext,
        z_hat: Array,
        operations: list[ElementwiseOperation],
        operands: Operands,
    ) -> list[Array]:
        """Return ``z_hat``, followed by the output of each of ``operations``."""
        values = [z_hat]
        for operation in operations:
            values.append(operation.forward(context.xp, values[-1], operands))
        return values

    def _apply_chain_rule(
        self, context: UnitContext, values: list[Array], upstream: Array, operands: Operands
    ) -> tuple[Array, GradientTerms]:
        """Pass ``upstream`` back through the operations, whose inputs and output are ``values``."""
        terms: GradientTerms = {}
        for operation, (z, a) in reversed([*zip(self.operations, pairwise(values), strict=False)]):
            upstream, operation_terms = operation.backward(context.xp, z, a, upstream, operands)
            terms |= operation_terms
        return upstream, terms

    def backward_normalization(self, context: RowContext) -> None:
        """Compute δ from ∂C/∂Ẑ."""
        assert self.layer.normalization
        context[self.delta] = self.layer.normalization.backward(
            context.xp, context[self.z], context[self.z_hat_gradient], self.z.width
        )


def create_layer_passes(
    architecture: Architecture, parameters: tuple[FloatArray, ...], mode: PassMode
) -> list[LayerPass]:
    """Return a connected `LayerPass` for each of ``architecture.layers``."""
    layer_parameters = architecture.group_by_layer(parameters)
    trainable_indices = {
        spec.layer_index for spec in architecture.parameter_specs if not spec.is_frozen
    }
    total_unit_count = sum(layer.output_count for layer in architecture.layers)
    layer_passes: list[LayerPass] = []
    first_unit_index = 0
    for index, layer in enumerate(architecture.layers):
        producers = [layer_passes[source] for source in architecture.list_producer_indices(index)]
        parts = tuple(producer.a for producer in producers)
        inputs = parts[0] if len(parts) == 1 else BatchBuffer(layer.input_count, parts)
        noise_layout = NoiseLayout(total_unit_count, first_unit_index)
        layer_pass = LayerPass(layer, layer_parameters[index], inputs, mode, noise_layout)
        layer_pass.needs_delta = (
            mode.traced
            or index in trainable_indices
            or any(producer.needs_delta for producer in producers)
        )
        start = 0
        for producer in producers:
            producer.consumer = layer_pass
            producer.consumer_columns = slice(start, start + producer.a.width)
            start += producer.a.width
        layer_passes.append(layer_pass)
        first_unit_index += layer.output_count
    return layer_passes
