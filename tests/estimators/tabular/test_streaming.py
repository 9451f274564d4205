"""Tables on disk and on a cluster, and checkpoints."""

import joblib
import numpy as np
import polars as pl
import pytest
from table_factories import make_classifier, make_regressor

from chainrule.estimators.tabular import streaming
from chainrule.training import checkpoint


@pytest.fixture(autouse=True)
def _use_small_sample(monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE_CELLS", 0)
    monkeypatch.setattr(streaming, "MIN_SAMPLE_ROWS", 1500)


@pytest.fixture(scope="module")
def table(sorted_frame):
    """Return a frame sorted by label, with a category, missing values and a class of one row."""
    category = (pl.col("b") * 2).round().cast(pl.Int8).cast(pl.String) + " kind"
    label = pl.when(pl.row_index() == 17).then(9).otherwise("label").cast(pl.String)
    return sorted_frame.with_columns(a=pl.when(pl.col("c") < 1).then("a"), b=category, label=label)


@pytest.fixture(scope="module")
def in_memory_model(table):
    return make_classifier(n_threads=1).fit(table, "label")


def test_streamed_table_gives_an_equally_good_model(table, in_memory_model, tmp_path):
    path = tmp_path / "table.parquet"
    table.write_parquet(path)
    model = make_classifier(n_threads=1).fit(path, "label")
    assert list(model.classes_) == list("01239")
    is_correct = model.predict(path) == table["label"].to_numpy()
    expected_accuracy = in_memory_model.score(table, table["label"])
    assert is_correct.mean() == pytest.approx(expected_accuracy, abs=0.015)
    assert len(model.oof_prediction_) == len(model.oof_rows_) == 601
    assert model.oof_score_ == pytest.approx(is_correct[model.oof_rows_].mean(), abs=0.02)


def test_small_lazy_table_is_read_into_memory(table):
    small = table[::30]
    lazy_model = make_regressor(cv=2).fit(small.lazy(), "c")
    eager_model = make_regressor(cv=2).fit(small.drop("c"), small["c"])
    np.testing.assert_array_equal(
        lazy_model.predict_interval(small.lazy()), eager_model.predict_interval(small)
    )
    with pytest.raises(ValueError, match="cv and groups need the table in memory"):
        lazy_model.fit(table.lazy(), "c")


@pytest.mark.parametrize("row_index", range(4000, 4004))  # inside and outside the sample
def test_error_names_the_row_of_the_whole_table(table, row_index):
    invalid = table.with_columns(c=pl.when(pl.row_index() != row_index).then("c"))
    with pytest.raises(ValueError, match=f"NaN in row {row_index}"):
        make_regressor().fit(invalid.lazy(), "c")


def test_interrupted_fit_resumes_bit_identically(table, in_memory_model, tmp_path, monkeypatch):
    def interrupt(fraction):
        if fraction > 0.7:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "MIN_TRAINING_TO_WRITE_RATIO", -1)
    with pytest.raises(KeyboardInterrupt):
        make_classifier(n_threads=2).fit(table, "label", progress=interrupt, checkpoint=tmp_path)
    fractions = []
    model = make_classifier(n_threads=1)
    model.fit(table, "label", progress=fractions.append, checkpoint=tmp_path)
    assert len(fractions) < sum(len(history["train_loss"]) for history in model.history_) * 0.6
    np.testing.assert_array_equal(model.predict_proba(table), in_memory_model.predict_proba(table))
    assert model.oof_loss_ == in_memory_model.oof_loss_


def test_checkpoint_directory_of_an_earlier_version_is_refused_and_kept(table, tmp_path):
    path = tmp_path / "member-0.safetensors"
    path.write_bytes(b"content")
    with pytest.raises(ValueError, match=r"member-0\.safetensors from an earlier version"):
        make_classifier().fit(table, "label", checkpoint=tmp_path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == b"content"


def test_members_train_on_the_cluster_under_the_dask_backend(cluster, table, in_memory_model):
    with joblib.parallel_config(backend="dask", client=cluster):
        model = make_classifier(n_threads=1, verbose=True).fit(table, "label")
    np.testing.assert_array_equal(model.predict_proba(table), in_memory_model.predict_proba(table))


def test_dask_frame_trains_on_the_cluster(cluster, table, in_memory_model):
    dask_frame = pytest.importorskip("dask.dataframe").from_pandas(table.to_pandas(), npartitions=3)
    model = make_classifier(n_threads=1).fit(dask_frame, "label")
    y = table["label"].to_numpy()
    accuracy = np.mean(model.predict(dask_frame).compute() == y)
    assert accuracy == pytest.approx(in_memory_model.score(table, y), abs=0.015)
