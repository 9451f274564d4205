"""Optimizer steps over blocks of rows."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from chainrule.backprop.engine import (
    Engine,
    ExecutionPlan,
    InputLayout,
    WeightEpilogue,
)
from chainrule.backprop.layer_pass import PassMode
from chainrule.backprop.plans import make_gradient_plan
from chainrule.backprop.updates import UpdateRule, make_parameter_sweep, make_update_epilogue
from chainrule.engines.job import Examples, Job, Program
from chainrule.engines.model import Model
from chainrule.engines.results import Cost
from chainrule.formulas.optimizers import GradientDescent, Muon
from chainrule.training.batch_settings import StepSettings, compute_cost_settings
from chainrule.training.config import TrainingConfig
from chainrule.training.state import TrainingState, count_parameters, split_parameters
from chainrule.utils.array_types import Float64Array, FloatArray, IndexArray

type RowOrder = IndexArray | None
"""The indices of the rows to use, in order. None means all rows in stored order."""

type Block = tuple[Examples, RowOrder]

MAX_CACHED_PROGRAMS = 12
_MIN_ROUNDED_CAPACITY = 32
_NO_EXAMPLES = Examples([])
_TRAINING_MODE = PassMode(backward=True, apply_dropout=True)


class _ProgramKey(NamedTuple):
    layout: InputLayout
    capacity: int  # the largest batch size that the program is planned for


_UPDATE_ONLY = _ProgramKey(_NO_EXAMPLES.layout, 1)


def _choose_capacity(row_count: int, batch_size: int) -> int:
    """Return the batch size to plan for. A power of two lets single batches share programs."""
    if row_count > batch_size:
        return batch_size
    return max(1 << (row_count - 1).bit_length(), _MIN_ROUNDED_CAPACITY)


class Trainer:
    """Update a model and its training state in place, with programs that are compiled once.

    Parameters
    ----------
    model : Model
    config : TrainingConfig
        It may be replaced later by a config with an equal ``compile_key``.
    state : TrainingState, optional
        The state to continue from.
    step_range : range
        The steps over which the schedules progress from 0 to 1.
    """

    def __init__(
        self,
        model: Model,
        config: TrainingConfig,
        state: TrainingState | None = None,
        step_range: range = range(1),
    ) -> None:
        self.model = model
        self.config = config
        self.step_range = step_range
        self.state = state or TrainingState.create(model, config.state_names)
        if self.state.state_names != config.state_names:
            raise ValueError(
                f"state has state_names={self.state.state_names}, but the optimizer needs "
                f"{config.state_names}."
            )
        state_size = self.state.optimizer_state.shape[1]
        if state_size != count_parameters(model):
            raise ValueError(
                f"state belongs to a network with {state_size} parameters, not "
                f"{count_parameters(model)}."
            )
        self._state_views = [split_parameters(row, model) for row in self.state.optimizer_state]
        self._step_settings = StepSettings(model.architecture.has_dropout)
        self._idle_programs: dict[_ProgramKey, Program] = {}
        self._averaged_model = model if config.ema_decay is None else model.copy()

    def get_evaluation_model(self) -> Model:
        """Return the model to evaluate: with ``ema_decay``, one that holds the moving average."""
        if self.config.ema_decay is not None and self.state.step:
            bias_correction = 1 - self.config.ema_decay**self.state.step
            model = self.model
            averages = [
                array if spec.is_frozen else average / bias_correction
                for spec, array, average in zip(
                    model.architecture.parameter_specs,
                    model.parameters,
                    self._state_views[-1],
                    strict=True,
                )
            ]
            self._averaged_model.assign_parameters(averages)
        return self._averaged_model

    def get_program(self, layout: InputLayout, row_count: int) -> Program:
        """Return the program that `run_block` uses for ``row_count`` rows of ``layout``."""
        key = _ProgramKey(layout, _choose_capacity(row_count, self.config.batch_size))
        program = self._acquire_program(key)
        self._idle_programs[key] = program
        return program

    def run_blocks(
        self, blocks: Iterable[Block], total_row_count: int, total_weight: float
    ) -> Cost:
        """Train on the ``blocks`` of one epoch, and return the mean cost of its batches."""
        loss = 0.0
        penalty = 0.0
        for examples, row_order in blocks:
            cost = self.run_block(examples, row_order, total_row_count, total_weight)
            loss += cost.loss
            penalty += cost.penalty
        return Cost(loss / total_row_count, penalty / total_row_count)

    def run_block(
        self,
        examples: Examples,
        row_order: RowOrder,
        total_row_count: float,
        total_weight: float,
        batch_size: int | None = None,
    ) -> Cost:
        """Train on one block of an epoch that has the given totals.

        ``batch_size`` overrides that of the config.

        Returns
        -------
        Cost
            The sum over batches of the cost before the update times the batch's row count.
        """
        config = self.config
        batch_size = batch_size or config.batch_size
        row_count = examples.row_count if row_order is None else len(row_order)
        sample_weights = examples.sample_weights if config.normalize_per_batch else None
        if sample_weights is not None and row_order is not None:
            sample_weights = sample_weights[row_order]
        cost_settings = compute_cost_settings(
            config, row_count, batch_size, sample_weights, total_row_count, total_weight
        )
        settings = cost_settings + self._get_step_settings(len(cost_settings))
        job = Job(examples, settings, min(batch_size, row_count), row_order)
        key = _ProgramKey(examples.layout, _choose_capacity(row_count, batch_size))
        program = self._acquire_program(key)
        try:
            if config.needs_whole_gradient:
                return self._run_job_in_two_phases(program, job)
            return self._run_job(program, job)
        finally:
            self._idle_programs[key] = program

    def apply_gradients(self, gradients: Sequence[FloatArray]) -> float:
        """Clip ``gradients`` and make one update. Return 0, or NaN if the update diverged."""
        factor = 1.0
        max_norm = self.config.clip_norm
        if max_norm is not None:
            squares = (np.square(gradient, dtype=np.float64).sum() for gradient in gradients)
            factor = max_norm / max(math.sqrt(sum(squares)), max_norm)
        for buffer, gradient in zip(self._gradient_buffers, gradients, strict=True):
            if factor != 1 or buffer is not gradient:
                np.multiply(gradient, factor, out=buffer)
        settings = self._get_step_settings(1)
        self._orthogonalize_gradients()
        program = self._acquire_program(_UPDATE_ONLY)
        totals = program.run(Job(_NO_EXAMPLES, settings, 1), self.model.n_threads)
        self._idle_programs[_UPDATE_ONLY] = program
        self.state.step += 1
        return sum(totals)

    def _orthogonalize_gradients(self) -> None:
        """Replace each gradient that Muon handles with its direction for gradient descent."""
        optimizer = self.config.optimizer
        if not isinstance(optimizer, Muon):
            return
        # The step's learning rate includes Adam's bias correction, which these must not get.
        bias_correction = optimizer.apply_bias_correction(1.0, self.state.step + 1)
        with np.errstate(all="ignore"):  # the update reports divergence
            for index in self._muon_indices:
                gradient = self._gradient_buffers[index]
                direction = optimizer.compute_direction(gradient, self._state_views[0][index])
                np.divide(direction, bias_correction, out=gradient)

    @cached_property
    def _muon_indices(self) -> list[int]:
        """The indices of the trainable W of the hidden trunk layers, if the optimizer is Muon."""
        architecture = self.model.architecture
        if not isinstance(self.config.optimizer, Muon):
            return []
        hidden_indices = architecture.trunk_layer_indices[:-1]
        return [
            index
            for index, spec in enumerate(architecture.parameter_specs)
            if spec.name == "W" and spec.layer_index in hidden_indices and not spec.is_frozen
        ]

    def _run_job(self, program: Program, job: Job) -> Cost:
        try:
            return Cost(*program.run(job, self.model.n_threads))
        finally:  # after Ctrl-C, the step count must still match the parameters
            completed_row_count = program.completed_row_count
            if completed_row_count == job.row_count:
                self.state.step += len(job.settings)
            else:
                self.state.step += completed_row_count // job.batch_size

    def _run_job_in_two_phases(self, program: Program, job: Job) -> Cost:
        """Run each batch as a gradient pass and a separate update."""
        row_order = np.arange(job.row_count) if job.row_order is None else job.row_order
        totals = np.zeros(2)
        for index in range(len(job.settings)):
            row_indices = row_order[index * job.batch_size : (index + 1) * job.batch_size]
            batch = Job(job.examples, job.settings[index : index + 1], job.batch_size, row_indices)
            totals += program.run(batch, self.model.n_threads)
            totals[1] += self.apply_gradients(self._gradient_buffers)
        return Cost(*totals.tolist())

    def _get_step_settings(self, step_count: int) -> Float64Array:
        return self._step_settings.get_rows(self.config, self.state, self.step_range, step_count)

    def _acquire_program(self, key: _ProgramKey) -> Program:
        """Remove the program for ``key`` from the cache, or compile one.

        Programs own scratch buffers and are not reentrant. The caller returns it to the cache.
        """
        if program := self._idle_programs.pop(key, None):
            return program
        if len(self._idle_programs) >= MAX_CACHED_PROGRAMS:
            del self._idle_programs[next(iter(self._idle_programs))]  # least recently used
        plan = replace(self._create_plan(key), precision=self.config.precision)
        return self.model.compile_plan(plan, key.layout)

    def _create_plan(self, key: _ProgramKey) -> ExecutionPlan:
        if key == _UPDATE_ONLY:
            return ExecutionPlan(1, finish_batch=self._make_update_sweep())
        step, max_block_size = self.model.create_step(key.layout, _TRAINING_MODE)
        is_two_phase = self.config.needs_whole_gradient
        if key.capacity <= max_block_size and not is_two_phase:
            # Each tile of a gradient is applied while it is in the cache, and is never stored.
            run_block = partial(step.backpropagate, make_epilogue=self._make_update_epilogue)
            return ExecutionPlan(key.capacity, run_block)
        block_size = min(max_block_size, key.capacity)
        plan = make_gradient_plan(step, block_size, self.model.parameters, self._gradient_buffers)
        return plan if is_two_phase else replace(plan, finish_batch=self._make_update_sweep())

    def _make_update_sweep(self) -> Callable[[Engine], None]:
        specs = self.model.architecture.parameter_specs
        return make_parameter_sweep(specs, self._gradient_buffers, self._make_update_epilogue)

    def _make_update_epilogue(self, parameter_index: int) -> WeightEpilogue:
        config = self.config
        rule = UpdateRule(
            GradientDescent() if parameter_index in self._muon_indices else config.optimizer,
            has_penalty=config.l2 > 0,
            has_weight_decay=config.optimizer.weight_decay > 0,
            ema_decay=config.ema_decay,
        )
        return make_update_epilogue(
            self.model.architecture.parameter_specs[parameter_index],
            self.model.parameters[parameter_index],
            [views[parameter_index] for views in self._state_views],
            rule,
        )

    @cached_property
    def _gradient_buffers(self) -> list[FloatArray]:
        return [np.zeros_like(array) for array in self.model.parameters]
