"""The implementation of `Network.fit`."""

import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from chainrule.backprop.engine import Precision
from chainrule.data.out_of_core import open_dataset
from chainrule.data.validation import require_finite, validate_examples, validate_held_out_examples
from chainrule.engines.dispatch import supports_precision
from chainrule.engines.model import Model
from chainrule.formulas.optimizers import Optimizer
from chainrule.formulas.schedules import Constant, resolve_schedule
from chainrule.network.base import BaseNetwork
from chainrule.network.constant_check import PACKAGE_DIRECTORY, warn_if_constant
from chainrule.network.structure import validate_precision
from chainrule.network.training_cache import FitSetup
from chainrule.network.update_options import UpdateOptions, to_comparable
from chainrule.training.callbacks import ValidationCallback, validate_callbacks
from chainrule.training.config import TrainingConfig
from chainrule.training.early_stopping import EarlyStopping
from chainrule.training.lbfgs import LBFGS, run_lbfgs
from chainrule.training.loop import Callback, DivergenceError, History, run_epochs
from chainrule.training.metric_callback import MetricCallback, MetricsArgument
from chainrule.training.progress import show_progress_bar
from chainrule.training.sources.base import ExampleSource
from chainrule.training.sources.batches import BatchSource
from chainrule.training.sources.factory import create_out_of_core_source
from chainrule.training.sources.in_memory import InMemorySource
from chainrule.training.trainer import Trainer
from chainrule.utils.validation import validate_float, validate_integer


class LoopOptions(NamedTuple):
    """The arguments of `Network.fit` with these names, before validation."""

    epochs: int
    batch_size: int | None
    shuffle: bool
    validation: tuple[Any, ...] | None
    metrics: MetricsArgument | None
    patience: int | None
    callbacks: Sequence[Callback] | None
    progress: bool | None
    checkpoint: str | os.PathLike[str] | None


def fit_network(
    network: BaseNetwork,
    X: Any,
    Y: Any,
    sample_weight: Any,
    update_options: UpdateOptions,
    loop_options: LoopOptions,
) -> History:
    """Validate the arguments of `Network.fit`, and train."""
    epoch_count = validate_integer("epochs", loop_options.epochs)
    model = network.get_writable_model()
    source = create_source(X, Y, sample_weight, model)
    setup = _get_setup(network, model, update_options, _resolve_batch_size(loop_options, source))
    early_stopping = None if loop_options.patience is None else EarlyStopping(loop_options.patience)
    callbacks = _list_callbacks(network, source, loop_options, early_stopping)
    with show_progress_bar(epoch_count, loop_options.progress) as progress_callbacks:
        callbacks += progress_callbacks
        if isinstance(setup.method, LBFGS):
            _reject_stochastic_options(network, update_options, loop_options)
            _require_finite_parameters(model)
            l2 = validate_float("l2", network.l2, at_least=0)
            history = run_lbfgs(setup.model, source, l2, setup.method, epoch_count, callbacks)
        else:
            trainer = network.training_cache.get_trainer(setup.model, setup.method, network.state)
            network.state = trainer.state
            history = _run_mini_batches(trainer, source, epoch_count, callbacks, loop_options)
    if early_stopping is not None:
        early_stopping.restore(model)
    warn_if_constant(model, source, len(history.cost))
    return history


def _get_setup(
    network: BaseNetwork, model: Model, options: UpdateOptions, batch_size: int
) -> FitSetup:
    """Validate ``options``, unless they are those of the previous call."""
    option_values = [to_comparable(value) for value in options]
    key = (model, option_values, batch_size, network.l2, network.seed, network.precision)
    setup = network.training_cache.fit_setup
    if setup is None or setup.key != key:
        optimizer = options.resolve_optimizer()
        method = (
            optimizer
            if isinstance(optimizer, LBFGS)
            else create_training_config(network, optimizer, options, batch_size)
        )
        setup = FitSetup(key, options.apply_layer_factors(model), method)
        network.training_cache.fit_setup = setup
    return setup


def _run_mini_batches(
    trainer: Trainer,
    source: ExampleSource,
    epoch_count: int,
    callbacks: Sequence[Callback],
    options: LoopOptions,
) -> History:
    step_count = source.count_steps(trainer.config)
    first_step = trainer.state.step
    trainer.step_range = range(first_step, first_step + epoch_count * step_count)
    if options.shuffle and step_count > 1:
        source = source.with_shuffling(trainer.config.seed)
    try:
        return run_epochs(trainer, source, epoch_count, callbacks, checkpoint=options.checkpoint)
    except DivergenceError:
        _require_finite_parameters(trainer.model)  # the restored values may be the real cause
        raise


def _require_finite_parameters(model: Model) -> None:
    for spec, array in zip(model.architecture.parameter_specs, model.parameters, strict=True):
        require_finite(spec.label, array)


def create_source(X: Any, Y: Any, sample_weight: Any, model: Model) -> ExampleSource:
    """Return the validated rows, unshuffled: in memory, in batches, on disk, or on a cluster."""
    if isinstance(X, ExampleSource):  # an estimator has encoded it
        return X.with_shuffling(None)
    encode = partial(validate_examples, architecture=model.architecture, dtype=model.dtype)
    dataset = open_dataset(X, Y, sample_weight)
    if dataset is not None:
        return create_out_of_core_source(dataset, encode)
    if Y is not None:
        return InMemorySource(encode(X, Y, sample_weight, on_tensors=model.uses_torch))
    if hasattr(X, "shape") or not isinstance(X, Iterable):
        raise ValueError("Y is missing. Without it, X must be an iterable of batches (X, Y).")
    if sample_weight is not None:
        raise ValueError(
            "With batches, yield (X, Y, sample_weight) instead of passing sample_weight."
        )
    return BatchSource(X, encode)


def _resolve_batch_size(options: LoopOptions, source: ExampleSource) -> int:
    batch_size = sys.maxsize
    if options.batch_size is not None:
        batch_size = validate_integer("batch_size", options.batch_size)
    # These sources need no limit, so calls with different row counts can share a configuration.
    if isinstance(source, InMemorySource | BatchSource) and options.checkpoint is None:
        return batch_size
    return min(batch_size, source.row_count)


def _list_callbacks(
    network: BaseNetwork,
    source: ExampleSource,
    options: LoopOptions,
    early_stopping: EarlyStopping | None,
) -> list[Callback]:
    callbacks: list[Callback] = []
    validation = None
    if options.validation is not None:
        architecture = network.model.architecture
        validation = validate_held_out_examples(options.validation, architecture, network.dtype)
        callbacks.append(ValidationCallback(validation))
    if options.metrics is not None:
        callbacks.append(MetricCallback(options.metrics, network.loss, source, validation))
    if early_stopping is not None:
        callbacks.append(early_stopping)
    if user_callbacks := validate_callbacks(options.callbacks):
        callbacks += [*user_callbacks, network.make_parameter_tracker()]
    return callbacks


def _reject_stochastic_options(
    network: BaseNetwork, update_options: UpdateOptions, loop_options: LoopOptions
) -> None:
    """Raise ValueError for an option that L-BFGS cannot honor: it needs one exact cost."""
    is_set_by_name = {
        "learning_rate": update_options.learning_rate is not None,
        "learning_rate_factors": update_options.learning_rate_factors is not None,
        "schedule": resolve_schedule(update_options.schedule) != Constant(),
        "clip_norm": update_options.clip_norm is not None,
        "dropout": network.model.architecture.has_dropout,
        "precision": validate_precision(network.precision, network.dtype) is not None,
        "checkpoint": loop_options.checkpoint is not None,
    }
    for name, is_set in is_set_by_name.items():
        if is_set:
            raise ValueError(f"{name} cannot be used with optimizer='lbfgs'.")


def create_training_config(
    network: BaseNetwork, optimizer: Optimizer, options: UpdateOptions, batch_size: int
) -> TrainingConfig:
    """Return the configuration of mini-batch training with ``optimizer``."""
    return TrainingConfig(
        optimizer,
        batch_size,
        network.l2,
        schedule=resolve_schedule(options.schedule),
        clip_norm=options.clip_norm,
        seed=network.seed,
        precision=resolve_precision(network.precision, network.model),
    )


def resolve_precision(precision: str | None, model: Model) -> Precision | None:
    """Return the reduced precision that ``precision`` requests. Warn if the engine lacks it."""
    reduced_precision = validate_precision(precision, model.dtype)
    if reduced_precision and not supports_precision(model.engine, reduced_precision):
        processor = "an x86-64 processor" if precision == "mixed" else "AVX-512 BF16"
        warnings.warn(
            f"precision={precision!r} needs the native engine and {processor}, "
            "so this network trains in float32.",
            skip_file_prefixes=(PACKAGE_DIRECTORY,),
        )
    return reduced_precision
