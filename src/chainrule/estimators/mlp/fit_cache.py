"""What consecutive training calls reuse, and the snapshot that undoes a failed call."""

import copy
import dataclasses
import operator
from typing import Any

from chainrule.estimators.mlp.parameters import MLPParameters, resolve_parameters
from chainrule.network.network import Network
from chainrule.training.config import TrainingConfig
from chainrule.training.trainer_cache import TrainerCache


class FitCache:
    """Objects built from an estimator's parameters. Building them takes longer than a small epoch.

    Attributes
    ----------
    resolved : ResolvedParameters
    trainers : TrainerCache
    network : Network or None
        The network that was built from these parameters.
    config : TrainingConfig or None
        The configuration of the last call.
    """

    def __init__(self, parameters: MLPParameters) -> None:
        self.resolved = resolve_parameters(parameters)
        self.trainers = TrainerCache()
        self.network: Network | None = None
        self.config: TrainingConfig | None = None
        # get_params would not do: a subclass may set these from parameters of its own.
        names = (field.name for field in dataclasses.fields(parameters))
        self._get_values = operator.attrgetter(*names)
        self._values = self._get_values(parameters)

    def is_current(self, parameters: MLPParameters) -> bool:
        """Return whether no parameter has been assigned since this cache was built."""
        return all(map(operator.is_, self._values, self._get_values(parameters), strict=True))


class AttributeSnapshot:
    """An estimator's attributes before a training call.

    Parameters
    ----------
    attributes : dict
        The estimator's instance dictionary.
    warm_network : Network, optional
        A network that the call modifies. A new fit builds another one, and the epoch loop itself
        undoes the single epoch of ``partial_fit``.
    """

    def __init__(self, attributes: dict[str, Any], warm_network: Network | None) -> None:
        self._attributes = dict(attributes)
        self._epoch_count = len(attributes.get("loss_curve_", ()))
        self._network_copy = None if warm_network is None else copy.deepcopy(warm_network)

    def restore(self, attributes: dict[str, Any]) -> None:
        """Undo all changes to the instance dictionary ``attributes`` and to its network."""
        attributes.clear()
        attributes.update(self._attributes)
        del attributes.get("loss_curve_", [])[self._epoch_count :]
        if self._network_copy is not None:
            network = attributes["network_"]
            network.model.assign_parameters(self._network_copy.model.parameters)
            network.state = self._network_copy.state
            network.seed = self._network_copy.seed
            network.l2 = self._network_copy.l2
