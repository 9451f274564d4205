"""Epilogues that consume a parameter's gradient: accumulation, the L2 penalty and the update."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from chainrule.backprop.engine import BatchSetting, CostTerm, Engine, WeightContext, WeightEpilogue
from chainrule.backprop.step import EpilogueFactory
from chainrule.formulas.namespace import Array
from chainrule.formulas.optimizers import Optimizer
from chainrule.layers.architecture import ParameterSpec
from chainrule.utils.array_types import FloatArray


def make_accumulation_epilogue(total: FloatArray) -> WeightEpilogue:
    """Return an epilogue that sums the gradients of a batch's blocks into ``total``, in order."""

    def accumulate_gradient(context: WeightContext, gradient: Array) -> None:
        context[total] = context.xp.where(context.is_first_block(), 0, context[total]) + gradient

    return accumulate_gradient


def _apply_penalty(
    context: WeightContext, spec: ParameterSpec, w: Array, gradient: Array
) -> tuple[Array, Array]:
    """Return the cost term ½·L2·w², weighted by the row count, and ``gradient`` + L2·w."""
    penalty_gradient = context.get_setting(BatchSetting.L2) * float(spec.is_penalized) * w
    penalty = penalty_gradient * w * (context.get_setting(BatchSetting.ROW_COUNT) * 0.5)
    return penalty, gradient + penalty_gradient


def make_penalty_epilogue(
    spec: ParameterSpec, parameter: FloatArray, destination: FloatArray, copy: FloatArray | None
) -> WeightEpilogue:
    """Return an epilogue that adds the penalty and writes the gradient to ``destination``.

    Since it reads ``parameter`` anyway, it can fill a ``copy`` of it at little cost.
    """

    def store_gradient(context: WeightContext, gradient: Array) -> None:
        w = context[parameter]
        penalty, gradient = _apply_penalty(context, spec, w, gradient)
        context.accumulate(CostTerm.PENALTY, penalty)
        context[destination] = gradient
        if copy is not None:
            context[copy] = w

    return store_gradient


class UpdateRule(NamedTuple):
    """The steps of an update. Those that are off cost nothing."""

    optimizer: Optimizer
    has_penalty: bool
    has_weight_decay: bool
    ema_decay: float | None


def make_update_epilogue(
    spec: ParameterSpec, parameter: FloatArray, state_arrays: Sequence[FloatArray], rule: UpdateRule
) -> WeightEpilogue:
    """Return an epilogue that adds the penalty and updates ``parameter`` in place.

    ``state_arrays`` has one array for each of the optimizer's ``state_names``. With an
    ``ema_decay``, one more array holds the exponential moving average of the parameter.
    """
    optimizer, has_penalty, has_weight_decay, ema_decay = rule
    optimizer_arrays = state_arrays[: len(optimizer.state_names)]
    decay_factor = spec.learning_rate_factor * spec.weight_decay_factor

    def update_parameter(context: WeightContext, gradient: Array) -> None:
        w = context[parameter]
        if has_penalty:
            penalty, gradient = _apply_penalty(context, spec, w, gradient)
        if has_weight_decay:
            w = w * (1 - context.get_setting(BatchSetting.WEIGHT_DECAY) * decay_factor)
        rate = context.get_setting(BatchSetting.LEARNING_RATE) * spec.learning_rate_factor
        state = tuple(context[array] for array in optimizer_arrays)
        w, state = optimizer.update(context.xp, w, gradient, state, rate)
        # 0·x is NaN unless x is finite, so divergence anywhere shows in the cost. There is only one
        # accumulation, because a second would lengthen the loop-carried dependency.
        divergence = sum(state, start=w) * 0
        context.accumulate(CostTerm.PENALTY, penalty + divergence if has_penalty else divergence)
        context[parameter] = w
        for array, value in zip(optimizer_arrays, state, strict=True):
            context[array] = value
        if ema_decay is not None:
            average = state_arrays[-1]
            context[average] = ema_decay * context[average] + (1 - ema_decay) * w

    return update_parameter


def make_parameter_sweep(
    specs: Sequence[ParameterSpec], gradients: Sequence[FloatArray], make_epilogue: EpilogueFactory
) -> Callable[[Engine], None]:
    """Return a function that passes each trainable parameter's stored gradient to its epilogue."""

    def sweep_parameters(engine: Engine) -> None:
        with engine.parallelize_weights():
            for index, gradient in enumerate(gradients):
                if not specs[index].is_frozen:
                    engine.map_weights(gradient, make_epilogue(index))

    return sweep_parameters
