"""Properties of the piecewise-linear scaling."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from chainrule.tables.features import PiecewiseLinearFeature


@given(st.lists(st.floats(-1e30, 1e30, width=64), min_size=2, max_size=600).filter(np.ptp))
def test_scaling_is_finite_and_monotonic(values):
    x = np.sort(values)
    feature = PiecewiseLinearFeature.fit(0, "value", x)
    outputs = feature.transform(np.r_[-1e300, x, 1e300])
    assert np.isfinite([*outputs, feature.missing_value]).all()
    assert (np.diff(outputs) >= -1e-9).all()
    assert outputs[-1] - outputs[0] > 1
