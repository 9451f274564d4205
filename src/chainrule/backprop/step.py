"""Backpropagation, written once for every engine.

    forward      Z[l] = A[l-1] @ W[l] + b[l]         A[l] = g(Z[l])
    backward     δ[L] = ∂C/∂Z[L]                     δ[l] = (δ[l+1] @ W[l+1].T) * g'(Z[l])
    gradients    ∂C/∂W[l] = A[l-1].T @ δ[l]          ∂C/∂b[l] = δ[l].sum(axis=0)

This module issues the three matmuls of each layer, in order. The elementwise part of each equation
is the matmul's epilogue, a method of `LayerPass`. Normalization adds a pass over each row, and a
skip connection adds a term to A and to ∂C/∂A.
"""

from collections.abc import Callable

from chainrule.backprop.engine import (
    BatchBuffer,
    BatchSetting,
    CostTerm,
    Engine,
    InputLayout,
    RowContext,
    UnitContext,
    UnitEpilogue,
    WeightEpilogue,
)
from chainrule.backprop.inputs import InputLoader
from chainrule.backprop.layer_pass import LayerPass, PassMode, create_layer_passes
from chainrule.formulas.namespace import Array
from chainrule.layers.architecture import Architecture
from chainrule.utils.array_types import FloatArray

type EpilogueFactory = Callable[[int], WeightEpilogue]
"""Returns the epilogue that consumes the gradient of the parameter with the given index."""


class Step:
    """The forward and backward passes of one network over one block of rows."""

    def __init__(
        self,
        architecture: Architecture,
        parameters: tuple[FloatArray, ...],
        layout: InputLayout,
        mode: PassMode,
    ) -> None:
        self.architecture = architecture
        self.layout = layout
        self.mode = mode
        self.layer_passes = create_layer_passes(architecture, parameters, mode)
        self.input_passes = [self.layer_passes[index] for index in architecture.input_layer_indices]
        self.output_pass = self.layer_passes[-1]
        input_dropout = architecture.input_dropout if mode.apply_dropout else 0
        self._input_loaders = [
            InputLoader(index, reader, layout.sparse_bounds[index] > 0, input_dropout)
            for index, reader in enumerate(self.input_passes)
        ]

    def backpropagate(self, engine: Engine, make_epilogue: EpilogueFactory) -> None:
        """Run the whole step."""
        with engine.parallelize_rows():
            self.forward(engine)
            self.compute_loss(engine)
            self.backward(engine)
        with engine.parallelize_weights():
            self.compute_gradients(engine, make_epilogue)

    def forward(self, engine: Engine) -> None:
        """Compute every Z and A, from the inputs to the output."""
        for loader in self._input_loaders:
            loader.load(engine)
        for current in self.layer_passes:
            if current.layer.has_weights:
                W = current.parameters["W"]
                engine.matmul(current.inputs, W, current.layer.group_count, current.forward)
            else:
                engine.map_elements(current.inputs, current.forward)
            if current.layer.normalization:
                engine.map_rows([current.z], current.normalize)
                engine.map_elements(current.z_hat, current.activate)

    def compute_loss(self, engine: Engine) -> None:
        """Add each row's loss to the cost and, in a backward pass, compute ∂C/∂A[L]."""
        loss = self.architecture.loss
        outputs = self.output_pass.a
        targets = BatchBuffer(
            1 if self.layout.has_class_indices else self.architecture.target_count
        )
        sample_weights = BatchBuffer(outputs.width if self.layout.has_output_weights else 1)
        loaded = [targets, sample_weights] if self.layout.has_sample_weights else [targets]
        for input_index, buffer in enumerate(loaded, start=len(self.input_passes)):
            engine.load_input(input_index, buffer)

        def evaluate_rows(context: RowContext) -> None:
            xp = context.xp
            z = context[outputs]
            y = context[targets]
            scale = context.get_setting(BatchSetting.LOSS_SCALE)
            if self.layout.has_class_indices:
                y = xp.where(y == context.get_column_index(), 1, 0)
            if self.layout.has_sample_weights:
                scale = scale * context[sample_weights]
            row_count = context.get_setting(BatchSetting.ROW_COUNT)
            context.accumulate(CostTerm.LOSS, loss.value(xp, z, y) * (scale * row_count))
            if self.mode.backward:
                context[self.output_pass.delta] = loss.gradient(xp, z, y) * scale

        engine.map_rows([outputs, *loaded], evaluate_rows)

    def backward(self, engine: Engine) -> None:
        """Compute every δ, from the output to the inputs."""
        for current in reversed(self.layer_passes):
            if not current.needs_delta:
                continue
            if current.consumer:
                columns = current.consumer_columns
                backpropagate_to_inputs(engine, current.consumer, current.backward, columns)
            elif not current.is_affine or self.mode.traced:  # otherwise ∂C/∂A[L] is already δ[L]
                engine.map_elements(current.delta, current.backward)
            if current.layer.normalization:
                engine.map_rows([current.z, current.z_hat_gradient], current.backward_normalization)

    def compute_gradients(self, engine: Engine, make_epilogue: EpilogueFactory) -> None:
        """Compute the gradient of each trainable parameter, and pass it to its epilogue."""
        for index, spec in enumerate(self.architecture.parameter_specs):
            if spec.is_frozen:
                continue
            current = self.layer_passes[spec.layer_index]
            epilogue = make_epilogue(index)
            if spec.name == "W":
                group_count = current.layer.group_count
                engine.sum_outer_products(current.inputs, current.delta, group_count, epilogue)
            else:
                engine.sum_columns(current.gradient_terms[spec.name], epilogue)


def backpropagate_to_inputs(
    engine: Engine, current: LayerPass, epilogue: UnitEpilogue, columns: slice = slice(None)
) -> None:
    """Apply ``epilogue`` to ∂C/∂inputs = δ @ W.T, for these ``columns`` of a layer's inputs.

    A skip connection is a second path from the inputs to the cost, so it adds the layer's ∂C/∂A.
    """

    def add_skip_path(context: UnitContext, gradient: Array) -> None:
        epilogue(context, gradient + context[current.upstream])

    consume = add_skip_path if current.layer.has_skip_connection else epilogue
    if current.layer.has_weights:
        W = current.parameters["W"][columns]
        engine.matmul_transposed(current.delta, W, current.layer.group_count, consume)
    else:
        engine.map_elements(current.delta, consume)
