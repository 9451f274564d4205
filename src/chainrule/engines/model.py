"""An architecture with its parameters, and every computation that leaves them unchanged."""

import logging
import math
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from chainrule.backprop.block_size import (
    MAX_EXACT_BLOCK_ROWS,
    choose_cpu_block_size,
    choose_device_block_size,
    round_up_block_size,
)
from chainrule.backprop.engine import ExecutionPlan, InputLayout
from chainrule.backprop.layer_pass import PassMode
from chainrule.backprop.plans import (
    add_signal_outputs,
    list_signal_names,
    make_activation_plan,
    make_gradient_plan,
    make_input_gradient_plan,
    make_loss_plan,
    make_prediction_plan,
)
from chainrule.backprop.step import Step
from chainrule.engines.dispatch import (
    TorchEngineSpec,
    compile_fast_predictor,
    compile_plan,
    resolve_engine,
)
from chainrule.engines.job import (
    Examples,
    FastPredictor,
    InputMatrix,
    Job,
    Program,
    is_tensor,
    make_single_batch_settings,
    sum_sample_weights,
)
from chainrule.engines.parameter_set import ParameterSet
from chainrule.engines.program_pool import PooledProgram, ProgramPool, pop_idle, split_arrays
from chainrule.engines.results import Cost, LayerSignals, Signals
from chainrule.formulas.losses import Loss, Projection
from chainrule.layers.architecture import Architecture
from chainrule.utils.allocation import allocate_aligned
from chainrule.utils.array_types import Float64Array, FloatArray, IndexArray
from chainrule.utils.validation import validate_integer
from chainrule.utils.versioned_pickle import VersionedPickle

logger = logging.getLogger(__name__)

_DEFAULT_SETTINGS = make_single_batch_settings()
_INFERENCE_MODE = PassMode()
_TRACED_MODE = PassMode(backward=True, traced=True)


class Model(ParameterSet, VersionedPickle):
    """An architecture bound to parameter arrays and an engine.

    The methods are thread-safe. Those that take ``rows`` process only the rows with these indices.

    Parameters
    ----------
    architecture : Architecture
    parameters : sequence of ndarray
        A contiguous array for each of ``architecture.parameter_specs``. The arrays are not copied,
        so a write to one takes effect immediately.
    engine : str or TorchEngineSpec
    n_threads : int, optional
        The maximum thread count.
    """

    def __init__(
        self,
        architecture: Architecture,
        parameters: Sequence[FloatArray],
        engine: str | TorchEngineSpec = "auto",
        n_threads: int | None = None,
    ) -> None:
        super().__init__(architecture, parameters)
        self.engine = engine
        self.n_threads = None if n_threads is None else validate_integer("n_threads", n_threads)
        self._resolved_engine = resolve_engine(engine)
        self.uses_torch = isinstance(self._resolved_engine, TorchEngineSpec)
        self._programs = ProgramPool()
        # By row count; those at index 0 take any number of rows.
        self._idle_predictors: list[list[FastPredictor]] = [
            [] for _ in range(MAX_EXACT_BLOCK_ROWS + 1)
        ]

    def copy(self) -> Model:
        """Return a model with copies of the parameters."""
        parameters = [array.copy() for array in self.parameters]
        return Model(self.architecture, parameters, self.engine, self.n_threads)

    def with_architecture(self, architecture: Architecture) -> Model:
        """Return a model that shares these parameters, such as one with another loss."""
        return Model(architecture, self.parameters, self.engine, self.n_threads)

    def extract_trunk(self, loss: Loss | None = None) -> Model:
        """Return the trunk as a model that shares its arrays, optionally with another ``loss``."""
        architecture = Architecture(self.architecture.trunk, loss or self.architecture.loss)
        parameters = [array for layer in self.trunk_parameters for array in layer.values()]
        return Model(architecture, parameters, self.engine, self.n_threads)

    def create_step(self, layout: InputLayout, mode: PassMode) -> tuple[Step, int]:
        """Return the step on these parameters, and its maximum block size."""
        architecture = self.architecture
        input_layers = architecture.input_layers
        if len(layout.sparse_bounds) != len(input_layers):
            raise ValueError(
                f"The model takes {len(input_layers)} inputs, not {len(layout.sparse_bounds)}."
            )
        for layer, bound in zip(input_layers, layout.sparse_bounds, strict=True):
            if bound and not layer.is_dense:
                raise ValueError("Sparse input needs a first layer with one full weight matrix.")
        return Step(architecture, self.parameters, layout, mode), self._get_block_size(layout)

    def _get_block_size(self, layout: InputLayout) -> int:
        if self.uses_torch:
            return choose_device_block_size(self.architecture)
        return choose_cpu_block_size(self.architecture, self.dtype.itemsize, layout.sparse_bounds)

    def compile_plan(self, plan: ExecutionPlan, layout: InputLayout) -> Program:
        """Compile ``plan`` for this model's engine."""
        logger.debug(
            "Compiling a plan: engine=%s, block_size=%d, %s",
            self._resolved_engine,
            plan.block_size,
            layout,
        )
        return compile_plan(self._resolved_engine, plan, layout, self.dtype)

    def _run_plan(
        self, job: Job, mode: PassMode, make_plan: Callable[..., ExecutionPlan], *options: Hashable
    ) -> Cost:
        """Run the plan ``make_plan(step, block_size, *options)``."""
        layout = job.examples.layout

        def create_program() -> PooledProgram:
            plan = make_plan(*self.create_step(layout, mode), *options)
            return PooledProgram(self.compile_plan(plan, layout))

        key = (make_plan, options, layout, mode)
        totals, _ = self._programs.run(key, create_program, job, self.n_threads)
        return Cost(*totals)

    def _run_gradient_plan(self, job: Job, mode: PassMode) -> tuple[Cost, list[FloatArray]]:
        """Return the cost, and the gradients. In a trace, copies of the parameters follow them."""
        layout = job.examples.layout
        shapes = [array.shape for array in self.parameters] * (2 if mode.traced else 1)
        block_size = self._get_block_size(layout)
        is_single_block = 0 < job.row_count <= block_size
        if is_single_block and mode.traced:
            block_size = min(block_size, round_up_block_size(job.row_count))

        def create_program() -> PooledProgram:
            step, _ = self.create_step(layout, mode)
            memory = allocate_aligned(sum(map(math.prod, shapes)), self.dtype)
            arrays = split_arrays(memory, shapes)
            count = len(self.parameters)
            plan = make_gradient_plan(
                step, block_size, self.parameters, arrays[:count], is_single_block, arrays[count:]
            )
            if mode.traced:
                plan = add_signal_outputs(plan, step)
            return PooledProgram(self.compile_plan(plan, layout), memory)

        key = (block_size, is_single_block, layout, mode)
        totals, gradients = self._programs.run(key, create_program, job, self.n_threads)
        assert gradients is not None
        return Cost(*totals), split_arrays(gradients, shapes)

    def _allocate_outputs(self, job: Job, widths: Sequence[int]) -> list[FloatArray]:
        """Give ``job`` an output matrix of each width: tensors if its input is one."""
        first_input = job.examples.inputs[0]
        if self.uses_torch and is_tensor(first_input):
            outputs = [first_input.new_empty(job.row_count, width) for width in widths]
        elif len(widths) == 1:
            outputs = [np.empty((job.row_count, widths[0]), self.dtype)]
        else:  # NumPy requests huge pages for one large allocation, which saves page faults
            memory = np.empty(job.row_count * sum(widths), self.dtype)
            outputs = split_arrays(memory, [(job.row_count, width) for width in widths])
        job.outputs = outputs
        return outputs

    def predict_fast(self, X: object) -> FloatArray | None:
        """Predict with minimal overhead, or return None if X needs conversion or is invalid."""
        if type(X) is not np.ndarray:
            return None
        row_count = len(X) if X.ndim and len(X) <= MAX_EXACT_BLOCK_ROWS else 0
        idle_predictors = self._idle_predictors[row_count]
        predictor = pop_idle(idle_predictors)
        if predictor is None:
            is_supported = self._resolved_engine == "native" and not self.architecture.branches
            if not is_supported or X.dtype != self.dtype:
                return None
            layout = InputLayout((0,))
            step, block_size = self.create_step(layout, _INFERENCE_MODE)
            plan = make_prediction_plan(step, row_count or block_size)
            predictor = compile_fast_predictor(plan, layout, self.dtype)
        predictions = predictor(X, self.n_threads)
        idle_predictors.append(predictor)
        return predictions

    def predict(self, inputs: Sequence[InputMatrix], rows: IndexArray | None = None) -> FloatArray:
        """Return (rows, outputs) predictions: probabilities under a cross-entropy."""
        if rows is None and len(inputs) == 1:
            predictions = self.predict_fast(inputs[0])
            if predictions is not None:
                return predictions
        job = _make_single_batch_job(Examples(inputs), rows)
        outputs = self._allocate_outputs(job, [self.architecture.output_count])
        self._run_plan(job, _INFERENCE_MODE, make_prediction_plan)
        return outputs[0]

    def compute_activations(
        self,
        inputs: Sequence[InputMatrix],
        layer_indices: Sequence[int] = (-1,),
        rows: IndexArray | None = None,
    ) -> list[FloatArray]:
        """Return the A of each of ``layer_indices``. Under a cross-entropy, -1 gives the logits."""
        job = _make_single_batch_job(Examples(inputs), rows)
        widths = [self.architecture.layers[index].output_count for index in layer_indices]
        outputs = self._allocate_outputs(job, widths)
        self._run_plan(job, _INFERENCE_MODE, make_activation_plan, tuple(layer_indices))
        return outputs

    def compute_trunk_inputs(self, inputs: Sequence[InputMatrix]) -> FloatArray:
        """Return the concatenated outputs of the branches, of shape (rows, trunk inputs)."""
        return np.hstack(self.compute_activations(inputs, self.architecture.branch_output_indices))

    def compute_loss(self, examples: Examples, rows: IndexArray | None = None) -> float:
        """Return the weighted mean loss, without dropout or the penalty."""
        settings = make_single_batch_settings(1 / sum_sample_weights(examples, rows))
        job = _make_single_batch_job(examples, rows, settings)
        return self._run_plan(job, _INFERENCE_MODE, make_loss_plan).loss

    def compute_gradient(
        self,
        examples: Examples,
        scale: float,
        l2: float = 0.0,
        rows: IndexArray | None = None,
        noise_key: int | None = None,
    ) -> tuple[Cost, list[FloatArray]]:
        """Return the cost scale·Σ weight·loss + ½·l2·ΣW², and its gradient for each parameter.

        A ``noise_key`` enables dropout, with the masks that this key selects.
        """
        settings = make_single_batch_settings(scale, l2, noise_key or 0)
        job = _make_single_batch_job(examples, rows, settings)
        mode = PassMode(backward=True, apply_dropout=noise_key is not None)
        return self._run_gradient_plan(job, mode)

    def compute_signals(self, examples: Examples, scale: float, l2: float = 0.0) -> Signals:
        """Return each layer's signals, with the gradients and the cost of `compute_gradient`."""
        layers = self.architecture.layers
        job = _make_single_batch_job(examples, None, make_single_batch_settings(scale, l2))
        widths = [layer.output_count for layer in layers for _ in list_signal_names(layer)]
        outputs = iter(self._allocate_outputs(job, widths))
        cost, arrays = self._run_gradient_plan(job, _TRACED_MODE)
        signals = [
            LayerSignals(**{name: next(outputs) for name in list_signal_names(layer)})
            for layer in layers
        ]
        count = len(self.parameters)
        copies = [
            parameter.copy() if spec.is_frozen else copy
            for spec, parameter, copy in zip(
                self.architecture.parameter_specs, self.parameters, arrays[count:], strict=True
            )
        ]
        return Signals(signals, arrays[:count], cost, copies)

    def compute_input_gradients(
        self, inputs: Sequence[InputMatrix], output_weights: FloatArray
    ) -> list[FloatArray]:
        """Return, row by row, the gradient of Σ output_weights·A[L] with respect to each input.

        ``output_weights`` has shape (rows, outputs), or (rows,) to select one output by index.
        """
        job = _make_single_batch_job(Examples(inputs, output_weights), None)
        widths = [layer.input_count for layer in self.architecture.input_layers]
        outputs = self._allocate_outputs(job, widths)
        self.projection_model._run_plan(job, _TRACED_MODE, make_input_gradient_plan)
        return outputs

    def compute_jacobian(
        self, inputs: Sequence[InputMatrix], output_indices: Sequence[int]
    ) -> FloatArray:
        """Return ∂A[L]/∂X for the only input, of shape (rows, len(output_indices), inputs).

        For one output the middle axis is omitted.
        """
        row_count = inputs[0].shape[0]
        gradients = [
            self.compute_input_gradients(inputs, np.full(row_count, index, self.dtype))[0]
            for index in output_indices
        ]
        if len(gradients) == 1:
            return gradients[0]
        stack = sys.modules["torch"].stack if is_tensor(gradients[0]) else np.stack
        jacobian: FloatArray = stack(gradients, 1)
        return jacobian

    @cached_property
    def projection_model(self) -> Model:
        """This model with the loss Σ y·A[L], whose targets y act as the output gradient."""
        return self.with_architecture(replace(self.architecture, loss=Projection()))


def _make_single_batch_job(
    examples: Examples, rows: IndexArray | None, settings: Float64Array = _DEFAULT_SETTINGS
) -> Job:
    row_count = examples.row_count if rows is None else len(rows)
    return Job(examples, settings, max(row_count, 1), rows)
