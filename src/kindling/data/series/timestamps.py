"""The time of each row, from a column of dates or numbers, from several columns, or from the order of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.series.time_parts import join_columns
from kindling.data.sheet import Sheet
from kindling.data.sheet.dates import CENTURY_PIVOT
from kindling.data.sheet.readings import NEARLY_ALL

HOUR, DAY, WEEK = 3600, 86_400, 604_800  # in seconds
NO_TIME = np.iinfo(np.int64).min  # NaT, as a whole number
SERIAL_OF_1970 = 25_569  # spreadsheets count days from the end of 1899

# Dates written as one number, such as 202102, with their number of digits and their format.
DIGITS = {
    "years": (4, "%Y"),
    "years and months": (6, "%Y%m"),
    "years and weeks": (6, "%G%V%u"),
    "dates": (8, "%Y%m%d"),
    "dates and hours": (10, "%Y%m%d%H"),
    "dates and minutes": (12, "%Y%m%d%H%M"),
    "dates and seconds": (14, "%Y%m%d%H%M%S"),
}

Time = str | Sequence[str] | None


@dataclass(frozen=True)
class Timestamps:
    """Each distinct time is held once, so a file of many series costs little more than one of them."""

    codes: np.ndarray  # [rows] positions among the distinct times, and -1 for a row without a time
    moments: np.ndarray  # [distinct] ascending: seconds since 1970 in UTC, or whole numbers if not `dated`
    clock: np.ndarray  # [distinct] the same on the wall clock
    dated: bool = True
    zone: str | None = None  # a zone's name, or "UTC" where the stamps only have offsets
    notes: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> Timestamps:
        """The stamps of these rows alone."""
        codes = self.codes[rows]
        used = np.zeros(len(self.moments) + 1, dtype=bool)  # the last entry stands for the code -1
        used[codes] = True
        used = used[:-1]
        renumbered = np.append(used.cumsum() - 1, -1).astype(np.int32)
        return replace(self, codes=renumbered[codes], moments=self.moments[used], clock=self.clock[used])

    def gaps(self, series: np.ndarray | None = None) -> np.ndarray:
        """The distances between neighbouring times of one series. Of a large file, some series are enough."""
        if series is None:
            return np.diff(self.moments)
        sample = (series % (len(series) // 500_000 + 1) == 0) & (self.codes >= 0)
        owners, moments = series[sample], self.moments[self.codes[sample]]
        order = np.lexsort((moments, owners))
        gaps = np.diff(moments[order])[np.diff(owners[order]) == 0]
        return gaps[gaps > 0] if gaps.any() else self.gaps()


def list_time_columns(time: Time) -> list[str]:
    """The names in `data.time`, as a list."""
    if time is None:
        return []
    return [str(time)] if isinstance(time, str | int) else [str(name) for name in time]


def read_timestamps(
    sheets: Sequence[Sheet], time: Time, *, series: np.ndarray | None = None, step: str | None = None
) -> Timestamps:
    """The times of the sheets' rows, one sheet after the other.

    Without a time column, the rows of each of `series` are numbered from 1. `step` is the step that a trained model
    expects, in words. It settles what a short file leaves open, such as whether 202405 is a month or a week.
    """
    names = list_time_columns(time)
    if not names:
        owners = np.zeros(sum(map(len, sheets)), dtype=np.int8) if series is None else series
        codes = pd.Series(owners).groupby(owners).cumcount().to_numpy(np.int32)
        numbers = np.arange(1, codes.max() + 2)
        return Timestamps(codes, numbers, numbers, dated=False)
    if len(names) == 1 and all(sheet.kind(names[0]) == "number" for sheet in sheets):
        return _from_numbers(sheets, names[0], step)

    positions, moments, clock, zone = [], [], [], None
    for sheet in sheets:
        if len(names) > 1:
            codes, times = join_columns(sheet, names).factorize(use_na_sentinel=False)
            wall = times
        else:
            codes, times, wall = sheet.date_codes(names[0])
            if times.tz is None:
                times = wall = _unwrap_century(times, sheet, names[0])
        positions.append(codes)
        moments.append(to_seconds(times))
        clock.append(to_seconds(wall))
        zone = getattr(times.tz, "key", "UTC") if times.tz else zone
    merged, distinct = _distinct(np.concatenate(moments))
    distinct_clock = np.append(distinct, NO_TIME)
    distinct_clock[merged] = np.concatenate(clock)
    by_sheet = np.split(merged, np.cumsum([len(moment) for moment in moments])[:-1])
    codes = _chain([own[rows] for own, rows in zip(by_sheet, positions, strict=True)])
    return Timestamps(codes, distinct, distinct_clock[:-1], zone=zone)


def locate(sheets: Sequence[Sheet], time: Time, row: int) -> str:
    """Where the user finds a row of the sheets, and its time as it is written there."""
    for sheet in sheets:
        if row < len(sheet):
            break
        row -= len(sheet)
    written = " ".join(
        sheet.text(name).iloc[row : row + 1].fillna("").item() for name in list_time_columns(time)
    ).strip()
    return f"{sheet.where(row)} ({written})" if written else sheet.where(row)


def to_seconds(times: pd.DatetimeIndex) -> np.ndarray:
    return (times.tz_convert(None) if times.tz else times).as_unit("s").to_numpy().view(np.int64)


def to_times(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(seconds.astype("datetime64[s]"))


def _unwrap_century(times: pd.DatetimeIndex, sheet: Sheet, name: str) -> pd.DatetimeIndex:
    """Two-digit years are read as 1969 to 2068. A series that runs from 68 into 69 began in the 20th century."""
    years = np.unique(times.year.dropna())
    if not len(years) or (years[0], years[-1]) != (1900 + CENTURY_PIVOT, 1999 + CENTURY_PIVOT):
        return times
    if sheet.codes(name)[1].str.contains(str(int(years[-1]))).any():  # The years have four digits.
        return times
    last_year = years[np.diff(years).argmax()]  # The series ends before the longest gap.
    return times.where(~(times.year > last_year), times - pd.DateOffset(years=100))


def _chain(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)  # one array needs no copy


def _distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value's position among the sorted distinct values, and those. NO_TIME and NaN get -1."""
    distinct = np.sort(pd.unique(values))
    distinct = distinct[distinct > NO_TIME]
    return pd.Index(distinct).get_indexer(values).astype(np.int32), distinct


def _from_numbers(sheets: Sequence[Sheet], name: str, step: str | None) -> Timestamps:
    codes, numbers = _distinct(_chain([sheet.numbers(name) for sheet in sheets]))

    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            place = locate(sheets, name, int(np.argmax(codes == wrong.argmax())))
            raise UserError(f"{place} {problem}. Correct it, or take the rows in their order with data.time=null.")

    found = None if step == "step" else _as_dates(numbers, step)
    if found is None:
        refuse((numbers % 1 != 0) | (np.abs(numbers) > 2**53), "is neither a date nor a whole number of steps")
        return Timestamps(codes, numbers.astype(np.int64), numbers.astype(np.int64), dated=False)
    meaning, seconds = found
    refuse(seconds == NO_TIME, f"does not fit among the {meaning} in {name!r}")
    merged, moments = _distinct(seconds)
    note = f"The numbers in {name!r} are read as {meaning}."
    return Timestamps(np.append(merged, np.int32(-1))[codes], moments, moments, notes=(note,))


def _as_dates(numbers: np.ndarray, step: str | None) -> tuple[str, np.ndarray] | None:
    """What kind of dates these ascending numbers are, and the dates in seconds. None if they just count steps."""

    def mostly_between(low: float, high: float) -> bool:
        return bool(((numbers >= low) & (numbers < high)).mean() >= NEARLY_ALL)

    whole = (numbers % 1 == 0).all()
    if not whole and mostly_between(1500, 2200):
        if np.diff(numbers).min(initial=1) > 0.07:  # R writes February 1990 as 1990.083
            months = np.floor(12 * (numbers - 1970) + 0.1).astype(np.int64)
            return "years with fractions", months.astype("datetime64[M]").astype("datetime64[s]").view(np.int64)
        hundredths = (100 * numbers).round(6)  # 1990.02 is February too
        return None if (hundredths % 1).any() else _as_dates(hundredths, step)

    for meaning, (digits, layout) in DIGITS.items():
        scale = 10 ** (digits - 4)
        if not whole or not mostly_between(1500 * scale, 2200 * scale):
            continue
        if meaning == "years and months" and step == "week":
            continue
        text = pd.Index(numbers.astype(np.int64)).astype(str) + ("1" if "weeks" in meaning else "")
        seconds = to_seconds(pd.to_datetime(text, format=layout, errors="coerce")).copy()
        seconds[(numbers < 1500 * scale) | (numbers >= 2200 * scale)] = NO_TIME
        valid = seconds != NO_TIME
        evenly_spaced = len(np.unique(np.diff(numbers))) == 1
        if valid.all() or (valid.mean() >= NEARLY_ALL and not evenly_spaced):
            return meaning, seconds

    if mostly_between(18_264, 54_789) and numbers[0] > 10_000:  # from 1950 to 2050
        return "a spreadsheet's serial dates", ((numbers - SERIAL_OF_1970) * DAY).round().astype(np.int64)
    for per_second in (1, 10**3, 10**6, 10**9):
        if mostly_between(1e8 * per_second, 4e9 * per_second):  # from 1973 to 2096
            return "Unix times, in UTC", (numbers / per_second).round().astype(np.int64)
    return None
