"""Windows are cut from the timeline when they are asked for, so memory follows the data and not lags times steps."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from kindling.core.hashing import hash_rows
from kindling.core.split import Indices
from kindling.data.series.blanks import find_blanks
from kindling.data.series.events import compute_earlier_effects, count_holidays
from kindling.data.series.panel import Panel
from kindling.data.series.window_spec import (
    BLANK_CHANNEL,
    CONTEXT,
    CYCLES,
    FURTHEST_ANCHOR,
    HARMONICS,
    HOLIDAYS,
    LARGEST_EFFECT,
    RESPONSE_STEPS,
    FeatureGroup,
    WindowSpec,
)

CHUNK_VALUES = 1_000_000  # Work on all samples goes in chunks of this many values.
MIN_VALUES = 8  # A window with fewer values shows neither the amplitude nor the distribution of its series.


class Channel:
    """One column of the timeline, from which spans can be cut that never reach into the series before."""

    def __init__(self, line: Panel, values: np.ndarray) -> None:
        self.line, self.values = line, values

    def cut(self, series: np.ndarray, origins: np.ndarray, past: int, future: int = 0) -> np.ndarray:
        """The steps around each origin, [samples, past + future]. Those before the series' start are NaN."""
        begins, size = self.line.positions(series, origins) - past, past + future
        if size <= len(self.values) and begins.min(initial=0) >= 0:
            spans = sliding_window_view(self.values, size)[begins]  # This copies whole rows, which is fast.
        else:
            spans = self.values.take(begins[:, None] + np.arange(size), mode="clip")
        unborn = past - (origins - self.line.first[series])
        if unborn.max(initial=0) > 0:
            spans[np.arange(size) < unborn[:, None]] = np.nan
        return spans


def fill_gaps(line: Panel, values: np.ndarray, *, longest: int, back: int) -> np.ndarray:
    """Fill the first `longest` steps of each gap from the past: with the value `back` steps before, or the last one.

    A closure over a holiday does not count towards a gap's length.
    """
    holes = np.flatnonzero(np.isnan(values))
    series = np.searchsorted(line.start, holes, side="right") - 1
    begins_gap = np.diff(holes, prepend=-2) > 1
    before = np.maximum.accumulate(np.where(begins_gap, holes - 1, -1))  # the last position with a value
    start, to_step = line.start[series], (line.first - line.start)[series]
    open_steps = np.cumsum(~line.closed)
    length = open_steps[holes + to_step] - open_steps[(before + to_step).clip(0)]
    seasonal = np.where(holes - back >= start, values[(holes - back).clip(0)], np.nan)
    guesses = np.where(np.isnan(seasonal), values[before], seasonal)
    filled = values.copy()
    filled[holes] = np.where((before >= start) & (length <= longest), guesses, np.nan)
    return filled


def compute_known_mean(spans: np.ndarray) -> np.ndarray:
    """The mean of each row's known values, [samples, 1]. It is NaN if there are none."""
    mean = spans.mean(axis=1, keepdims=True)
    if (gappy := np.isnan(mean[:, 0])).any():
        with np.errstate(invalid="ignore"):
            mean[gappy, 0] = np.nansum(spans[gappy], axis=1) / (~np.isnan(spans[gappy])).sum(axis=1)
    return mean


def iterate_chunks(count: int, width: int) -> Iterator[slice]:
    size = max(1, CHUNK_VALUES // width)
    return (slice(at, at + size) for at in range(0, count, size))


@dataclass(frozen=True)
class Gathered:
    """Inputs that are made for the rows that are asked for. It stands in for a tensor [samples, inputs]."""

    gather: Callable[[np.ndarray], np.ndarray]
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Any) -> Tensor:
        rows = np.arange(self.length)[rows] if isinstance(rows, slice) else np.asarray(rows)
        return torch.from_numpy(self.gather(rows))


class Windows:
    """Sample i forecasts `series[i]` from the step `origins[i]` on. Its window ends just before that step."""

    def __init__(self, line: Panel, layout: WindowSpec) -> None:
        """At first there is one window, at the end of each series. `at` gives others."""
        self.line, self.layout = line, layout
        self.series, self.origins = np.arange(len(line.first)), line.end
        longest = max(3, layout.history // 4)  # steps of a gap that are filled
        self.target = Channel(line, line.target)
        self.filled = Channel(line, fill_gaps(line, line.target, longest=longest, back=layout.fill_back))
        self.others: dict[str, Channel] = {}
        self.blanks = {name: find_blanks(line, layout, name) for name in layout.blank_channels.values()}
        for column, name in enumerate([*layout.features, *layout.known], start=1):
            values = line.values[:, column]
            if (fill := layout.blank_fills.get(name)) is not None:
                values = np.where(self.blanks[name], fill, values)
            if name in layout.known:  # Forward filling keeps the inputs from revealing which steps have no row.
                values = fill_gaps(line, values, longest=len(line.grid), back=1)
            else:
                values = fill_gaps(line, values, longest=longest, back=layout.fill_back)
            for code, channel in enumerate(layout.channels([name])):
                self.others[channel] = Channel(
                    line, (values == code).astype(np.float32) if name in layout.levels else values
                )
        for channel, name in layout.blank_channels.items():
            flags = np.where(line.has_row, self.blanks[name], np.nan)
            self.others[channel] = Channel(line, fill_gaps(line, flags, longest=len(line.grid), back=1))
        if layout.holidays:
            holiday_counts = count_holidays(layout.holidays, line, dated_weekends=layout.dated_weekends)
            for name, counts in zip(HOLIDAYS, holiday_counts, strict=True):
                self.others[name] = Channel(line, counts[line.steps()])

    def __len__(self) -> int:
        return len(self.origins)

    def at(self, series: np.ndarray, origins: np.ndarray) -> Windows:
        """Other windows on the same columns. They are ordered by series, and then by time."""
        windows = copy.copy(self)
        windows.series, windows.origins = series, origins
        for cached in ("level", "unit"):
            vars(windows).pop(cached, None)
        return windows

    def cut(self, channel: Channel, rows: Any, past: int, future: int = 0) -> np.ndarray:
        return channel.cut(self.series[rows], self.origins[rows], past, future)

    def latest_known(self) -> np.ndarray:
        """For each series, how many of the last steps that a forecast needs are known or filled."""
        latest = self.filled.cut(np.arange(len(self.line.end)), self.line.end, self.layout.history)
        return (~np.isnan(latest)).sum(axis=1)

    def hashes(self, targets: np.ndarray) -> np.ndarray:
        """One for each of `targets`, [samples, horizon], from its time, its value and its series' name."""
        steps = self.origins[:, None] + np.arange(targets.shape[1])
        hashes = hash_rows(self.line.stamps)[steps] * 1_000_003 + hash_rows(targets.ravel()).reshape(targets.shape)
        if self.line.many:
            hashes += hash_rows(*(names for _, names in self.line.ids.items()))[self.series, None]
        return hashes

    def find_intermittent(self, rows: Indices) -> np.ndarray:
        """[rows] whether a third of a window's values are zero, or most are equal. Its median then misses the total."""
        found = []
        for part in iterate_chunks(len(rows), self.layout.lags):
            lags = np.sort(self.cut(self.filled, rows[part], self.layout.lags), axis=1)  # NaN sorts last.
            counts = (~np.isnan(lags)).sum(axis=1)
            medians = np.take_along_axis(lags, counts[:, None] // 2, axis=1)
            is_repetitive = ((lags == 0).sum(axis=1) > counts / 3) | ((lags == medians).sum(axis=1) > counts / 2)
            found.append(is_repetitive & (counts >= min(MIN_VALUES, self.layout.lags)))
        return np.concatenate(found)

    def amplitudes(self, rows: Any) -> np.ndarray:
        lags = self.cut(self.filled, rows, self.layout.lags)
        return compute_known_mean(
            np.abs(lags - (compute_known_mean(lags) if self.layout.steady_unit else lags[:, -1:]))
        )

    @cached_property
    def level(self) -> np.ndarray:
        """[samples, 1]. Each window is seen in its own terms, so what is learned holds at any level and amplitude."""
        if not self.layout.least_unit:
            return np.full((len(self), 1), self.layout.offset)
        return self.cut(self.filled, slice(None), 1)

    @cached_property
    def unit(self) -> np.ndarray:
        if not self.layout.least_unit:
            return np.ones((len(self), 1))
        amplitudes = [self.amplitudes(rows) for rows in iterate_chunks(len(self), self.layout.lags)]
        return np.concatenate(amplitudes) + self.layout.least_unit

    def inputs(self, rows: Any) -> np.ndarray:
        """The windows of these samples, [samples, inputs]."""
        inputs = np.empty((len(self.origins[rows]), self.layout.width), dtype=np.float32)
        lags = self.cut(self.filled, rows, self.layout.lags)
        for block in self.layout.blocks():
            inputs[:, block.start : block.stop] = self._block(block, rows, lags)
        return inputs

    def histories(self, rows: Any) -> np.ndarray:
        """What a pretrained forecaster reads: [samples, channels, context + horizon], with NaN where unknown."""
        spans = [(self.cut(self.target, rows, CONTEXT) - self.level[rows]) / self.unit[rows]]
        for block in self.layout.blocks():
            if block.kind in ("feature", "known"):
                spans.append(self.other(block.name, rows, CONTEXT, block.size - block.past))
        histories = np.full((len(spans[0]), *self.layout.history_shape), np.nan, dtype=np.float32)
        for channel, span in enumerate(spans):
            histories[:, channel, : span.shape[1]] = span
        return histories

    def other(self, name: str, rows: Any, past: int, future: int) -> np.ndarray:
        """A feature or a known column, scaled."""
        if column := self.layout.fill_channels.get(name):
            return self.other(column, rows, past, future) * self.other(BLANK_CHANNEL.format(column), rows, past, future)
        spans = self.cut(self.others[name], rows, past, future)
        if name in self.layout.relative:
            spans /= compute_known_mean(self.cut(self.others[name], rows, self.layout.usual_span)) + 1e-30
        centre, spread = self.layout.scaling.get(name, (0, 1))
        return (spans - centre) / spread

    def _block(self, block: FeatureGroup, rows: Any, lags: np.ndarray) -> np.ndarray:
        layout, origins = self.layout, self.origins[rows]
        if block.kind == "target":
            return self._in_own_terms(lags, rows)
        if block.kind in ("feature", "known"):
            return self.other(block.name, rows, block.past, block.size - block.past)
        if block.kind == "changes":
            changes = np.nan_to_num((lags[:, layout.season :] - lags[:, : -layout.season]) / self.unit[rows])
            size = np.abs(changes).mean(axis=1, keepdims=True) + 0.02
            return np.column_stack([(changes[:, -block.past :] / size).clip(-4, 4), np.log(size)])
        if block.kind == "last_year":
            spans = self.filled.cut(self.series[rows], origins - layout.year, block.past, layout.horizon)
            spans -= spans[:, block.past - 1, None].copy()
            amplitude = compute_known_mean(np.abs(spans[:, : block.past]))
            return np.nan_to_num(spans / np.fmax(amplitude / 3, self.unit[rows]))
        if block.kind == "effect":
            effects = self.cut(self._effects[block.name], rows, 0, layout.horizon)
            return (effects / self.unit[rows]).clip(-LARGEST_EFFECT, LARGEST_EFFECT)
        if block.kind == "response":
            spans = self.cut(self.others[block.name], rows, block.past, layout.horizon)
            slopes = self.cut(self._slopes[block.name], rows, 1)
            response = slopes * (spans - compute_known_mean(spans[:, : block.past])) / self.unit[rows]
            return np.nan_to_num(response).clip(-LARGEST_EFFECT, LARGEST_EFFECT)
        if block.kind == "anchor":
            return ((layout.anchor - self.level[rows]) / self.unit[rows]).clip(-FURTHEST_ANCHOR, FURTHEST_ANCHOR)
        if block.kind == "padding":
            return np.isnan(lags).mean(axis=1, keepdims=True)
        if block.kind == "attribute":
            return self.line.attributes[self.series[rows], layout.attributes.index(block.name), None]
        if block.kind == "year":
            return self._harmonics(self._clock[origins])
        return self._cycles[block.kind][origins, None]

    def _in_own_terms(self, spans: np.ndarray, rows: Any) -> np.ndarray:
        """An unknown value takes the mean of the others."""
        spans = (spans - self.level[rows]) / self.unit[rows]
        if (unknown := np.isnan(spans)).any():
            np.copyto(spans, np.nan_to_num(compute_known_mean(spans)), where=unknown)
        return spans

    @cached_property
    def _effects(self) -> dict[str, Channel]:
        events = {name: self.others[name].values > 0 for name in self.layout.events}
        return {
            name: Channel(self.line, compute_earlier_effects(self.line, self.layout, flags))
            for name, flags in events.items()
        }

    @cached_property
    def _slopes(self) -> dict[str, Channel]:
        """At each position, how the target's latest changes over a season went with those of each driver."""
        target, slopes = pd.Series(self.line.target).diff(self.layout.season), {}
        for name in self.layout.drivers:
            driver = pd.Series(self.others[name].values).diff(self.layout.season).where(target.notna())
            together = (driver * target).rolling(RESPONSE_STEPS, min_periods=1).sum()
            alone = (driver * driver).rolling(RESPONSE_STEPS, min_periods=1).sum()
            slopes[name] = Channel(self.line, (together / alone).where(alone > 0).to_numpy())
        return slopes

    @cached_property
    def _clock(self) -> pd.DatetimeIndex:
        return self.line.clock

    @cached_property
    def _cycles(self) -> dict[str, np.ndarray]:
        codes = (self._clock.hour, self._clock.day_of_week, self._clock.month - 1)
        return {name: values.to_numpy() for name, values in zip(CYCLES, codes, strict=True)}

    @staticmethod
    def _harmonics(clock: pd.DatetimeIndex) -> np.ndarray:
        share = np.asarray((clock.day_of_year - 1) / (365 + clock.is_leap_year), dtype=np.float32)
        angle = 2 * np.pi * np.outer(share, np.arange(1, HARMONICS + 1, dtype=np.float32))
        return np.column_stack([np.sin(angle), np.cos(angle)])
