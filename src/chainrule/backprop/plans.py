"""Execution plans built from the step: prediction, evaluation, gradients and tracing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from chainrule.backprop.engine import (
    BatchBuffer,
    Engine,
    ExecutionPlan,
    RowContext,
    UnitContext,
    WeightEpilogue,
)
from chainrule.backprop.step import Step, backpropagate_to_inputs
from chainrule.backprop.updates import (
    make_accumulation_epilogue,
    make_parameter_sweep,
    make_penalty_epilogue,
)
from chainrule.formulas.losses import Loss
from chainrule.formulas.namespace import Array
from chainrule.layers.architecture import Layer
from chainrule.utils.array_types import FloatArray


def make_activation_plan(
    step: Step, block_size: int, layer_indices: Sequence[int]
) -> ExecutionPlan:
    """Return a plan that outputs the A of each of ``layer_indices``."""

    def run_block(engine: Engine) -> None:
        with engine.parallelize_rows():
            step.forward(engine)
            for output_index, layer_index in enumerate(layer_indices):
                engine.store_output(step.layer_passes[layer_index].a, output_index)

    return ExecutionPlan(block_size, run_block)


def make_prediction_plan(step: Step, block_size: int) -> ExecutionPlan:
    """Return a plan that outputs `Loss.predict` of the last A, such as probabilities."""
    loss = step.architecture.loss
    if type(loss).predict is Loss.predict:
        return make_activation_plan(step, block_size, [-1])
    outputs = step.output_pass.a
    predictions = BatchBuffer(outputs.width)

    def predict_rows(context: RowContext) -> None:
        context[predictions] = loss.predict(context.xp, context[outputs])

    def run_block(engine: Engine) -> None:
        with engine.parallelize_rows():
            step.forward(engine)
            engine.map_rows([outputs], predict_rows)
            engine.store_output(predictions, 0)

    return ExecutionPlan(block_size, run_block)


def make_loss_plan(step: Step, block_size: int) -> ExecutionPlan:
    """Return a plan that only accumulates the loss."""

    def run_block(engine: Engine) -> None:
        with engine.parallelize_rows():
            step.forward(engine)
            step.compute_loss(engine)

    return ExecutionPlan(block_size, run_block)


def make_gradient_plan(
    step: Step,
    block_size: int,
    parameters: Sequence[FloatArray],
    gradients: Sequence[FloatArray],
    is_single_block: bool = False,
    parameter_copies: Sequence[FloatArray] = (),
) -> ExecutionPlan:
    """Return a plan that writes each batch's gradient, with the penalty, to ``gradients``.

    ``is_single_block`` promises that no batch exceeds ``block_size``, which saves a pass. Any
    ``parameter_copies`` receive the trainable parameters.
    """
    specs = step.architecture.parameter_specs

    def make_final_epilogue(index: int) -> WeightEpilogue:
        copy = parameter_copies[index] if parameter_copies else None
        return make_penalty_epilogue(specs[index], parameters[index], gradients[index], copy)

    def make_block_epilogue(index: int) -> WeightEpilogue:
        return make_accumulation_epilogue(gradients[index])

    if is_single_block:
        return ExecutionPlan(
            block_size, partial(step.backpropagate, make_epilogue=make_final_epilogue)
        )
    return ExecutionPlan(
        block_size,
        run_block=partial(step.backpropagate, make_epilogue=make_block_epilogue),
        finish_batch=make_parameter_sweep(specs, gradients, make_final_epilogue),
    )


def make_input_gradient_plan(step: Step, block_size: int) -> ExecutionPlan:
    """Return a plan that outputs ∂C/∂X of each input."""

    def store_gradient(destination: BatchBuffer, context: UnitContext, gradient: Array) -> None:
        context[destination] = gradient

    def run_block(engine: Engine) -> None:
        with engine.parallelize_rows():
            step.forward(engine)
            step.compute_loss(engine)
            step.backward(engine)
            for output_index, current in enumerate(step.input_passes):
                gradient = BatchBuffer(current.inputs.width)
                backpropagate_to_inputs(engine, current, partial(store_gradient, gradient))
                engine.store_output(gradient, output_index)

    return ExecutionPlan(block_size, run_block)


def list_signal_names(layer: Layer) -> list[str]:
    """Return the names of the `LayerPass` buffers that are distinct in a trace of ``layer``."""
    names = ["z", "a", "upstream", "delta"]
    if layer.normalization:
        names += ["z_hat", "z_hat_gradient"]
    if layer.has_skip_connection:
        names.append("g")
    return names


def add_signal_outputs(plan: ExecutionPlan, step: Step) -> ExecutionPlan:
    """Extend a plan that backpropagates, so that it outputs each layer's `list_signal_names`."""
    buffers = [
        getattr(current, name)
        for current in step.layer_passes
        for name in list_signal_names(current.layer)
    ]

    def run_block(engine: Engine) -> None:
        plan.run_block(engine)
        with engine.parallelize_rows():
            for output_index, buffer in enumerate(buffers):
                engine.store_output(buffer, output_index)

    return replace(plan, run_block=run_block)
