"""The vectorized shortcuts for long columns agree with the parsing of single cells."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from chainrule.tables import frames, polars_columns
from chainrule.tables.encoder import TableEncoder

pytestmark = pytest.mark.filterwarnings("ignore::chainrule.tables.log.TableWarning")

AMOUNTS = np.random.default_rng(0).normal(0, 3000, 200)
TIMES = pd.date_range("2020", periods=200, freq="4000003123ms")


@pytest.mark.parametrize(
    "cells",
    [
        [f"{amount:.3f}" for amount in AMOUNTS],
        [f"${amount:,.2f}".replace("$-", "-$") for amount in AMOUNTS],
        [f"{amount:,.1f} €".translate(str.maketrans(",.", ".,")) for amount in AMOUNTS],
        [f"{amount:,.0f} kg" if amount > 0 else f"({-amount:.1f})" for amount in AMOUNTS],
        TIMES.strftime("%d/%m/%Y %H:%M").tolist(),
        TIMES.strftime("%Y-%m-%dT%H:%M:%S.%fZ").tolist(),
        TIMES.strftime("%m/%d/%y %I:%M %p").tolist(),
        TIMES.strftime("%Y-%m-%d %H:%M:%S+02:00").tolist(),
    ],
    ids=lambda cells: cells[0],
)
def test_shortcuts_do_not_change_values(monkeypatch, cells):
    table = {"x": [*cells, None, "N/A", f" {cells[0]} "]}
    expected = TableEncoder.fit(table).parse(table)[0]
    monkeypatch.setattr(polars_columns, "_MIN_VECTORIZED_LENGTH", 10)
    monkeypatch.setattr(polars_columns, "_SAMPLE_ROW_COUNT", 50)
    monkeypatch.setattr(frames, "_MIN_POLARS_ROW_COUNT", 100)
    for X in pl.DataFrame(table), pd.DataFrame(table):
        np.testing.assert_array_equal(TableEncoder.fit(X).parse(X)[0], expected)
    assert np.isnan(expected).sum() == 2


@pytest.mark.parametrize("invalid_cell", ["$12,34.5", "€5", "$1 2"])
def test_shortcuts_do_not_accept_invalid_cells(monkeypatch, invalid_cell):
    monkeypatch.setattr(polars_columns, "_MIN_VECTORIZED_LENGTH", 10)
    cells = [f"${abs(amount):,.2f}" for amount in AMOUNTS]
    encoder = TableEncoder.fit({"x": cells})
    with pytest.raises(ValueError, match="row 200"):
        encoder.transform(pl.DataFrame({"x": [*cells, invalid_cell]}))
