"""The values of one series or many, placed on the steps of one calendar."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kindling.data.series.calendar import Calendar
from kindling.data.series.frequency import Frequency

MAX_STEPS = 2_000_000  # from the first time in a file to the last


@dataclass(frozen=True, kw_only=True)
class Panel:
    """Series follow one another in `values`. Each runs from its first target to `ahead` steps after its last.

    A "step" counts on the calendar that all series share, from 0. A "position" is a row of `values`.
    """

    calendar: Calendar
    grid: np.ndarray  # [steps] the calendar's own number for each step
    ids: pd.DataFrame  # [series] their names. There are no columns if the file holds a single series.
    first: np.ndarray  # [series] the step of the first target
    end: np.ndarray  # [series] the step after the last target
    start: np.ndarray  # [series] the position of the first target
    shift: np.ndarray  # [series] seconds by which its own times follow the calendar's, as for weeks from a Friday
    values: np.ndarray  # [positions, columns] the target, the features and the known columns; NaN where unknown
    has_row: np.ndarray  # [positions] whether the file has a row for the step
    attributes: np.ndarray  # [series, attributes]
    closed: np.ndarray  # [steps] whether the step lies in a closure over a holiday
    step_of_row: np.ndarray  # -1 for a row before its series' first target or after its last
    notes: list[str]

    @property
    def frequency(self) -> Frequency:
        return self.calendar.frequency

    @property
    def many(self) -> bool:
        return len(self.ids.columns) > 0

    @property
    def target(self) -> np.ndarray:
        return self.values[:, 0]

    @property
    def clock(self) -> pd.DatetimeIndex:
        """The wall-clock time of each step. It is NaT if the series has no dates."""
        return self.calendar.clock(self.grid)

    @property
    def stamps(self) -> pd.Index:
        """Each step as text."""
        return self.calendar.labels(self.grid)

    def positions(self, series: np.ndarray, steps: np.ndarray) -> np.ndarray:
        return (self.start - self.first)[series] + steps

    def steps(self) -> np.ndarray:
        """The step of every position."""
        sizes = np.diff(self.start, append=len(self.values))
        return np.arange(len(self.values), dtype=np.int32) - np.repeat(
            (self.start - self.first).astype(np.int32), sizes
        )

    def history(self, series: int, before: int) -> np.ndarray:
        """The targets of one series before a step."""
        length = np.clip(before - self.first[series], 0, self.end[series] - self.first[series])
        return self.target[self.start[series] : self.start[series] + length]

    def labels(self, series: np.ndarray, steps: np.ndarray) -> pd.Index:
        """The times of these steps in these series, as text."""
        if not self.shift.any():
            return self.stamps[steps]
        return self.times(series, steps).strftime("%Y-%m-%d")

    def times(self, series: np.ndarray, steps: np.ndarray) -> pd.Index:
        """The same in the type of the user's column."""
        times = self.calendar.times(self.grid)[steps]
        return times + pd.to_timedelta(self.shift[series], "s") if self.shift.any() else times

    def observed_steps(self) -> np.ndarray:
        """The step of each target that has a value, in order. Of many series, an even share of them."""
        counts = np.bincount(self.steps()[~np.isnan(self.target)])
        counts = np.ceil(counts / max(1, counts.sum() // MAX_STEPS)).astype(int)
        return np.repeat(np.arange(len(counts)), counts)

    def count_values(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.target)))

    def note_gaps(self) -> list[str]:
        if not (missing := (self.end - self.first).sum() - self.count_values()):
            return []
        return [f"{missing:,} steps are missing. Short gaps are filled from the past, as inputs only."]

    def name(self, series: int) -> str:
        return ", ".join(filter(None, self.ids.iloc[series]))
