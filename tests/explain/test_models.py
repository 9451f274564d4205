"""Rows through fitted models, from Python and through `chainrule explain`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from explain.walkthrough.page_reading import parse_page_data

import chainrule
from chainrule.cli.app import main
from chainrule.estimators.fitted_model import inspect_model
from chainrule.explain.examples import EXAMPLES
from chainrule.explain.models import explain_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    size = rng.normal(size=80)
    color = rng.choice(["red", "green", "blue"], 80)
    frame = pl.DataFrame({"size": size, "age": rng.normal(size=80), "color": color})
    price = (150_000 + 5000 * (size + rng.normal(size=80))).round()
    frame = frame.with_columns(price=price, kind=np.where(price > 150_000, "big", "small"))
    frame.write_csv("table.csv")
    return frame


def read_page_data(path):
    return parse_page_data(Path(path).read_text("utf-8"))


def test_example_writes_a_page_and_help_lists_all(capsys):
    assert main(["explain", "xor"]) == 0
    assert read_page_data("xor-explained.html")["rows"]["size"] == 4
    assert main(["explain", "--help"]) == 0
    help_text = capsys.readouterr().out
    assert all(name in help_text for name in EXAMPLES)


def test_text_ends_in_the_update_and_writes_no_file(capsys):
    assert main(["explain", "mazur", "--text"]) == 0
    assert "[[ 0.3589  0.5113]" in capsys.readouterr().out  # the published new w5 and w7
    assert main(["explain", "mazur", "--text", "--notation", "theta", "--learning-rate", "1"]) == 0
    assert " 0.3178 " in capsys.readouterr().out.split("Θ(2) -= η·D(2)")[1]
    assert not list(Path().glob("*.html"))


def test_row_through_a_saved_mlp(table):
    X = table["size", "age"]
    model = chainrule.MLPClassifier((3,), max_iter=5, random_state=0).fit(X, table["color"])
    chainrule.save(model, "m.safetensors")
    assert main(["explain", "m.safetensors", "table.csv", "--row", "7", "--target", "color"]) == 0
    data = read_page_data("m-explained.html")
    first, _, last = data["layers"]
    assert (first["names"], last["names"]) == (["size", "age"], ["blue", "green", "red"])
    assert last["A"][0] == pytest.approx(model.predict_proba(X)[6], abs=1e-6)
    assert last["names"][np.argmax(data["Y"])] == table[6, "color"]
    assert f"λ = {model.alpha:g}" in data["omittedPenalty"]


def test_network_with_two_outputs_and_a_given_truth(table):
    network = chainrule.Network([2, 3, 2], "tanh", "squared_error", engine="array")
    chainrule.save(network, "n.safetensors")
    table["size", "age"].write_csv("x.csv")
    assert main(["explain", "n.safetensors", "x.csv", "--truth", "0.5,2", "-o", "n.html"]) == 0
    expected = network.cost([table.row(0)[:2]], [[0.5, 2]])
    assert read_page_data("n.html")["cost"] == pytest.approx(expected)


def test_plain_network_shows_raw_and_scaled_values(table, capsys):
    assert main(["train", "table.csv", "--target", "price", "--drop", "kind", "--layers", "4"]) == 0
    assert (
        main(["explain", "table.safetensors", "table.csv", "--row", "80", "--text", "-o", "t.html"])
        == 0
    )
    data = read_page_data("t.html")
    first, _, last = data["layers"]
    assert first["A"][0][first["names"].index(f"color={table[79, 'color']}")] == 1
    assert first["rawValues"][0][first["names"].index("age")] == f"{table[79, 'age']:.6g}"
    assert last["rawTargets"] == [[f"{table[79, 'price']:,.0f}"]]
    assert abs(data["Y"][0][0]) < 5
    prediction = chainrule.load("table.safetensors").predict(table)[79]
    assert float(last["rawValues"][0][0].replace(",", "")) == pytest.approx(prediction, abs=1)
    assert f"target: {table[79, 'price']:,.0f} → {data['Y'][0][0]:.4f}" in capsys.readouterr().out


def test_ensemble_member_keeps_its_outputs_and_passes_finite_differences(table):
    X = table["size", "age", "color"]
    model = chainrule.TabularRegressor(effort="fast", random_state=0).fit(X, table["price"])
    walkthrough = explain_model(model, X[:1], table["price"][:1])
    fitted = inspect_model(model)
    member_outputs = [
        member.predict(fitted.encode_inputs(X[:1], index)).item()
        for index, member in enumerate(fitted.members)
    ]
    assert abs(np.array(member_outputs) - walkthrough.trace.layers[-1].A.item()).min() < 1e-5
    data = parse_page_data(walkthrough.render_page())
    assert "saturated" not in str(data["findings"])
    assert "learned embeddings" in " ".join(data["notes"])
    assert data["costChange"] < 0
    for layer in data["layers"][1:]:
        np.testing.assert_allclose(layer["numeric"], layer["analytic"], rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("xro", "none of the examples xor"),
        ("xor --row 2", "--row"),
        ("xor -o table.csv", ".html"),
        ("xor --learning-rate 0", "learning_rate"),
        ("n.safetensors", "Give a table"),
        ("n.safetensors x.csv", "--truth"),
        ("n.safetensors x.csv --target sise", "size"),
        ("n.safetensors x.csv --truth 7", "none of the classes 0, 1"),
        ("n.safetensors x.csv --truth 1 --row 81", "it has 80 rows"),
    ],
)
def test_invalid_arguments_are_named(arguments, message, table, capsys):
    chainrule.save(chainrule.Network([2, 2], engine="array"), "n.safetensors")
    table["size", "age"].write_csv("x.csv")
    assert main(["explain", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
