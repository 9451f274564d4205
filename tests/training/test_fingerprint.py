"""Descriptions of settings, and their comparison across versions."""

import json
from dataclasses import field, make_dataclass

import numpy as np
import pytest

from chainrule.optimizers import Adam, AdamW
from chainrule.training.fingerprint import describe_value, matches_description


def describe_through_json(value):
    return json.loads(json.dumps(describe_value(value)))


class PlainSettings:
    def __init__(self, factor):
        self.factor = factor
        self.itself = self


@pytest.mark.parametrize(
    ("value", "other_value"),
    [
        (Adam(0.1), Adam(0.2)),
        (Adam(weight_decay=0.01), AdamW()),
        ({"b": 0}, {}),
        ((1, np.float32(2)), (1, 2, 3)),
        (np.arange(3), np.arange(1, 4)),
        (float("inf"), None),
        (PlainSettings(1), PlainSettings(2)),
        (describe_through_json, json.loads),
    ],
)
def test_description_matches_only_its_value(value, other_value):
    description = describe_through_json(value)
    assert matches_description(value, description)
    assert not matches_description(other_value, description)


def test_new_field_matches_only_at_its_default():
    old_class = make_dataclass("Settings", ["width"])
    new_fields = ["width", ("depth", int, 1), ("names", list, field(default_factory=list))]
    new_class = make_dataclass("Settings", new_fields)
    description = describe_through_json(old_class(3))
    assert matches_description(new_class(3), description)
    assert not matches_description(new_class(3, depth=2), description)
    assert not matches_description(new_class(3, names=["a"]), description)
    assert not matches_description(old_class(3), describe_through_json(new_class(3, depth=2)))
