"""Structural zeros: steps at which the target is zero by rule, such as the days on which a shop is closed.

A condition is a step of the season, or a known channel being zero or nonzero. It counts as a closure if chance cannot
explain the zeros observed under it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from kindling.data.series.frequency import Frequency
from kindling.data.series.panel import Panel
from kindling.data.series.timestamps import DAY, WEEK
from kindling.data.series.windows import Windows

MAX_CHANCE = 1e-4  # probability of a condition's zeros, given the overall share of zeros
MIN_ZERO_SHARE = 0.98  # under a condition that applies to all series; the remainder allows for stray entries


def fit_closures(windows: Windows, train: np.ndarray) -> dict[str, bool]:
    """The known channels that close every series, each with its closing state: True for nonzero, False for zero."""
    positions = windows.line.positions(windows.series[train], windows.origins[train])
    is_zero = windows.line.target[positions] == 0
    closures = {}
    for name, state, applies in _list_conditions(windows):
        inside, outside = is_zero[applies[positions]], is_zero[~applies[positions]]
        if not (len(inside) and len(outside)) or inside.mean() < MIN_ZERO_SHARE or outside.mean() > 0.5:
            continue
        if _is_significant(inside.sum(), is_zero.sum(), len(is_zero)):
            closures[name] = state
    return closures


def find_closed_steps(windows: Windows) -> np.ndarray:
    """[samples, horizon] whether the forecast is zero by rule. Only targets before a sample's origin are evidence."""
    line, layout = windows.line, windows.layout
    closed = np.zeros((len(windows), layout.horizon), dtype=bool)
    if layout.closures is None or not (layout.closures or (line.target == 0).any()):
        return closed

    unexplained = line.target.astype(np.float32)  # NaN under the conditions that close every series
    events = []
    for name, state, applies in _list_conditions(windows):
        if layout.closures.get(name) is state:
            closed |= _cut_horizon(windows, applies)
            unexplained[applies] = np.nan
        elif 0 < applies.mean() < 0.5:
            events.append(applies)

    origins = line.positions(windows.series, windows.origins)
    for applies, (begin, end) in zip(events, _find_event_closures(line, unexplained, events), strict=False):
        is_established = (begin[windows.series] < origins) & (origins <= end[windows.series])
        closed |= is_established[:, None] & _cut_horizon(windows, applies)
    for period in _list_periods(line.frequency):
        established = _find_periodic_closures(line, unexplained, period)
        for step in range(min(period, layout.horizon)):
            previous = origins + step - period  # the latest position with the same phase
            is_established = established[previous.clip(0)] & (previous >= line.start[windows.series])
            closed[:, step::period] |= is_established[:, None]
    return closed


def _list_conditions(windows: Windows) -> Iterator[tuple[str, bool, np.ndarray]]:
    """Each known channel and state, with the positions at which the file gives the channel that state."""
    for name in windows.layout.known_channels:
        if name not in windows.layout.fill_channels:
            values, given = windows.others[name].values, ~windows.blanks.get(name, np.False_)
            yield name, False, given & (values == 0)
            yield name, True, given & (np.abs(values) > 0)


def _list_periods(frequency: Frequency) -> set[int]:
    """The season, and for steps shorter than a day the week as well."""
    periods = {frequency.season}
    if 0 < frequency.seconds < DAY and WEEK % frequency.seconds == 0:
        periods.add(len(frequency.open) or WEEK // frequency.seconds)
    return periods - {1}


def _find_event_closures(line: Panel, targets: np.ndarray, events: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each event's mask, [2, series]: the position at which its zeros become significant, and its first nonzero."""
    is_observed = ~np.isnan(targets)
    zero_totals, totals = (
        np.cumulative_sum(flags, dtype=np.int32, include_initial=True) for flags in (targets == 0, is_observed)
    )
    for applies in events:
        positions = np.flatnonzero(applies & is_observed)
        series = line.start.searchsorted(positions, side="right") - 1
        start, is_zero = line.start[series], targets[positions] == 0
        occurrences = np.arange(1, len(positions) + 1) - positions.searchsorted(start)
        significant = _is_significant(
            occurrences, zero_totals[positions + 1] - zero_totals[start], totals[positions + 1] - totals[start]
        )
        bounds = np.full((2, len(line.start)), len(targets))
        np.minimum.at(bounds[0], series[significant], positions[significant])
        np.minimum.at(bounds[1], series[~is_zero], positions[~is_zero])
        yield bounds


def _find_periodic_closures(line: Panel, targets: np.ndarray, period: int) -> np.ndarray:
    """[positions] whether the series has so far only been zero at this phase of `period`, beyond chance."""
    established = np.zeros(len(targets), dtype=bool)
    has_zero = np.logical_or.reduceat(targets == 0, line.start)
    for start, length in zip(line.start[has_zero], (line.end - line.first)[has_zero], strict=True):
        span = slice(start, start + length)
        is_zero, is_observed = targets[span] == 0, ~np.isnan(targets[span])
        counts, zero_counts = _count_by_phase(is_observed, period), _count_by_phase(is_zero, period)
        significant = _is_significant(zero_counts, is_zero.cumsum(), is_observed.cumsum())
        established[span] = (counts == zero_counts) & significant
    return established


def _count_by_phase(flags: np.ndarray, period: int) -> np.ndarray:
    """The running count of `flags` over every `period`-th entry."""
    padded = np.concatenate([flags, np.zeros(-len(flags) % period, dtype=bool)])
    return padded.reshape(-1, period).cumsum(axis=0).ravel()[: len(flags)]


def _is_significant(zero_count: np.ndarray, total_zero_count: np.ndarray, total_count: np.ndarray | int) -> np.ndarray:
    return zero_count * np.log((total_zero_count + 1) / (total_count + 2)) < np.log(MAX_CHANCE)


def _cut_horizon(windows: Windows, flags: np.ndarray) -> np.ndarray:
    """`flags` [positions] at each sample's steps ahead, [samples, horizon]."""
    spans = sliding_window_view(flags, windows.layout.horizon)
    return spans[windows.line.positions(windows.series, windows.origins)]
