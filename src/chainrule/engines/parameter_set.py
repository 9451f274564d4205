"""The parameter arrays of an architecture, and access to them by layer, branch and name."""

import operator
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from chainrule.layers.architecture import Architecture
from chainrule.utils.array_types import FloatArray


class ParameterSet:
    """A contiguous array for each of ``architecture.parameter_specs``. They are not copied."""

    def __init__(self, architecture: Architecture, parameters: Sequence[FloatArray]) -> None:
        self.architecture = architecture
        self.parameters = tuple(parameters)
        self.dtype = self.parameters[0].dtype
        self._validate_parameters()

    def _validate_parameters(self) -> None:
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype must be float32 or float64, not {self.dtype}.")
        for spec, array in zip(self.architecture.parameter_specs, self.parameters, strict=True):
            matches_spec = array.shape == spec.shape and array.dtype == self.dtype
            if not matches_spec or not array.flags.c_contiguous:
                raise ValueError(
                    f"{spec.label} must be a contiguous {self.dtype} array of shape {spec.shape}, "
                    f"not {array.dtype} of shape {array.shape}."
                )

    @cached_property
    def layer_parameters(self) -> list[dict[str, FloatArray]]:
        """The parameters by layer index and name: ``layer_parameters[-1]["b"]``. Not copies."""
        return self.architecture.group_by_layer(self.parameters)

    @property
    def trunk_parameters(self) -> list[dict[str, FloatArray]]:
        """The entries of `layer_parameters` that belong to the trunk."""
        return self.layer_parameters[self.architecture.trunk_layer_indices.start :]

    def get_branch_parameters(self, branch_name: str) -> list[dict[str, FloatArray]]:
        """Return the entries of `layer_parameters` that belong to one branch."""
        layer_indices = self.architecture.branch_layer_indices[branch_name]
        return [self.layer_parameters[index] for index in layer_indices]

    def has_parameters(self, arrays: Sequence[object]) -> bool:
        """Return whether ``arrays`` are the parameter arrays themselves, by identity."""
        return len(arrays) == len(self.parameters) and all(
            map(operator.is_, arrays, self.parameters, strict=False)
        )

    def assign_parameters(self, values: Sequence[FloatArray]) -> None:
        """Overwrite the parameters in place."""
        for array, value in zip(self.parameters, values, strict=True):
            array[...] = value
