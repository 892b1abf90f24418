"""One series or many: each sample is a window of past steps, and its targets are the steps that follow."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Annotated, Any

import numpy as np

from kindling.core import rules
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import read_format
from kindling.core.instantiate import locate
from kindling.core.plugin import Auto, Encoder, Preset, Source
from kindling.core.rules import Flag, Fraction, Names, PositiveInt
from kindling.core.split import Indices, Samples
from kindling.data.series import checks, migration, presets, scales, window_defaults
from kindling.data.series.blanks import choose_blank_fills
from kindling.data.series.blend import PretrainedForecaster
from kindling.data.series.closures import fit_closures
from kindling.data.series.columns import Columns, as_list, open_sheets, parse_targets, read_rows, sort_inputs
from kindling.data.series.data import SeriesData
from kindling.data.series.encoder import SeriesEncoder
from kindling.data.series.frequency import Frequency
from kindling.data.series.future import note_ignored_future
from kindling.data.series.origins import find_origins
from kindling.data.series.panel import Panel
from kindling.data.series.panel_reading import read_panel
from kindling.data.series.short_history import fit_relative_band
from kindling.data.series.step_words import format_step_count
from kindling.data.series.target import ForecastTarget
from kindling.data.series.timestamps import Time
from kindling.data.series.windows import Windows
from kindling.data.sheet import normalize_name

CHOSEN = ("lags", "history", "horizon", "calendar", "clip", "pretrained")  # keys whose `auto` is settled here
INTERMITTENT = "intermittent"  # as data.mean: the expected value for intermittent windows, and else the median
MIN_STEPS = 20
SHORT = 1000  # values
MAX_AHEAD = 10_000
MAX_INPUTS = 20_000
MAX_SCORED = 60_000  # forecast values of many series in one period, unless each series needs one more
MAX_PRETRAINED = 400  # windows in one period, as each takes a pretrained forecaster a tenth of a second


class Series(Source):
    """`configs/data/series.yaml` explains the options."""

    plain_preset = {"data.clip": False, "data.center": False}
    model_keys = ("partner",)

    def __init__(
        self,
        *,
        path: Any,
        time: Time,
        target: str | Sequence[str] | None = None,
        id: str | Sequence[str] | None = None,
        test_path: str | None = None,
        features: Sequence[str] = (),
        known: Sequence[str] = (),
        holidays: str | None = None,
        lags: Annotated[int, rules.create_integer_rule(1, MAX_INPUTS)] | Auto = "auto",
        history: PositiveInt | Auto | None = "auto",
        horizon: Annotated[int, rules.create_integer_rule(1, MAX_AHEAD)] | Auto = "auto",
        season: PositiveInt | None = None,
        calendar: Names | Auto = "auto",
        mean: Annotated[bool | str, rules.one_of(True, False, INTERMITTENT)] = "auto",
        center: Flag | Auto = "auto",
        shortcut: Flag | Auto = "auto",
        clip: Flag | Auto = "auto",
        repeats: Annotated[str, rules.one_of("sum", "mean")] | None = None,
        absent: Annotated[str, rules.one_of("zero", "missing")] | None = None,
        merge_case: Flag | None = False,
        coverage: Fraction | None = None,
        pretrained: Annotated[str, rules.one_of("alone", "blend")] | None = None,
        inherited: Encoder | None = None,
        **format: Any,
    ) -> None:
        if inherited is not None and not isinstance(inherited, SeriesEncoder):
            raise UserError("The init_from checkpoint was not trained on a series, and this data is one.")
        if horizon == "auto":
            horizon = inherited.horizon if inherited else 1
        columns = Columns(
            time=as_list(time),
            values=parse_targets(target),
            id=as_list(id),
            features=as_list(features),
            known=as_list(known),
            repeats=repeats,
            absent=absent,
            merge_case=merge_case,
        )
        if inherited:
            asked = {"lags": lags, "calendar": calendar, "holidays": holidays or "auto"}
            columns = _inherit_columns(columns, inherited, asked, horizon)
        sheets = open_sheets(path, test_path, read_format(format), columns)
        if not inherited:
            sort_inputs(sheets, columns)
        frequency = Frequency(**inherited.frequency) if inherited else None
        rows = read_rows(sheets, columns, step=frequency.step if frequency else None)
        checks.validate_no_sentinels(rows)
        line = read_panel(rows, ahead=horizon, known=frequency, season=season)
        source, count = sheets[0].source, line.count_values()
        if count < MIN_STEPS:
            raise UserError(f"{source}: expected at least {MIN_STEPS} steps, got {count}.")
        if horizon >= (longest := (line.end - line.first).max()):
            raise UserError(f"data.horizon={horizon}: {source} has only {longest:,} steps to learn it from. Lower it.")

        name = "value" if columns.wide else columns.values[0]
        forecasts = ForecastTarget(name=name, horizon=horizon, coverage=coverage, many=line.many)
        read_as: dict[str, Any] = vars(columns) | {
            "absent": columns.absent or "missing",
            "horizon": horizon,
            "format": asdict(replace(sheets[0].format, sheet=None)),
            "never_negative": window_defaults.is_never_negative(line),
        }
        self.mean = mean
        self.is_fitted = inherited is not None
        if inherited:
            if normalize_name(inherited.target.name) == normalize_name(name):
                forecasts = replace(forecasts, name=inherited.target.name)
            forecasts = replace(forecasts, quantiles=inherited.target.quantiles)
            forecaster = inherited.forecaster and inherited.forecaster.get_state()  # It is rebuilt for this horizon.
            self.encoder = replace(inherited, **read_as, target=forecasts, forecaster=forecaster)
        else:
            lags = window_defaults.get_default_lags(line, horizon) if lags == "auto" else lags
            center = lags > 1 if center == "auto" else center  # One lag that is centred on itself is zero.
            pretrained = None if pretrained == "auto" else pretrained
            shortcut = center and pretrained != "alone" and shortcut is not False
            self.encoder = SeriesEncoder(
                **read_as,
                target=replace(forecasts, quantiles=bool(pretrained or (shortcut and coverage))),
                frequency=asdict(line.frequency),
                lags=lags,
                history=window_defaults.get_default_history(line, lags) if history == "auto" else history or lags,
                calendar=window_defaults.resolve_calendar(line, horizon, calendar),
                holidays=holidays,
                dated_weekends=True,
                blank_fills=choose_blank_fills(line, columns),
                fill_back=window_defaults.select_fill_distance(line),
                least_unit=float(center),  # `encode` fits it.
                has_shortcut=shortcut,
                pretrained=pretrained,
                clip=window_defaults.needs_clip(columns, center=center) if clip == "auto" else clip,
            )
        _validate_width(self.encoder)

        self.line, windows = line, Windows(line, self.encoder)
        self.windows = windows.at(*find_origins(windows))
        if len(self.windows) < MIN_STEPS / 2:
            raise UserError(
                f"{source}: only {len(self.windows)} of its {count} steps have {self.encoder.history} known steps "
                "before them. Lower data.lags, or use a longer history."
            )
        self.samples = self._samples(test_from=len(sheets[0]) if test_path else None, size=rows.size)
        self.notes = [_describe_panel(line, name), *line.notes, *line.note_gaps(), *note_ignored_future(rows)]
        self.notes.append(
            f"Inputs: {self.encoder.in_words()}. Horizon: {format_step_count(horizon, self.encoder.step)}."
        )
        if count < SHORT and self.encoder.least_unit and not (self.encoder.pretrained or inherited):
            self.notes.append("On so short a history, model=blend is often better. It adds a pretrained forecaster.")

    def _samples(self, *, test_from: int | None, size: int) -> Samples:
        """Of the sheets' `size` rows, those from `test_from` on are the user's test file."""
        line, origins = self.line, self.windows.origins
        samples = Samples(
            labelled=np.ones(len(origins), dtype=bool),
            steps=np.column_stack([origins, origins]),  # `SeriesData` hides the targets that reach further.
            observed=line.observed_steps(),
            horizon=self.encoder.horizon,
        )
        if line.many:
            samples.series = self.windows.series
            samples.max_scored = max(len(line.first), MAX_SCORED // self.encoder.horizon)
        if self.encoder.pretrained:
            samples.max_scored = MAX_PRETRAINED if line.many else MAX_PRETRAINED // 2
        if test_from is not None:
            steps = line.step_of_row.reshape(-1, size)
            end, later = steps[:, :test_from].max(), steps[:, test_from:]
            if not (later > end).any() or ((later >= 0) & (later <= end)).any():
                raise UserError(f"data.test_path must start after data.path ends, which is at {line.stamps[end]}.")
            samples.test = origins > end
        return samples

    def encode(self, train: Indices) -> Data:
        values = self.windows.cut(self.windows.target, train, 0, 1)[:, 0]
        if self.mean == "auto":
            self.mean = window_defaults.needs_mean(values)
            if not self.mean and self.line.many and self.windows.find_intermittent(train).any():
                self.mean = INTERMITTENT
        self.encoder.forecasts_mean = self.mean is True
        self.encoder.target = replace(
            self.encoder.target, counts=window_defaults.are_small_counts(values), mixed_loss=self.mean == INTERMITTENT
        )
        if not self.is_fitted:
            scales.fit_scales(self.windows, train)
            _validate_width(self.encoder)  # Fitting adds inputs for drivers and events.
            self.is_fitted = True
        self.encoder.closures = fit_closures(self.windows, train)
        data = SeriesData.of(self.encoder, self.windows)
        self.encoder.relative_band = []
        if (coverage := self.encoder.target.coverage) and self.line.many and self.encoder.least_unit:
            self.encoder.relative_band = fit_relative_band(
                self.windows, train, data.get_visible_targets(train), coverage
            )
        if self.mean == INTERMITTENT:
            data.context["intermittent"] = self.windows.find_intermittent(np.arange(len(data)))[:, None]
            self.notes.append("Series that are often zero or constant get their expected value, so that totals add up.")
        if self.line.many or self.encoder.has_shortcut:
            data.context["weight"] = scales.compute_loss_weights(data.context, train, many=self.line.many)
        future = self.encoder.future(self.windows)
        self.notes += future.notes
        assert future.requested is not None
        return replace(data, to_predict={"forecast.csv": future} if len(future.requested) else {})

    def get_preset(self, sample_count: int, transfer: str) -> Preset:
        chosen = {f"data.{key}": getattr(self.encoder, key) for key in CHOSEN}
        chosen["data.center"] = bool(self.encoder.least_unit)
        chosen["data.shortcut"] = self.encoder.has_shortcut
        chosen["data.mean"] = self.mean
        chosen["loss"] = "mse" if self.encoder.forecasts_mean else "mae"
        return chosen | presets.get_preset(self.encoder, sample_count, transfer, mean=bool(self.mean))

    def get_muon_preset(self, sample_count: int) -> Preset:
        return presets.get_muon_preset(self.encoder, sample_count)

    def encode_for_pretraining(self, train: Indices) -> Data:
        raise UserError(
            "task=self_supervised is not offered for series: forecasting already learns from the series' own values. "
            "Leave the task out, or start from a pretrained forecaster with model=chronos."
        )

    @classmethod
    def get_reading_preset(cls, config: dict[str, Any]) -> Preset:
        preset: Preset = {}
        if isinstance(config["loss"], dict):
            preset["data.mean"] = config["loss"]["_target_"].endswith("MSELoss")
        if getattr(locate(config["model"]["_target_"]), "is_zero_shot", False):
            preset["data.pretrained"] = "alone"
        elif "partner" in config["model"]:
            preset["data.pretrained"] = "blend"
        return preset

    def configure(self, data: Data, config: dict[str, Any]) -> None:
        if spec := config["model"].get("partner"):
            self.encoder.forecaster = PretrainedForecaster(self.encoder.target.outputs, spec=spec)

    @classmethod
    def constrain_search(cls, choices: dict[str, list], config: dict[str, Any], sample_count: int) -> dict[str, Any]:
        """All trials must predict the same targets, so the longest window decides which samples there are."""
        if "data.lags" not in choices:
            return {}
        lags, history = config["data"]["lags"], config["data"]["history"]
        choices["data.lags"] = [choice for choice in choices["data.lags"] if choice <= max(lags, sample_count // 4)]
        return {"data.history": history if history < lags else max(choices["data.lags"])}  # Short windows are padded.

    @classmethod
    def upgrade_config(cls, config: dict[str, Any]) -> None:
        migration.upgrade_config(config)


def _validate_width(encoder: SeriesEncoder) -> None:
    if encoder.width > MAX_INPUTS:
        raise UserError(
            f"A window has {encoder.width:,} inputs; the limit is {MAX_INPUTS:,}. "
            "Lower data.lags or data.horizon, or use fewer columns."
        )


def _inherit_columns(columns: Columns, inherited: SeriesEncoder, asked: dict[str, Any], horizon: int) -> Columns:
    """A trained network's inputs cannot change."""
    for key, value in asked.items():
        if value != "auto" and normalize_name(str(value)) != normalize_name(str(has := getattr(inherited, key))):
            raise UserError(f"data.{key}={value}: the init_from network takes {has}. Leave it out.")
    for key in ("features", "known"):
        value, has = getattr(columns, key), getattr(inherited, key)
        if value and not {*map(normalize_name, value)} <= {*map(normalize_name, [*has, *inherited.attributes])}:
            raise UserError(f"data.{key}={value}: the init_from network takes {has}. Leave it out.")
    if replace(inherited, horizon=horizon).width != inherited.width:
        raise UserError(f"data.horizon={horizon}: the init_from network takes {inherited.horizon} steps. Leave it out.")
    kept = {key: getattr(inherited, key) for key in ("features", "known", "attributes", "levels", "optional")}
    return replace(columns, **kept, id=columns.id or inherited.id)


def _describe_panel(line: Panel, name: str) -> str:
    series = f" in {len(line.first):,} series" if line.many else ""
    span = f"from {line.stamps[0]} to {line.stamps[line.end.max() - 1]}"
    return f"Read {line.count_values():,} values of {name}{series}, one per {line.frequency.step}, {span}."
