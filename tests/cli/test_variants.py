"""The same table, saved in other ways, gives the same model and the same predictions."""

import gzip
import unicodedata
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter


def uppercase_text(frame):
    frame = frame.with_columns(town=" " + pl.col("town").str.to_uppercase() + " ")
    return frame.rename(lambda name: f" {name.upper()} ")


def format_as_german(frame):
    return frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")


def format_as_currency(frame):
    return frame.with_columns(price=pl.Series([f"${price:,}" for price in frame["price"]]))


def insert_blank_rows(frame):
    lines = frame.write_csv().splitlines()
    return "\n".join([*lines[:7], "", ",,,,", *lines[7:], "", ",,,,", ""])


def write_workbook(path, frame, top=0, left=0, has_notes=False):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        if has_notes:
            book.add_worksheet("About").write_column(0, 0, ["Columns", *frame.columns])
        sheet = book.add_worksheet("Sales")
        if top:
            sheet.write(0, 0, "House sales")
        for index, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(top + index, left, row)


TEXT_FORMATS = {
    "semicolons.csv": lambda f: f.write_csv(separator=";").encode(),
    "german.csv": lambda f: format_as_german(f).encode(),
    "tabs.tsv.gz": lambda f: gzip.compress(f.write_csv(separator="\t").encode()),
    "bom.CSV": lambda f: f.write_csv(line_terminator="\r\n").encode("utf-8-sig"),
    "mac.csv": lambda f: unicodedata.normalize("NFD", f.write_csv(line_terminator="\r")).encode(),
    "title.csv": lambda f: ("House sales\nExported,2024-03-01\n\n" + f.write_csv()).encode(),
    "blank-rows.csv": lambda f: insert_blank_rows(f).encode(),
    "marks.csv": lambda f: f.write_csv(null_value="?", quote_style="always").encode(),
    "american.csv": lambda f: (
        format_as_currency(f).write_csv(null_value="NA", date_format="%m/%d/%y").encode()
    ),
    "uppercase_text.csv": lambda f: uppercase_text(f).write_csv().encode(),
}
FILE_WRITERS = {
    "plain.xlsx": write_workbook,
    "title.xlsx": lambda path, f: write_workbook(path, f, top=2, left=1),
    "later-sheet.xlsx": lambda path, f: write_workbook(path, f, has_notes=True),
    "as-text.xlsx": lambda path, f: write_workbook(
        path, uppercase_text(f).cast(pl.String).fill_null("n/a")
    ),
    "records.jsonl": lambda path, f: f.write_ndjson(path),
    "typed.parquet": lambda path, f: f.write_parquet(path),
}


@pytest.mark.parametrize("name", [*TEXT_FORMATS, *FILE_WRITERS])
def test_variant_trains_and_predicts_like_clean_file(run, tmp_path, houses, regressor, name):
    if name in TEXT_FORMATS:
        (tmp_path / name).write_bytes(TEXT_FORMATS[name](houses))
    else:
        FILE_WRITERS[name](tmp_path / name, houses)
    model, clean = regressor
    expected = run("predict", model, clean).table
    assert run("predict", model, name).table.equals(expected)
    assert run("train", name, "-t", "price", "--effort", "fast", "-m", "new").status == 0
    assert run("predict", "new", clean).table.equals(expected)


def test_headerless_file_needs_no_target_for_prediction(run, houses, regressor):
    houses.select("town", "price", "area", "rooms", "sold").write_csv("a.csv", include_header=False)
    houses.drop("price").write_csv("b.csv", include_header=False)
    assert run("train", "a.csv", "-t", "1", "--effort", "fast", "-m", "new").status == 0
    expected = run("predict", *regressor).table
    assert run("predict", "new", "a.csv").table.equals(expected)
    assert run("predict", "new", "b.csv").table.equals(expected)


def test_model_remembers_encoding(run, houses, regressor):
    Path("t.csv").write_bytes(houses.write_csv().encode("cp1252"))
    command = "train", "t.csv", "-t", "price", "--effort", "fast"
    assert "--encoding cp1252" in run(*command).error
    assert run(*command, "--encoding", "cp1252").status == 0
    assert run("predict", "t.safetensors", "t.csv").table.equals(run("predict", *regressor).table)


def test_libsvm_model_reads_file_with_fewer_features(run):
    Path("t.svm").write_text("".join(f"{i % 2} 1:{i % 2 + i / 99} 3:{i % 7}\n" for i in range(60)))
    Path("new.svm").write_text("0 1:0.1\n0 1:1.4\n")
    assert run("train", "t.svm", "-t", "label", "--effort", "fast").status == 0
    assert run("predict", "t.safetensors", "new.svm").table["prediction"].to_list() == [0, 1]


def test_workbook_column_of_mixed_cells_is_copied(run, houses, regressor):
    ids = pl.Series("id", [7, "A-8"] * 60, pl.Object)
    write_workbook("t.xlsx", houses.with_columns(ids))
    table = run("predict", regressor[0], "t.xlsx", "--keep", "id").table
    assert table["id"][:2].to_list() == ["7", "A-8"]
