"""The optimizer state and counters that training keeps besides the parameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chainrule.engines.model import Model
from chainrule.training.checkpointable import Checkpointable, StateDict
from chainrule.utils.allocation import allocate_aligned
from chainrule.utils.array_types import FloatArray
from chainrule.utils.versioned_pickle import VersionedPickle


@dataclass
class TrainingState(VersionedPickle, Checkpointable):
    """What a run needs, with the parameters, to continue with a bit-identical result.

    Attributes
    ----------
    state_names : tuple of str
        The quantities that the optimizer keeps for each parameter, such as Adam's two means.
    optimizer_state : ndarray of shape (len(state_names), parameter_count)
        Compiled programs hold its address, so it is modified in place.
    step, epoch : int
        The numbers of completed updates and epochs.
    learning_rate_factor : float
        Set by callbacks that adapt the learning rate.
    untrained_layers : tuple of int
        The layers whose W was frozen when the state was created, so that it has no moments.
    """

    state_names: tuple[str, ...]
    optimizer_state: FloatArray
    step: int = 0
    epoch: int = 0
    learning_rate_factor: float = 1.0
    untrained_layers: tuple[int, ...] = ()

    checkpoint_key = "training_state"

    @classmethod
    def create(cls, model: Model, state_names: tuple[str, ...]) -> TrainingState:
        """Return the state of ``model`` before its first update."""
        shape = len(state_names), count_parameters(model)
        optimizer_state = allocate_aligned(math.prod(shape), model.dtype).reshape(shape)
        untrained_layers = model.architecture.frozen_layer_indices if state_names else ()
        return cls(state_names, optimizer_state, untrained_layers=untrained_layers)

    def reset(self) -> None:
        """Return to the state before the first update, in place."""
        self.optimizer_state[...] = 0
        self.step = 0
        self.epoch = 0
        self.learning_rate_factor = 1.0

    def state_dict(self) -> StateDict:
        return {
            "optimizer_state": self.optimizer_state,
            "step": self.step,
            "epoch": self.epoch,
            "learning_rate_factor": self.learning_rate_factor,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.optimizer_state[...] = state["optimizer_state"]
        self.step = state["step"]
        self.epoch = state["epoch"]
        self.learning_rate_factor = state["learning_rate_factor"]


def count_parameters(model: Model) -> int:
    """Return the number of values in all parameters of ``model``."""
    return sum(array.size for array in model.parameters)


def split_parameters(vector: FloatArray, model: Model) -> list[FloatArray]:
    """Return views of a flat ``vector``, one in the shape of each parameter of ``model``."""
    views = []
    start = 0
    for array in model.parameters:
        views.append(vector[start : start + array.size].reshape(array.shape))
        start += array.size
    return views


def flatten_parameters(arrays: Sequence[FloatArray]) -> FloatArray:
    """Return a flat copy of ``arrays``: the inverse of `split_parameters`."""
    return np.concatenate([array.ravel() for array in arrays])
