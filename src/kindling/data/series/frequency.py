"""How often a series has a value, and how to tell that from its stamps."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kindling.data.series.timestamps import DAY, HOUR, WEEK, Timestamps, to_times

MONDAY = 4 * DAY  # after 1 January 1970
MONTH = 30.44 * DAY  # on average
LAST = 31  # as a day of the month, this is the last day of any month


@dataclass(frozen=True)
class Frequency:
    """A step of months, of seconds, or of whole numbers where the series has no dates."""

    months: int = 0
    seconds: int = 0
    open: tuple[int, ...] = ()  # the steps of a week that exist, if some never do
    days: tuple[int, ...] = ()  # the days of a month that are steps, if it has several; `months` is then 1
    count: int = 0  # the distance between the numbers of an undated series
    cycle: int | None = None  # the season that the user gave

    @property
    def season(self) -> int:
        """Steps in a day if they are shorter, in a week if they are days, and otherwise in a year."""
        if self.cycle or self.count:
            return self.cycle or 1
        if self.months:
            return 12 * len(self.days) or max(1, 12 // self.months)
        if self.seconds > DAY:
            return max(1, 365 * DAY // self.seconds)
        if self.seconds == DAY:
            return len(self.open) or 7
        return len({slot * self.seconds % DAY for slot in self.open}) or max(1, DAY // self.seconds)

    @property
    def step(self) -> str:
        """One step, in words."""
        if self.count:
            return "step"
        if self.days:
            return {2: "half month", 3: "third of a month"}.get(len(self.days), "quarter of a month")
        if self.months:
            return {1: "month", 3: "quarter", 12: "year"}.get(self.months, f"{self.months} months")
        if self.seconds == DAY and self.open:
            return "business day"
        units = {DAY: "days", 60: "minutes", 1: "seconds"}
        size = next(size for size in units if self.seconds % size == 0)
        words = {1: "second", 60: "minute", HOUR: "hour", DAY: "day", WEEK: "week"}
        return words.get(self.seconds, f"{self.seconds // size} {units[size]}")

    @property
    def length(self) -> float:
        """The usual distance between two steps, in the unit of their stamps."""
        return self.count or self.seconds or self.months * MONTH / max(1, len(self.days))

    def slots(self, clock: np.ndarray) -> np.ndarray:
        """Which step of its week each wall-clock time lies in."""
        return (clock - MONDAY) % WEEK // self.seconds


def find_step(stamps: Timestamps, series: np.ndarray | None = None) -> Frequency:
    """The frequency of at least two stamps, as yet without its closures."""
    gaps = stamps.gaps(series)
    usual = int(np.quantile(gaps, 0.4, method="lower"))  # holes lengthen some gaps, and jitter shortens a few
    shortest = int(gaps.min())
    if shortest in (HOUR, DAY, WEEK) and (gaps % shortest == 0).all() and (gaps <= usual / 2).mean() > 0.1:
        usual = shortest  # Most steps have no row, as in a list of rare sales.
    if not stamps.dated:
        return Frequency(count=int(np.gcd.reduce(gaps)) if (gaps % usual == 0).mean() < 0.9 else usual)
    if usual <= 20 * HOUR:
        return Frequency(seconds=_round_step(gaps, usual))

    days = round(usual / DAY)
    regular = (np.round(gaps / DAY) % days == 0).mean()  # the share of gaps that steps of whole days explain
    times = to_times(stamps.clock)
    months = round(usual / MONTH)
    if months and abs(usual / MONTH - months) < 0.12 and (regular < 1 or times.day.nunique() <= 2):
        return Frequency(months=months)
    if 7 <= days <= 17 and regular < 0.9:
        common = pd.Series(np.where(times.is_month_end, LAST, times.day)).value_counts()
        common = common.iloc[: round(MONTH / usual)]
        if common.sum() > 0.6 * len(times) and common.min() > 1:  # the others may have moved off a weekend
            return Frequency(months=1, days=tuple(sorted(common.index.tolist())))
    return Frequency(seconds=days * DAY)


def _round_step(gaps: np.ndarray, usual: int) -> int:
    """A logger's stamps come a little early or late. Its step is the roundest one near their mean distance."""
    if (gaps == usual).mean() > 0.9 and abs(usual / HOUR - max(1, round(usual / HOUR))) > 0.05:
        return usual
    mean = gaps[np.abs(gaps - usual) <= usual / 2].mean()
    for unit, tolerance in ((HOUR, 0.05), (300, 0.03), (60, 0.02), (5, 0.02)):
        rounded = round(mean / unit) * unit
        if abs(rounded - mean) < tolerance * min(mean, HOUR):
            return rounded
    return round(mean)


def find_closures(frequency: Frequency, clock: np.ndarray) -> Frequency:
    """Weekends and nights that never have a stamp are no gaps. `clock` has the wall-clock times of observed steps."""
    size, span = frequency.seconds, np.ptp(clock)
    if not 0 < size <= DAY or WEEK % size or span < 2 * DAY:
        return frequency
    if span >= 3 * WEEK:
        slots, counts = np.unique(frequency.slots(clock), return_counts=True)
        slots = slots[counts > np.median(counts) / 10]  # one special Saturday makes no six-day week
        least_share = 0.5
    elif DAY % size == 0:
        slots = _find_weekly_schedule(frequency, clock)
        least_share = 0.7
    else:
        return frequency
    # In a sparse series, chance leaves empty slots too.
    expected = np.isin(frequency.slots(np.arange(clock.min(), clock.max(), size)), slots).sum()
    if len(slots) == WEEK // size or len(clock) <= least_share * expected:
        return frequency
    return replace(frequency, open=tuple(slots.tolist()))


def _find_weekly_schedule(frequency: Frequency, clock: np.ndarray) -> np.ndarray:
    """The open slots of a history too short to show each several times. All open days get the same hours."""
    per_day = DAY // frequency.seconds
    weekdays, times = np.divmod(frequency.slots(clock), per_day)
    times, counts = np.unique(times, return_counts=True)
    times = times[counts > np.median(counts) / 10]

    all_days = np.arange(clock.min() // DAY, clock.max() // DAY + 1)
    chances = np.bincount((all_days - MONDAY // DAY) % 7, minlength=7)
    unseen = ~np.isin(np.arange(7), weekdays)
    closed = unseen & (chances >= 2)  # a weekday that is missed once may be a holiday
    if unseen[5:].all() and (chances[5:].all() or len(times) < per_day):
        closed[5:] = True
    return (np.flatnonzero(~closed)[:, None] * per_day + times).ravel()
