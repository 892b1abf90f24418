"""The points in time from which forecasts are made. Each is one sample."""

import numpy as np

from kindling.data.series.panel import Panel
from kindling.data.series.window_spec import WindowSpec
from kindling.data.series.windows import Windows

MAX_SAMPLES = 150_000  # of many series. Training draws no more than a few times this many.
MAX_TARGETS = 12_000_000  # samples times steps ahead
MIN_PER_SERIES = 10
LATEST = 30  # An interval follows the errors of this many forecasts before it.


def find_origins(windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The series and step of each observed value that has `history` known steps before it, or a share of them."""
    line, filled = windows.line, windows.filled.values
    history, horizon = windows.layout.history, windows.layout.horizon
    most = min(MAX_SAMPLES, MAX_TARGETS // horizon) if line.many else MAX_TARGETS // horizon
    quota = max(MIN_PER_SERIES, _compute_quota(line.end - line.first, most))
    random, found = np.random.default_rng(0), []
    for start, first, end in zip(line.start, line.first, line.end, strict=True):
        own = slice(start, start + end - first)
        unknown = np.r_[0, np.isnan(filled[own]).cumsum()][:-1]
        complete = unknown[history:] == unknown[: max(0, len(unknown) - history)]
        steps = first + history + np.flatnonzero(complete & ~np.isnan(line.target[own][history:]))
        if len(steps) > quota:  # The least of these keys are a sample whose chances grow with the square of time.
            keys = random.exponential(size=len(steps)) / (steps - first) ** 2
            steps = np.sort(steps[keys.argpartition(quota)[:quota]])
        found.append(steps)
    return np.repeat(np.arange(len(found)), list(map(len, found))), np.concatenate(found)


def find_latest_origins(line: Panel, layout: WindowSpec) -> tuple[np.ndarray, np.ndarray]:
    """The step after each series' last value, and the steps before it whose forecasts show the latest errors."""
    back = np.arange(LATEST if layout.adapts else 0, -1, -1)
    origins = line.end[:, None] - back
    series = np.broadcast_to(np.arange(len(line.end))[:, None], origins.shape)
    kept = origins >= line.first[:, None] + layout.history
    positions = line.positions(series[kept], origins[kept])
    kept[kept] = ~np.isnan(line.target[positions - 1] + line.target[positions])
    kept[:, -1] = True
    return series[kept], origins[kept]


def _compute_quota(lengths: np.ndarray, most: int) -> int:
    """The most samples per series with which all series together have at most `most`."""
    lengths = np.sort(lengths)
    shorter = lengths.cumsum() - lengths  # Series below the quota keep all that they have.
    return int(((most - shorter) // np.arange(len(lengths), 0, -1)).max())


def compute_seasonal_scales(windows: Windows) -> np.ndarray:
    """MASE's divisor, [samples, 1]: the mean change over a season before the origin. NaN if that is 0 or unknown."""
    line, season = windows.line, windows.layout.season
    scales = np.full(len(windows), np.nan)
    edges = np.searchsorted(windows.series, np.arange(len(line.first) + 1))
    for series, rows in enumerate(map(slice, edges[:-1], edges[1:], strict=True)):
        values = line.history(series, line.end[series])
        changes = np.abs(values[season:] - values[:-season])
        totals, counts = np.r_[0, np.nancumsum(changes)], np.r_[1, (~np.isnan(changes)).cumsum().clip(1)]
        before = (windows.origins[rows] - line.first[series] - season).clip(0)
        scales[rows] = totals[before] / counts[before]
    return np.where(scales > 0, scales, np.nan)[:, None]


def compute_floors(windows: Windows) -> np.ndarray:
    """The least forecast, [samples, 1]. It is 0 until a series has been negative."""
    line = windows.line
    negative = np.append(np.flatnonzero(line.target < 0), len(line.target))
    first_negative = negative[negative.searchsorted(line.start)][windows.series]
    stays_above = first_negative >= line.positions(windows.series, windows.origins)
    return np.where(stays_above & windows.layout.never_negative, 0.0, -np.inf)[:, None]
