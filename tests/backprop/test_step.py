"""Gradients of every kind of layer match finite differences."""

import numpy as np
import pytest
from factories import make_branched_architecture, make_branched_examples, make_random_model

from chainrule import Network, check_gradients
from chainrule.network.gradient_check import check_tensor


def test_output_activation_and_dropout(engine):
    network = Network(
        [4, 9, 5, 3],
        ["gelu", "relu"],
        "squared_error",
        output_activation="sigmoid",
        dropout=[0.3, 0.1],
        engine=engine,
    )
    rng = np.random.default_rng(0)
    assert check_gradients(network, rng.normal(size=(7, 4)), rng.random((7, 3))).ok


def test_parameter_gradients_of_a_branched_model(engine):
    model = make_random_model(make_branched_architecture(), np.float64, engine)
    examples = make_branched_examples(model.architecture, 9, np.float64)

    def backpropagate():
        return model.compute_gradient(examples, 1 / 9, l2=0.1, noise_key=5)

    _, gradients = backpropagate()
    specs = model.architecture.parameter_specs
    for spec, array, gradient in zip(specs, model.parameters, gradients, strict=True):
        indices = range(0, array.size, 2)
        check = check_tensor(spec.label, lambda: backpropagate()[0].total, array, gradient, indices)
        assert check.ok, spec.label
        assert not check.kinks


@pytest.mark.parametrize("branch_name", ["periodic", "numeric", "identity"])
def test_input_gradients_of_a_branched_model(engine, branch_name):
    model = make_random_model(make_branched_architecture(), np.float64, engine)
    examples = make_branched_examples(model.architecture, 5, np.float64)
    gradients = model.compute_input_gradients(examples.inputs, examples.targets)

    def sum_selected_logits():
        (logits,) = model.compute_activations(examples.inputs)
        return logits[range(5), examples.targets.astype(int)].sum()

    index = model.architecture.branch_names.index(branch_name)
    X = examples.inputs[index]
    assert check_tensor("X", sum_selected_logits, X, gradients[index], range(X.size)).ok
