"""Nothing is clipped or overflows, on a phone or on a laptop."""

import re

import numpy as np
import polars as pl
import pytest
from explain.walkthrough.page_reading import parse_number, visit_all_states
from explain.walkthrough.traces import make_trace

import chainrule
from chainrule.explain.models import explain_model

LONG_NAME = "marital_status=Never-married"


class Cube(chainrule.Activation):
    def value(self, xp, z):
        return z**3

    def slope(self, xp, z, a):
        return 3 * z * z


UNUSUAL_NETWORKS = {
    "no hidden layer": {"sizes": (1, 1), "row_count": 1, "loss": "huber"},
    "weighted": {"sample_weight": [0, 2, 1, 0.5, 3], "loss": "tweedie", "dtype": np.float32},
    "custom activation": {"activation": Cube(), "loss": "quantile", "output_activation": "tanh"},
    "two outputs for one target": {"sizes": (2, 3, 2), "loss": "gaussian"},
    "wide": {"sizes": (12, 12, 8, 9), "row_count": 20, "residual": True, "normalization": "layer"},
}


@pytest.fixture(scope="module")
def model_page():
    """The page of one row through a model with hidden layers of 16 and 8 units."""
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"median_income": rng.lognormal(10, 1, 200), "age": rng.normal(40, 9, 200)})
    X = X.with_columns(
        marital_status=np.tile(["Never-married", "Married-civ-spouse", "Widowed"], 67)[:200]
    )
    y = rng.normal(150_000 + X["median_income"].to_numpy(), 50_000)
    network = chainrule.PlainNetwork((16, 8), l2=1, epochs=2)
    model = chainrule.TabularRegressor(network=network, random_state=0).fit(X, y)
    return explain_model(model, X[:1], [152_500], ["median_house_value"]).render_page()


def assert_has_no_placeholder(text):
    assert not re.search(r"undefined|NaN|null|false|\\|\$|\{", text)


@pytest.mark.parametrize(("width", "height"), [(390, 664), (1280, 720)])
def test_model_page_fits(visit, model_page, width, height):
    text, layout_faults = visit_all_states(visit(model_page, width=width, height=height))
    assert layout_faults == []
    assert_has_no_placeholder(text)
    for expected in LONG_NAME, "152,500", "penalty of λ = 1":
        assert expected in text
    assert "…" not in text


@pytest.mark.parametrize("name", UNUSUAL_NETWORKS)
def test_unusual_network_fits_a_phone(visit, name):
    document = make_trace(**UNUSUAL_NETWORKS[name]).to_html()
    text, layout_faults = visit_all_states(visit(document, width=360, height=640))
    assert layout_faults == []
    assert_has_no_placeholder(text)
    differences = re.findall(r"They differ by (\S+?)\.(?!\d)", text)
    assert max(map(parse_number, differences), default=0) < 1e-6
