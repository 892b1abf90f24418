"""A time that is spread over several columns, such as Date and Time, or year and month."""

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet, normalize_name
from kindling.data.sheet.dates import MONTHS, read_times_of_day
from kindling.data.sheet.readings import is_missing

# What a further time column may count, with its lowest and highest value.
PARTS = {
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 366),
    "hour": (0, 24),
    "minute": (0, 59),
    "second": (0, 59),
}


def join_columns(sheet: Sheet, names: list[str]) -> pd.DatetimeIndex:
    """A column of years or dates, made finer by each of the others: [year, month, day] or [date, hour]."""
    first = next((name for name in names if _has_dates(sheet, name)), None)
    if first is None:
        raise UserError(f"data.time: one of {', '.join(names)} must hold dates, or years with four digits.")
    times = sheet.clock(first).as_unit("s").to_numpy()
    start = pd.DatetimeIndex(times).dropna()
    previous = "year" if start.is_year_start.all() else "month" if start.is_month_start.all() else "day"

    parts: dict[str, tuple[str, np.ndarray]] = {}
    for name in names:
        if name != first:
            previous, counts = _read_part(sheet, name, previous)
            if previous in parts:
                raise UserError(f"data.time: {parts[previous][0]!r} and {name!r} both give the {previous}. Keep one.")
            parts[previous] = name, counts
    if "month" in parts:
        parts.pop("quarter", None)  # the month says more

    for part in (part for part in PARTS if part in parts):
        name, counts = parts[part]
        later = _advance(times, part, counts - PARTS[part][0])
        period = "datetime64[M]" if "month" in parts or not start.is_year_start.all() else "datetime64[Y]"
        if part == "day":
            overflows = (later.astype(period) != times.astype(period)) & ~np.isnat(later)
            sheet.refuse(name, overflows, "is a day that its month or year does not have. Correct it.")
        if part == "week":
            overflows = (later + np.timedelta64(3, "D")).astype("datetime64[Y]") > times.astype("datetime64[Y]")
            sheet.refuse(name, overflows, "is not an ISO week of its year. Give each week's date in a column.")
        times = later
    return pd.DatetimeIndex(times)


def _has_dates(sheet: Sheet, name: str) -> bool:
    if sheet.kind(name) != "number":
        return sheet.kind(name) == "date"
    return bool(np.nanmin(sheet.numbers(name)) >= 1500)


def _read_part(sheet: Sheet, name: str, previous: str) -> tuple[str, np.ndarray]:
    """What a column counts, and its counts. Its cells tell, or else its name, or else the column before it."""
    codes, distinct = sheet.text(name).fillna("").factorize()
    cells = pd.Series(distinct).str.lower()
    if cells.str.contains(r":|\d ?[ap]m$|^\d\d?\.\d\d\.\d\d$").any():
        part, counts = "second", read_times_of_day(cells.str.replace(r"^(\d+)\.(\d\d)\.", r"\1:\2:", regex=True))
        valid = ~np.isnan(counts)
    else:
        months = cells.str.rstrip(".").map(MONTHS).to_numpy(float)
        numbers = cells.str.extract(r"^(?:[qmwh][a-z]* ?)?(\d+)(?:\.0)?$")[0].to_numpy(float, na_value=np.nan)
        counts = np.where(np.isnan(months), numbers, months)
        part = _name_part(name, cells, counts, previous) if np.isnan(months).all() else "month"
        valid = (counts >= PARTS[part][0]) & (counts <= PARTS[part][1])
        if part == "hour" and np.nanmax(counts, initial=0) >= 100:  # 930 is half past nine
            valid = (counts <= 2400) & (counts % 100 < 60)
            part, counts = "second", counts // 100 * 3600 + counts % 100 * 60
    expected = "a time of day" if part == "second" else f"a valid {part}"
    sheet.refuse(name, (~valid & ~is_missing(cells))[codes], f"is not {expected}. Correct it.")
    return part, counts[codes]


def _name_part(name: str, cells: pd.Series, counts: np.ndarray, previous: str) -> str:
    for part in PARTS:
        if normalize_name(name).startswith(part[:3]) or (part == "quarter" and cells.str.startswith("q").any()):
            return part
    if previous == "year":
        highest = np.nanmax(counts, initial=0)
        return "quarter" if highest == 4 else "month" if highest <= 13 else "week" if highest <= 54 else "day"
    return {"quarter": "month", "month": "day", "day": "hour", "hour": "minute"}.get(previous, "second")


def _advance(times: np.ndarray, part: str, counts: np.ndarray) -> np.ndarray:
    """NaN among the counts gives NaT."""
    if part in ("quarter", "month"):
        months = counts * (3 if part == "quarter" else 1)
        return (times.astype("datetime64[M]") + months.astype("timedelta64[M]")).astype("datetime64[s]")
    if part == "week":  # the first week is the one that holds 4 January
        fourth = times.astype("datetime64[D]") + np.timedelta64(3, "D")
        times = np.busday_offset(fourth, 0, roll="backward", weekmask="Mon").astype("datetime64[s]")
    seconds = {"week": 604_800, "day": 86_400, "hour": 3600, "minute": 60, "second": 1}[part]
    return times + (counts * seconds).astype("timedelta64[s]")
