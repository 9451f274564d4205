from dataclasses import replace

import numpy as np
import pytest
from factories import make_branched_architecture, make_branched_examples, make_random_model

from chainrule.formulas.losses import SquaredError
from chainrule.layers.architecture import Architecture, Layer


def test_parameters_are_accessible_by_branch_and_name():
    model = make_random_model(make_branched_architecture(), np.float64, "array")
    sines, embedding = model.get_branch_parameters("periodic")
    assert list(sines) == ["W", "b"]
    assert list(embedding) == ["W", "b", "scale"]
    assert sines["W"] is model.parameters[0]
    assert model.trunk_parameters[-1]["b"] is model.parameters[-1]


def test_extracted_trunk_reproduces_the_predictions():
    model = make_random_model(make_branched_architecture(), np.float64, "array")
    inputs = make_branched_examples(model.architecture, 5, np.float64).inputs
    predictions = model.extract_trunk().predict([model.compute_trunk_inputs(inputs)])
    np.testing.assert_allclose(predictions, model.predict(inputs))


def test_mismatched_layer_widths_are_rejected():
    with pytest.raises(ValueError, match="input_count=4, but layer 0 has output_count=3"):
        Architecture((Layer(2, 3), Layer(4, 1)), SquaredError())


def test_duplicate_branch_names_are_rejected():
    with pytest.raises(ValueError, match="4 unique names"):
        replace(make_branched_architecture(), branch_names=("a", "b", "c", "a"))
