"""What a window holds unless the user says otherwise."""

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.series.columns import Columns
from kindling.data.series.panel import Panel
from kindling.data.series.timestamps import DAY
from kindling.data.series.window_spec import CALENDAR

LONG = 10  # A history of this many times its lags has windows to spare, so none is padded.


def get_default_lags(line: Panel, horizon: int) -> int:
    """Several seasons, as far as the history has room for them."""
    season, steps = line.frequency.season, int((line.end - line.first).max())
    if season == 1 and line.frequency.count:
        usual = 56  # Undated steps may have a season that nobody named.
    else:
        usual = {12: 36, 24: 168, 52: 53}.get(season, min(8 * season, max(2 * season, 56), 336))
    usual = max(usual, min(2 * horizon, 336))
    if line.many:
        # If most windows were padded, their padding would give the date away, and a network would learn single events.
        return min(usual, steps, max(2 * season, 6, int(np.median(line.end - line.first)) // 3))
    return min(usual, max(steps // 5, steps // (2 * season) * season + 1 if season > 1 else 1))


def get_default_history(line: Panel, lags: int) -> int:
    """The known steps that a window needs to be learned from and scored."""
    steps = line.end - line.first
    if not line.many and steps[0] >= LONG * lags:
        return lags
    return 1 if line.many else max(1, lags // 4)


def resolve_calendar(line: Panel, horizon: int, asked: list[str] | str) -> list[str]:
    if asked == "auto":
        return _get_default_calendar(line, horizon)
    if unknown := set(asked) - set(CALENDAR):
        raise UserError(f"data.calendar: expected some of {', '.join(CALENDAR)}, got {sorted(unknown)}.")
    if asked and line.frequency.count:
        raise UserError("data.calendar needs dates, and this series has whole numbers for times. Leave it out.")
    if "last_year" in asked and line.frequency.length * horizon > 364 * DAY:
        raise UserError("data.calendar: last_year needs a horizon of 52 weeks at most. Leave it out.")
    return list(asked)


def _get_default_calendar(line: Panel, horizon: int) -> list[str]:
    frequency = line.frequency
    if frequency.months:
        return ["month"] if frequency.months < 12 else []
    if not 0 < frequency.seconds <= DAY:
        return []
    calendar = ["hour", "weekday"] if frequency.seconds < DAY else ["weekday"]
    clock = line.clock
    days = (clock[line.end - 1] - clock[line.first]).days.max() + 1
    if days >= 8 * 365 and frequency.seconds == DAY:
        return [*calendar, "year"]
    # From fewer years, or from many windows per day, a network would learn single events by their date.
    if days >= 5 * 365:
        calendar.append("month")
    if days >= 2 * 364 and (clock[-1] - clock[-horizon]).days < 364:
        calendar.append("last_year")
    return calendar


def select_fill_distance(line: Panel) -> int:
    """Whether the value one season or one step back is the better guess, judged on the longest series' first third."""
    longest, season = int((line.end - line.first).argmax()), line.frequency.season
    values = line.history(longest, line.end[longest])
    early = pd.Series(values[: len(values) // 3])
    return season if early.diff(season).abs().mean() < early.diff().abs().mean() else 1


def needs_clip(columns: Columns, *, center: bool) -> bool:
    """Centred lags are bounded already."""
    return bool(columns.features or columns.known or columns.attributes or not center)


def is_never_negative(line: Panel) -> bool:
    """Whether that holds for the series, or for most of them."""
    return bool(np.mean(np.fmin.reduceat(line.target, line.start) >= 0) > 0.5)


def needs_mean(values: np.ndarray) -> bool:
    """Whether medians would never move, or not add up to the total, as for a product that sells on few days."""
    return bool((values == np.median(values)).mean() > 0.5 or (values == 0).mean() > 1 / 3)


def are_small_counts(values: np.ndarray) -> bool:
    return bool(not (values % 1).any() and np.median(np.abs(values)) < 10)
