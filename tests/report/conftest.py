import xml.etree.ElementTree as ET
from types import SimpleNamespace

import numpy as np
import pytest

from chainrule import TabularClassifier, TabularRegressor, TrainingRecorder


@pytest.fixture(scope="session")
def data():
    """240 rows whose targets all depend on the column with index 2."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(240, 4))
    values = 100 * X[:, 2] + 30 * rng.normal(size=240)
    labels = np.where(values > 60, "high", "low")
    return SimpleNamespace(
        X=X, values=values, labels=labels, classes=np.digitize(values, [-40, 40])
    )


@pytest.fixture(scope="session")
def fit_with_recorder():
    def fit(model, X, y, **options):
        recorder = TrainingRecorder()
        model.fit(X, y, callbacks=[recorder], **options)
        return model, recorder

    return fit


@pytest.fixture(scope="session")
def classifier(data, fit_with_recorder):
    return fit_with_recorder(TabularClassifier(effort="fast"), data.X, data.labels)


@pytest.fixture(scope="session")
def regressor(data, fit_with_recorder):
    return fit_with_recorder(TabularRegressor(effort="fast"), data.X, data.values)


@pytest.fixture(scope="session")
def get_series():
    return lambda plot, label: next(series for series in plot.series if series.label == label)


@pytest.fixture(scope="session")
def assert_renders():
    """Assert that each plot is valid SVG, in which no coordinate or label is NaN or infinite."""

    def check(plots):
        for plot in plots.values():
            for element in ET.fromstring(plot.to_svg()).iter():
                words = f"{element.text} {element.get('d')} {plot.caption}".split()
                assert not {"nan", "inf", "-inf"} & set(words)

    return check
