"""The search for the interface and layout that explain the learner's code best."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from chainrule.explain.diagnosis.calling.caller import Caller
from chainrule.explain.diagnosis.calling.candidates import (
    list_hidden_layer_counts,
    list_layout_tiers,
)
from chainrule.explain.diagnosis.calling.errors import CallError, Phase
from chainrule.explain.diagnosis.calling.interfaces import Interface
from chainrule.explain.diagnosis.calling.layouts import Layout
from chainrule.explain.diagnosis.examination import (
    Examination,
    examine_network,
    examine_unknown_network,
    list_matching_specs,
)
from chainrule.explain.diagnosis.mistakes.shapes import FIXED_SIZES
from chainrule.explain.diagnosis.observations import Observations, collect_observations
from chainrule.explain.diagnosis.options import Options
from chainrule.explain.diagnosis.probes import draw_probe

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Failure:
    """A call that gave no numbers."""

    caller: Caller
    error: CallError

    @property
    def phase(self) -> Phase:
        return Phase(self.error.progress[0])


type Outcome = Examination | Observations | Failure
"""Bare `Observations` are gradients without a cost that fit no known network."""


@dataclass
class Search:
    """The state of one search.

    Attributes
    ----------
    failure : Failure or None
        The failed call that got furthest.
    examinations : list of Examination
        All that fitted a known network.
    """

    options: Options
    failure: Failure | None = None
    examinations: list[Examination] = field(default_factory=list)

    def search_interfaces(self, interfaces: Sequence[Interface]) -> Outcome | None:
        """Return the outcome of the first interface that runs. None means that no layout exists."""
        tried_steps = []
        for interface in interfaces:
            steps = interface.forward, interface.backward
            # Another cost function cannot help where the steps before it have failed.
            if steps in tried_steps and self.failure and self.failure.phase < Phase.COST:
                continue
            tried_steps.append(steps)
            if outcome := self.search_tiers(interface, list_layout_tiers(interface, self.options)):
                return outcome
        return self.failure

    def search_tiers(
        self, interface: Interface, tiers: Iterable[Sequence[Layout]]
    ) -> Outcome | None:
        """Return the best outcome of the first tier that fits, or None if no layout runs."""
        unknown_runs: list[Observations] = []
        for layouts in tiers:
            earlier_failure = self.failure
            examination, runs = self._search_layouts(interface, layouts)
            if examination:
                logger.debug("Selected the layout %s.", examination.observations.caller.layout)
                return examination
            if runs and not unknown_runs:
                unknown_runs = runs
                revealing_failure = _select_revealing_failure(earlier_failure, runs[0].caller)
        if not unknown_runs:
            return None
        if not unknown_runs[0].costs:
            return revealing_failure or unknown_runs[0]
        examinations = []
        for observations in unknown_runs:
            examinations.append(examine_unknown_network(observations, self.options))
            if examinations[-1].is_clean:
                return examinations[-1]
        return revealing_failure or min(examinations, key=lambda examination: examination.rank)

    def _search_layouts(
        self, interface: Interface, layouts: Sequence[Layout]
    ) -> tuple[Examination | None, list[Observations]]:
        """Return the best examination as a known network, and the distinct runs."""
        runs: dict[object, Observations] = {}
        examinations: list[Examination] = []
        for layout in layouts:
            observations = self._run_layout(Caller(interface, layout))
            if observations is None or observations.compute_fingerprint() in runs:
                continue
            runs[observations.compute_fingerprint()] = observations
            for spec in list_matching_specs(observations, self.options):
                if examination := examine_network(observations, spec, self.options):
                    self.examinations.append(examination)
                    examinations.append(examination)
                    if examination.is_clean:
                        return examination, list(runs.values())
        if not examinations:
            # A mistake is already in the cost or the last layer: try the common networks in full.
            for observations in runs.values():
                is_binary = observations.caller.layout.is_binary
                for spec in self.options.list_network_specs(is_binary, common_only=True):
                    if examination := examine_network(observations, spec, self.options):
                        examinations.append(examination)
        best = min(examinations, key=lambda examination: examination.rank, default=None)
        return best, list(runs.values())

    def _run_layout(self, caller: Caller) -> Observations | None:
        try:
            return collect_observations(caller, self.options)
        except CallError as error:
            if self.failure is None or error.progress > self.failure.error.progress:
                self.failure = Failure(caller, error)
            return None


def _select_revealing_failure(failure: Failure | None, caller: Caller) -> Failure | None:
    """Return ``failure`` if it names a mistake that the rarer layout of ``caller`` only hides."""
    if failure is None or failure.caller.interface is not caller.interface:
        return None
    kind = failure.error.explain().kind
    # Code for one example returns wrong shapes for a batch, without any mistake.
    is_expected = kind == "shape" and caller.layout.example_axis == "single"
    return None if kind in ("exception", FIXED_SIZES) or is_expected else failure


def supports_two_hidden_layers(caller: Caller, options: Options) -> bool:
    """Return whether code that was examined with one hidden layer is written for any depth."""
    layout = caller.layout
    depths = list_hidden_layer_counts(caller.interface, options)
    if layout.hidden_layer_count != 1 or 2 not in depths:
        return False
    # With equal sizes, general code runs even if it confuses the layers.
    sizes = [4, 4, 4, layout.fixed_output_count or 4]
    probe = draw_probe(sizes, 6, 0.0, layout.biases != "none", np.random.default_rng(options.seed))
    try:
        Caller(caller.interface, layout._replace(hidden_layer_count=2))(probe, 0.0)
    except CallError as error:
        return error.progress[0] == Phase.VALUES
    return True
