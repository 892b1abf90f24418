"""Turns a file of series into windows: for training, and for the forecast of the steps after it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.plugin import Baseline, Encoder, Input
from kindling.core.split import Indices
from kindling.core.target import Target, Validation
from kindling.data.series import migration
from kindling.data.series.baselines import create_series_baselines
from kindling.data.series.blend import PretrainedForecaster
from kindling.data.series.columns import open_sheet, read_rows
from kindling.data.series.data import SeriesData
from kindling.data.series.description import describe_inputs
from kindling.data.series.frequency import Frequency
from kindling.data.series.future import (
    describe_missing_future,
    find_missing_future,
    note_ignored_future,
    note_new_levels,
)
from kindling.data.series.input_names import group_inputs, list_named_inputs
from kindling.data.series.networks.linear_forecast import LinearForecast
from kindling.data.series.origins import find_latest_origins, find_origins
from kindling.data.series.panel_reading import read_panel
from kindling.data.series.target import ForecastTarget
from kindling.data.series.window_spec import RESPONSE_STEPS, WindowSpec
from kindling.data.series.windows import Windows
from kindling.data.sheet import Sheet
from kindling.networks.scaling import Scaler, Unscaled
lazy from kindling.data.series import figures, ranking
lazy from kindling.reporting.canvas import Sections
lazy from kindling.reporting.result import DataResult

FUTURE_ADVICE = "Add the rows to forecast, with their known values and an empty target."


@dataclass(kw_only=True)
class SeriesEncoder(WindowSpec, Encoder):
    target: ForecastTarget
    clip: bool
    format: dict[str, Any]
    forecaster: Any = None  # in a blend: a `PretrainedForecaster`, or its state

    output_names: ClassVar[tuple[str, ...]] = ("series_metrics.csv",)

    def __post_init__(self) -> None:
        if isinstance(self.forecaster, dict):
            self.forecaster = PretrainedForecaster(self.target.outputs, **self.forecaster)

    def get_state(self) -> dict[str, Any]:
        return super().get_state() | {"forecaster": self.forecaster and self.forecaster.get_state()}

    @classmethod
    def upgrade_checkpoint(cls, content: dict[str, Any]) -> None:
        migration.upgrade_checkpoint(content)

    @property
    def title(self) -> str:
        return f"Forecasting {self.target.name}"

    @property
    def step(self) -> str:
        return Frequency(**self.frequency).step

    def create_scaler(self) -> nn.Module:
        if self.pretrained == "alone":
            return Unscaled(self.history_shape)
        return Scaler(self.width - len(self.category_levels), self.category_levels, clip=self.clip)

    def create_shortcut(self) -> LinearForecast | None:
        if not self.has_shortcut:
            return None
        # A network that knows holidays by date needs no medians.
        season = 1 if "year" in self.calendar else self.season
        sizes = {"horizon": self.horizon, "lags": self.lags, "season": season}
        return LinearForecast(self.width, self.target.outputs, **sizes, clip=self.spiky)

    def calibrate(self, data: Data, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Target:
        if not self.forecaster:
            return super().calibrate(data, validations, metric=metric, temperature_scaling=temperature_scaling)
        outputs = self.forecaster.predict(data, validations[0].indices, validations[0].member.center.device)
        return self.target.calibrate_blend(validations, outputs, metric=metric)

    def postprocess(self, outputs: Tensor, data: Data, indices: Indices, device: torch.device) -> Tensor:
        if not self.forecaster:
            return outputs
        return self.target.blend(outputs, self.forecaster.predict(data, indices, device))

    def list_additions(self) -> dict[str, str]:
        additions = {}
        if self.least_unit:  # Windows that are not centered would be clipped.
            overrides = "data.center=false" if self.clip else "data.center=false data.clip=false"
            additions["windows in their own level and amplitude"] = overrides
        if self.has_shortcut:
            additions["a linear forecast to start from"] = "data.shortcut=false"
        if self.clip:
            additions["soft clipping of outliers"] = "data.clip=false"
        if self.forecaster:
            additions["a pretrained forecaster"] = "model=relu"
        return additions

    def list_remarks(self) -> list[str]:
        share = self.target.partner_share
        return [f"The pretrained forecaster has {share:.0%} of the blend."] if self.forecaster else []

    @property
    def validation_measure(self) -> str:
        if not self.target.quantiles:
            return ""
        return (
            "The loss of the forecasts alone. The training loss adds that of the interval, so the two do not compare."
        )

    def list_linear_baselines(self) -> list[str]:
        has_only_lags = all(group.kind in ("target", "feature") for group in self.blocks())
        return ["linear", "least_squares"] if has_only_lags else ["linear"]

    def create_result_tables(self, result: DataResult) -> dict[str, pd.DataFrame]:
        return {ranking.METRICS_FILE: ranking.compute_series_metrics(result)}

    def draw_figures(self, result: DataResult) -> Sections:
        return {"future": figures.draw_future(result), "check": figures.draw_backtest(result)}

    def get_input_groups(self) -> dict[str, list[int]]:
        return {} if self.pretrained else group_inputs(self, self.step)  # A pretrained forecaster is too slow.

    def get_named_inputs(self) -> list[Input]:
        # A centred window has its own units.
        return [] if self.pretrained or self.least_unit else list_named_inputs(self)

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        assert isinstance(data, SeriesData)
        return create_series_baselines(data, median=metric in ("mae", "mase"))

    def describe(self) -> dict[str, Any]:
        if self.pretrained:
            raise UserError("Export does not cover Chronos. Use model=relu, or predict from model.ckpt.")
        return describe_inputs(self)

    def read(self, new: Path | pd.DataFrame, format: Format) -> Data:
        sheet = open_sheet(new, format, self, hint=Format(**self.format))
        frequency = Frequency(**self.frequency)
        rows = read_rows([sheet], self, step=frequency.step)
        panel = read_panel(rows, ahead=self.horizon, known=frequency)
        windows = Windows(panel, self)
        known = int(windows.latest_known().min())
        if (panel.end - panel.first).min() < self.history or known < self.history // 4:
            raise UserError(
                f"{sheet.source}: a forecast needs the last {self.history} steps of one {frequency.step} without a "
                f"long gap, but the file has {known} of them."
            )
        # A series that ended before the others may be discontinued, so it is skipped rather than refused.
        missing = find_missing_future(panel, self) & (panel.end == panel.end.max())[:, None, None]
        if missing.any():
            raise UserError(f"{sheet.source}: {describe_missing_future(panel, self, missing)} {FUTURE_ADVICE}")
        future = self.future(windows, with_past=self.adapts)
        notes = [*panel.notes, *note_ignored_future(rows), *note_new_levels(rows), *future.notes]
        if self.drivers and (steps := int(panel.end[0] - panel.first[0])) < RESPONSE_STEPS:
            notes.append(
                f"The effect of {' and '.join(self.drivers)} is taken from the last {RESPONSE_STEPS:,} steps, and the "
                f"file has {steps:,}. More history would give a better forecast."
            )
        return replace(future, notes=notes)

    def future(self, windows: Windows, *, with_past: bool = False) -> SeriesData:
        """The windows at the end of each series. Only the last is requested; the others show the latest errors.

        A series that lacks a future value of a known column is not requested. `with_past` adds the earlier windows, on
        which a model can be scored.
        """
        panel = windows.line
        series, origins = find_latest_origins(panel, self)
        if with_past:
            pairs = np.concatenate([(series, origins), find_origins(windows)], axis=1)
            series, origins = np.divmod(np.unique(pairs[0] * len(panel.grid) + pairs[1]), len(panel.grid))
        data = SeriesData.of(self, windows.at(series, origins))
        missing = find_missing_future(panel, self)
        incomplete = missing.any(axis=(1, 2))
        data.requested = np.flatnonzero((origins == panel.end[series]) & ~incomplete[series])
        if incomplete.any():
            outcome = "No forecast is written" if incomplete.all() else f"{incomplete.sum():,} series get no forecast"
            data.notes.append(f"{describe_missing_future(panel, self, missing)} {outcome}. {FUTURE_ADVICE}")
        if (known := windows.latest_known().min()) < self.history:
            data.notes.append(f"After a long gap, the forecast rests on only {known} of the last {self.history} steps.")
        return data

    def restore_input_types(self, predictions: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        """Ids and times get the types that they have in the frame."""
        sheet = Sheet.from_frame(new, hint=Format(**self.format))
        frame = new.reset_index(allow_duplicates=True).rename(columns=lambda name: str(name).strip())
        predictions = predictions.copy()
        for name in self.id:
            if name in predictions and sheet.has(name) and sheet.find(name) in frame:
                values = frame[sheet.find(name)].set_axis(sheet.text(name).fillna(""))
                predictions[name] = values[~values.index.duplicated()].loc[predictions[name]].array
        if Frequency(**self.frequency).count or not isinstance(self.time, str) or not sheet.has(self.time):
            return predictions
        times = frame.get(sheet.find(self.time), new.index)
        if isinstance(times.dtype, pd.PeriodDtype):
            predictions["time"] = pd.to_datetime(predictions["time"]).astype(times.dtype)
        elif isinstance(times.dtype, pd.DatetimeTZDtype):
            has_time_of_day = predictions["time"].str.contains("T").any()
            timestamps = pd.to_datetime(predictions["time"], utc=has_time_of_day)
            timestamps = timestamps if has_time_of_day else timestamps.dt.tz_localize(times.dtype.tz)
            predictions["time"] = timestamps.astype(times.dtype)
        elif times.dtype.kind == "M":
            predictions["time"] = pd.to_datetime(predictions["time"]).astype(times.dtype)
        return predictions
