"""Files that are more than one plain table: several tables, workbooks with formulas, and Parquet directories."""

import re
import zipfile

import openpyxl
import pandas as pd
import pytest

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet

SUMMARY = "# Snapshot\nUsers,Seconds,Events,Pages\n6420,61.5,90000,3\n\n"
DAYS = "# Start: 20240101\nday,new,returning\n" + "".join(f"{day},{80 + day},19\n" for day in range(120))
CHANNELS = "\n# Start: 20240101\nChannel,Sessions\nDirect,400\nSearch,300\n"


@pytest.fixture
def read_text(tmp_path):
    def read(text, *expect):
        (tmp_path / "a.csv").write_text(text)
        return Sheet.read(tmp_path / "a.csv", expect=expect)

    return read


def test_the_table_with_the_expected_columns_is_read(read_text):
    days = read_text(SUMMARY + DAYS + CHANNELS, "day", "new")
    assert days.numbers("new").tolist() == list(range(80, 200)) and days.where(0).endswith("line 7")
    assert read_text(SUMMARY + DAYS + CHANNELS, "Sessions").numbers("Sessions").tolist() == [400, 300]


@pytest.mark.parametrize("expect", [["day", "Sessions"], ["day", "new"], []])
def test_several_tables_are_named_unless_exactly_one_matches(read_text, expect):
    with pytest.raises(UserError, match="several tables .*line 2: day, new.*line 125: Channel"):
        read_text(DAYS + CHANNELS + "\n" + DAYS, *expect)


def test_a_second_table_of_the_same_width_is_named(read_text):
    with pytest.raises(UserError, match="line 124.*several tables"):
        read_text(DAYS + "\nChannel,Sessions,Users\nDirect,400,3\n", "day", "new").numbers("new")


def test_a_blank_line_does_not_end_a_table(read_text):
    assert len(read_text(DAYS + "\n120,200,19\n" + CHANNELS, "day", "new")) == 121
    with pytest.raises(UserError, match="line 124 has 2 cells"):
        read_text(DAYS + "\n120,200\n121,201,19\n", "day", "new")


def write_formulas(path, cached_cell=None):
    """openpyxl stores no results. `cached_cell` replaces the XML of the formula's cell, as other programs write it."""
    book = openpyxl.Workbook()
    book.active.title = "Notes"
    sheet = book.create_sheet("Data")
    for row in (["price", "total"], [2, 4], [3, "=A3*2"], [4, 8]):
        sheet.append(row)
    book.save(path)
    if cached_cell:
        with zipfile.ZipFile(path) as archive:
            entries = {name: archive.read(name).decode() for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in entries.items():
                archive.writestr(name, re.sub(r'<c r="B3">.*?</c>', cached_cell, text))
    return path


@pytest.mark.parametrize("cell", [None, '<c r="B3"><f>A3*2</f><v>0</v></c>'])
def test_a_formula_without_a_result_is_named_if_its_column_is_read(tmp_path, cell):
    sheet = Sheet.read(write_formulas(tmp_path / "a.xlsx", cell))
    assert sheet.numbers("price").tolist() == [2, 3, 4]
    with pytest.raises(UserError, match="row 3, column 'total': the formula has no stored result"):
        sheet.numbers("total")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [('<c r="B3"><f>A3*2</f><v>6</v></c>', "6"), ('<c r="B3" t="str"><f>""</f><v></v></c>', "")],
)
def test_a_stored_result_is_read(tmp_path, cell, expected):
    sheet = Sheet.read(write_formulas(tmp_path / "a.xlsx", cell))
    assert sheet.text("total").fillna("").tolist() == ["4", expected, "8"]


def test_a_parquet_directory_is_one_table_with_its_partition_columns(tmp_path):
    frame = pd.DataFrame({"shop": ["007", "007", "a/b"], "sold": [1, 2, 3]})
    frame.to_parquet(tmp_path / "sales", partition_cols=["shop"])
    (tmp_path / "sales" / "_SUCCESS").touch()
    sheet = Sheet.read(tmp_path / "sales")
    assert sheet.text("shop").tolist() == ["007", "007", "a/b"] and sheet.numbers("sold").tolist() == [1, 2, 3]


def test_parquet_parts_are_read_in_order_and_must_have_the_same_columns(tmp_path):
    for number, sold in ((2, [1]), (10, [2.5])):
        pd.DataFrame({"sold": sold}).to_parquet(tmp_path / f"part-{number}.parquet")
    assert Sheet.read(tmp_path).numbers("sold").tolist() == [1, 2.5]
    pd.DataFrame({"sold": [3], "price": [1]}).to_parquet(tmp_path / "prices.parquet")
    with pytest.raises(UserError, match="differ in the column 'price'"):
        Sheet.read(tmp_path)
