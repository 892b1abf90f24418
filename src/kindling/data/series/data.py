"""Windows with their targets, as the rest of the package sees them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.data import Data
from kindling.core.member import Member
from kindling.core.plugin import Encoder
from kindling.core.sampling import BatchSampler, Inputs, create_batch_loader
from kindling.core.split import Indices
from kindling.core.target import Predictions
from kindling.data.series.closures import find_closed_steps
from kindling.data.series.intervals import compute_margins
from kindling.data.series.linear_fit import fit_linear_forecast
from kindling.data.series.networks.linear_forecast import LinearForecast
from kindling.data.series.origins import LATEST, compute_floors, compute_seasonal_scales
from kindling.data.series.short_history import widen_short_histories
from kindling.data.series.target import ForecastTarget, estimate_confidence, mask_later_targets, zero_closed_steps
from kindling.data.series.windows import Gathered, Windows, iterate_chunks
from kindling.networks.inference import predict_in_batches

WRITTEN = ("time", "step", "split", "actual", "predicted", "lower", "upper")  # No id column may take these names.
ENOUGH_SAMPLES, ENOUGH_SERIES = 1000, 100  # With so many to validate on, an epoch is not the best by luck.
RESIDUAL_SCALES = (0.0, 0.25, 0.5, 0.75, 1.0)
MIN_FITTED_SAMPLES, MAX_FITTED_VALUES = 2000, 20_000_000
MAX_STORED = 40_000_000  # Up to 160 MB, windows are gathered once. Past that, they are gathered for each batch.


@dataclass(kw_only=True)
class SeriesData(Data):
    """A period's last windows reach into the next period. Those of their targets are hidden from training."""

    windows: Windows
    histories: Inputs  # what a pretrained forecaster reads

    @classmethod
    def of(cls, encoder: Encoder, windows: Windows) -> Self:
        layout = windows.layout
        targets = windows.cut(windows.target, slice(None), 0, layout.horizon)
        hashes = windows.hashes(targets)
        histories = Gathered(windows.histories, len(windows))
        inputs: Inputs = Gathered(windows.inputs, len(windows))
        if layout.pretrained == "alone":
            inputs = histories
        elif len(windows) * layout.width <= MAX_STORED:
            inputs = torch.cat([inputs[indices] for indices in iterate_chunks(len(windows), layout.width)])
        context = {
            "series": windows.series[:, None],
            "origin": windows.origins[:, None],
            "level": windows.level,
            "unit": windows.unit,
            "floor": compute_floors(windows),
            "closed": find_closed_steps(windows),
            "scale": compute_seasonal_scales(windows),
            "weight": np.ones((len(windows), 1)),
        }
        return cls(
            encoder=encoder,
            windows=windows,
            inputs=inputs,
            histories=histories,
            targets=targets,
            index=pd.DataFrame(),  # `get_index_rows` makes the few that are written.
            identity=hashes[:, 0],
            hashes=hashes,
            context=context,
        )

    @property
    def max_fitted_samples(self) -> int:
        """Wide windows overlap so much that fewer of them say as much."""
        return min(super().max_fitted_samples, max(MIN_FITTED_SAMPLES, MAX_FITTED_VALUES // self.windows.layout.width))

    def get_visible_targets(self, indices: Indices | slice) -> np.ndarray:
        return mask_later_targets(self.targets[indices], self.context["origin"][indices])

    def create_loader(self, sampler: BatchSampler) -> Iterable:
        last = min(self.windows.origins[indices].max() for indices in sampler.rows)
        targets = self.target.encode(mask_later_targets(self.targets, self.context["origin"], last), self.context)
        targets = targets.to(getattr(self.inputs, "device", "cpu"))
        return create_batch_loader([self.inputs, *self.target.split_weights(targets)], sampler)

    def initialize_member(self, member: Member, indices: Indices) -> None:
        """Solve for the member's shortcut, and scale its outputs to the errors that remain."""
        if self.windows.layout.pretrained == "alone":  # Its outputs are in a window's terms already.
            return
        indices = np.random.default_rng(0).permutation(indices)
        targets = self.encode_targets(indices)
        if not isinstance(member.shortcut, LinearForecast):
            self.target.initialize_member(member, targets)
            return
        inputs = member.shortcut.terms(self.inputs[indices].cpu())
        layout = self.windows.layout
        matrix = torch.from_numpy(
            fit_linear_forecast(layout, inputs.numpy(), targets.numpy(), self._find_squared(indices))
        ).float()
        targets[:, : layout.horizon] -= inputs @ matrix
        self.target.initialize_member(member, targets)
        member.center[:, : matrix.shape[1]] = 0
        for weights in getattr(member.network, "head", nn.Identity()).parameters():
            nn.init.zeros_(weights)  # Training starts from the shortcut's forecast itself.
        member.shortcut.weight.copy_(matrix / member.spread[0, 0])

    def adapt_member(self, member: Member, indices: Indices) -> None:
        if isinstance(member.shortcut, LinearForecast):
            member.shortcut.residual_scale.fill_(1)  # `tune_members` sets it again.

    def tune_members(self, members: list[Member], indices: Indices) -> None:
        """Apply as much of the networks' correction as these samples bear out.

        On a short history the best epoch is often just the luckiest, and among many series a network may have learned
        events that they all shared.
        """
        shortcuts = [member.shortcut for member in members if isinstance(member.shortcut, LinearForecast)]
        if not shortcuts:
            return
        layout, targets, errors = self.windows.layout, self.encode_targets(indices), []
        for scale in (0.0, 1.0):
            for shortcut in shortcuts:
                shortcut.residual_scale.fill_(scale)
            outputs = torch.stack(
                [predict_in_batches(member, self.inputs, indices) * member.spread.cpu() for member in members]
            )
            errors.append((outputs.mean(dim=0)[:, : layout.horizon] - targets[:, : layout.horizon]) * targets[:, -1:])
        power = torch.from_numpy(1 + self._find_squared(indices))
        losses = np.array(
            [errors[0].lerp(errors[1], scale).abs().pow(power).nanmean(dim=1) for scale in RESIDUAL_SCALES]
        )
        best = losses.mean(axis=1).argmin()
        scale = max(0.25, min(RESIDUAL_SCALES[best], estimate_confidence(losses[0] - losses[best], layout.horizon)))
        if len(indices) >= ENOUGH_SAMPLES or len(np.unique(self.windows.series[indices])) >= ENOUGH_SERIES:
            scale = max(0.5, RESIDUAL_SCALES[best])
        for shortcut in shortcuts:
            # Many series are enough to learn the bounds from.
            shortcut.residual_scale.fill_(1 if layout.many else scale)
            shortcut.residual_scale[:, : layout.horizon] = scale

    def _find_squared(self, indices: Indices) -> np.ndarray:
        """[rows, 1] whether the loss of a sample is its squared error."""
        if "intermittent" in self.context:
            return self.context["intermittent"][indices]
        return np.full((len(indices), 1), self.windows.layout.forecasts_mean)

    def predict(self, indices: Indices, predict: Callable[[Indices], Predictions]) -> Predictions:
        predictions = self._adapt_intervals(indices, predict)
        predictions = widen_short_histories(self.windows, indices, predictions, self.context["floor"][indices])
        return zero_closed_steps(predictions, self.context["closed"][indices])

    def _adapt_intervals(self, indices: Indices, predict: Callable[[Indices], Predictions]) -> Predictions:
        """An interval widens where the latest forecasts of its series, as far as known at its origin, missed theirs."""
        target, series, origins = self.target, self.windows.series, self.windows.origins
        assert isinstance(target, ForecastTarget)
        if not (target.coverage and self.windows.layout.adapts):
            return predict(indices)
        earlier = (indices[:, None] - np.arange(1, LATEST + 1)).clip(0)  # [rows, LATEST]
        needed = np.union1d(indices, earlier)
        predicted = predict(needed)
        asked = needed.searchsorted(indices)
        if predicted.lower is None or predicted.upper is None:
            return predicted[asked]
        misses = np.maximum(predicted.lower - self.targets[needed], self.targets[needed] - predicted.upper)
        misses[self.context["closed"][needed]] = np.nan
        misses = misses[:, :LATEST]  # Later steps ahead have not happened yet.

        found = []
        for part in iterate_chunks(len(indices), LATEST * misses.shape[1]):
            own, before = indices[part, None], earlier[part]
            age = np.where(series[before] == series[own], origins[own] - origins[before], 0)
            has_happened = np.arange(misses.shape[1]) < age[..., None]
            latest = np.where(has_happened, misses[needed.searchsorted(before)], np.nan)
            found.append(compute_margins(latest.reshape(len(own), -1), target.coverage))
        margin = np.concatenate(found)
        lower = np.maximum(predicted.lower[asked] - margin, self.context["floor"][indices])
        return replace(predicted[asked], lower=lower, upper=predicted.upper[asked] + margin)

    def compute_fingerprint(self, test_indices: list[Indices], *arrays: np.ndarray) -> str:
        line = self.windows.line
        gathered = () if isinstance(self.inputs, Tensor) else (line.values, line.attributes)
        return super().compute_fingerprint(test_indices, *arrays, *gathered)

    def get_index_rows(self, indices: Indices) -> pd.DataFrame:
        line, (series, steps) = self.windows.line, self._steps(indices)
        lines = line.ids.iloc[series].reset_index(drop=True)
        lines = lines.rename(columns={name: f"{name}_id" for name in WRITTEN})
        ahead = np.tile(np.arange(1, self.targets.shape[1] + 1), len(indices))
        times = line.times(series, steps) if line.frequency.count else line.labels(series, steps)
        return lines.assign(time=times, step=ahead)

    def times(self, indices: Indices) -> pd.Index:
        """The time of each of `get_index_rows`, as a date or a whole number."""
        return self.windows.line.times(*self._steps(indices))

    def history(self, series: int = 0) -> pd.DataFrame:
        """The times and the targets of one series."""
        line = self.windows.line
        steps = np.arange(line.first[series], line.end[series])
        times = line.times(np.full(len(steps), series), steps)
        return pd.DataFrame({"time": times, "actual": line.history(series, line.end[series])})

    def series_name(self, series: int) -> str:
        return self.windows.line.name(series)

    def _steps(self, indices: Indices) -> tuple[np.ndarray, np.ndarray]:
        horizon = self.targets.shape[1]
        steps = self.windows.origins[indices, None] + np.arange(horizon)
        return np.repeat(self.windows.series[indices], horizon), steps.ravel()
