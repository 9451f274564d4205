import numpy as np
import pytest

from chainrule.engines.job import Examples
from chainrule.estimators.tabular.rounds import RoundSource


@pytest.mark.parametrize("round_row_count", [3, 25])
def test_rounds_visit_every_row_equally_often(round_row_count):
    examples = Examples([np.zeros((20, 1), np.float32)])
    source = RoundSource(examples, np.arange(10), round_row_count, seed=0)
    orders = [order for index in range(10) for _, order in source.iterate_blocks(index)]
    passes = np.concatenate(orders).reshape(round_row_count, 10)
    assert (np.sort(passes) == np.arange(10)).all()
