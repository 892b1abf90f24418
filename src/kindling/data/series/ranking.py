"""Each series' test scores, and the report's list of all series with their forecasts."""

import numpy as np
import pandas as pd

from kindling.data.series.baselines import predict_last_season
from kindling.data.series.data import SeriesData
from kindling.data.series.step_words import format_times
from kindling.reporting.canvas import Entry, Picture, truncate_text
from kindling.reporting.result import DataResult
from kindling.reporting.summary_text import create_number_formatter
from kindling.targets.metrics import format_score

METRICS_FILE, FORECAST_FILE = "series_metrics.csv", "forecast.csv"
# These bound the size of the page.
MAX_SERIES = 1000
MAX_LISTED_STEPS = 18_000  # over all series
MAX_DRAWN_STEPS = 30  # of each series' forecast. Its history gets twice as many.
CHART_WIDTH, CHART_HEIGHT = 360, 96  # in pixels


def get_series_data(result: DataResult) -> SeriesData:
    assert isinstance(result.data, SeriesData)
    return result.data


def compute_series_metrics(result: DataResult) -> pd.DataFrame:
    """One row per series, indexed by its number, the worst first. A series without test values has blank scores."""
    assert result.evaluation is not None
    data, indices, (actual, predictions) = get_series_data(result), result.evaluation.rows, result.get_test_values()
    ids = data.windows.line.ids.reset_index(drop=True)
    series, series_count = data.context["series"][indices, 0], len(data.windows.line.first)

    def sum_by_series(terms: np.ndarray) -> pd.Series:  # `terms` is [samples, horizon]
        return pd.Series(np.bincount(series, np.nansum(terms, axis=1), minlength=series_count))

    def average_by_series(terms: np.ndarray) -> pd.Series:
        return sum_by_series(terms) / sum_by_series(~np.isnan(terms))

    errors = predictions.predicted - actual
    scores = {
        "mase": average_by_series(np.abs(errors) / data.context["scale"][indices]),
        "mae": average_by_series(np.abs(errors)),
        "rmse": average_by_series(errors**2) ** 0.5,
        "bias": average_by_series(errors),
        "last_season_mae": average_by_series(np.abs(predict_last_season(data.windows, indices) - actual)),
        "test_values": sum_by_series(~np.isnan(errors)).astype(int),
    }
    table = pd.concat([ids.rename(columns={name: f"{name}_id" for name in scores}), pd.DataFrame(scores)], axis=1)
    return table.sort_values(["mase", "mae"], ascending=False, kind="stable")


def select_examples(result: DataResult, among: np.ndarray | None = None) -> dict[str, int]:
    """The series to draw, by their rank. With `among`, only those series are candidates."""
    scores = result.tables[METRICS_FILE].query("test_values > 0")
    if among is not None:
        scores = scores[scores.index.isin(among)]
    if scores.empty:
        return {}
    if scores["mase"].notna().any():
        scores = scores.dropna(subset="mase")
    # An old level shift inflates the divisor of MASE. So the best series must also beat its last season in the test.
    relative_errors = (scores["mae"] / scores["last_season_mae"]).fillna(np.inf)
    best = np.maximum(scores["mase"].fillna(0), relative_errors).iloc[::-1].idxmin()
    ranks = {scores.index[len(scores) // 2]: "a typical", best: "the best", scores.index[0]: "the worst"}
    return {rank: int(series) for series, rank in ranks.items()}


def list_forecast_series(result: DataResult) -> np.ndarray:
    """The numbers of the series in forecast.csv, in its order."""
    if FORECAST_FILE not in result.predicted:  # The file lacks future values of a known column.
        return np.empty(0, dtype=int)
    future = result.data.to_predict[FORECAST_FILE]
    assert isinstance(future, SeriesData)
    return future.windows.series[future.requested]


def get_forecast(result: DataResult, position: int) -> pd.DataFrame:
    """The rows of forecast.csv for the series at this position of `list_forecast_series`, with typed times."""
    future, horizon = result.data.to_predict[FORECAST_FILE], result.data.targets.shape[1]
    assert isinstance(future, SeriesData) and future.requested is not None
    rows = result.predicted[FORECAST_FILE].iloc[position * horizon : (position + 1) * horizon]
    return rows.assign(time=future.times(future.requested[position : position + 1]))


def draw_ranking(result: DataResult) -> Picture:
    data, scores = get_series_data(result), result.tables[METRICS_FILE]
    listed = scores.head(MAX_SERIES)
    step_count = min(data.targets.shape[1], MAX_LISTED_STEPS // len(listed))
    details = _create_details(result, listed.index.to_numpy(), step_count)
    ids = data.windows.line.ids.to_numpy()
    entries = []
    for series, mase, mae in zip(listed.index, listed["mase"], listed["mae"], strict=True):
        name = truncate_text(", ".join(filter(None, ids[series])), 120)
        cells = [name, _format_optional_score("mase", mase), _format_optional_score("mae", mae)]
        entries.append(Entry(cells, *details.get(series, ("", ["This series has no forecast."]))))

    caption = (
        f"{(scores['mase'] > 1).sum():,} of {scores['mase'].count():,} scored series have a MASE above 1: their error "
        "is larger than their usual change over a season. Find a series with the browser's search, and open it for "
        "its forecast, with any interval in brackets."
    )
    if len(listed) < len(scores):
        caption += f" These are the worst {len(listed):,}; {METRICS_FILE} has all {len(scores):,}."
    if step_count < data.targets.shape[1]:
        caption += f" The first {step_count:,} steps are listed; {FORECAST_FILE} has all."
    if listed["mase"].isna().any():
        caption += " A series has no MASE if it has no test values, or never changed."
    name = "Every series" if len(listed) == len(scores) else f"{len(listed):,} of {len(scores):,} series"
    return Picture(f"{name}, the worst first", caption, wide=True, ranking=(["series", "MASE", "MAE"], entries))


def _format_optional_score(metric: str, value: float) -> str:
    return "" if np.isnan(value) else format_score(metric, value)


def _create_details(result: DataResult, listed: np.ndarray, step_count: int) -> dict[int, tuple[str, list[str]]]:
    """The chart and the lines of each listed series that has a forecast. A DataFrame for each would take seconds."""
    forecast_series = list_forecast_series(result)
    if not len(positions := np.flatnonzero(np.isin(forecast_series, listed))):
        return {}
    future, forecast = result.data.to_predict[FORECAST_FILE], result.predicted[FORECAST_FILE]
    assert isinstance(future, SeriesData) and future.requested is not None
    horizon, panel = result.data.targets.shape[1], future.windows.line
    columns = [name for name in ("predicted", "lower", "upper") if name in forecast]
    values = forecast[columns].to_numpy(float).reshape(-1, horizon, len(columns))[positions]
    times = future.times(future.requested[positions])
    times = pd.Series(times[np.arange(len(times)) % horizon < step_count])
    codes, unique_times = pd.factorize(times)
    labels = np.array(format_times(pd.Series(unique_times), result.data.encoder.step))[codes].reshape(-1, step_count)

    details = {}
    for series, series_values, series_labels in zip(forecast_series[positions], values, labels, strict=True):
        format_number = create_number_formatter(np.abs(series_values[:, 0]).max())
        lines = []
        for label, (predicted, *bounds) in zip(series_labels, series_values.tolist(), strict=False):
            interval = f" ({' to '.join(map(format_number, bounds))})" if bounds else ""
            lines.append(f"{label}: {format_number(predicted)}{interval}")
        history = panel.history(series, panel.end[series])[-max(2 * horizon, 24) :]
        details[int(series)] = _draw_sparkline(history, series_values), lines
    return details


def _draw_sparkline(history: np.ndarray, forecast: np.ndarray) -> str:
    """SVG of the history and of `forecast` [horizon, 1 or 3], written directly because matplotlib is too slow."""
    history, forecast = history[-2 * MAX_DRAWN_STEPS :], forecast[:MAX_DRAWN_STEPS]
    values = np.r_[history, forecast.ravel()]
    low, high = np.nanmin(values), np.nanmax(values)
    x = np.linspace(2, CHART_WIDTH - 2, len(history) + len(forecast)).round().astype(int)
    past_x, future_x = np.split(x, [len(history)])

    def format_points(x: np.ndarray, values: np.ndarray) -> str:
        is_known = ~np.isnan(values)
        y = CHART_HEIGHT - 2 - (CHART_HEIGHT - 4) * (values[is_known] - low) / (high - low or 1)
        return " ".join(map("{},{}".format, x[is_known].tolist(), y.round().astype(int).tolist(), strict=True))

    shapes = f'<path class="past" d="M{format_points(past_x, history)}"/>'
    if forecast.shape[1] > 1:
        outline = format_points(np.r_[future_x, future_x[::-1]], np.r_[forecast[:, 1], forecast[::-1, 2]])
        shapes += f'<path class="interval" d="M{outline}"/>'
    shapes += f'<path class="forecast" d="M{format_points(future_x, forecast[:, 0])}h0"/>'  # h0 draws a single point.
    return f'<svg viewBox="0 0 {CHART_WIDTH} {CHART_HEIGHT}">{shapes}</svg>'
