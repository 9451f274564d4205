"""The architecture and the initialization of members."""

import numpy as np
import pandas as pd
from table_factories import make_regressor

from chainrule.engines.job import Examples
from chainrule.engines.model import Model
from chainrule.estimators.fitted_model import inspect_model
from chainrule.network.gradient_check import check_tensor


def test_member_gradients_match_finite_differences(mixed_table, regressor, engine):
    X, y = mixed_table
    rng = np.random.default_rng(0)
    member = regressor.members_[0]
    model = Model(member.architecture, [array.astype(float) for array in member.parameters], engine)
    inputs = inspect_model(regressor).encode_inputs(X[:12])
    examples = Examples([matrix.astype(float) for matrix in inputs], y[:12, None].copy())

    def compute_gradient():
        return model.compute_gradient(examples, 1 / 12, noise_key=5)

    def compute_cost():
        return compute_gradient()[0].total

    specs = member.architecture.parameter_specs
    for spec, array, gradient in zip(specs, model.parameters, compute_gradient()[1], strict=True):
        assert check_tensor(spec.label, compute_cost, array, gradient, rng.choice(array.size, 3)).ok


def test_screening_finds_relevant_columns_of_a_wide_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 600))
    model = make_regressor().fit(X, X[:, 7] + X[:, 99] ** 2)
    assert set(model.feature_importances_.argsort()[-2:]) == {7, 99}
    assert model.oof_score_ > 0.5


def test_screening_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    assert make_regressor().fit(rng.normal(size=(300, 600)), rng.normal(size=300)).oof_score_ < 0.03


def test_high_cardinality_column_stays_sparse():
    codes = np.arange(120_000) % 40_000
    X = pd.DataFrame({"shop": pd.Categorical(codes)})
    model = make_regressor(time_limit=1e-9).fit(X, codes % 2)
    assert model.columns_[0].detail == "40,000 values"
    assert inspect_model(model).encode_inputs(X)[0].nnz == len(X)
    assert sum(array.nbytes for array in model.members_[0].parameters) < 3e6
