"""Events that are known ahead: public holidays, and what an event did to the series a year before."""

import numpy as np
lazy import holidays

from kindling.core.errors import UserError
from kindling.data.series.calendar import ONE_DAY
from kindling.data.series.panel import Panel
from kindling.data.series.window_spec import WindowSpec


def count_holidays(place: str, line: Panel, *, dated_weekends: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each step, how many holidays it holds or lies in, and how many of those fall on a workday.

    `place` is a country's code, such as US, or that and a region's, such as DE-BY. Without `dated_weekends`, the
    weekend of the last year applies to all years.
    """
    if line.frequency.count:
        raise UserError("data.holidays needs dates, and this series has whole numbers for times. Leave it out.")
    days = line.clock.to_numpy().astype("datetime64[D]")
    country, _, region = place.upper().partition("-")
    years = range(line.clock[0].year, line.clock[-1].year + 2)
    try:
        calendar = holidays.country_holidays(country, subdiv=region or None, years=years)
    except NotImplementedError as error:
        raise UserError(f"data.holidays={place}: {error}. Give a code such as US, GB or DE-BY.") from error

    step = np.timedelta64(round(line.frequency.length / 86_400), "D")
    following = np.append(days[1:], days[-1] + step) if step > ONE_DAY else days + ONE_DAY

    def count(dates: list) -> np.ndarray:
        ordered = np.array(sorted(dates), dtype="datetime64[D]")
        return (ordered.searchsorted(following) - ordered.searchsorted(days)).astype(np.float32)

    dates = list(calendar)
    on_workdays = [
        day for day in dates if not (calendar.is_weekend(day) if dated_weekends else day.weekday() in calendar.weekend)
    ]
    return count(dates), count(on_workdays)


def compute_earlier_effects(line: Panel, layout: WindowSpec, flags: np.ndarray) -> np.ndarray:
    """At each position with an event, by how much the series was off its usual value at that event a year before.

    That tells a major holiday from a minor one. The usual value is the median of that step in three earlier seasons.
    """
    effects, events = np.zeros(len(flags), dtype=np.float32), np.flatnonzero(flags)
    if not len(events):
        return effects
    earlier = events[np.searchsorted((events[:-1] + events[1:]) / 2, events - layout.year)]  # the nearest to that date
    start = line.start[line.start.searchsorted(events, side="right") - 1]
    found = (np.abs(events - layout.year - earlier) <= layout.year // 52) & (earlier - 3 * layout.season >= start)
    usual = np.median(line.target[earlier[found, None] - layout.season * np.arange(1, 4)], axis=1)
    effects[events[found]] = np.nan_to_num(line.target[earlier[found]] - usual)
    return effects
