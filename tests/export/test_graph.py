"""Each function of the ONNX ``xp`` computes what the NumPy one does."""

import numpy as np
import pytest

from chainrule.estimators.output_namespace import NumpyOutputNamespace, OutputNamespace
from chainrule.export.graph import Graph, ValueSpec
from chainrule.formulas.tape import FUNCTIONS

SPECIAL_CALLS = {
    "where": lambda xp, z: xp.where(z > 1, z, -2),
    "maximum": lambda xp, z: xp.maximum(z, 1),
    "minimum": lambda xp, z: xp.minimum(1, z),
    "to_float": lambda xp, z: xp.to_float(z > 1),
    "column": lambda xp, z: xp.column(z, 2),
    "stack_columns": lambda xp, z: xp.stack_columns(0.5, xp.row_sum(z), xp.row_max(z) > 1),
    "astype": lambda xp, z: xp.astype(z, np.int64),
    "argmax": lambda xp, z: xp.argmax(xp.sin(1e3 * z), axis=1),
    "take": lambda xp, z: xp.take(z, np.array([3, 0, 3]), axis=1),
    "squeeze": lambda xp, z: xp.squeeze(xp.row_sum(z), axis=1),
    "expand_dims": lambda xp, z: xp.expand_dims(z, axis=-1),
    "concat": lambda xp, z: xp.concat([z, -z], axis=1),
    "stack": lambda xp, z: xp.stack([z, -z], axis=-1),
    "matmul": lambda xp, z: xp.matmul(z, np.arange(8, dtype=np.float32).reshape(4, 2)),
    "sort": lambda xp, z: xp.sort(-z, axis=-1),
}
OUTPUT_FUNCTIONS = {name for name in vars(OutputNamespace) if not name.startswith("_")}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", sorted(FUNCTIONS | OUTPUT_FUNCTIONS))
def test_function_matches_numpy(run_onnx, name, dtype):
    from chainrule.export.builder import build_model

    formula = SPECIAL_CALLS.get(name, lambda xp, z: getattr(xp, name)(z))
    z = np.geomspace(1e-12, 3, 40, dtype=dtype).reshape(10, 4)
    expected = formula(NumpyOutputNamespace(z.dtype), z)
    graph = Graph(dtype)
    result = formula(graph, graph.add_input(ValueSpec("z", [4], ""), dtype))
    graph.add_output(ValueSpec("y", expected.shape[1:], ""), result)
    onnx_model = build_model(graph, "", {})

    actual = run_onnx(onnx_model, {"z": z})["y"]
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(actual, expected, rtol=2e-6, atol=2e-7 if name == "erfc" else 0)
    assert run_onnx(onnx_model, {"z": z[:0]})["y"].shape == expected[:0].shape
