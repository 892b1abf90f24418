"""Dates and times as people write them. Distinct days and distinct times of day are each parsed once."""

import re
from collections.abc import Callable
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from kindling.data.sheet.readings import Readings, normalize_cell

NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:length]: number for number, name in enumerate(NAMES.split(), 1) for length in (3, 4, 9)}
WEEKDAY = r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? *|,? \(?(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\)?$"
STAMP = (
    r"^(?P<day>.*?)(?:(?:t|,? +(?:at )?)(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]\.?m\.?)?|\d\d? ?[ap]m)"
    r" ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?|)"
    r" ?[(\[]?(?P<name>[a-z]{1,4}t|msk|utc|[a-z]+/[a-z_/]+|)[)\]]?)?$"
)
# Hours ahead of UTC. They are needed only where a column changes between names, as from winter to summer time.
ZONES = {
    **{"gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3},
    **{"ast": -4, "adt": -3, "est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7},
    **{"akst": -9, "akdt": -8, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13},
}
LAYOUTS = [  # a and b are day and month, in an order that only the whole column can tell
    r"(?P<year>\d{4})(?P<mark>[-/. ]) ?(?P<month>\d\d?|[a-z]+)(?P=mark) ?(?P<day>\d\d?)\.?",
    r"(?P<a>\d\d?)(?P<mark>[-/])(?P<b>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
    r"(?P<a>\d\d?)\. ?(?P<b>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<a>\d\d)\.(?P<b>\d\d)\.(?P<year>\d\d)",  # padded, since 1.2.10 is a version
    r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?(?:of )?(?P<month>[a-z]+)\.?,?[-/ ]?(?P<year>\d{4}|\d\d)",
    r"(?P<month>[a-z]+)\.?[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?(?:, ?|[-/ ])(?P<year>\d{4}|\d\d)",
    r"(?P<year>\d{4}) ?[年년](?: ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일])?)?",
    r"(?P<year>[12]\d{3})[-/m ](?P<month>\d\d?|[a-z]+)",
    r"(?P<month>\d\d?(?=[-/])|[a-z]+)\.?,?[-/ ]?(?P<year>[12]\d{3})",
    r"(?P<month>[a-z]+)-(?P<year>\d\d)",
    r"(?P<year>\d{4})[-/ ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[-/ ]?(?P<year>\d{4})",
    r"(?P<year>\d{4})[- ]?w(?:eek)? ?(?P<week>\d\d?)",
    r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)/\d{4}-\d\d-\d\d",  # a week, as pandas writes a Period
    r"(?P<year>1[5-9]\d\d|2[01]\d\d)(?:(?P<month>\d\d)(?P<day>\d\d)?)?(?:\.0)?",  # 2021, 202102, 20210226
]
CENTURY_PIVOT = 69  # as in POSIX: 68 is 2068 and 69 is 1969


def read_dates(cells: pd.Series) -> Readings:
    return read_stamps(cells)[0]


def read_stamps(cells: pd.Series) -> tuple[Readings, np.ndarray]:
    """Wall-clock times read month first and day first, and each cell's UTC offset (NaT if it has none)."""
    if (times := _read_iso(cells)) is not None:
        return Readings(times, times), np.full(len(times), "NaT", dtype="timedelta64[m]")
    parts = normalize_cell(cells).str.extract(STAMP).fillna("")
    days = _each(parts["day"], read_day, "datetime64[us]")  # [cells, 2]
    times = days + _each(parts["time"], _time_of_day, "timedelta64[us]")[:, None]
    zones = parts["zone"].where(parts["zone"] != "", parts["name"])
    if (parts["zone"] == "").all() and (zones[zones != ""].nunique() == 1 or not zones.isin(["", *ZONES]).all()):
        zones = parts["zone"]  # CST alone may be Chicago or China, so such stamps stay on the wall clock
    return Readings(times[:, 0], times[:, 1]), _each(zones, _offset, "timedelta64[m]")


def _read_iso(cells: pd.Series) -> np.ndarray | None:
    """The fast path, for cells that are all ISO 8601 without offsets."""
    text = pa.array(cells.mask(cells == ""))
    try:
        text[:100].cast(pa.timestamp("us"))  # a failing cast is slow, so try a few cells first
        return np.asarray(text.cast(pa.timestamp("us")))
    except pa.ArrowInvalid:
        return None


def read_times_of_day(cells: pd.Series) -> np.ndarray:
    """Seconds since midnight, and NaN for a cell that is no time of day."""
    times = read_dates("1970-01-01 " + cells).first
    return np.where(cells == "", np.nan, (times - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def read_day(text: str) -> tuple[date | None, date | None]:
    """The day that lower-case text names if months come first, and if days do."""
    text = re.sub(WEEKDAY, "", " ".join(text.split()))
    for layout in LAYOUTS:
        if match := re.fullmatch(layout, text):
            found = match.groupdict()
            month, day = found.get("a") or found.get("month") or "1", found.get("b") or found.get("day") or "1"
            first = _date(found, month, day)
            return first, _date(found, day, month) if "a" in found else first
    return None, None


def may_be_year_first(cells: pd.Series, times: np.ndarray) -> bool:
    """Whether stamps such as 21/02/26, read as `times`, would lie far closer together with the year first."""
    short = cells.dropna().str.extract(r"^(?P<day>\d\d[-/.]\d\d[-/.]\d\d)(?:$| )")["day"].dropna()
    other = pd.to_datetime(short.str.replace(r"\D", "", regex=True), format="%y%m%d", errors="coerce")
    if other.nunique() < 3 or other.isna().any():
        return False
    return bool((other.max() - other.min()) * 10 < np.nanmax(times) - np.nanmin(times))


def _each(texts: pd.Series, parse: Callable[[str], Any], dtype: str) -> np.ndarray:
    codes, distinct = texts.factorize()
    return np.array([parse(text) for text in distinct], dtype=dtype)[codes]


def _date(found: dict[str, str], month: str, day: str) -> date | None:
    year = int(found["year"])
    if len(found["year"]) == 2:
        year += 2000 if year < CENTURY_PIVOT else 1900
    try:
        if "week" in found:
            return date.fromisocalendar(year, int(found["week"]), 1)
        if "quarter" in found:
            return date(year, 3 * int(found["quarter"]) - 2, 1)
        return date(year, MONTHS.get(month) or int(month), int(day))
    except ValueError:
        return None


def _time_of_day(text: str) -> int | None:
    """Microseconds since midnight. 24:00 is the end of the day."""
    hour, minute, second, *_ = [*map(float, re.findall(r"\d+(?:\.\d+)?", text.replace(",", "."))), 0, 0, 0]
    if "m" in text:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * ("p" in text)
    seconds = 3600 * hour + 60 * minute + second
    return round(seconds * 1e6) if minute < 60 and second < 61 and seconds <= 86400 else None


def _offset(text: str) -> int | None:
    """Minutes ahead of UTC."""
    if match := re.search(r"([-+])(\d\d?):?(\d\d)?$", text):
        return int(match[1] + "1") * (60 * int(match[2]) + int(match[3] or 0))
    if text in ZONES:
        return round(60 * ZONES[text])
    return 0 if text in ("z", "utc") else None
