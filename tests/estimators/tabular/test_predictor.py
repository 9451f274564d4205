"""The program that runs all members at once."""

import numpy as np
import pytest

from chainrule.engines.model import Model
from chainrule.estimators.tabular import ensemble
from chainrule.estimators.tabular.inputs import encode_table, select_branch_inputs
from chainrule.estimators.tabular.predictor import EnsemblePredictor


@pytest.mark.parametrize("row_count", [0, 1, 700])
def test_outputs_are_the_weighted_sum_of_the_members(mixed_table, classifier, engine, row_count):
    members = [
        Model(member.architecture, member.parameters, engine) for member in classifier.members_
    ]
    weights = np.arange(len(members)) / 10
    matrices = encode_table(classifier.encoder_, mixed_table[0][:row_count])
    expected = sum(
        weight * member.compute_activations(select_branch_inputs(matrices, member.architecture))[0]
        for member, weight in zip(members, weights, strict=True)
    )
    actual = EnsemblePredictor(members, weights).compute_outputs(matrices, None)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_error_in_a_later_block_names_the_row_of_the_table(mixed_table, regressor, monkeypatch):
    monkeypatch.setattr(ensemble, "MAX_BLOCK_OUTPUTS", 100)
    X, _ = mixed_table
    with pytest.raises(ValueError, match="infinity in row 567"):
        regressor.predict(X.assign(weak=X.weak.mask(X.index == 567, np.inf)))
