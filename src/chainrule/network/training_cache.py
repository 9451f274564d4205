"""What a network keeps between training calls so that they need not compile or validate again."""

from dataclasses import dataclass, field
from typing import NamedTuple

from chainrule.engines.model import Model
from chainrule.training.config import TrainingConfig
from chainrule.training.lbfgs import LBFGS
from chainrule.training.state import TrainingState
from chainrule.training.trainer import Trainer
from chainrule.training.trainer_cache import TrainerCache


class FitSetup(NamedTuple):
    """The validated form of the `UpdateOptions` of `Network.fit`."""

    key: tuple[object, ...]  # everything that the other fields were derived from
    model: Model
    method: TrainingConfig | LBFGS


class BatchSetup(NamedTuple):
    """The validated form of the settings of `Network.train_batch`."""

    key: tuple[object, ...]  # everything that the other fields were derived from
    model: Model
    config: TrainingConfig
    total_steps: int
    dataset_size: float


@dataclass
class TrainingCache:
    """A trainer for the network's loss, and another for training on an ``output_gradient``."""

    fit_setup: FitSetup | None = None
    batch_setups: dict[type, BatchSetup] = field(default_factory=dict)
    _trainer_caches: dict[type, TrainerCache] = field(default_factory=dict)

    def get_trainer(
        self, model: Model, config: TrainingConfig, state: TrainingState | None
    ) -> Trainer:
        """Return a trainer that continues from ``state``, if it suits every trainable layer."""
        if (
            state is not None
            and state.untrained_layers
            and set(state.untrained_layers).difference(model.architecture.frozen_layer_indices)
        ):
            # With moments of 0 but a high step count, Adam's first steps would be far too large.
            state = None
        loss_type = type(model.architecture.loss)
        if loss_type not in self._trainer_caches:
            self._trainer_caches[loss_type] = TrainerCache()
        return self._trainer_caches[loss_type].get_trainer(model, config, state)
