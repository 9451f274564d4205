"""Calls of the learner's code on a probe, through one interface and layout."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import FrameType

import numpy as np

from chainrule.explain.diagnosis.calling.errors import CallError, Phase
from chainrule.explain.diagnosis.calling.instances import NetworkInstance, find_stored_gradients
from chainrule.explain.diagnosis.calling.interfaces import Interface, Step
from chainrule.explain.diagnosis.calling.layouts import ExampleShape, Layout
from chainrule.explain.diagnosis.calling.outer_scope import override_global_sizes
from chainrule.explain.diagnosis.calling.outputs import (
    Leaf,
    Output,
    describe_value,
    iter_leaves,
    parse_gradients,
    split_cost,
)
from chainrule.explain.diagnosis.calling.roles import (
    FORWARD_RESULT_ROLES,
    Argument,
    Role,
    get_size_settings,
    parse_layer_number,
)
from chainrule.explain.diagnosis.mistakes import shapes
from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.diagnosis.result import Mistake
from chainrule.utils.array_types import FloatArray


@dataclass(frozen=True)
class Caller:
    """Calls the code on a probe, and converts its results to the layout of the probe."""

    interface: Interface
    layout: Layout

    def __call__(self, probe: Probe, lam: float) -> Output:
        """Return the cost and the gradients. Raise a `CallError` if there are none."""
        if self.layout.example_axis != "single":
            return self._call_on_rows(probe, lam, slice(None))
        outputs = [
            self._call_on_rows(probe, lam, slice(row, row + 1)) for row in range(probe.row_count)
        ]
        costs = [output.cost for output in outputs if output.cost is not None]
        layers = zip(*(output.gradients for output in outputs), strict=True)
        gradients = [np.mean(layer_gradients, axis=0) for layer_gradients in layers]
        cost = float(np.mean(costs)) if costs else None
        return outputs[0]._replace(cost=cost, gradients=gradients)

    def _call_on_rows(self, probe: Probe, lam: float, rows: slice) -> Output:
        invocation = _Invocation(self, probe, lam, rows)
        cost = invocation.run_forward()
        returned = invocation.run_step(self.interface.backward, Phase.BACKWARD)
        returned_cost, leaves = split_cost(returned, self.layout)
        leaves = leaves or invocation.read_stored_gradients()
        if not leaves:
            cause = (
                f"{self.interface.backward.callee.name} returned {describe_value(returned)}. It "
                "must return the gradients, with or without the cost."
            )
            raise CallError.from_mistake(Mistake("result", "the result", None, cause), Phase.RESULT)
        gradients, is_unrolled = parse_gradients(leaves, probe, self.layout)
        invocation.check_arguments_unchanged()
        if returned_cost is not None:
            cost = returned_cost
        is_cost_separate = cost is None
        if is_cost_separate and self.interface.cost:
            # The backward step may have modified the forward results or updated the weights.
            cost = _Invocation(self, probe, lam, rows).run_cost(self.interface.cost)
        has_vectors = any(leaf.array.ndim == 1 and leaf.array.size > 1 for leaf in leaves)
        is_flat = has_vectors and self.layout.biases == "column"
        return Output(cost, gradients, is_unrolled, is_cost_separate, is_flat)


@contextmanager
def _capture_locals(function: object, variables: dict[str, object]) -> Iterator[None]:
    """Copy the local variables of ``function`` to ``variables`` when it returns."""
    code = getattr(function, "__code__", None)

    def record_return(frame: FrameType, event: str, _: object) -> None:
        if event == "return" and frame.f_code is code:
            variables.update(frame.f_locals)

    previous_profiler = sys.getprofile()
    sys.setprofile(record_return)
    try:
        yield
    finally:
        sys.setprofile(previous_profiler if callable(previous_profiler) else None)


class _Invocation:
    """The arguments and intermediate results of one evaluation. All arrays are copies."""

    def __init__(self, caller: Caller, probe: Probe, lam: float, rows: slice) -> None:
        self.interface = caller.interface
        self.layout = layout = caller.layout
        self.probe = probe
        self.weights, self.biases = layout.split_thetas(probe.thetas)
        X, Y = layout.pack_examples(probe, rows)
        self.row_count = len(probe.X[rows])
        # With a learning rate of 1, the change that an update makes is the gradient.
        self.settings = get_size_settings(probe.sizes) | {
            Role.LAMBDA: lam,
            Role.LEARNING_RATE: 1.0,
            Role.KEEP_PROBABILITY: 1.0,
            Role.ROW_COUNT: self.row_count,
        }
        self.values = self.settings | {
            Role.X: X,
            Role.Y: Y,
            Role.PARAMETERS: layout.pack_parameters(self.weights, self.biases),
            Role.WEIGHTS: layout.pack_layers(self.weights),
            Role.BIASES: layout.pack_layers(self.biases),
        }
        self.instance: object = None
        self.forward_result: object = None
        self.forward_locals: dict[str, object] = {}
        self.snapshots: list[tuple[str, FloatArray, FloatArray]] = []

    def _get_value(self, argument: Argument, phase: Phase) -> object:
        role = argument.role
        if role in (Role.LAYER_WEIGHTS, Role.LAYER_BIASES):
            names = [name for name, other_role, _ in self.interface.arguments if other_role is role]
            numbers = sorted({parse_layer_number(name) or 0 for name in names})
            arrays = self.weights if role is Role.LAYER_WEIGHTS else self.biases
            return arrays[numbers.index(parse_layer_number(argument.name) or 0)]
        if role is Role.EXAMPLE_PAIRS:
            shape: ExampleShape = (
                "one column" if self.layout.examples == "columns" else "one vector"
            )
            single_layout = self.layout._replace(examples=shape)
            return [
                single_layout.pack_examples(self.probe, slice(row, row + 1))
                for row in range(self.row_count)
            ]
        if role in FORWARD_RESULT_ROLES:
            return self._get_forward_value(argument, phase)
        return self.values[role]

    def _get_forward_value(self, argument: Argument, phase: Phase) -> object:
        result = self.forward_result
        items = list(result) if isinstance(result, tuple) else [result]
        # A cost function's A2 is the output even where the forward function's A2 is hidden.
        if phase is Phase.BACKWARD and argument.name in self.forward_locals:
            local_value = self.forward_locals[argument.name]
            if any(local_value is item for item in [result, *items]):
                return local_value
        containers = [item for item in items if isinstance(item, Mapping | list | tuple)]
        if argument.role is Role.CACHE:
            return containers[0] if containers else result
        for container in containers:
            if not any(isinstance(item, np.ndarray) for item in items):
                items += container.values() if isinstance(container, Mapping) else container
        output_size = self.row_count * self.probe.sizes[-1]
        outputs = [
            item for item in items if isinstance(item, np.ndarray) and item.size == output_size
        ]
        return outputs[-1] if outputs else result

    def run_step(self, step: Step, phase: Phase) -> object:
        """Call ``step``. Raise a `CallError` if it raises."""
        try:
            positional = [self._get_instance()] if step.callee.is_method else []
            keywords = {}
            for argument in step.arguments:
                value = self._get_value(argument, phase)
                if argument.role not in FORWARD_RESULT_ROLES:
                    self._take_snapshot(argument.name, value)
                if argument.is_positional:
                    positional.append(value)
                else:
                    keywords[argument.name] = value
            with override_global_sizes(step.callee.function, self.settings):
                return step.callee.function(*positional, **keywords)
        except (Exception, SystemExit) as error:
            positions = [entry.tb_lasti for entry in shapes.list_learner_tracebacks(error)]
            explain = partial(shapes.explain_exception, error, self.probe, self.layout.notation)
            raise CallError((phase, *positions), explain) from error

    def _get_instance(self) -> object:
        if self.instance is None:
            template = self.interface.instances[self.layout.hidden_layer_count]
            self.instance = template.create_copy(self.weights, self.biases, self.settings)
        return self.instance

    def _take_snapshot(self, name: str, value: object) -> None:
        if isinstance(value, np.ndarray):
            self.snapshots.append((name, value, value.copy()))
        elif isinstance(value, Mapping | list | tuple):
            for item in value.values() if isinstance(value, Mapping) else value:
                self._take_snapshot(name, item)

    def check_arguments_unchanged(self) -> None:
        """Raise a `CallError` if a step has modified an array that it was passed."""
        for name, array, snapshot in self.snapshots:
            if not np.array_equal(array.ravel(), snapshot.ravel()):
                cause = (
                    f"The function overwrites {name}, so the next call in training would get "
                    "damaged values. Slices, reshapes and -= all work on the caller's array: use "
                    ".copy() first."
                )
                mistake = Mistake("changes_argument", f"the argument {name}", None, cause)
                raise CallError.from_mistake(mistake, Phase.VALUES, 1)

    def run_forward(self) -> float | None:
        """Call the forward step, if there is one. Return the cost if that computes it."""
        step = self.interface.forward
        if step is None:
            return None
        # The backward function names the forward results that it takes as the forward one does.
        with _capture_locals(step.callee.function, self.forward_locals):
            self.forward_result = self.run_step(step, Phase.FORWARD)
        if Role.Y not in step.roles:
            return None
        leaves = iter_leaves(self.forward_result)
        costs = (leaf.array.item() for leaf in leaves if leaf.depth <= 1 and leaf.array.size == 1)
        return next(costs, None)

    def run_cost(self, step: Step) -> float:
        """Call the forward step and then the cost step."""
        self.run_forward()
        returned = self.run_step(step, Phase.COST)
        leaf = next(iter_leaves(returned), None)
        if leaf is None or leaf.array.size != 1:
            cause = f"{step.callee.name} returned {describe_value(returned)}, not one number."
            mistake = Mistake("result", "the cost", None, cause, "", self.probe.describe_sizes())
            raise CallError.from_mistake(mistake, Phase.COST, sys.maxsize)
        return float(leaf.array.item())

    def read_stored_gradients(self) -> list[Leaf]:
        """Return the gradients that a method has stored, or has subtracted from the parameters."""
        updated = NetworkInstance.inspect(self.instance)
        if updated is None:
            return []
        if gradients := find_stored_gradients(self.instance):
            return list(iter_leaves(gradients))
        weights, biases = self.layout.split_thetas(self.probe.thetas)
        pairs = list(zip([*weights, *biases], [*updated.weights, *updated.biases], strict=False))
        if all(np.array_equal(before, after) for before, after in pairs):
            return []
        changes = [
            before - after if before.shape == after.shape else after for before, after in pairs
        ]
        return list(iter_leaves(tuple(changes)))
