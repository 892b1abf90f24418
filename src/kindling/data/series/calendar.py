"""A calendar numbers the steps of time: it turns stamps into steps, and any step into a stamp.

It knows nothing of values, so all the series of a file can share one.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.series.frequency import LAST, Frequency, find_closures, find_step
from kindling.data.series.timestamps import DAY, HOUR, WEEK, Timestamps, to_seconds, to_times

NO_STEP = np.iinfo(np.int32).min  # the step of a row that has no time, or whose time lies in a closure
WORKDAYS = "Mon Tue Wed Thu Fri"
ONE_DAY, ONE_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


@dataclass(frozen=True)
class Calendar:
    """Plain data: `Calendar.from_dict(asdict(calendar))` gives it back."""

    frequency: Frequency
    origin: int = 0  # step 0, in months or seconds since 1970, or as the series' own number
    early: int = 0  # seconds by which a stamp may come before the day or month that it stands for
    day: int = 1  # of the month, for steps of whole months
    roll: Literal["forward", "backward"] | None = None  # how a day of the month moves onto one of `weekdays`
    weekdays: str = WORKDAYS
    utc: bool = False  # steps follow UTC rather than the wall clock
    zone: str | None = None  # a zone's name, or "UTC" if only `offsets` are known
    offsets: tuple[tuple[int, int], ...] = ()  # (first step, seconds ahead of UTC), for each change of the clocks

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Calendar:
        return cls(**{**stored, "frequency": Frequency(**stored["frequency"])})

    @classmethod
    def fit(
        cls,
        stamps: Timestamps,
        *,
        series: np.ndarray | None = None,
        known: Frequency | None = None,
        season: int | None = None,
        source: str = "The data",
    ) -> Calendar:
        """The calendar that starts at the first stamp, or at the start of its month if a month has several steps.

        `series` has a whole number for each row that tells which series it belongs to. `known` is the frequency of a
        trained model, which the stamps must have too.
        """
        if season is not None and (type(season) is not int or season < 1):
            raise UserError(f"data.season: expected a number of steps, such as 12, got {season!r}.")
        if len(stamps.moments) < (1 if known else 3):
            raise UserError(f"{source} has too few times to be a series.")
        if known:
            _check_step(known, stamps, series, source)
        frequency = known or find_step(stamps, series)
        calendar = cls(replace(frequency, cycle=season or frequency.cycle), zone=stamps.zone)
        if frequency.count:
            return replace(calendar, origin=int(stamps.moments[0]))
        if frequency.months:
            return calendar._fit_months(stamps)
        calendar = calendar._fit_seconds(stamps)
        if not known:
            clock = calendar.origin + calendar._whole_steps(stamps) * frequency.seconds
            if calendar.utc:
                clock += stamps.clock - stamps.moments
            calendar = replace(calendar, frequency=find_closures(calendar.frequency, np.unique(clock)))
            calendar = calendar._fit_seconds(stamps)  # opening hours follow the wall clock
        return calendar._fit_offsets(stamps)

    def steps(self, stamps: Timestamps) -> np.ndarray:
        """Each row's step, or NO_STEP."""
        return np.append(self._distinct_steps(stamps), NO_STEP)[stamps.codes]

    def clock(self, steps: np.ndarray) -> pd.DatetimeIndex:
        """The wall-clock time of each step, without a zone. It is NaT where the series has no dates."""
        if self.frequency.count:
            return pd.DatetimeIndex(np.full(len(steps), "NaT", dtype="datetime64[s]"))
        ticks = self._ticks(steps)
        return to_times(ticks + self._offsets(steps) if self.utc else ticks)

    def times(self, steps: np.ndarray) -> pd.Index:
        """Each step in the type of the user's column: a whole number, or a time with the zone that it had."""
        if self.frequency.count:
            return pd.Index(self._ticks(steps))
        clock = self.clock(steps)
        if self.zone is None or (self.zone == "UTC" and not self._timed):
            return clock
        moments = to_times(to_seconds(clock) - self._offsets(steps))
        return moments.tz_localize("UTC").tz_convert(self.zone)

    def labels(self, steps: np.ndarray) -> pd.Index:
        """Each step as text: a whole number or ISO 8601, with the UTC offset if the stamps had one."""
        codes, steps = pd.factorize(steps)
        if self.frequency.count:
            return self.times(steps).astype("str")[codes]
        text = pd.Index(np.datetime_as_string(self.clock(steps).to_numpy(), "s" if self._timed else "D"), dtype="str")
        if self.zone and self._timed:
            offsets = self._offsets(steps)
            text += pd.Index(offsets).map({offset: _format_offset(offset) for offset in np.unique(offsets)})
        return text[codes]

    def closed(self, steps: np.ndarray, observed: np.ndarray) -> np.ndarray:
        """Which of these consecutive steps lie in a holiday, given which of them have a value.

        Only a series that closes every week has holidays. They are whole days without a value, two weeks at most.
        """
        if not self.frequency.open:
            return np.zeros(len(observed), dtype=bool)
        days = to_seconds(self.clock(steps)) // DAY
        open_days = pd.Series(days).where(np.isin(days, days[observed]))
        return (open_days.isna() & (open_days.bfill() - open_days.ffill() <= 17)).to_numpy()

    @property
    def _timed(self) -> bool:
        return 0 < self.frequency.seconds < DAY

    def _whole_steps(self, stamps: Timestamps) -> np.ndarray:
        """The nearest step of each distinct stamp, counting closed steps too."""
        frequency = self.frequency
        if frequency.months:
            ticks = _count_months(stamps.clock + self.early)
        elif frequency.seconds >= DAY:
            ticks = (stamps.clock + self.early) // DAY * DAY
        else:
            ticks = stamps.moments if self.utc else stamps.clock
        size = frequency.months or frequency.seconds or frequency.count
        return (ticks - self.origin + size // 2) // size

    def _distinct_steps(self, stamps: Timestamps) -> np.ndarray:
        frequency, steps = self.frequency, self._whole_steps(stamps)
        if frequency.days:  # the nearest of the days of this month and its neighbours
            near = np.arange((steps.min() - 1) * len(frequency.days), (steps.max() + 2) * len(frequency.days))
            ticks = self._ticks(near)
            return near[np.searchsorted((ticks[:-1] + ticks[1:]) // 2, stamps.clock // DAY * DAY)]
        if frequency.open:
            first = frequency.slots(np.array(self.origin))
            weeks, slots = np.divmod(steps + first, WEEK // frequency.seconds)
            ranks = np.searchsorted(frequency.open, slots) - np.searchsorted(frequency.open, first)
            return np.where(np.isin(slots, frequency.open), weeks * len(frequency.open) + ranks, NO_STEP)
        return steps

    def _ticks(self, steps: np.ndarray) -> np.ndarray:
        """Each step's number, or its seconds since 1970 on the clock that the steps follow."""
        frequency, steps = self.frequency, np.asarray(steps, dtype=np.int64)
        if frequency.months:
            days = np.array(frequency.days or [self.day])
            months, parts = np.divmod(steps, len(days))
            month = (self.origin + months * frequency.months).astype("datetime64[M]")
            first, following = month.astype("datetime64[D]"), (month + ONE_MONTH).astype("datetime64[D]")
            dates = np.minimum(first + (days[parts] - 1) * ONE_DAY, following - ONE_DAY)
            if self.roll:
                dates = np.busday_offset(dates, 0, roll=self.roll, weekmask=self.weekdays)
            return dates.astype(np.int64) * DAY
        if frequency.open:
            first = frequency.slots(np.array(self.origin))
            weeks, ranks = np.divmod(steps + np.searchsorted(frequency.open, first), len(frequency.open))
            steps = weeks * (WEEK // frequency.seconds) + np.array(frequency.open)[ranks] - first
        return self.origin + steps * (frequency.seconds or frequency.count)

    def _offsets(self, steps: np.ndarray) -> np.ndarray:
        """Seconds ahead of UTC. Without a zone's name, the latest offset that was written holds until the next."""
        if self.zone == "UTC":
            starts, offsets = np.array(self.offsets).T
            return offsets[(np.searchsorted(starts, steps, side="right") - 1).clip(0)]
        ticks = self._ticks(steps)
        if self.utc:
            return to_seconds(to_times(ticks).tz_localize("UTC").tz_convert(self.zone).tz_localize(None)) - ticks
        summer = np.ones(len(ticks), dtype=bool)
        return ticks - to_seconds(to_times(ticks).tz_localize(self.zone, ambiguous=summer, nonexistent="shift_forward"))

    def _fit_offsets(self, stamps: Timestamps) -> Calendar:
        if self.zone != "UTC":
            return self
        offsets = stamps.clock - stamps.moments
        offsets = pd.Series(offsets).groupby(self._distinct_steps(stamps)).last()
        changes = offsets[offsets.diff() != 0]
        return replace(self, offsets=tuple(zip(changes.index.tolist(), changes.tolist(), strict=True)))

    def _fit_seconds(self, stamps: Timestamps) -> Calendar:
        size = self.frequency.seconds
        if size >= DAY:
            near_midnight = (stamps.clock + 2 * HOUR) % DAY < 4 * HOUR
            on_both_sides = 0 < (stamps.clock % DAY < 2 * HOUR).sum() < len(stamps.clock)
            has_offsets = (stamps.clock != stamps.moments).any()
            early = 2 * HOUR if near_midnight.all() and on_both_sides and not has_offsets else 0
            days = (stamps.clock + early) // DAY * DAY
            return replace(self, early=early, origin=_find_nearest(days[0], _find_mode(days % size)[0], size))
        # Steps of six hours may keep to the wall clock when it changes, and opening hours always do.
        keeps_to_wall = _find_mode(stamps.clock % size)[1] > _find_mode(stamps.moments % size)[1]
        utc = bool(self.zone and not self.frequency.open and not (keeps_to_wall and size > HOUR))
        ticks = stamps.moments if utc else stamps.clock
        return replace(self, utc=utc, origin=_find_nearest(ticks[0], _find_phase(ticks, size), size))

    def _fit_months(self, stamps: Timestamps) -> Calendar:
        """Find the rule for the day: the 15th, the last day, the last workday, the third Friday and so on."""
        dates = np.unique(stamps.clock // DAY * DAY)
        times = to_times(dates)
        early = 0
        if not self.frequency.days and len(np.unique(_count_months(dates + 7 * DAY))) > len(
            np.unique(_count_months(dates))
        ):
            early = 7 * DAY  # readings for the first of the month, some taken a little before it
        month_ends = (times.day >= 28).all() and times.is_month_end.mean() > 0.5
        day = 1 if early else LAST if month_ends else int(np.median(times.day))
        plain = replace(self, origin=int(_count_months(dates + early)[0]), early=early, day=day)
        distinct = Timestamps(np.arange(len(dates)), dates, dates)

        def share_met(calendar: Calendar) -> float:
            return float(np.mean(calendar._ticks(calendar.steps(distinct)) == dates))

        if share_met(plain) < 1:
            weekday, share = _find_mode(np.asarray(times.day_name().str[:3]))
            weekdays = weekday if share > 0.8 and len(dates) > 3 else WORKDAYS
            days = [day] if self.frequency.days else [LAST, *range(1, LAST)]
            rules = [replace(plain, day=day, weekdays=weekdays) for day in days]
            rules += [replace(rule, roll=roll) for roll in ("forward", "backward") for rule in rules]
            best = max(rules, key=share_met)
            if share_met(best) > max(0.6, share_met(plain)):
                plain = best
        return plain._fit_offsets(stamps)


def _check_step(known: Frequency, stamps: Timestamps, series: np.ndarray | None, source: str) -> None:
    if stamps.dated == bool(known.count):
        has, expected = ("dates", "whole numbers") if stamps.dated else ("whole numbers", "dates")
        raise UserError(f"{source} has {has} for times; the model expects {expected}.")
    if len(stamps.moments) > 3:
        found = find_step(stamps, series)
        if abs(found.length / known.length - 1) > 0.1:
            steps = [f"{each.count} steps" if each.count > 1 else each.step for each in (found, known)]
            raise UserError(f"{source} has one row per {steps[0]}; the model expects one per {steps[1]}.")


def _count_months(clock: np.ndarray) -> np.ndarray:
    return clock.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)


def _find_mode(values: np.ndarray) -> tuple[Any, float]:
    """The most common value, and its share."""
    distinct, counts = np.unique(values, return_counts=True)
    return distinct.tolist()[counts.argmax()], counts.max() / len(values)


def _find_nearest(tick: int, phase: int, size: int) -> int:
    """The time nearest to `tick` that lies `phase` after a multiple of `size`."""
    return int((tick - phase + size // 2) // size * size + phase)


def _find_phase(ticks: np.ndarray, size: int) -> int:
    """How long after a multiple of `size` the stamps are due. If they jitter, it is the roundest time among them."""
    phase, share = _find_mode(ticks % size)
    if share > 0.9:
        return phase
    turns = np.exp(2j * np.pi * (ticks % size) / size)  # on a circle, a stamp just before the step is close to it
    centre = np.angle(turns.mean()) * size / (2 * np.pi)
    spread = np.quantile(np.abs((ticks - centre + size / 2) % size - size / 2), 0.9)
    for unit in (size, HOUR, 1800, 900, 300, 60):
        rounded = round(centre / unit) * unit
        if abs(rounded - centre) <= min(1.5 * spread + 1, size / 4):
            return rounded
    return phase if share > 0.5 else round(centre)


def _format_offset(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"
