"""The lookahead of the step settings."""

from dataclasses import replace

import numpy as np

from chainrule.optimizers import Adam, AdamW
from chainrule.training.batch_settings import StepSettings
from chainrule.training.config import TrainingConfig
from chainrule.training.state import TrainingState


def test_rows_do_not_depend_on_earlier_calls():
    rng = np.random.default_rng(0)
    reused = StepSettings(has_dropout=True)
    config = TrainingConfig()
    state = TrainingState((), np.zeros((0, 0)))
    for _ in range(500):
        match rng.integers(40):
            case 0:
                config = replace(config, optimizer=rng.choice([Adam(), Adam(0.1), AdamW()]))
            case 1:
                config = replace(config, seed=config.seed + 1)
            case 2:
                state.learning_rate_factor /= 2
            case 3:
                state.step = 0
        step_count = int(rng.choice([1, 7, 300]))
        rows = reused.get_rows(config, state, range(1), step_count)
        expected = StepSettings(has_dropout=True).get_rows(config, state, range(1), step_count)
        np.testing.assert_array_equal(rows, expected)
        state.step += step_count
