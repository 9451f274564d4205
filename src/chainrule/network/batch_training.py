"""The implementation of `Network.train_batch`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from chainrule.engines.job import Examples, sum_sample_weights
from chainrule.engines.model import Model
from chainrule.formulas.losses import Projection
from chainrule.formulas.optimizers import Optimizer
from chainrule.formulas.schedules import Schedule
from chainrule.network.base import BaseNetwork
from chainrule.network.fitting import create_training_config
from chainrule.network.training_cache import BatchSetup
from chainrule.network.update_options import UpdateOptions, to_comparable
from chainrule.training.lbfgs import LBFGS
from chainrule.training.loop import DivergenceError
from chainrule.utils.validation import validate_float, validate_integer


class BatchSettings(TypedDict, total=False):
    """The keyword arguments of `Network.train_batch` that are kept between calls."""

    optimizer: str | Optimizer
    learning_rate: float | None
    schedule: str | Schedule
    total_steps: int | None
    dataset_size: float | None
    clip_norm: float | None
    train_biases: bool
    frozen_layers: Sequence[int]
    learning_rate_factors: Sequence[float] | None


def _merge_settings(kept: Mapping[str, Any], given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return ``kept`` updated with ``given``. If no value changes, return ``kept`` itself."""
    changed = {}
    for name, value in given.items():
        value = to_comparable(value)
        if name not in kept or kept[name] != value:
            changed[name] = value
    if not changed:
        return kept
    if unknown_names := changed.keys() - BatchSettings.__optional_keys__:
        raise TypeError(f"train_batch() got an unexpected keyword argument {min(unknown_names)!r}")
    merged = {**kept, **changed}
    if "optimizer" in changed and "learning_rate" not in given:
        merged.pop("learning_rate", None)  # it was chosen for the previous optimizer
    return merged


def _changes_schedule(kept: Mapping[str, Any], merged: Mapping[str, Any]) -> bool:
    names = "schedule", "total_steps"
    return merged is not kept and any(kept.get(name) != merged.get(name) for name in names)


def _create_setup(
    network: BaseNetwork, model: Model, settings: Mapping[str, Any], key: tuple[object, ...]
) -> BatchSetup:
    options = UpdateOptions(
        **{name: settings[name] for name in settings.keys() & UpdateOptions._fields}
    )
    optimizer = options.resolve_optimizer()
    if isinstance(optimizer, LBFGS):
        raise ValueError("train_batch cannot use optimizer='lbfgs', which needs the full data set.")
    model = options.apply_layer_factors(model)
    config = create_training_config(network, optimizer, options, batch_size=1)
    total_steps = settings.get("total_steps")
    if total_steps is None and config.has_schedule:
        raise ValueError("A schedule needs total_steps, the number of updates that it spans.")
    dataset_size = settings.get("dataset_size")
    if dataset_size is None and config.l2:
        raise ValueError(
            f"The network has l2={config.l2:g}, and its penalty l2/(2m)·ΣW² depends on the size m "
            "of the whole data set. Pass dataset_size=m to train_batch once."
        )
    return BatchSetup(
        key,
        model,
        config,
        total_steps=1 if total_steps is None else validate_integer("total_steps", total_steps),
        dataset_size=1
        if dataset_size is None
        else validate_float("dataset_size", dataset_size, above=0),
    )


def train_on_batch(
    network: BaseNetwork, model: Model, examples: Examples, given_settings: BatchSettings
) -> float:
    """Make one update of ``model``, which shares the network's parameters. Return the cost."""
    settings = _merge_settings(network.batch_settings, given_settings)
    cache = network.training_cache
    loss_type = type(model.architecture.loss)
    key = (model, settings, network.l2, network.seed, network.precision)
    setup = cache.batch_setups.get(loss_type)
    if setup is None or setup.key != key:
        setup = cache.batch_setups[loss_type] = _create_setup(network, model, settings, key)
    trainer = cache.get_trainer(setup.model, setup.config, network.state)
    state = trainer.state
    if setup.config.has_schedule:
        if network.state is None or _changes_schedule(network.batch_settings, settings):
            network.schedule_step = 0
        # state.step alone cannot give the position: unfreezing a layer may reset it.
        first_step = state.step - network.schedule_step
        trainer.step_range = range(first_step, first_step + setup.total_steps)
        network.schedule_step += 1
    network.state = state
    if settings:
        network.batch_settings = settings

    # The trainer scales the loss by total_row_count/(total_weight·rows), and l2 by 1/total_weight.
    row_count = examples.row_count
    loss_divisor = 1 if loss_type is Projection else sum_sample_weights(examples)
    total_row_count = setup.dataset_size * row_count / loss_divisor
    cost = trainer.run_block(examples, None, total_row_count, setup.dataset_size, row_count).total
    if not math.isfinite(cost):
        raise DivergenceError(
            f"Training diverged in step {state.step}: the cost or the weights became non-finite. "
            f"Start again with a learning_rate below {setup.config.optimizer.learning_rate:g}, "
            "with clip_norm, or with scaled inputs and targets."
        )
    return cost / row_count
