"""The three criteria of early stopping."""

import pytest

from chainrule import Epoch, History, Network
from chainrule.engines.results import Cost
from chainrule.training import early_stopping
from chainrule.training.early_stopping import EarlyStopping

LOSSES = [4.0, 3.0, 2.75, 3.0, 2.875, 9.0, 9.0, 9.0]


@pytest.mark.parametrize(
    ("criterion", "tolerance", "best_epoch", "last_epoch"),
    [
        (early_stopping.improves_by_more_than_tolerance, 0.25, 3, 4),
        (early_stopping.improves_by_at_least_tolerance, 0.25, 3, 5),
        (early_stopping.is_within_relative_tolerance, 0.05, 5, 7),
    ],
)
def test_criterion_selects_the_snapshot_and_the_stop(criterion, tolerance, best_epoch, last_epoch):
    model = Network([1, 2], engine="array").model
    history = History()
    callback = EarlyStopping(2, tolerance, criterion)
    for number, loss in enumerate(LOSSES, 1):
        model.parameters[0][...] = number
        if callback(Epoch(number, len(LOSSES), Cost(loss, 0), model, history)):
            break
    callback.restore(model)
    assert number == last_epoch
    assert history.best_epoch == model.parameters[0][0, 0] == best_epoch
    assert history.stop_reason == "early_stopping"
