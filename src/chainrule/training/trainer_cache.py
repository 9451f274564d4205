"""Reuse of trainers, since compiling their programs takes longer than a short fit."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from chainrule.engines.model import Model
from chainrule.training.config import TrainingConfig
from chainrule.training.state import TrainingState
from chainrule.training.trainer import Trainer

MAX_POOLED_TRAINERS = 32

_logger = logging.getLogger(__name__)


def _get_compile_key(model: Model, config: TrainingConfig) -> tuple[object, ...]:
    """Return everything, except array addresses, that a trainer's programs depend on."""
    return model.architecture, model.dtype, model.engine, model.n_threads, config.compile_key


class TrainerCache:
    """Trainers that are kept for their compiled programs. A copy or a pickle of it is empty."""

    def __init__(self) -> None:
        self._bound_trainer: Trainer | None = None
        self._bound_optimizer_state: object = None
        self._pooled_trainers: list[Trainer] = []

    def __reduce__(self) -> tuple[type[TrainerCache], tuple[()]]:
        return TrainerCache, ()

    def get_trainer(
        self, model: Model, config: TrainingConfig, state: TrainingState | None
    ) -> Trainer:
        """Return a trainer that updates the parameter arrays of ``model``.

        It continues from ``state`` if the optimizer can use it, and otherwise from a new state.
        The caller keeps ``trainer.state`` for the next call, and sets ``trainer.step_range``.
        """
        if state is None or state.state_names != config.state_names:
            state = TrainingState.create(model, config.state_names)
        trainer = self._bound_trainer
        if (
            trainer is not None
            and state.optimizer_state is self._bound_optimizer_state
            and (trainer.model is model or trainer.model.has_parameters(model.parameters))
            and _get_compile_key(trainer.model, trainer.config) == _get_compile_key(model, config)
        ):
            trainer.config = config
            trainer.state = state
            return trainer
        _logger.debug("Creating a trainer for %s.", config)
        # A state that was loaded from a file may be read-only.
        optimizer_state = np.require(state.optimizer_state, model.dtype, ["C", "W"])
        self._bound_trainer = Trainer(
            model, config, replace(state, optimizer_state=optimizer_state)
        )
        self._bound_optimizer_state = optimizer_state
        return self._bound_trainer

    @contextmanager
    def borrow_trainer(self, template: Model, config: TrainingConfig) -> Iterator[Trainer]:
        """Lend a trainer with a reset state and its own copy of ``template``. Thread-safe.

        The values of its parameters are unspecified. The caller sets them and
        ``trainer.step_range``, and copies the result before the block ends.
        """
        trainer = self._remove_pooled_trainer(_get_compile_key(template, config))
        if trainer is None:
            _logger.debug("Creating a pooled trainer for %s.", config)
            trainer = Trainer(template.copy(), config)
        else:
            trainer.config = config
            trainer.state.reset()
        yield trainer
        self._pooled_trainers.append(trainer)
        del self._pooled_trainers[:-MAX_POOLED_TRAINERS]

    def _remove_pooled_trainer(self, compile_key: tuple[object, ...]) -> Trainer | None:
        for trainer in self._pooled_trainers[::-1]:
            if _get_compile_key(trainer.model, trainer.config) == compile_key:
                try:
                    self._pooled_trainers.remove(trainer)  # atomic, so no lock is needed
                except ValueError:  # another thread removed it first
                    continue
                return trainer
        return None
