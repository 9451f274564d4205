"""Replay of a `Graph` into an ONNX model: types, names, constants and dead-node elimination."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import chainrule
from chainrule.export.graph import Graph, NodeSpec, ValueSpec
from chainrule.formulas.tape import replay

try:
    import onnx
    from onnx import helper, numpy_helper
except ModuleNotFoundError:
    raise ImportError("ONNX export needs the package onnx: pip install onnx") from None

OPSET_VERSIONS = {"": 17, "ai.onnx.ml": 2}
MAX_WEIGHT_BYTES = 2**31 - 2**24  # a protocol buffer is limited to 2 GiB

# A function of xp that is not listed here is the ONNX operator of the same name: exp is Exp.
_NUMERIC_OPERATORS = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    "**": "Pow",
    "negate": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "matmul": "MatMul",
}
_COMPARISON_OPERATORS = {
    "<": "Less",
    "<=": "LessOrEqual",
    ">": "Greater",
    ">=": "GreaterOrEqual",
    "==": "Equal",
}
_LOGICAL_OPERATORS = {"&": "And", "|": "Or", "^": "Xor", "invert": "Not"}


@dataclass(frozen=True)
class _Tensor:
    """A named value of the ONNX graph."""

    name: str
    dtype: np.dtype[Any]


class _ModelBuilder:
    """The backend of `replay` that appends ONNX nodes."""

    def __init__(self, float_dtype: np.dtype[Any]) -> None:
        self._float_dtype = float_dtype
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._scalars: dict[tuple[str, bytes], _Tensor] = {}
        self._used_names = {""}
        self._name_counter = itertools.count()

    def emit(self, operation: str, *operands: Any) -> _Tensor:
        """Translate one instruction."""
        match operation:
            case "input":
                return self._add_input(*operands)
            case "constant":
                return self._add_constant(*operands)
            case "node":
                return self._add_node(*operands)
            case "cast":
                return self._cast(*operands)
            case "promote":
                return self._promote(*operands)[0]
            case "where":
                branches = self._promote(*operands[1:])
                condition = self._cast(operands[0], bool)
                return self._apply("Where", condition, *branches, dtype=branches[0].dtype)
            case "cos":
                return self._emit_cos(*self._promote(*operands))
            case "erfc":
                return self._emit_erfc(*self._promote(*operands))
            case "!=":
                return self.emit("invert", self.emit("==", *operands))
            case _ if operation in _COMPARISON_OPERATORS:
                operator = _COMPARISON_OPERATORS[operation]
                return self._apply(operator, *self._promote(*operands), dtype=bool)
            case _ if operation in _LOGICAL_OPERATORS:
                conditions = [self._cast(operand, bool) for operand in operands]
                return self._apply(_LOGICAL_OPERATORS[operation], *conditions)
            case _:
                operator = _NUMERIC_OPERATORS.get(operation, operation.capitalize())
                return self._apply(operator, *self._promote(*operands))

    def _emit_cos(self, x: _Tensor) -> _Tensor:
        if x.dtype == np.float32:
            return self._apply("Cos", x)
        return self.emit("sin", self.emit("+", x, math.pi / 2))  # runtimes lack Cos in float64

    def _emit_erfc(self, x: _Tensor) -> _Tensor:
        erf = self._apply("Erf", self._cast(x, np.float32))  # runtimes lack Erf in float64
        return self.emit("-", 1, self._cast(erf, x.dtype))

    def _promote(self, *operands: object) -> list[_Tensor]:
        """Cast operands to the type of the first numeric tensor. A condition becomes 0 or 1."""
        dtypes = [x.dtype for x in operands if isinstance(x, _Tensor) and x.dtype != bool]
        dtype = dtypes[0] if dtypes else self._float_dtype
        return [self._cast(operand, dtype) for operand in operands]

    def _cast(self, value: object, dtype: DTypeLike) -> _Tensor:
        if not isinstance(value, _Tensor):
            return self._add_constant(np.asarray(value, dtype))
        if value.dtype == dtype:
            return value
        return self._add_node(NodeSpec("Cast", {"to": _get_element_type(dtype)}, dtype), value)

    def _apply(self, operator: str, *inputs: _Tensor, dtype: DTypeLike | None = None) -> _Tensor:
        return self._add_node(NodeSpec(operator, {}, dtype), *inputs)

    def _reserve_name(self, name: str) -> str:
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name

    def _generate_name(self, prefix: str) -> str:
        return self._reserve_name(f"{prefix}_{next(self._name_counter)}")

    def _add_input(self, spec: ValueSpec, dtype: DTypeLike) -> _Tensor:
        tensor = _Tensor(self._reserve_name(spec.name), np.dtype(dtype))
        self._inputs.append(_make_value_info(tensor, spec))
        return tensor

    def add_output(self, spec: ValueSpec, value: _Tensor) -> None:
        """Expose ``value`` as an output of the model."""
        tensor = _Tensor(self._reserve_name(spec.name), value.dtype)
        self._nodes.append(helper.make_node("Identity", [value.name], [tensor.name]))
        self._outputs.append(_make_value_info(tensor, spec))

    def _add_constant(self, array: np.ndarray) -> _Tensor:
        tensor = _Tensor(self._generate_name("constant"), array.dtype)
        if array.ndim == 0:
            tensor = self._scalars.setdefault((array.dtype.str, array.tobytes()), tensor)
        self._constants[tensor.name] = array
        return tensor

    def _add_node(self, spec: NodeSpec, *inputs: object) -> _Tensor:
        """Append a node, and return its first output."""
        tensors = [
            value if isinstance(value, _Tensor) else self._add_constant(np.asarray(value))
            for value in inputs
        ]
        input_names = [tensor.name for tensor in tensors]
        output_names = [self._generate_name(spec.operator) for _ in range(spec.output_count)]
        node = helper.make_node(spec.operator, input_names, output_names, **spec.attributes)
        self._nodes.append(node)
        dtype = tensors[0].dtype if spec.dtype is None else np.dtype(spec.dtype)
        return _Tensor(output_names[0], dtype)

    def build_graph(self) -> onnx.GraphProto:
        """Return the graph, without the nodes and constants that no output depends on."""
        live_names = {output.name for output in self._outputs}
        live_nodes = []
        for node in reversed(self._nodes):
            if node.output[0] in live_names:
                live_names.update(node.input)
                live_nodes.append(node)
        constants = {name: array for name, array in self._constants.items() if name in live_names}
        byte_count = sum(array.nbytes for array in constants.values())
        if byte_count > MAX_WEIGHT_BYTES:
            raise ValueError(
                f"The weights take {byte_count / 2**30:.1f} GiB, but an ONNX file holds 2 GiB."
            )
        initializers = [numpy_helper.from_array(array, name) for name, array in constants.items()]
        return helper.make_graph(
            live_nodes[::-1], "chainrule", self._inputs, self._outputs, initializers
        )


def build_model(graph: Graph, description: str, metadata: Mapping[str, str]) -> onnx.ModelProto:
    """Replay ``graph`` into an ONNX model with the given doc string and metadata properties."""
    builder = _ModelBuilder(graph.dtype)
    tensors = replay(graph.instructions, builder.emit)
    for spec, symbol in graph.outputs:
        builder.add_output(spec, tensors[symbol.index])
    graph_proto = builder.build_graph()
    domains = sorted({node.domain for node in graph_proto.node})
    model = helper.make_model_gen_version(
        graph_proto,
        opset_imports=[helper.make_opsetid(domain, OPSET_VERSIONS[domain]) for domain in domains],
        producer_name="chainrule",
        producer_version=chainrule.__version__,
        doc_string=description,
    )
    helper.set_model_props(model, dict(metadata))
    return model


def _get_element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _make_value_info(tensor: _Tensor, spec: ValueSpec) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["rows", *spec.row_shape]
    element_type = _get_element_type(tensor.dtype)
    return helper.make_tensor_value_info(tensor.name, element_type, shape, spec.description)
