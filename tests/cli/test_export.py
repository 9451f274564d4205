"""`chainrule export` and `chainrule info`."""

import pytest


def test_info_does_not_interpret_names_as_markup(run, classifier):
    assert "[b]<i>area" in run("info", classifier[0]).stdout


def test_exported_graph_has_input_for_each_column(run, regressor, houses):
    runtime = pytest.importorskip("onnxruntime")
    ports = run("export", regressor[0], "m.onnx", "--json").json["ports"]
    session = runtime.InferenceSession("m.onnx")
    assert [p["name"] for p in ports if p["role"] == "input"] == houses.columns[:-1]
    assert [node.name for node in session.get_inputs()] == houses.columns[:-1]
    assert "Cannot write" in run("export", regressor[0], regressor[0]).error
