"""MLP estimators on data from disk or a Dask cluster."""

import joblib
import numpy as np
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV

from chainrule import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.usefixtures("small_blocks")
CLASS_NAMES = np.array(["ant", "bee", "cat", "dog"])


def create_classifier(**options):
    return MLPClassifier((16,), **{"max_iter": 10, "random_state": 0} | options)


@pytest.fixture
def labeled_frame(sorted_frame, sorted_rows):
    return sorted_frame.with_columns(label=CLASS_NAMES[sorted_rows[1]])


def test_classes_are_found_and_held_out_rows_do_not_train(labeled_frame, tmp_path):
    path = tmp_path / "animals.parquet"
    labeled_frame.write_parquet(path)
    X = labeled_frame.drop("label")
    y = labeled_frame["label"]
    model = create_classifier(early_stopping=True, learning_rate_init=0.01).fit(path, "label")
    local = create_classifier(learning_rate_init=0.01).fit(X, y)
    assert list(model.classes_) == list(CLASS_NAMES)
    assert list(model.feature_names_in_) == list("abcdef")
    assert model.t_ == 10 * (len(y) - 601)
    assert np.array_equal(model.predict(path), model.predict(X))
    assert model.score(X, y) == pytest.approx(local.score(X, y), abs=0.01)


def test_classes_are_balanced_over_all_blocks(labeled_frame):
    imbalanced_frame = labeled_frame[1400:].with_columns(w=pl.row_index() % 3)
    models = [
        create_classifier(class_weight="balanced", solver="lbfgs", max_iter=3) for _ in range(2)
    ]
    models[0].fit(imbalanced_frame.lazy(), "label", "w")
    models[1].fit(
        imbalanced_frame.drop("label", "w"), imbalanced_frame["label"], imbalanced_frame["w"]
    )
    np.testing.assert_allclose(models[0].coefs_[0], models[1].coefs_[0], atol=1e-10)


def test_regressor_streams_a_memory_map_in_its_dtype(sorted_rows, tmp_path):
    X, y = sorted_rows[0].astype(np.float32), sorted_rows[0][:, :2]
    np.save(tmp_path / "X.npy", X)
    models = [
        MLPRegressor(max_iter=2, shuffle=False, random_state=0).fit(inputs, y)
        for inputs in (np.load(tmp_path / "X.npy", mmap_mode="r"), X)
    ]
    assert models[0].coefs_[0].dtype == np.float32
    assert np.array_equal(models[0].coefs_[0], models[1].coefs_[0])


def test_missing_label_error_names_its_row(labeled_frame):
    incomplete_frame = labeled_frame.with_columns(
        label=pl.when(pl.row_index() != 9).then("label")
    ).lazy()
    with pytest.raises(ValueError, match="row 9 is None"):
        create_classifier(early_stopping=True, validation_fraction=0.9).fit(
            incomplete_frame, "label"
        )
    with pytest.raises(ValueError, match="use MLPRegressor"):
        create_classifier().fit(labeled_frame.drop("label").lazy(), "a")


def test_dask_frame_trains_and_predicts_on_the_cluster(cluster, labeled_frame):
    table = pytest.importorskip("dask.dataframe").from_pandas(
        labeled_frame.to_pandas(), npartitions=5
    )
    X, y = table.drop(columns="label"), table["label"]
    model = create_classifier(early_stopping=True, learning_rate_init=0.01).fit(X, y)
    local = create_classifier(learning_rate_init=0.01).fit(
        labeled_frame.drop("label"), labeled_frame["label"]
    )
    accuracy = np.mean(model.predict(table).compute() == labeled_frame["label"].to_numpy())
    assert accuracy == pytest.approx(
        local.score(labeled_frame.drop("label"), labeled_frame["label"]), abs=0.01
    )
    assert model.predict_proba(X).compute().shape == (len(labeled_frame), 4)


def test_grid_search_runs_on_the_cluster(cluster, sorted_rows):
    search = GridSearchCV(create_classifier(max_iter=2), {"alpha": [0.1, 10]}, cv=2, refit=False)
    expected = search.fit(*sorted_rows).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask", client=cluster, n_jobs=-1):
        assert np.array_equal(search.fit(*sorted_rows).cv_results_["mean_test_score"], expected)
