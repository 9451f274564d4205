"""A model that the released command line trained reads cells as it was trained to."""

from datetime import datetime

import pytest

from chainrule.serialization.table_migrations import migrate_metadata
from chainrule.tables.files import FileError, TableFile, TableSchema


def describe_released_column(name, kind, **fields):
    defaults = {"style": None, "unit": "", "labels": (), "keep_case": False, "zone": "UTC"}
    return {"name": name, "kind": kind} | defaults | fields


RELEASED_SCHEMA = {
    "columns": (
        describe_released_column("price", "number", unit="k", style=","),
        describe_released_column("born", "date", style="day-first"),
        describe_released_column("code", "text", labels=("AA", "ZA")),
        describe_released_column("at", "text", labels=("09:30",)),
    ),
    "separator": ";",
    "missing": (),
}


def read_rows(path, rows):
    metadata = migrate_metadata({"chainrule train": {"schema": RELEASED_SCHEMA}})
    path.write_text(f"price;born;code;at\n{rows}")
    [block] = TableFile(path).blocks(TableSchema.from_dict(metadata["chainrule train"]["schema"]))
    return block.frame.rows()


def test_released_readings_are_kept(tmp_path):
    assert read_rows(tmp_path / "t.csv", "120k;01/02/50;Aa;09:30\n1.234k;03/02/99;Na;09:30\n") == [
        (120, datetime(2050, 2, 1), "AA", "09:30"),
        (1234, datetime(1999, 2, 3), None, "09:30"),
    ]


@pytest.mark.parametrize("price", ["120000", "2M"])
def test_another_scale_is_refused(tmp_path, price):
    with pytest.raises(FileError, match=price):
        read_rows(tmp_path / "t.csv", f"{price};01/02/50;AA;09:30\n")
