"""The engine that records a network's forward pass on a `Graph`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from chainrule.backprop.engine import (
    BatchBuffer,
    Engine,
    InputLayout,
    RowContext,
    UnitContext,
    UnitEpilogue,
)
from chainrule.backprop.layer_pass import PassMode
from chainrule.backprop.step import Step
from chainrule.engines.model import Model
from chainrule.export.graph import Graph
from chainrule.formulas.namespace import Array
from chainrule.utils.array_types import FloatArray


class OneHotIndices(NamedTuple):
    """A sparse matrix of ones, as column indices of shape (rows, entries). -1 is no entry."""

    indices: Array


class _ForwardEngine:
    """The subset of `Engine` that prediction uses. It is also the context of its epilogues."""

    def __init__(self, graph: Graph, inputs: Sequence[Array | OneHotIndices]) -> None:
        self.xp = graph
        self._inputs = inputs
        self._buffers: dict[BatchBuffer, Array] = {}

    def __getitem__(self, key: BatchBuffer | FloatArray) -> Array:
        if not isinstance(key, BatchBuffer):
            return self.xp.add_constant(key, self.xp.dtype)
        if key.parts:
            return self.xp.concat([self[part] for part in key.parts], axis=1)
        return self._buffers[key]

    def __setitem__(self, buffer: BatchBuffer, value: Array) -> None:
        self._buffers[buffer] = value

    def load_input(self, source_index: int, buffer: BatchBuffer) -> None:
        self[buffer] = self._inputs[source_index]

    def map_elements(self, buffer: BatchBuffer, epilogue: UnitEpilogue) -> None:
        epilogue(cast(UnitContext, self), self[buffer])

    def map_rows(
        self, buffers: Sequence[BatchBuffer], epilogue: Callable[[RowContext], None]
    ) -> None:
        epilogue(cast(RowContext, self))

    def matmul(
        self, left: BatchBuffer, weights: FloatArray, group_count: int, epilogue: UnitEpilogue
    ) -> None:
        inputs = self[left]
        if isinstance(inputs, OneHotIndices):
            result = self._sum_weight_rows(inputs.indices, weights)
        elif group_count == 1:
            result = self.xp.matmul(inputs, self[weights])
        else:
            result = self._multiply_groups(inputs, weights, group_count)
        epilogue(cast(UnitContext, self), result)

    def _sum_weight_rows(self, indices: Array, weights: FloatArray) -> Array:
        padded_weights = np.pad(weights, ((0, 1), (0, 0)))  # index -1 selects a row of zeros
        selected_rows = self.xp.take(self[padded_weights], indices, axis=0)
        return self.xp.add_node("ReduceSum", selected_rows, np.array([1], np.int64), keepdims=0)

    def _multiply_groups(self, inputs: Array, weights: FloatArray, group_count: int) -> Array:
        graph = self.xp
        group_weights = weights.reshape(group_count, -1, weights.shape[1])
        _, input_count, output_count = group_weights.shape
        grouped_inputs = graph.reshape_rows(inputs, group_count, input_count)
        products = graph.matmul(graph.transpose(grouped_inputs, 1, 0, 2), self[group_weights])
        return graph.reshape_rows(graph.transpose(products, 1, 0, 2), group_count * output_count)


def record_forward_pass(
    graph: Graph, model: Model, inputs: Sequence[Array | OneHotIndices]
) -> Array:
    """Record ``model`` on ``inputs``. Return the last layer's output, of shape (rows, outputs)."""
    layout = InputLayout(tuple(int(isinstance(matrix, OneHotIndices)) for matrix in inputs))
    step = Step(model.architecture, model.parameters, layout, PassMode())
    engine = _ForwardEngine(graph, inputs)
    step.forward(cast(Engine, engine))
    return engine[step.output_pass.a]
