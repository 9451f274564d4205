"""Training of one member: against the time budget, with validation and a checkpoint."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from joblib import Parallel, delayed

from chainrule.engines.model import Model
from chainrule.estimators.tabular.architecture import build_architecture
from chainrule.estimators.tabular.folds import Fold
from chainrule.estimators.tabular.held_out import HeldOutPredictor
from chainrule.estimators.tabular.hyperparameters import Hyperparameters
from chainrule.estimators.tabular.initialization import allocate_model, initialize_member
from chainrule.estimators.tabular.inputs import take_rows
from chainrule.estimators.tabular.mixup import MixupSource
from chainrule.estimators.tabular.plain import (
    PlainNetwork,
    build_plain_member,
    concatenate_plain_inputs,
)
from chainrule.estimators.tabular.rounds import RoundSource
from chainrule.estimators.tabular.streaming import make_streamed_rounds
from chainrule.estimators.tabular.time_budget import BudgetCallback, TimeBudget
from chainrule.estimators.tabular.training_data import TrainingData
from chainrule.training.early_stopping import EarlyStopping, is_within_relative_tolerance
from chainrule.training.loop import Callback, Epoch, History, run_epochs
from chainrule.training.sources.base import ExampleSource
from chainrule.training.trainer import Trainer
from chainrule.training.trainer_cache import TrainerCache
from chainrule.utils.arithmetic import ceil_div
from chainrule.utils.array_types import FloatArray

logger = logging.getLogger(__name__)


class MemberTask(NamedTuple):
    """One member to train. ``name`` is unique among the tasks of a trainer."""

    name: str
    settings: Hyperparameters | PlainNetwork
    fold: Fold
    seed: int


class TrainedMember(NamedTuple):
    """The result of a task. ``held_out_outputs`` are raw, and None if no row was held out."""

    model: Model
    history: History
    held_out_outputs: FloatArray | None


class _EpochLoop(Protocol):
    def __call__(self, *, callbacks: Sequence[Callback], checkpoint: Path | None) -> History: ...


@dataclass
class _Run:
    """An initialized member and the loop that trains it."""

    model: Model
    run_loop: _EpochLoop
    trainer: Trainer | None = None
    """If set, the time budget shortens its schedules, and it holds the averaged weights."""
    early_stopping: EarlyStopping | None = None
    tolerance: float | None = None
    leading_callbacks: Sequence[Callback] = ()


@dataclass
class MemberTrainer:
    """Train the members of one fit, on any number of threads.

    Attributes
    ----------
    name : str
        Distinguishes the trainers of one fit, in progress reports and checkpoint file names.
    data : TrainingData
    budget : TimeBudget
    thread_count : int
    first_member_callbacks : sequence of callable
        The user's callbacks, which follow the first task.
    checkpoint_directory : Path or None
    """

    name: str
    data: TrainingData
    budget: TimeBudget
    thread_count: int
    first_member_callbacks: Sequence[Callback] = ()
    checkpoint_directory: Path | None = None
    _trainers: TrainerCache = field(default_factory=TrainerCache, init=False)
    _task_count: int = field(default=0, init=False)

    def train_in_parallel(self, tasks: Sequence[MemberTask]) -> list[TrainedMember | None]:
        """Train a member for each task, or give None if the time budget does not let it start.

        The first task of a trainer always starts.
        """
        if not tasks:
            return []
        worker_count = min(self.thread_count, len(tasks))
        # The machines of a cluster have their own cores.
        member_threads = None if self.data.is_distributed else self.thread_count // worker_count
        calls = [
            delayed(self._train)(task, index == 0, member_threads)
            for index, task in enumerate(tasks, self._task_count)
        ]
        self._task_count += len(tasks)
        # Under joblib's Dask backend the tasks are sent to the cluster, but a stream cannot be.
        requirement = None if self.data.streamed_source is None else "sharedmem"
        return list(
            Parallel(worker_count, prefer="threads", require=requirement, batch_size=1)(calls)
        )

    def _train(
        self, task: MemberTask, is_first: bool, thread_count: int | None
    ) -> TrainedMember | None:
        if not (is_first or self.budget.can_start_task()):
            logger.info("Skipping the member %s: the time limit is reached.", task.name)
            return None
        start_time = time.time()
        progress_key = self.name, task.name
        with self._open_run(task, thread_count) as run:
            callbacks = list(run.leading_callbacks)
            predictor = None
            if len(task.fold.held_out):
                examples = self.data.validation.to_examples(run.model.architecture)
                predictor = HeldOutPredictor(examples, task.fold.held_out, run.tolerance)
                callbacks.append(predictor)
                if run.early_stopping is not None:
                    callbacks.append(run.early_stopping)
            callbacks.append(BudgetCallback(self.budget, progress_key, run.trainer))
            if is_first:
                callbacks += self.first_member_callbacks
            history = run.run_loop(callbacks=callbacks, checkpoint=self._get_checkpoint_path(task))
            model = run.trainer.get_evaluation_model().copy() if run.trainer else run.model
        if run.early_stopping is not None:
            run.early_stopping.restore(model)
        self.budget.finish_task(progress_key, time.time() - start_time)
        return TrainedMember(model, history, predictor.outputs if predictor else None)

    def _get_checkpoint_path(self, task: MemberTask) -> Path | None:
        if self.checkpoint_directory is None:
            return None
        return self.checkpoint_directory / f"{self.name}-{task.name}.safetensors"

    @contextmanager
    def _open_run(self, task: MemberTask, thread_count: int | None) -> Iterator[_Run]:
        settings = task.settings
        if isinstance(settings, PlainNetwork):
            yield self._create_plain_run(task, settings, thread_count)
            return
        data = self.data
        architecture = build_architecture(data.encoder, len(data.prior), data.loss, settings)
        source: ExampleSource
        screening_data = None
        if data.streamed_source is not None:
            source, round_count = make_streamed_rounds(data.streamed_source, settings, task.seed)
        else:
            round_count, round_steps = settings.plan_rounds(len(task.fold.train))
            examples = data.training.to_examples(architecture)
            round_row_count = round_steps * settings.batch_size
            arguments = examples, task.fold.train, round_row_count, task.seed
            source = (
                MixupSource(
                    *arguments, batch_size=settings.batch_size, output_count=len(data.prior)
                )
                if settings.use_mixup
                else RoundSource(*arguments)
            )
            screening_data = data.training, task.fold.train
        step_count = round_count * ceil_div(source.row_count, settings.batch_size)
        config = settings.make_training_config(step_count, task.seed)
        template = allocate_model(architecture, thread_count)
        with self._trainers.borrow_trainer(template, config) as trainer:
            trainer.step_range = range(step_count)
            initialize_member(
                trainer.model, settings, data.sample, data.prior, task.seed, screening_data
            )
            # Later weights suit an ensemble, which averages out the noise that they begin to fit.
            early_stopping = EarlyStopping(
                max(ceil_div(round_count, 4), 3),
                settings.tolerance,
                criterion=is_within_relative_tolerance,
            )
            run_loop = partial(run_epochs, trainer, source, round_count)
            yield _Run(trainer.model, run_loop, trainer, early_stopping, settings.tolerance)

    def _create_plain_run(
        self, task: MemberTask, settings: PlainNetwork, thread_count: int | None
    ) -> _Run:
        data = self.data
        network, member = build_plain_member(
            settings,
            data.encoder,
            len(data.prior),
            data.loss,
            seed=task.seed,
            thread_count=thread_count,
        )
        if data.streamed_source is not None:
            fit_network = partial(network.fit, data.streamed_source, None)
        else:
            rows = task.fold.train
            (X,) = concatenate_plain_inputs(data.encoder, take_rows(data.training.matrices, rows))
            targets, weights = data.training.take_targets(rows)
            fit_network = partial(
                network.fit,
                X,
                targets,
                weights,
            )

        def expose_member(epoch: Epoch) -> None:
            epoch.model = member

        run_loop = partial(
            fit_network,
            epochs=settings.epochs,
            optimizer=settings.optimizer,
            learning_rate=settings.learning_rate,
            batch_size=settings.batch_size,
            progress=False,
        )
        return _Run(member, run_loop, leading_callbacks=[expose_member])
