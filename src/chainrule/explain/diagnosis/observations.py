"""The results of the learner's code on a set of probes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from chainrule.explain.diagnosis.calling.caller import Caller
from chainrule.explain.diagnosis.calling.errors import CallError, Phase
from chainrule.explain.diagnosis.calling.layouts import Container
from chainrule.explain.diagnosis.calling.outputs import Output
from chainrule.explain.diagnosis.calling.roles import Role
from chainrule.explain.diagnosis.comparison import Value, compute_relative_error
from chainrule.explain.diagnosis.options import Options, Order
from chainrule.explain.diagnosis.probes import Probe, draw_probes
from chainrule.explain.diagnosis.result import Mistake
from chainrule.utils.array_types import FloatArray

REPEAT_TOLERANCE = 1e-5  # between two equal calls; threads may reorder a float32 sum


@dataclass(frozen=True)
class Observations:
    """The outputs on each probe at λ = 0 and, if the code takes a λ, at the probe's λ."""

    caller: Caller
    probes: Sequence[Probe]
    outputs: list[Output]
    penalized_outputs: list[Output]

    @property
    def costs(self) -> list[float]:
        """The cost on each probe at λ = 0. Empty if the code returns only gradients."""
        return [output.cost for output in self.outputs if output.cost is not None]

    @property
    def has_penalized_cost(self) -> bool:
        """Whether the cost is meant to include the penalty. A separate one may take no λ."""
        interface = self.caller.interface
        if interface.cost and self.outputs[0].is_cost_separate and not interface.instances:
            return Role.LAMBDA in interface.cost.roles
        return bool(self.costs)

    @property
    def last_gradients(self) -> list[FloatArray]:
        return [output.gradients[-1] for output in self.outputs]

    @property
    def parameter_order(self) -> Order | None:
        """The order of the parameters, if they are unrolled."""
        layout = self.caller.layout
        return layout.order if layout.container is Container.VECTOR else None

    @property
    def gradient_order(self) -> Order | None:
        """The order of the gradients, if they are unrolled."""
        return self.caller.layout.order if self.outputs[0].is_unrolled else None

    def compute_fingerprint(self) -> tuple[object, ...]:
        """Return a value that is equal for layouts that the code does not distinguish."""
        output = self.outputs[0]
        return output.cost, self.gradient_order, *(array.tobytes() for array in output.gradients)

    def list_penalty_changes(self, layer: int | None) -> list[Value]:
        """Return what λ adds on each probe to a layer's gradient, or for None to the cost."""
        pairs = list(zip(self.outputs, self.penalized_outputs, strict=True))
        if layer is None:
            return [(after.cost or 0) - (before.cost or 0) for before, after in pairs]
        return [after.gradients[layer - 1] - before.gradients[layer - 1] for before, after in pairs]


def collect_observations(caller: Caller, options: Options) -> Observations:
    """Call the code on the probes for its layout.

    Raises
    ------
    CallError
        A call fails, or its result is not finite or not reproducible.
    """
    layout = caller.layout
    probes = draw_probes(
        layout.hidden_layer_count, layout.fixed_output_count, layout.biases != "none", options.seed
    )
    if options.loss and options.loss.target_range[0] > 0:
        probes = tuple(replace(probe, Y=probe.Y + 0.5) for probe in probes)
    outputs = [_call_twice(caller, probe, 0.0) for probe in probes]
    penalized_probes = probes if _expects_penalty(caller) else ()
    penalized_outputs = [_call_twice(caller, probe, probe.lam) for probe in penalized_probes]
    return Observations(caller, probes, outputs, penalized_outputs)


def _expects_penalty(caller: Caller) -> bool:
    if caller.layout.example_axis == "single":
        # An object's λ is applied when it updates its weights, not for each example.
        return Role.LAMBDA in caller.interface.backward.roles
    return caller.interface.takes_lambda


def _call_twice(caller: Caller, probe: Probe, lam: float) -> Output:
    notation = caller.layout.notation
    first = caller(probe, lam)
    second = caller(probe, lam)
    quantities: list[tuple[str, int | None, Value, Value]] = [
        (f"the cost {notation.cost_symbol}", None, first.cost or 0.0, second.cost or 0.0)
    ]
    for layer in range(len(probe.thetas), 0, -1):
        gradients = first.gradients[layer - 1], second.gradients[layer - 1]
        quantities.append((notation.format_gradient(layer), layer, *gradients))
    for name, layer_number, first_value, second_value in quantities:
        if not np.isfinite(first_value).all():
            cause = (
                f"It is NaN or infinite at λ = {lam:g}, on a small network that is nowhere near "
                "saturation. Look for a log of 0 or of a negative number, or a division by 0."
            )
            mistake = Mistake("not_finite", name, layer_number, cause)
            raise CallError.from_mistake(mistake, Phase.VALUES, 0)
        if compute_relative_error([second_value], [first_value]) > REPEAT_TOLERANCE:
            cause = (
                "It changes from call to call on the same arguments. Turn off anything random, "
                "such as dropout, a mini-batch or fresh weights, and start every sum from zero."
            )
            index = np.argmax(np.abs(second_value - first_value))
            evidence = (
                f"Two calls gave {np.ravel(first_value)[index]:.6g} and then "
                f"{np.ravel(second_value)[index]:.6g}."
            )
            mistake = Mistake("random", name, layer_number, cause, "", evidence)
            raise CallError.from_mistake(mistake, Phase.VALUES, 1)
    return first
