"""Export of the tabular estimators, whose files contain the encoding of the columns."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import chainrule
from chainrule import TabularClassifier, TabularRegressor, onnx_inputs, to_onnx
from chainrule.export import describe_signature
from chainrule.export.graph import Graph, ValueSpec
from chainrule.export.table_encoding import make_table_inputs, record_table_encoding
from chainrule.tables.encoder import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore:Left out", "ignore:.*training did not see")


def make_mixed_table(row_count, seed):
    """Return every kind of column, and a target. A higher seed has new labels and wider ranges."""
    rng = np.random.default_rng(seed)

    def insert_nulls(values):
        return pl.Series(values).scatter(rng.choice(row_count, row_count // 10), None)

    codes = rng.integers(50 + 5 * seed, size=row_count)
    seconds = rng.integers(-(10**8) * (1 + seed), 10**8, row_count).astype("m8[s]")
    labels = ["a", "é", " padded ", "7", f"new {seed}"]
    frame = pl.DataFrame(
        {
            "id": [f"row{index}" for index in range(row_count)],
            "size": insert_nulls(rng.lognormal(0, 2 + 3 * seed, row_count)),
            "stamp": 1.7e12 + rng.random(row_count),  # all equal in float32
            "code": insert_nulls(codes),
            "label": insert_nulls(rng.choice(labels, row_count)),
            "prediction": insert_nulls(rng.random(row_count) < 0.3),
            "": rng.choice(["x", "y", "z"], row_count),
            "when": insert_nulls((np.datetime64("1970-01-01") + seconds).astype("M8[ms]")),
        }
    )
    target = codes % 2 * 3 + rng.normal(0, 0.1, row_count) + (frame[""] == "x").to_numpy()
    return frame, target


TRAIN_FRAME, TRAIN_TARGET = make_mixed_table(600, seed=0)
TEST_FRAME, _ = make_mixed_table(400, seed=1)


@pytest.fixture(scope="module")
def regressor():
    return TabularRegressor(effort="fast").fit(TRAIN_FRAME, 1e9 + TRAIN_TARGET)


@pytest.fixture(scope="module", params=["default", "plain"])
def classifier(request):
    network = chainrule.PlainNetwork((8,), "tanh", epochs=3) if request.param == "plain" else None
    labels = np.array(["low", "middle", "<high>"])[np.digitize(TRAIN_TARGET, [0.5, 3.5])]
    return TabularClassifier(effort="fast", network=network).fit(TRAIN_FRAME, labels)


def test_encoding_matches_the_encoder(run_onnx):
    from chainrule.export.builder import build_model

    encoder = TableEncoder.fit(TRAIN_FRAME, TRAIN_TARGET[:, None])
    assert "codes" in encoder.columns[3].detail
    assert "weekday" in encoder.columns[-1].detail
    graph = Graph(np.float32)
    fields = record_table_encoding(graph, encoder)
    graph.add_output(ValueSpec("numbers", [len(encoder.numeric_features)], ""), fields["numbers"])
    graph.add_output(ValueSpec("flags", [len(encoder.binary_features)], ""), fields["flags"])
    graph.add_output(ValueSpec("slots", [len(encoder.lookups)], ""), fields["slots"].indices)
    onnx_model = build_model(graph, "", {})
    for frame in TRAIN_FRAME, TEST_FRAME:
        actual = run_onnx(onnx_model, make_table_inputs(encoder, frame))
        expected = encoder.transform(frame)
        np.testing.assert_allclose(actual["numbers"], expected.numbers, atol=1e-7)
        np.testing.assert_allclose(actual["flags"], expected.flags, atol=1e-7)
        assert actual["slots"][actual["slots"] >= 0].tolist() == expected.slots.indices.tolist()


def test_regressor_outputs_match(export_and_run, assert_close, regressor):
    outputs = export_and_run(regressor, TEST_FRAME, coverage=0.8)
    assert list(outputs) == ["prediction_", "interval"]  # a column is named "prediction"
    assert_close(outputs["prediction_"] - 1e9, regressor.predict(TEST_FRAME) - 1e9)
    assert_close(outputs["interval"] - 1e9, regressor.predict_interval(TEST_FRAME, 0.8) - 1e9)


def test_classifier_outputs_match_after_saving(run_onnx, assert_close, classifier, tmp_path):
    import onnx

    chainrule.save(classifier, tmp_path / "model.safetensors")
    to_onnx(chainrule.load(tmp_path / "model.safetensors"), tmp_path / "model.onnx")
    outputs = run_onnx(onnx.load(tmp_path / "model.onnx"), onnx_inputs(classifier, TEST_FRAME))
    assert outputs["label_"].tolist() == classifier.predict(TEST_FRAME).tolist()
    assert_close(outputs["probabilities"], classifier.predict_proba(TEST_FRAME))


@pytest.mark.parametrize("row_count", [0, 1])
def test_zero_rows_and_one_row_give_that_many(export_and_run, regressor, classifier, row_count):
    frame = TEST_FRAME[:row_count]
    shapes = [value.shape for value in export_and_run(regressor, frame).values()]
    assert shapes == [(row_count,), (row_count, 2)]
    shapes = [value.shape for value in export_and_run(classifier, frame).values()]
    assert shapes == [(row_count,), (row_count, 3)]


def test_several_outputs_from_an_array_match(export_and_run, assert_close, X):
    model = TabularRegressor(effort="fast").fit(X, X[:, :2] ** 2)
    outputs = export_and_run(model, X)
    assert_close(outputs["prediction"], model.predict(X))
    assert_close(outputs["interval"], model.predict_interval(X))


def test_pandas_columns_are_accepted_unconverted(run_onnx, assert_close, X):
    class_indices = np.digitize(X[:, 0], [-0.5, 0.5])
    frame = pd.DataFrame(
        {
            "town": pd.Series(["York", "Bath", None])[class_indices].to_numpy(),
            "floor": np.where(X[:, 1] > 1, np.nan, class_indices[::-1]),
        }
    )
    model = TabularClassifier(effort="fast", categorical=["floor"]).fit(frame, class_indices)
    outputs = run_onnx(to_onnx(model), {name: frame[name].to_numpy(object) for name in frame})
    assert_close(outputs["probabilities"], model.predict_proba(frame))


def test_onnx_inputs_parses_text_like_predict(export_and_run, assert_close):
    rng = np.random.default_rng(0)
    answers = rng.choice(["yes", "no", "maybe"], 200)
    prices = rng.uniform(1000, 9000, 200).round()
    frame = pl.DataFrame({"answer": answers, "price": [f"${price:,.0f}" for price in prices]})
    model = TabularRegressor(effort="fast").fit(frame, (answers == "yes") + prices / 4000)
    clean = pl.DataFrame({"answer": ["yes", "no"], "price": [1234.0, 8000.0]})
    raw = pl.DataFrame({"answer": ["Yes ", " NO"], "price": ["$1,234", "$8,000"]})
    assert_close(export_and_run(model, raw)["prediction"], model.predict(clean))


def test_free_text_is_refused_by_column_name(X):
    rng = np.random.default_rng(0)
    words = [f"word{index}" for index in range(40)]
    reviews = [" ".join(rng.choice(words, 12)) for _ in X]
    frame = pl.DataFrame({"size": X[:, 0], "review": reviews})
    model = TabularClassifier(effort="fast").fit(frame, ["word1 " in text for text in reviews])
    with pytest.raises(ValueError, match="free text in 'review'"):
        to_onnx(model)


def test_signature_describes_inputs_and_outputs(regressor):
    entries = {entry.name: entry for entry in describe_signature(to_onnx(regressor))}
    assert "id" not in entries
    assert entries["label"][:4] == ("input", "label", "string", "[rows]")
    assert entries["interval"][:4] == ("output", "interval", "float64", "[rows, 2]")
    assert "seconds since 1970" in entries["when"].meaning
    second_day = TEST_FRAME[:1].with_columns(when=datetime.date(1970, 1, 2))
    assert onnx_inputs(regressor, second_day)["when"].tolist() == [86400]


def test_unfitted_estimator_is_refused():
    with pytest.raises(NotFittedError):
        to_onnx(TabularClassifier())


def test_missing_column_is_named(regressor):
    with pytest.raises(ValueError, match="'size'"):
        onnx_inputs(regressor, TEST_FRAME.drop("size"))
