"""The weights: initialized as in scikit-learn, and shared between an estimator and its network."""

import math
import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike

from chainrule.formulas.activations import Activation, Sigmoid
from chainrule.utils.allocation import allocate_aligned
from chainrule.utils.array_types import FloatArray


class NetworkListAttribute:
    """A descriptor for an estimator's attribute that aliases a list of its ``network_``.

    Until the estimator has a network, the value is stored in the estimator.
    """

    def __init__(self, network_attribute: str) -> None:
        self._network_attribute = network_attribute

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: object, owner: type | None = None) -> list[FloatArray]:
        attributes = {} if estimator is None else vars(estimator)
        if "network_" in attributes:
            return cast(list[FloatArray], getattr(attributes["network_"], self._network_attribute))
        if self._name not in attributes:
            raise AttributeError(f"{self._name} exists only after fit.")
        return cast(list[FloatArray], attributes[self._name])

    def __set__(self, estimator: Any, arrays: list[FloatArray]) -> None:
        vars(estimator)[self._name] = arrays
        if "network_" in vars(estimator):
            setattr(estimator.network_, self._network_attribute, arrays)

    def __delete__(self, estimator: object) -> None:
        for name in self._name, "network_":
            vars(estimator).pop(name, None)


class InitialWeights(NamedTuple):
    """The initial values of a network."""

    coefs: list[FloatArray]
    intercepts: list[FloatArray]
    dropout_seed: int


def draw_initial_weights(
    sizes: Sequence[int],
    activations: Sequence[Activation],
    dtype: DTypeLike,
    rng: np.random.RandomState,
) -> InitialWeights:
    """Draw W1, b1, W2, b2, … from Glorot's uniform range, as scikit-learn does."""
    coefs: list[FloatArray] = []
    intercepts: list[FloatArray] = []
    for index, (input_count, output_count) in enumerate(pairwise(sizes)):
        is_logistic = activations[min(index, len(activations) - 1)] == Sigmoid()
        limit = math.sqrt((2.0 if is_logistic else 6.0) / (input_count + output_count))
        for arrays, shape in (coefs, (input_count, output_count)), (intercepts, (output_count,)):
            values = rng.uniform(-limit, limit, shape)
            arrays.append(allocate_aligned(values.size, dtype).reshape(shape))
            arrays[-1][...] = values
    # A hash consumes no random number, so all later draws remain those of scikit-learn.
    return InitialWeights(coefs, intercepts, zlib.crc32(values.tobytes()) % 2**31)


def reuse_matching_arrays(source: dict[int, FloatArray], target: dict[int, FloatArray]) -> None:
    """Replace each array of ``target`` with that of ``source`` with the same key and shape."""
    for index, array in target.items():
        if np.shape(source.get(index, ())) == array.shape:
            target[index] = source[index]
