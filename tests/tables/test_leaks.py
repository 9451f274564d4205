import numpy as np
import polars as pl

from chainrule.tables.encoder import TableEncoder
from chainrule.tables.leaks import find_leaks


def find_leak_names(X, y, is_classification):
    encoder = TableEncoder.fit(X, y.reshape(len(y), -1).astype(np.float32), None)
    return list(find_leaks(encoder, X, y, is_classification=is_classification))


def test_leaks_of_every_type_are_found_in_sorted_table():
    rng = np.random.default_rng(0)
    y = pl.Series(rng.random(2000) < 0.05).sort()
    X = pl.DataFrame(
        {
            "filled_in_later": pl.Series(rng.random(2000)).set(~y, None),
            "renamed": y.replace_strict({True: "left", False: "stayed"}),
            "useful": y + rng.normal(0, 0.4, 2000),
            "constant": 1,
            "noise": [f"code {code}" for code in rng.integers(100, size=2000)],
        }
    )
    assert find_leak_names(X, y.to_numpy(), True) == ["filled_in_later", "renamed"]


def test_nonmonotonic_leak_of_any_output_is_found():
    x = np.random.default_rng(0).normal(size=(500, 3))
    y = np.column_stack([x[:, 0] + x[:, 1], x[:, 2] ** 2])
    assert find_leak_names(pl.DataFrame(x, schema=list("abc")), y, False) == ["c"]


def test_few_rows_give_no_verdict():
    y = np.arange(20.0)
    assert find_leak_names(pl.DataFrame({"copy": y / 3}), y, False) == []
