"""Layouts: the containers, shapes and encodings in which code takes its parameters and data."""

from collections.abc import Sequence
from enum import Enum
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np

from chainrule.explain.diagnosis.calling.roles import Role, infer_role, parse_layer_number
from chainrule.explain.diagnosis.options import ExampleAxis, Order
from chainrule.explain.diagnosis.probes import Probe
from chainrule.explain.notation import ColumnNotation, Notation, ThetaNotation
from chainrule.utils.array_types import FloatArray

type BiasShape = Literal["theta", "vector", "row", "column", "none"]
"""Where "theta" is the first column of Θ, "row" is (1, units) and "column" is (units, 1)."""

type ExampleShape = Literal["rows", "columns", "one column", "one vector"]


class Container(Enum):
    """What holds the layers' arrays. The value is its description."""

    LIST = "in a list"
    VECTOR = "unrolled"
    DICT = "in a dict"
    PAIRS = "in a list of (W, b)"
    ALTERNATING = "in a list [W1, b1, W2, …]"
    TWO_LISTS = "in (weights, biases)"
    ONE_LAYER = "of a single layer"
    ARGUMENTS = "as separate arguments"
    ATTRIBUTES = "in attributes"


class Targets(Enum):
    """The encoding of Y. The value is its description."""

    ONE_HOT = "one-hot targets"
    LABELS_FROM_0 = "labels that count from 0"
    LABELS_FROM_1 = "labels that count from 1"
    LABEL_MATRIX_FROM_0 = "labels that count from 0, in a matrix"
    LABEL_MATRIX_FROM_1 = "labels that count from 1, in a matrix"
    BINARY_MATRIX = "one output"
    BINARY_VECTOR = "one output, its targets in a vector"


class ParameterDict(dict[object, FloatArray]):
    """The keys "W1", "b1" and so on, which also answer to spellings such as "w1" or "bias_1"."""

    def __missing__(self, key: object) -> FloatArray:
        role = infer_role(str(key))
        standard_key = f"{'W' if role is Role.LAYER_WEIGHTS else 'b'}{parse_layer_number(str(key))}"
        if role not in (Role.LAYER_WEIGHTS, Role.LAYER_BIASES) or standard_key not in self:
            raise KeyError(key)
        return self[standard_key]


class Layout(NamedTuple):
    """How the arrays of a probe are passed.

    Attributes
    ----------
    is_output_major : bool
        Whether a weight matrix is (outputs, inputs), and not (inputs, outputs).
    order : {"F", "C"}
        Of unrolled parameters or gradients.
    has_ones_column : bool
        Whether X comes with the bias unit's column of ones.
    has_ten_outputs : bool
        Whether the code is written for the ten digits only.
    """

    container: Container
    biases: BiasShape
    is_output_major: bool
    examples: ExampleShape
    targets: Targets
    hidden_layer_count: int
    order: Order = "F"
    has_ones_column: bool = False
    has_ten_outputs: bool = False

    @property
    def fixed_output_count(self) -> int | None:
        """The number of outputs, unless it varies from probe to probe."""
        if self.is_binary:
            return 1
        return 10 if self.has_ten_outputs else None

    @property
    def is_binary(self) -> bool:
        return self.targets in (Targets.BINARY_MATRIX, Targets.BINARY_VECTOR)

    @property
    def has_separate_biases(self) -> bool:
        return self.biases not in ("theta", "none")

    @property
    def example_axis(self) -> ExampleAxis:
        match self.examples:
            case "rows" | "columns":
                return self.examples
        return "single"

    @property
    def notation(self) -> Notation:
        """The notation whose equations resemble code with this layout."""
        if self.biases == "theta":
            return ThetaNotation()
        return ColumnNotation() if self.is_output_major else Notation()

    def describe_parameters(self) -> str:
        input_size = "1 + inputs" if self.biases == "theta" else "inputs"
        shape = f"(outputs, {input_size})" if self.is_output_major else f"({input_size}, outputs)"
        description = f"{self.notation.weight_symbol} {shape}"
        description += {
            "theta": "",
            "none": " without biases",
            "vector": " and b (outputs,)",
            "row": " and b (1, outputs)",
            "column": " and b (outputs, 1)",
        }[self.biases]
        return f"{description}, {self.container.value}"

    def describe_targets(self) -> str:
        if self.has_ten_outputs:
            return f"{self.targets.value}; 10 classes only"
        return self.targets.value + ("; X includes its 1s" if self.has_ones_column else "")

    def split_thetas(
        self, thetas: Sequence[FloatArray]
    ) -> tuple[list[FloatArray], list[FloatArray]]:
        """Return new weight and bias arrays. The second list is empty without separate biases."""
        matrices = [theta if self.biases == "theta" else theta[:, 1:] for theta in thetas]
        weights = [(matrix if self.is_output_major else matrix.T).copy() for matrix in matrices]
        if not self.has_separate_biases:
            return weights, []
        shape = {"row": (1, -1), "column": (-1, 1)}.get(self.biases, (-1,))
        return weights, [theta[:, 0].reshape(shape).copy() for theta in thetas]

    def join_thetas(
        self, weights: Sequence[FloatArray], biases: Sequence[FloatArray]
    ) -> list[FloatArray]:
        """Invert `split_thetas`."""
        matrices = [matrix if self.is_output_major else matrix.T for matrix in weights]
        if self.biases == "theta":
            return matrices
        columns = biases or [np.zeros(len(matrix)) for matrix in matrices]
        pairs = zip(columns, matrices, strict=True)
        return [np.column_stack([column.ravel(), matrix]) for column, matrix in pairs]

    def pack_parameters(self, weights: list[FloatArray], biases: list[FloatArray]) -> object:
        """Return the container that holds all parameters."""
        match self.container:
            case Container.VECTOR:
                return np.concatenate([matrix.ravel(self.order) for matrix in weights])
            case Container.DICT:
                entries = ParameterDict()
                for layer, matrix in enumerate(weights, 1):
                    entries[f"W{layer}"] = matrix
                    if biases:
                        entries[f"b{layer}"] = biases[layer - 1]
                return entries
            case Container.PAIRS:
                return list(zip(weights, biases, strict=True))
            case Container.ALTERNATING:
                return list(chain.from_iterable(zip(weights, biases, strict=True)))
            case Container.TWO_LISTS:
                return list(weights), list(biases)
        return self.pack_layers(weights)

    def pack_layers(self, arrays: list[FloatArray]) -> object:
        """Return the container that holds all weights, or all biases."""
        if self.container is Container.DICT:
            return dict(enumerate(arrays, 1))
        return arrays[0] if self.container is Container.ONE_LAYER and arrays else list(arrays)

    def pack_examples(self, probe: Probe, rows: slice) -> tuple[FloatArray, FloatArray]:
        """Return new arrays X and Y for ``rows`` of a probe."""
        X = (probe.add_bias_unit(probe.X) if self.has_ones_column else probe.X)[rows]
        Y = probe.Y[rows]
        match self.targets:
            case Targets.BINARY_VECTOR:
                Y = Y[:, 0]
            case Targets.LABELS_FROM_0:
                Y = Y.argmax(axis=1)
            case Targets.LABELS_FROM_1:
                Y = Y.argmax(axis=1) + 1
            case Targets.LABEL_MATRIX_FROM_0:
                Y = Y.argmax(axis=1, keepdims=True)
            case Targets.LABEL_MATRIX_FROM_1:
                Y = Y.argmax(axis=1, keepdims=True) + 1
        if self.examples == "rows":
            return X.copy(), Y.copy()
        if self.examples == "one vector":
            return X[0].copy(), Y[0].copy()
        return X.T.copy(), Y.T.copy()
