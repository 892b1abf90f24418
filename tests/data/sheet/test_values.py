"""Numbers and dates are read as their writer meant them, or not at all."""

import re
import shlex
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given, settings
from hypothesis import strategies as st

from kindling.core.errors import UserError
from kindling.data.sheet import Format, Sheet

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)


def column(*cells, hint=None):
    return Sheet.from_frame(pd.DataFrame({"x": cells}), hint=hint)


def saved(tmp_path, text, hint=None, **format):
    (tmp_path / "a.csv").write_text(text)
    return Sheet.read(tmp_path / "a.csv", Format(**format), hint=hint)


@pytest.mark.parametrize(
    ("value", "spellings"),
    [
        (1234567.5, ["1,234,567.5", "1.234.567,5", "1 234 567,5", "1\u00a0234\u202f567,5", "1’234’567.5"]),
        (1234567, ["12,34,567", "1.234567E+6", "$1,234,567", "１２３４５６７"]),
        (-12.5, ["−12.5", "(12.5)", "12.5-", "-$12.50", "($12.50)", "$-12.5", "-12,5 €", "(12,5 €)", "-12.5 kg"]),
        (0.125, ["12.5%", "12,5 %", ".125", "0,125", " +0.125 "]),
    ],
)
def test_spellings_of_numbers(value, spellings):
    for text in spellings:
        sheet = column(text, "N/A", "", "?", "-", "#DIV/0!", "null")
        assert sheet.kind("x") == "number", text
        np.testing.assert_array_equal(sheet.numbers("x"), [value] + [np.nan] * 6, err_msg=text)


@seeded
@given(st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8), st.sampled_from([",.", ".,", " ,", "'."]))
def test_formatted_amounts_come_back(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    assert list(column(*cells).numbers("x")) == [cent / 100 for cent in cents]


@seeded
@given(st.lists(st.text("0123456789.,-/:e(% Tam年", max_size=12), min_size=1, max_size=4))
def test_any_text_is_read_or_refused(cells):
    sheet = column(*cells)
    for method in sheet.kind, sheet.numbers, sheet.dates:
        try:
            method("x")
        except UserError as error:
            assert "column 'x'" in str(error)


def test_ambiguous_numbers(tmp_path):
    with pytest.raises(UserError, match="line 2, column 'a': '1.234'.*data.decimal=comma"):
        saved(tmp_path, "a;b\n1.234;1\n").numbers("a")
    assert saved(tmp_path, "a;b\n1.234;1\n", decimal="comma").numbers("a")[0] == 1234
    assert saved(tmp_path, "a;b\n1,234;1\n", Format(decimal="comma")).numbers("a")[0] == 1.234
    assert saved(tmp_path, "a,b\n1.234,1\n", Format(decimal="comma")).numbers("a")[0] == 1.234
    assert saved(tmp_path, 'a,b\n"1,234",1\n').numbers("a")[0] == 1234
    sheet = saved(tmp_path, "a;b\n1.234;0,5\n", Format(decimal="point"))
    assert sheet.numbers("a")[0] == 1234 and sheet.format.decimal == "comma"


@pytest.mark.parametrize("stray", ["about 5", "12abc", "5%", "1.2.3", "inf", "1e39", "2,5"])
def test_a_stray_cell_among_numbers_is_named(stray):
    sheet = column("0.5", "1.5", "4.5", stray)
    with pytest.raises(UserError, match=f"row 3, column 'x': '{stray}'"):
        assert sheet.kind("x") == "number"
        sheet.numbers("x")


def test_bounds_are_numbers_unless_they_name_a_few_groups():
    sheet = column("<1", "< 1", *map(str, range(12)), ">100")
    assert sheet.kind("x") == "number" and list(sheet.numbers("x")) == [0.5, 0.5, *range(12), 100]
    assert sheet.notes == ["3 cells of x are bounds: '<1' is read as 0.5."]
    assert column("<18", "18", "19", ">19").kind("x") == column("<=50K", ">50K").kind("x") == "text"
    assert column("１２", "３", "４５").kind("x") == "number"


def test_values_that_mean_missing(tmp_path):
    text = "n;c;d\n-200,0;Unknown;1900-01-01\nunknown;-200.0;2021-02-26\n1,5;a;2021-02-27\n"
    missing = [-200, "unknown", "1900-01-01"]
    frame = pd.DataFrame(
        {"n": np.float32([-200, -9.9, 1.5]), "c": ["unknown", -200, "a"], "d": pd.to_datetime(["1900", "2021", "2022"])}
    )
    first = saved(tmp_path, text, missing=missing)
    for sheet in first, saved(tmp_path, text, hint=first.format), Sheet.read(frame, Format(missing=[*missing, -9.9])):
        assert [sheet.kind(name) for name in "ncd"] == ["number", "text", "date"]
        np.testing.assert_array_equal(sheet.numbers("n"), [np.nan, np.nan, 1.5])
        assert list(sheet.text("c").fillna("")) == ["", "", "a"]
        assert list(sheet.dates("d").isna()) == [True, False, False]
    assert Format(missing=-200) == Format(missing=["-200"])


@pytest.mark.parametrize("word", ["refused", "not asked", "won't say", 'a "b", $(c)', "未知"])
def test_the_advice_on_a_stray_cell_works_when_typed(word):
    frame = pd.DataFrame({"floor area": [*map(str, range(20)), word], "y": [*map(str, range(20)), word]})

    def advice(name, **options):
        with pytest.raises(UserError) as refusal:
            Sheet.read(frame, expect=["y"], **options).kind(name)
        typed = [shlex.split(option)[0] for option in re.findall(r"add (.*?\]'?)\.", str(refusal.value))]
        return {each.key_or_group: each.value() for each in OverridesParser.create().parse_overrides(typed)}

    assert advice("floor area", can_drop=True) == {"data.missing": [word], "data.drop": ["floor area"]}
    assert advice("floor area") == advice("y", can_drop=True) == {"data.missing": [word]}
    assert np.isnan(Sheet.read(frame, Format(missing=[word])).numbers("y")[-1])


def test_mixed_currencies_and_unlabelled_totals_are_refused():
    with pytest.raises(UserError, match="€1"):
        column("$1", "$2", "$3", "€1", "€2").kind("x")
    with pytest.raises(UserError, match="sum of the rows above"):
        column(*range(20), 190).numbers("x")


@pytest.mark.parametrize(
    "cells",
    [["113803", "373450", "330877", "17463", "PC 17599", "A/5 21171"], ["4G", "5G"], ["1.2.10", "1.3.11"], ["May"]],
)
def test_codes_are_text(cells):
    assert column(*cells).kind("x") == "text"


@pytest.mark.parametrize(
    ("stamp", "spellings"),
    [
        ("2021-02-26", ["2021/2/26", "26.02.2021", "2/26/21", "26-Feb-21", "26FEB2021", "2021年2月26日"]),
        ("2021-02-26", ["Friday, February 26th, 2021", "Fri 26 Feb 2021", "2021. 2. 26.", "Feb. 26, 2021"]),
        ("2021-04-01", ["2021-04", "Apr 2021", "04/2021", "Apr-21", "2021Q2", "Q2 2021", "2021M04", "2021年4月"]),
        ("2021-02-26 15:04", ["2021-02-26T15:04:00.000", "2/26/2021 3:04 PM", "Feb 26, 2021, 3:04\u202fp.m."]),
        ("2021-02-26", ["2/26/2021 12:00:00 AM", "2021-02-25 24:00"]),
    ],
)
def test_spellings_of_dates(stamp, spellings):
    for text in spellings:
        sheet = column(text, "n/a")
        assert sheet.kind("x") == "date", text
        assert list(sheet.dates("x")) == list(sheet.clock("x")) == [pd.Timestamp(stamp), pd.NaT], text


def test_whole_numbers_are_dates_only_on_request():
    assert column(20210226).kind("x") == "number"
    assert column(20210226).dates("x")[0] == pd.Timestamp("2021-02-26")
    assert column(1999).dates("x")[0] == pd.Timestamp("1999-01-01")


@seeded
@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), max_size=6), st.sampled_from(["%d/%m/%Y", "%m-%d-%Y"]))
def test_one_clear_date_settles_its_column(days, layout):
    days = [*days, date(2021, 2, 26)]
    sheet = column(*(day.strftime(layout) for day in days))
    assert list(sheet.dates("x").date) == days
    assert sheet.format.day_first == layout.startswith("%d")


def test_ambiguous_dates(tmp_path):
    with pytest.raises(UserError, match="data.day_first=true"):
        column("01/02/2021", "01/03/2021").dates("x")
    assert column("01/02/2021", hint=Format(day_first=True)).dates("x")[0].month == 2
    assert column("01/02/2021", "01/13/2021", hint=Format(day_first=True)).dates("x")[0].month == 1
    assert saved(tmp_path, "a,b\n01/02/2021,26/02/2021\n").dates("a")[0].month == 2
    with pytest.raises(UserError, match="'02/26/2021' is not a date with the day first"):
        column("26/02/2021", "27/02/2021", "02/26/2021").dates("x")
    with pytest.raises(UserError, match="four digits"):
        column("21/02/01", "21/02/02", "21/02/03").dates("x")


def test_zones():
    sheet = column("2021-03-28T01:00+01:00", "2021-03-28 03:00:00+0200", "2021-03-28T02:00Z")
    assert list(sheet.dates("x")) == list(pd.date_range("2021-03-28", periods=3, freq="h", tz="UTC"))
    assert list(sheet.clock("x").hour) == [1, 3, 2]
    named = column(*pd.date_range("2021-03-28 01:00", periods=2, freq="h", tz="Europe/Berlin"))
    assert str(named.dates("x").tz) == "Europe/Berlin" and list(named.clock("x").hour) == [1, 3]
    with pytest.raises(UserError, match="no UTC offset"):
        column("2021-03-28T01:00+01:00", "2021-03-28T03:00").dates("x")
