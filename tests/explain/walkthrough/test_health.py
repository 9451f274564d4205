import numpy as np
import pytest

from chainrule import Network
from chainrule.explain.examples import EXAMPLES
from chainrule.explain.notation import NOTATIONS
from chainrule.explain.walkthrough.health import list_findings


def list_kinds(trace):
    return [finding.kind for finding in list_findings(trace, NOTATIONS["batch"])]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("xor", []),
        ("mazur", []),
        ("residual", []),
        ("vanishing", ["vanishing"]),
        ("exploding", ["exploding"]),
        ("dead", ["dead", "saturated"]),
    ],
)
def test_each_example_has_its_findings(name, expected):
    assert list_kinds(EXAMPLES[name]().trace) == expected


def test_one_row_shows_no_dead_or_saturated_unit():
    network = Network([3, 20, 20, 2], ["relu", "tanh"], engine="array")
    network.biases[1][0] = 9
    assert list_kinds(network.backprop([[1, 2, 3]], [0])) == ["off"]
    assert list_kinds(network.backprop([[1, 2, 3]] * 4, [0] * 4)) == ["dead", "saturated"]


def test_identical_units_are_found():
    network = Network.from_thetas([np.ones((3, 3)), np.ones((1, 4))], engine="array")
    assert list_kinds(network.backprop([[0, -1], [-1, 0]], [0, 0])) == ["identical"]
