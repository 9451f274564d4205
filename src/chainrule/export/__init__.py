"""Export of fitted models as ONNX graphs, which run without chainrule."""

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from chainrule.data.validation import is_sparse, validate_features
from chainrule.estimators.fitted_model import FittedModel, inspect_model
from chainrule.estimators.output_namespace import NumpyOutputNamespace
from chainrule.export.forward import record_forward_pass
from chainrule.export.graph import Graph, ValueSpec, to_onnx_compatible
from chainrule.export.table_encoding import make_table_inputs, record_table_encoding
from chainrule.utils.atomic_write import write_atomically
from chainrule.utils.validation import validate_float

if TYPE_CHECKING:
    from onnx import ModelProto

_OUTPUT_DESCRIPTIONS = {
    "prediction": "the predicted values",
    "label": "the predicted class",
    "probabilities": "the probability of each class, in the order of the metadata's classes",
    "interval": "lower and upper bound, for {percent:g}% of rows",
    "quantiles": "the quantiles at the levels {levels}",
}


class SignatureEntry(NamedTuple):
    """One input or output of an exported model, as text for display."""

    role: str
    name: str
    type: str
    shape: str
    meaning: str


def to_onnx(
    model: object,
    path: str | os.PathLike[str] | None = None,
    *,
    dtype: DTypeLike | None = None,
    coverage: float = 0.9,
    quantiles: Sequence[float] = (),
) -> ModelProto:
    """Convert a model to ONNX. Requires the package ``onnx``.

    Parameters
    ----------
    model : Network, or a fitted MLP or tabular estimator
    path : path, optional
        The file to write, atomically.
    dtype : {"float32", "float64"}, optional
        The type of the weights, the arithmetic and the input ``X``; by default, the model's.
        float32 gives a smaller file, which more runtimes accept.
    coverage : float, default=0.9
        The fraction of rows that the output ``interval`` of a `TabularRegressor` contains.
    quantiles : sequence of float, optional
        Levels between 0 and 1, for an output ``quantiles`` of a `TabularRegressor`.

    Returns
    -------
    onnx.ModelProto
    """
    from chainrule.export.builder import build_model  # imports onnx, which is optional

    fitted_model = inspect_model(model)
    graph = Graph(_resolve_dtype(fitted_model, dtype))
    coverage = validate_float("coverage", coverage, above=0, below=1)
    levels = [validate_float("quantiles", level, above=0, below=1) for level in quantiles]
    _record_model(graph, fitted_model, coverage, levels)
    onnx_model = build_model(graph, type(model).__name__, _collect_metadata(fitted_model, graph))
    if path is not None:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(onnx_model.SerializeToString())
    return onnx_model


def onnx_inputs(
    model: object, X: Any, *, dtype: DTypeLike | None = None
) -> dict[str, NDArray[Any]]:
    """Convert ``X`` to the inputs of ``to_onnx(model, dtype=dtype)``.

    Parameters
    ----------
    model : Network, or a fitted MLP or tabular estimator
    X : array, sparse matrix or table
        Rows as ``model.predict`` takes them. They are validated and parsed by the same rules.
    dtype : {"float32", "float64"}, optional
        The value that was passed to `to_onnx`.

    Returns
    -------
    dict of str to ndarray
        ``"X"`` of shape (rows, features); for a tabular estimator, each column, of shape (rows,).
    """
    fitted_model = inspect_model(model)
    dtype = _resolve_dtype(fitted_model, dtype)
    if fitted_model.encoder is not None:
        return make_table_inputs(fitted_model.encoder, X)
    (matrix,) = fitted_model.encode_inputs(X)
    matrix = validate_features(matrix, fitted_model.feature_count, dtype)
    return {"X": matrix.toarray() if is_sparse(matrix) else matrix}


def describe_signature(onnx_model: ModelProto) -> list[SignatureEntry]:
    """List the inputs and then the outputs of an exported model."""
    from onnx import helper

    entries = []
    for role, values in ("input", onnx_model.graph.input), ("output", onnx_model.graph.output):
        for value in values:
            tensor_type = value.type.tensor_type
            dtype = helper.tensor_dtype_to_np_dtype(tensor_type.elem_type)
            type_name = "string" if dtype.kind == "O" else dtype.name
            lengths = [axis.dim_param or str(axis.dim_value) for axis in tensor_type.shape.dim]
            shape = f"[{', '.join(lengths)}]"
            entries.append(SignatureEntry(role, value.name, type_name, shape, value.doc_string))
    return entries


def _resolve_dtype(fitted_model: FittedModel, dtype: DTypeLike | None) -> np.dtype[Any]:
    if dtype is None:
        return fitted_model.members[0].dtype
    if dtype not in ("float32", "float64", np.float32, np.float64, float):
        raise ValueError(f"dtype must be float32 or float64, not {dtype!r}.")
    return np.dtype(dtype)


def _record_model(
    graph: Graph, fitted_model: FittedModel, coverage: float, levels: list[float]
) -> None:
    """Record the inputs, the forward pass of each member, and the outputs."""
    if fitted_model.encoder is None:
        spec = ValueSpec("X", [fitted_model.feature_count], "the features")
        fields = {"X": graph.add_input(spec, graph.dtype)}
    else:
        fields = record_table_encoding(graph, fitted_model.encoder)

    member_outputs = []
    for index, member in enumerate([*fitted_model.members, *fitted_model.auxiliary_members]):
        inputs = [fields[name] for name in fitted_model.get_input_fields(index)]
        member_outputs.append(record_forward_pass(graph, member, inputs))

    if fitted_model.encoder is None:  # the loss may be the user's, and its rows are the outputs
        graph.row_width = fitted_model.members[0].architecture.output_count
    row_shapes = _infer_row_shapes(fitted_model, coverage, levels)
    if levels and "quantiles" not in row_shapes:
        raise ValueError("quantiles needs a TabularRegressor; other models predict none.")
    outputs = fitted_model.compute_named_outputs(graph, member_outputs, coverage, levels)
    for name, value in outputs.items():
        description = _OUTPUT_DESCRIPTIONS[name].format(percent=100 * coverage, levels=levels)
        if name == "label" and fitted_model.task == "multilabel":
            description = "0 or 1 for each label"
        graph.add_output(ValueSpec(name, row_shapes[name], description), value)


def _infer_row_shapes(
    fitted_model: FittedModel, coverage: float, levels: list[float]
) -> dict[str, tuple[int, ...]]:
    """Return the shape of one row of each output, by computing the outputs with NumPy."""
    xp = NumpyOutputNamespace(np.dtype(np.float64))
    members = [*fitted_model.members, *fitted_model.auxiliary_members]
    zeros = [np.zeros((1, member.architecture.output_count)) for member in members]
    with np.errstate(all="ignore"):
        outputs = fitted_model.compute_named_outputs(xp, zeros, coverage, levels)
    return {name: value.shape[1:] for name, value in outputs.items()}


def _collect_metadata(fitted_model: FittedModel, graph: Graph) -> dict[str, str]:
    """Return, as JSON, the classes of a classifier and the column names of the input ``X``."""
    lists = {}
    has_labels = any(spec.name == "label" for spec, _ in graph.outputs)
    if has_labels and fitted_model.classes is not None:
        lists["classes"] = to_onnx_compatible(fitted_model.classes).tolist()
    if fitted_model.encoder is None and fitted_model.feature_names is not None:
        lists["features"] = fitted_model.feature_names
    return {key: json.dumps(values, ensure_ascii=False) for key, values in lists.items()}
