"""Files as people save them give the clean file's table, or a message that names the cause."""

import csv
import io

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kindling.core.errors import UserError
from kindling.core.files import replace_atomically, write_csv
from kindling.data.sheet import Format, Sheet, delimited, normalize_name

CLEAN = "date,views,city\n2021-02-26,1200.5,Köln\n2021-02-27,7,None\n2021-02-28,-3,NA\n"


@pytest.fixture
def read(tmp_path):
    def read(text, *, hint=None, expect=(), keep_empty_rows=False, **format):
        path = tmp_path / "views.CSV"
        path.write_bytes(text.encode(format.get("encoding", "utf-8")) if isinstance(text, str) else text)
        return Sheet.read(path, Format(**format), hint=hint, expect=expect, keep_empty_rows=keep_empty_rows)

    return read


def assert_clean(sheet):
    assert [normalize_name(name) for name in sheet.names] == ["date", "views", "city"]
    assert [sheet.kind(name) for name in sheet.names] == ["date", "number", "text"]
    assert list(sheet.dates("date")) == list(pd.date_range("2021-02-26", periods=3))
    assert list(sheet.numbers("views")) == [1200.5, 7, -3]
    assert list(sheet.text("city")) == ["Köln", "None", "NA"]


SAVED = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("1200.5", '"1,200.5"').replace("Köln", '"Köln" '),
    "two levels": CLEAN.replace("date,views,city", "Price,views,city\nTicker,XMPL,XMPL\ndate,,"),
    "trailing separators on most lines": CLEAN.replace("\n", ",\n").replace("city,", "city").replace("NA,", "NA"),
    "units": CLEAN.replace("city\n", "city\n-,[1/day],\n"),
    "german": CLEAN.replace(",", ";").replace("1200.5", "1.200,5"),
    "sep line": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Views, by day\n\n" + CLEAN,
    "padded title": "Report,,\nExported,2024-01-01,\n,,\n" + CLEAN,
    "group names": "When,What,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("city,", "city"),
    "trailing separator in the header": CLEAN.replace("city", "city,"),
    "empty rows": CLEAN.replace("Köln\n", "Köln\n\n,,\n  \n") + ",,\n\n",
    "repeated header": CLEAN.replace("Köln\n", "Köln\n\ufeffdate,views,city\n"),
    "names": CLEAN.replace("date,views", " DATE ,Views "),
}


@pytest.mark.parametrize("expect", [(), ("views",)])
@pytest.mark.parametrize("way", SAVED)
def test_ways_to_save_one_table(read, way, expect):
    assert_clean(read(SAVED[way], expect=expect))


def test_parquet_workbooks_and_frames_equal_the_csv(tmp_path):
    days = pd.date_range("2021-02-26", periods=3)
    frame = pd.DataFrame({"date": days, "views": [1200.5, 7, -3], "city": pd.Categorical(["Köln", "None", "NA"])})
    frame.set_index("date").to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for sheet in Sheet.read(tmp_path / "a.parquet"), Sheet.read(tmp_path / "a.xlsx"), Sheet.from_frame(frame):
        assert_clean(sheet)
        assert list(sheet.text("views")) == ["1200.5", "7", "-3"]
    assert Sheet.read(tmp_path / "a.xlsx").where(0).endswith("a.xlsx, row 4")


def test_native_cells():
    frame = pd.DataFrame(
        {"flag": [True, None], "id": pd.array([2**60 + 1, None]), "x": np.float32([0.1, np.nan]), 2019: [1.5, "n/a"]}
    )
    sheet = Sheet.from_frame(frame.assign(nothing=None))
    assert [sheet.kind(name) for name in sheet.names] == ["text", "number", "number", "number", "empty"]
    assert [sheet.text(name)[0] for name in sheet.names[:4]] == ["True", str(2**60 + 1), "0.1", "1.5"]
    assert len(sheet) == 2 and sheet.text("flag").isna()[1] and np.isnan(sheet.numbers("id")[1])
    assert np.isnan(sheet.numbers("nothing")).all() and sheet.dates("nothing").isna().all()


def test_workbook_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    data = book.create_sheet("Data")
    data.append(["x"])
    data.append([1.234])
    book.save(path := tmp_path / "a.xlsx")
    with pytest.raises(UserError, match="'Data'.*data.sheet=NAME"):
        Sheet.read(path)
    assert Sheet.read(path, Format(sheet="data", decimal="comma")).numbers("x")[0] == 1.234
    assert Sheet.read(path, expect=["X"]).names == ["x"]


def test_headers(read):
    with pytest.raises(UserError, match="line 1.*data.header=false"):
        read("M,0.4,15\nF,0.5,3\nM,0.6,9\n", expect=["3"])
    assert list(read(",,15\nF,0.5,3\n", header=False).numbers("3")) == [15, 3]
    assert len(read("M,0.4,15\n", hint=Format(header=False), expect=["1", "2"])) == 1
    years = "country,2019,2020\nChad,1,2\nPeru,3,4\n"
    assert read(years, expect=["2019"]).names == read(years, header=True).names == ["country", "2019", "2020"]
    assert list(read("a,b,\n1,2,remark\n3,4\n5,6\n").text("Unnamed: 2").fillna("")) == ["remark", "", ""]
    assert read(",views\n0,5\n1,6\n").names == ["Unnamed: 0", "views"]
    assert read("Site,Blog\nRows,2\n\ncity,views\nRome,5\nOslo,6\n").names == ["city", "views"]
    assert read("Made by,me\ncity,land\nRome,Italy\n", expect=["land"]).names == ["city", "land"]


def test_a_lone_column_keeps_its_gaps_and_its_commas(read):
    np.testing.assert_array_equal(read("views\n1,5\n\n2,5\n\n\n").numbers("views"), [1.5, np.nan, 2.5])


def test_names_and_places(read):
    sheet = read('Title\n\nCafé  au lait,note\n1,"two\nlines"\n\n2,x\n')
    assert sheet.find(" cafe\u0301 AU lait") == "Café  au lait"
    assert sheet.where(1).endswith("views.CSV, line 7")
    with pytest.raises(UserError, match="Did you mean 'note'"):
        sheet.numbers("nots")


def test_blocks_join_up(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 64)
    sheet = read("a,b\n" + "".join(f"{row},{row:04}\n" for row in range(300)))
    assert list(sheet.numbers("a")) == list(range(300))
    assert sheet.text("b")[299] == "0299"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,A \n1,2\n", "columns 1 and 2"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,5,\n6,7,8\n", "line 3 has 4 cells"),
        ('a,b\n1,"x\n2,y\n', "line 2.*quotation mark"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', "line 2.*quotation mark"),
        ("a,b\n1,2,\n3,4,\n5,6,7\n", "line 4 has 3 cells"),
        (CLEAN + "Total,1204.5,\n", "line 5.*totals"),
        ("city,n\nRome,1\nOslo,2\n,\nSource: census,\n", "line 5.*note"),
        (CLEAN.encode("cp1252"), "data.encoding=cp1252"),
        (CLEAN.encode("utf-16"), "data.encoding=utf-16"),
        pytest.param("a," * 10_001 + "\n", "limit is 10,000", id="too wide"),
    ],
)
def test_broken_files_are_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(text)


@settings(derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(st.lists(st.text('x ,"\n', max_size=8), min_size=1, max_size=8), st.sampled_from([1, 50]))
def test_what_the_csv_module_writes_comes_back_with_its_lines(read, monkeypatch, cells, block_size):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
    cells = ["x"] * 100 + cells
    text, lines = io.StringIO("n,note\n"), []
    text.seek(0, io.SEEK_END)
    for row in enumerate(cells):
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text).writerow(row)
    sheet = read(text.getvalue())
    assert list(sheet.text("note").fillna("")) == [cell.strip() for cell in cells]
    assert [int(sheet.where(row).split()[-1]) for row in range(len(sheet))] == lines


def test_empty_rows_can_be_kept_but_not_blank_lines_or_the_end(read, tmp_path):
    text = "a,b,c\n,,\n1,2,3\n\n,,\n  \n4,5,6\n,,\n\n"
    assert list(read(text).numbers("a")) == [1, 4]
    for sheet in read(text, keep_empty_rows=True), read(text.replace(",", "\t"), keep_empty_rows=True):
        np.testing.assert_array_equal(sheet.numbers("a"), [np.nan, 1, np.nan, 4])
        assert sheet.where(3).endswith("line 7")
    pd.DataFrame({"a": [1, None, 4], "b": [2, None, 5]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert len(Sheet.read(tmp_path / "a.xlsx", keep_empty_rows=True)) == 3
    with pytest.raises(UserError, match="note below"):
        read("city,n\nRome,1\nOslo,2\n,\nSource: census,\n", keep_empty_rows=True)


@pytest.mark.parametrize("tickers", [["AA"], ["AA", "BB"]])
def test_a_header_of_two_levels_as_yfinance_writes_it(read, tickers):
    names = pd.MultiIndex.from_product([["Close", "Open"], tickers], names=["Price", "Ticker"])
    frame = pd.DataFrame(np.eye(4)[:, : len(names)], pd.date_range("2024", periods=4, name="Date"), names)
    close = "Close" if len(tickers) == 1 else "Close AA"
    for sheet in read(frame.to_csv(), expect=["Date", close]), Sheet.read(frame):
        assert list(sheet.numbers(close)) == [1, 0, 0, 0] and list(sheet.dates("Date")) == list(frame.index)


def test_whole_numbers_with_blanks_in_parquet_are_exact(tmp_path):
    pq.write_table(pa.table({"id": [2**60 + 1, None]}), tmp_path / "a.parquet")
    codes, distinct = Sheet.read(tmp_path / "a.parquet").codes("id")
    assert list(codes) == [0, -1] and list(distinct) == [str(2**60 + 1)]


def test_other_encodings(read):
    assert_clean(read(CLEAN, encoding="cp1252"))
    assert_clean(read(CLEAN, encoding="utf-16"))


def test_paths_that_hold_no_table(tmp_path):
    for name in "a.xlsx", "a.parquet":
        (tmp_path / name).write_text(CLEAN)
    (tmp_path / "empty").mkdir()
    for name, message in {
        "empty": "folder",
        "b.csv": "not exist",
        "a.xlsx": "cannot be",
        "a.parquet": "cannot be",
    }.items():
        with pytest.raises(UserError, match=message):
            Sheet.read(tmp_path / name)


def test_written_text_is_never_a_formula(tmp_path):
    labels = ["=1+1", "@a", "-1+2", "\tx", "x\r=1", "-1.5", "<=50K", None]
    write_csv(pd.DataFrame({"=name": pd.Categorical(labels), "x": -2.5}), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert list(written["'=name"]) == ["'=1+1", "'@a", "'-1+2", "'\tx", "x\r=1", "-1.5", "<=50K", ""]
    assert set(written["x"]) == {"-2.5"}


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
