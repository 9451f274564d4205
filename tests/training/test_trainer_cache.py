"""Reuse of trainers and of their programs."""

from dataclasses import replace

import numpy as np
import pytest

from chainrule import Network
from chainrule.engines.model import Model
from chainrule.optimizers import Adam
from chainrule.training.config import TrainingConfig
from chainrule.training.trainer_cache import TrainerCache

CONFIG = TrainingConfig(Adam(weight_decay=0.01), l2=0.1)


@pytest.mark.parametrize(
    ("changes", "is_reused"),
    [
        ({"optimizer": Adam(0.5, weight_decay=0.1)}, True),
        ({"l2": 1.0, "seed": 3, "batch_size": 7}, True),
        ({"optimizer": Adam(weight_decay=0.01, beta_1=0.5)}, False),
        ({"optimizer": Adam()}, False),
        ({"l2": 0.0}, False),
        ({"clip_norm": 1.0}, False),
        ({"ema_decay": 0.9}, False),
    ],
    ids=str,
)
def test_trainer_is_reused_only_if_its_programs_are_valid(changes, is_reused):
    model = Network([2, 3]).model
    cache = TrainerCache()
    changed_config = replace(CONFIG, **changes)
    trainer = cache.get_trainer(model, CONFIG, None)
    assert (cache.get_trainer(model, changed_config, trainer.state) is trainer) == is_reused
    with cache.borrow_trainer(model, CONFIG) as first_trainer:
        first_trainer.state.step = 5
    with cache.borrow_trainer(model, changed_config) as second_trainer:
        assert (second_trainer is first_trainer) == is_reused
        assert second_trainer.config == changed_config
        assert second_trainer.state.step == 0


def test_other_parameter_arrays_need_another_trainer():
    model = Network([2, 3]).model
    cache = TrainerCache()
    trainer = cache.get_trainer(model, CONFIG, None)
    assert cache.get_trainer(model.copy(), CONFIG, trainer.state) is not trainer


def test_borrowed_trainer_is_exclusive():
    model = Network([2, 3]).model
    cache = TrainerCache()
    with (
        cache.borrow_trainer(model, CONFIG) as first,
        cache.borrow_trainer(model, CONFIG) as second,
    ):
        assert not np.shares_memory(first.model.parameters[0], second.model.parameters[0])
        assert not np.shares_memory(first.model.parameters[0], model.parameters[0])


def test_fits_with_similar_row_counts_share_one_program(monkeypatch):
    plans = []
    compile_plan = Model.compile_plan

    def record_plan(model, plan, layout):
        plans.append(plan)
        return compile_plan(model, plan, layout)

    X = np.random.default_rng(0).normal(size=(64, 2))
    network = Network([2, 3])
    network.fit(X, X[:, 0] > 0, epochs=1)
    monkeypatch.setattr(Model, "compile_plan", record_plan)
    for row_count in 33, 50, 63:
        network.fit(X[:row_count], X[:row_count, 0] > 0, epochs=1)
    assert plans == []
