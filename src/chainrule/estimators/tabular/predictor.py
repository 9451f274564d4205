"""The weighted sum of the raw outputs of several members, in one program.

For a few rows, calling each member's own program would cost far more than their arithmetic.
"""

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from chainrule.backprop.engine import (
    BatchBuffer,
    Engine,
    ExecutionPlan,
    InputLayout,
    UnitContext,
    UnitEpilogue,
)
from chainrule.backprop.layer_pass import PassMode
from chainrule.engines.job import Examples, Job, Program, make_single_batch_settings
from chainrule.engines.model import Model
from chainrule.engines.program_pool import pop_idle
from chainrule.estimators.tabular.inputs import BRANCH_FIELDS, BranchMatrices
from chainrule.formulas.namespace import Array
from chainrule.utils.array_types import FloatArray

MAX_CACHED_LAYOUTS = 8
_SETTINGS = make_single_batch_settings()


class _MemberEngine:
    """An engine on which a member's input i is ``shared_inputs[i]``, a buffer that is loaded."""

    def __init__(self, engine: Engine, shared_inputs: Sequence[BatchBuffer]) -> None:
        self._engine = engine
        self._shared_inputs = shared_inputs
        self._aliases: dict[BatchBuffer, BatchBuffer] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def load_input(self, input_index: int, destination: BatchBuffer) -> None:
        self._aliases[destination] = self._shared_inputs[input_index]

    def matmul(self, left: BatchBuffer, *arguments: Any) -> None:
        self._engine.matmul(self._aliases.get(left, left), *arguments)

    def map_elements(self, buffer: BatchBuffer, epilogue: UnitEpilogue) -> None:
        self._engine.map_elements(self._aliases.get(buffer, buffer), epilogue)


def _add_weighted_outputs(
    total: BatchBuffer, weights: FloatArray, is_first: bool, context: UnitContext, outputs: Array
) -> None:
    term = outputs * context[weights]
    context[total] = term if is_first else context[total] + term


class EnsemblePredictor:
    """Compute Σ weight * raw outputs. It reads the members' arrays in place, and is thread-safe."""

    def __init__(self, members: Sequence[Model], weights: FloatArray) -> None:
        self._all_members = list(members)
        self._all_weights = weights.tolist()
        self._members = [member for member, weight in zip(members, weights, strict=True) if weight]
        self._output_count = members[0].architecture.output_count
        # As arrays and not as constants, so that all members share one kernel.
        self._weight_vectors = [
            np.full(self._output_count, weight, members[0].dtype) for weight in weights if weight
        ]
        # Branches that read the same field of the encoded table share one input.
        branches = {
            BRANCH_FIELDS[name]: name
            for member in self._members
            for name in member.architecture.branch_names
        }
        self._fields = list(branches)
        self._input_names = list(branches.values())
        self._idle_programs: dict[tuple[InputLayout, bool], list[Program]] = {}

    def matches(self, members: Sequence[Model], weights: FloatArray) -> bool:
        """Return whether these are the objects and the weights that it was created with."""
        return weights.tolist() == self._all_weights and all(
            map(operator.is_, members, self._all_members, strict=True)
        )

    def _compile(self, examples: Examples, is_one_row: bool) -> Program:
        layout = examples.layout
        inputs = [BatchBuffer(matrix.shape[1]) for matrix in examples.inputs]
        steps = []
        block_sizes = []
        for member in self._members:
            names = member.architecture.branch_names
            indices = [self._fields.index(BRANCH_FIELDS[name]) for name in names]
            member_layout = InputLayout(tuple(layout.sparse_bounds[index] for index in indices))
            step, block_size = member.create_step(member_layout, PassMode())
            steps.append((step, [inputs[index] for index in indices]))
            block_sizes.append(block_size)
        total = BatchBuffer(self._output_count)

        def run_block(engine: Engine) -> None:
            with engine.parallelize_rows():
                for index, buffer in enumerate(inputs):
                    engine.load_input(index, buffer)
                for position, (step, member_inputs) in enumerate(steps):
                    step.forward(cast(Engine, _MemberEngine(engine, member_inputs)))
                    weights = self._weight_vectors[position]
                    epilogue = partial(_add_weighted_outputs, total, weights, position == 0)
                    engine.map_elements(step.output_pass.a, epilogue)
                engine.store_output(total, 0)

        plan = ExecutionPlan(1 if is_one_row else min(block_sizes), run_block)
        return self._members[0].compile_plan(plan, layout)

    def compute_outputs(self, matrices: BranchMatrices, thread_count: int | None) -> FloatArray:
        """Return raw outputs of shape (rows, outputs)."""
        examples = Examples([matrices[name] for name in self._input_names])
        row_count = examples.row_count
        outputs = np.empty((row_count, self._output_count), self._members[0].dtype)
        key = examples.layout, row_count == 1
        if key not in self._idle_programs and len(self._idle_programs) >= MAX_CACHED_LAYOUTS:
            self._idle_programs = {}
        idle_programs = self._idle_programs.setdefault(key, [])
        program = pop_idle(idle_programs) or self._compile(examples, row_count == 1)
        program.run(Job(examples, _SETTINGS, max(row_count, 1), outputs=[outputs]), thread_count)
        idle_programs.append(program)
        return outputs
