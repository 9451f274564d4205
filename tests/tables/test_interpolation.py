"""The fast interpolations give the results of `np.interp`."""

import numpy as np
import pytest

from chainrule.tables.features import PiecewiseLinearFeature
from chainrule.tables.interpolation import StackedInterpolator, interpolate


@pytest.mark.parametrize(
    "transform",
    [
        lambda z: z,
        lambda z: np.exp(5 * z),
        lambda z: np.round(10 * z),
        lambda z: 1e9 + 1e-3 * z,
        lambda z: 1e-200 * z,
        lambda z: 1e200 * z,
    ],
)
def test_results_are_those_of_numpy(rng, transform):
    x = transform(rng.normal(size=5000))
    feature = PiecewiseLinearFeature.fit(0, "value", x[:2000])
    x = np.r_[x, feature.knots, -1e300, 1e300]
    expected = np.interp(x, feature.knots, feature.values)
    stacked = StackedInterpolator([feature.knots] * 2, [feature.values] * 2)
    for outputs in interpolate(x, feature.knots, feature.values), *stacked.evaluate(np.c_[x, x]).T:
        np.testing.assert_allclose(outputs, expected, rtol=0, atol=1e-14)
    assert np.isnan(interpolate(np.full(5000, np.nan), feature.knots, feature.values)).all()
