"""Simple forecasts that a network has to beat. Each gives [test samples, horizon], in the user's units."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import torch

from kindling.core.plugin import Baseline
from kindling.core.split import Indices
from kindling.core.workarounds import import_library
from kindling.data.series.data import SeriesData
from kindling.data.series.step_words import format_step_count
from kindling.data.series.windows import Windows, compute_known_mean, iterate_chunks
from kindling.networks.scaling import Scaler

MAX_SMOOTHED_SERIES = 6  # Smoothing parameters are fitted to this many series, and the others take their median.
MAX_SMOOTHED_STEPS = 400  # They are fitted to the latest steps.
MAX_SEASON = 400
MAX_ROWS = 10_000  # for the linear model
MAX_INPUTS = 2000  # With more, solving a regression would take longer than training the network.


def create_series_baselines(data: SeriesData, *, median: bool) -> dict[str, Baseline]:
    """With `median` they are fitted for absolute errors, and otherwise for squared ones."""
    windows, spec = data.windows, data.windows.layout

    def create_baseline(
        title: str, predict: Callable[[Indices, Indices], np.ndarray], max_rows: int | None = None
    ) -> Baseline:
        """Like the network, it respects the floor of each series and is zero at closed steps."""

        def predict_bounded(train: Indices, test: Indices) -> np.ndarray:
            values = np.maximum(predict(train, test), data.context["floor"][test])
            return np.where(data.context["closed"][test], 0, values)

        return Baseline(title, predict_bounded, max_rows)

    last = "yesterday" if windows.line.frequency.step == "day" and spec.horizon == 1 else "the last value"
    baselines = {
        "last_value": create_baseline(f"same as {last}", lambda train, test: predict_last_value(windows, test))
    }
    if spec.season > 1:
        title = f"same as one season ago ({format_step_count(spec.season, data.encoder.step)})"
        baselines["last_season"] = create_baseline(title, lambda train, test: predict_last_season(windows, test))
    name = "median" if median else "mean"
    baselines[name] = create_baseline(
        f"each series' {name}" if spec.many else name, partial(predict_constant, windows, median=median)
    )
    baselines["smoothing"] = create_baseline("exponential smoothing", partial(predict_exponential_smoothing, windows))
    if spec.width <= MAX_INPUTS:
        if not spec.many:
            title = f"least squares on {spec.lags} lags"
            baselines["least_squares"] = create_baseline(title, partial(solve_least_squares, data), 20 * MAX_ROWS)
        inputs = f"{spec.width:,} {'centred ' if spec.least_unit else ''}inputs"
        title = f"{'median' if median else 'ridge'} regression on {inputs}"
        baselines["linear"] = create_baseline(title, partial(predict_linear, data, median=median), MAX_ROWS)
    return baselines


def predict_last_value(windows: Windows, test: Indices) -> np.ndarray:
    """The last value that was observed, which a filled gap is not."""
    observed = np.flatnonzero(~np.isnan(windows.line.target))
    positions = windows.line.positions(windows.series[test], windows.origins[test])
    values = windows.line.target[observed[observed.searchsorted(positions) - 1]]
    return np.repeat(values[:, None], windows.layout.horizon, axis=1)


def predict_last_season(windows: Windows, test: Indices) -> np.ndarray:
    season = windows.layout.season
    values = windows.cut(windows.filled, test, season)[:, np.arange(windows.layout.horizon) % season]
    return np.where(np.isnan(values), predict_last_value(windows, test), values)


def predict_constant(windows: Windows, train: Indices, test: Indices, *, median: bool) -> np.ndarray:
    """Each series' mean or median in the training period. A series that starts later takes its last value."""
    end, average = windows.origins[train].max() + 1, np.nanmedian if median else np.nanmean
    series, of_sample = np.unique(windows.series[test], return_inverse=True)
    histories = (windows.line.history(number, end) for number in series)
    values = np.array([average(history) if len(history) else np.nan for history in histories])[of_sample, None]
    return np.where(np.isnan(values), predict_last_value(windows, test), values)


def solve_least_squares(data: SeriesData, train: Indices, test: Indices) -> np.ndarray:
    """A regression on the raw lags."""
    windows, targets = data.windows, data.get_visible_targets(train)

    def gather_lags(rows: Indices) -> np.ndarray:
        spans = [windows.cut(windows.filled, rows, windows.layout.lags)]
        for block in windows.layout.blocks():
            if block.kind == "feature":
                spans.append(windows.other(block.name, rows, block.past, 0))
        return np.column_stack(spans)

    x, new = gather_lags(train), gather_lags(test)
    mean = compute_known_mean(x.T).T
    spread = np.sqrt(compute_known_mean((x - mean).T ** 2)).T
    spread[spread == 0] = np.inf
    x, new = (np.column_stack([np.nan_to_num((part - mean) / spread), np.ones(len(part))]) for part in (x, new))
    gram, columns = x.T @ x, []
    for step in targets.T:  # Each step ahead is fitted to the samples whose target at that step is known.
        unknown = x[np.isnan(step)]
        columns.append(np.linalg.lstsq(gram - unknown.T @ unknown, x.T @ np.nan_to_num(step), rcond=1e-12)[0])
    return new @ np.column_stack(columns)


def predict_linear(data: SeriesData, train: Indices, test: Indices, *, median: bool) -> np.ndarray:
    """A ridge regression on the network's own inputs, for the least absolute or squared error."""
    windows, targets, weights = data.windows, data.get_visible_targets(train), data.context["weight"][train]
    levels, x = windows.layout.category_levels, torch.from_numpy(windows.inputs(train))
    scaler = Scaler(x.shape[1] - len(levels), levels, clip=False)
    scaler.fit(x)

    def create_design_matrix(inputs: torch.Tensor) -> np.ndarray:
        return np.column_stack([scaler(inputs).double().numpy(), np.ones(len(inputs))])

    a, y = create_design_matrix(x) * weights, (targets - windows.level[train]) / windows.unit[train] * weights
    gram = a.T @ a
    inverse = np.linalg.pinv(gram + np.diag(np.diag(gram)) / len(a), hermitian=True)
    # The alternating direction method of multipliers solves all steps ahead with that one inverse.
    known, y = ~np.isnan(y), np.nan_to_num(y)
    adjusted_targets, dual, threshold = y, np.zeros_like(y), None
    for _ in range(40 if median else 10):
        coefficients = inverse @ (a.T @ adjusted_targets)
        errors = a @ coefficients - y + dual
        if threshold is None:
            threshold = 0.5 * np.abs(errors[known]).mean() if median else np.inf
        dual = np.where(known, errors.clip(-threshold, threshold), 0) if median else dual
        adjusted_targets = y + errors - 2 * dual if median else np.where(known, y, errors)
    parts = [
        create_design_matrix(torch.from_numpy(windows.inputs(test[rows]))) @ coefficients
        for rows in iterate_chunks(len(test), len(gram))
    ]
    return windows.level[test] + windows.unit[test] * np.concatenate(parts)


def predict_exponential_smoothing(windows: Windows, train: Indices, test: Indices) -> np.ndarray:
    """Holt-Winters with a damped trend. statsmodels fits the parameters, which then run over each recent past."""
    line, end = windows.line, windows.origins[train].max() + 1
    lengths = np.minimum(line.end, end) - line.first
    season = windows.layout.season
    if season > MAX_SEASON or lengths.max() < 2 * season:
        season = 1
    long_enough = np.flatnonzero(lengths >= max(10, 2 * season))
    chosen = np.random.default_rng(0).permutation(long_enough)[:MAX_SMOOTHED_SERIES]
    fitted = [fit_smoothing_parameters(line.history(series, end), season) for series in chosen]
    parameters = np.tile(np.median(fitted, axis=0) if fitted else [1, 0, 0, 0], (len(lengths), 1))
    for series, series_parameters in zip(chosen, fitted, strict=True):
        parameters[series] = series_parameters

    past = season * max(4, 200 // season)
    forecasts = []
    for rows in iterate_chunks(len(test), past):
        values = windows.cut(windows.target, test[rows], past)
        forecasts.append(smooth_series(values, parameters[windows.series[test[rows]]], season, windows.layout.horizon))
    smoothed = np.concatenate(forecasts)
    return np.where(np.isnan(smoothed), predict_last_value(windows, test), smoothed)


def fit_smoothing_parameters(history: np.ndarray, season: int) -> list[float]:
    """The rates at which level, trend and season follow the errors, and the trend's damping."""
    values = pd.Series(history).ffill().to_numpy()[-max(MAX_SMOOTHED_STEPS, 4 * season) :]
    values = (values - values.mean()) / (values.std() or 1)
    seasonal = {"seasonal": "add", "seasonal_periods": season} if season > 1 else {}
    start = "heuristic" if len(values) >= 10 + season else "legacy-heuristic"
    holtwinters = import_library("statsmodels.tsa.holtwinters")
    fits = []
    with warnings.catch_warnings(action="ignore"):  # They are about convergence, which the score shows.
        for trend in ({}, {"trend": "add", "damped_trend": True}):
            model = holtwinters.ExponentialSmoothing(values, **seasonal, **trend, initialization_method=start)
            fits.append(model.fit(use_brute=False))
    best = min(fits, key=lambda fit: fit.aic).params
    names = ("smoothing_level", "smoothing_trend", "smoothing_seasonal", "damping_trend")
    return [float(np.nan_to_num(best[name])) for name in names]


def smooth_series(values: np.ndarray, parameters: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """Run Holt-Winters over all rows of `values` at once. They hold whole seasons, and a NaN changes no state."""
    alpha, beta, gamma, damping = parameters.T
    level, trend = compute_known_mean(values)[:, 0], np.zeros(len(values))
    cycles = values.reshape(-1, season)
    deviations = (cycles - compute_known_mean(cycles)).reshape(len(values), -1, season)
    seasonal = np.nan_to_num([compute_known_mean(deviations[:, :, phase])[:, 0] for phase in range(season)])
    for step, value in enumerate(np.ascontiguousarray(values.T)):
        trend *= damping
        error = np.nan_to_num(value - level - trend - seasonal[step % season])
        level += trend + alpha * error
        trend += alpha * beta * error
        seasonal[step % season] += gamma * error
    growth = np.cumsum(damping[:, None] ** np.arange(1, horizon + 1), axis=1)
    return level[:, None] + growth * trend[:, None] + seasonal[np.arange(horizon) % season].T
