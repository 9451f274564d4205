"""Aggregate rows are recognized by their values, and ordinary rows are kept."""

import numpy as np
import pandas as pd
import pytest

from chainrule.tables.aggregates import find_aggregate_rows
from chainrule.tables.files import TableFile, delimited, read_table
from chainrule.tables.frames import FrameAdapter

HEADER = "name,area,price\n"
ROWS = "".join(f"h{index},{50 + index},{(50 + index) * 8}\n" for index in range(100))


@pytest.mark.parametrize(
    "footer",
    [
        "Sum,9950,79600\n",
        "Yhteensä,9950,79600\n",
        ",9950,79600\n",
        "x,,79600\n",
        "Yhteensä,9953,79590\n",
        "Keskiarvo,99.5,796\n",
        "Total,9950,79600\nAverage,99.5,796\n",
        "Min,50,400\nMax,149,1192\nMean,99.5,796\nCount,100,100\n",
        "\nTotal,9950,79600\nSource: us,,\n",
        'Total,"9,950.0","$79,600"\n',
    ],
)
@pytest.mark.parametrize("block_length", [300, 1 << 20])
def test_footer_is_skipped(read_values, monkeypatch, footer, block_length):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", block_length)
    assert read_values(HEADER + ROWS + footer)["name"] == [f"h{index}" for index in range(100)]


def test_total_above_the_rows_is_skipped(read_values):
    assert len(read_values(HEADER + "World,9950,79600\n" + ROWS)["name"]) == 100


@pytest.mark.parametrize("row_index", [0, 40])
@pytest.mark.parametrize("block_length", [300, 1 << 20])
def test_total_in_any_position_is_skipped(read_values, monkeypatch, row_index, block_length):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", block_length)
    lines = ROWS.splitlines(keepends=True)
    lines.insert(row_index, "World,9950,79600\n")
    assert read_values(HEADER + "".join(lines))["name"] == [f"h{index}" for index in range(100)]


def test_total_in_an_earlier_block_is_skipped_by_the_next_pass(open_file, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTER_COUNT", 300)
    file = open_file(HEADER + "World,9950,79600\n" + ROWS)
    _, schema = file.read()
    assert sum(len(block.frame) for block in file.blocks(schema)) == 100
    assert file.log.notes == ["Skipped as a total or a mean of other rows: line 2."]
    with pytest.raises(ValueError, match=r"line 2: it is a total.*skip_lines=\[2\]"):
        list(TableFile(file.path, schema=schema).blocks(schema))


def test_total_with_mostly_ratios_is_skipped(rng):
    frame = pd.DataFrame(rng.uniform(1, 99, (40, 6)).round(2), columns=list("abcdef"))
    frame.loc[40] = [frame["a"].sum(), 41.5, 52.5, 63.5, 44.5, 55.5]
    assert find_aggregate_rows(FrameAdapter(frame.iloc[:, 1:]), frame["a"].to_numpy()) == [40]


@pytest.mark.parametrize("has_grand_total", [False, True])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_subtotals_in_any_order_are_skipped(read_values, rng, has_grand_total, is_shuffled):
    values = rng.integers(1000, 9999, (4, 9, 2))
    totals = [*values.sum(axis=1), *([values.sum(axis=(0, 1))] if has_grand_total else [])]
    rows = np.vstack([*values, *totals])
    content = "".join(f"{a},{b}\n" for a, b in (rng.permutation(rows) if is_shuffled else rows))
    assert sorted(read_values("a,b\n" + content)["b"]) == sorted(values[..., 1].ravel())


def test_subtotals_above_groups_of_different_magnitudes_are_skipped(read_values, rng):
    groups = [rng.integers(scale, 9 * scale, (7, 2)) for scale in (100, 10_000, 1000)]
    rows = np.vstack([[group.sum(axis=0), *group] for group in groups])
    content = "a,b\n" + "".join(f"{a},{b}\n" for a, b in rows)
    assert read_values(content)["b"] == np.vstack(groups)[:, 1].tolist()


@pytest.mark.parametrize(("label", "expected_count"), [("Total", 70), ("Tokyo", 71)])
def test_total_of_more_rows_than_remain_needs_its_label(read_values, label, expected_count):
    lines = ROWS.splitlines(keepends=True)[:70]
    lines.insert(20, f"{label},9950,79600\n")
    assert len(read_values(HEADER + "".join(lines))["name"]) == expected_count


def test_subtotals_and_their_grand_total_are_skipped(read_values, rng):
    values = rng.integers(100, 999, (4, 7, 2))
    content = "region,units,sales\n"
    for region, group in zip("ABCD", values, strict=True):
        content += "".join(f"{region},{units},{sales}\n" for units, sales in group)
        content += "{} yht.,{},{}\n".format(region, *group.sum(axis=0))
    content += "Kaikki,{},{}\n".format(*values.sum(axis=(0, 1)))
    assert read_values(content)["sales"] == values[..., 1].ravel().tolist()


def test_total_of_rounded_decimal_commas_is_skipped(read_values, rng):
    values = rng.lognormal(7, size=40)
    rows = [*((f"k{i % 3}", value) for i, value in enumerate(values)), ("Yht.", values.sum())]
    content = "kind;eur\n" + "".join(f"{kind};{value:.2f}\n" for kind, value in rows)
    assert len(read_values(content.replace(".", ","))["eur"]) == 40


@pytest.mark.filterwarnings("ignore")
def test_total_in_a_workbook_is_skipped_before_its_label_is_parsed(write_workbook):
    rows = [["year", "sales"], *([2000 + i, 1.5 * i] for i in range(20)), ["Summe", 285.0]]
    assert read_table(write_workbook(data=rows))["year"].to_list() == list(range(2000, 2020))


@pytest.mark.parametrize("last_row", ["Total,77,616\n", "h100,100,795\n", ",9000,70000\n"])
def test_ordinary_last_row_is_kept(read_values, last_row):
    assert len(read_values(HEADER + ROWS + last_row)["name"]) == 101


@pytest.mark.parametrize(
    "rows",
    [
        [[1, 10], [2, 20], [3, 30]],
        [[100, 1000], [200, 2000], [300, 3000], [400, 4000]],
        [[1, 1], *([2**power, 2**power] for power in range(8))],
        [[0, 0]] * 20,
        [[1, 2]] * 10 + [[5, 4]] * 10 + [[3, 3]],
    ],
)
def test_regular_sequences_are_kept(read_values, rows):
    assert len(read_values("a,b\n" + "".join(f"{a},{b}\n" for a, b in rows))["a"]) == len(rows)


def test_random_tables_keep_all_rows(read_values, rng):
    for _ in range(100):
        shape = rng.integers(3, 60), rng.integers(1, 6)
        values = rng.choice(
            [
                rng.integers(1, 6, shape),
                rng.poisson(0.2, shape),
                rng.normal(size=shape).round(1),
                np.ceil(rng.lognormal(1, 2, shape)),
            ]
        )
        lines = [",".join("abcde"[: shape[1]]), *(",".join(map(str, row)) for row in values)]
        assert len(read_values("\n".join(lines))["a"]) == shape[0]


@pytest.mark.parametrize("row_count", [100, 70_000])
def test_total_of_a_frame_is_found_with_its_target(rng, row_count):
    frame = pd.DataFrame({"kind": "a", "x": rng.random(row_count), "y": rng.random(row_count)})
    assert find_aggregate_rows(FrameAdapter(frame[["kind", "x"]]), frame["y"].to_numpy()) == []
    frame.loc["Total"] = frame.sum(numeric_only=True)
    rows = find_aggregate_rows(FrameAdapter(frame[["kind", "x"]]), frame["y"].to_numpy())
    assert rows == [row_count]


def test_rows_of_imputed_means_are_kept(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd"))
    frame.iloc[9::10] = None
    assert find_aggregate_rows(FrameAdapter(frame.fillna(frame.mean())), rng.random(300)) == []


def test_infinity_is_not_a_total(read_values):
    with pytest.raises(ValueError, match="line 2: 'inf'"):
        read_values(HEADER + "h,inf,5\n" + ROWS)
