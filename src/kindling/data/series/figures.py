"""Pictures of series: the future, and the check on the past."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from kindling.core.terminal import Table
from kindling.data.series.ranking import (
    METRICS_FILE,
    draw_ranking,
    get_forecast,
    get_series_data,
    list_forecast_series,
    select_examples,
)
from kindling.data.series.step_words import format_step_count, format_times, pluralize_step
from kindling.reporting import checks
from kindling.reporting.canvas import (
    BLACK,
    BLUE,
    FULL_WIDTH,
    GREY,
    HALF_WIDTH,
    ORANGE,
    Picture,
    SpacedLocator,
    add_legend,
    create_axes,
    render_picture,
    truncate_text,
)
from kindling.reporting.result import DataResult
from kindling.reporting.summary_text import create_number_formatter
from kindling.targets.metrics import format_score

MAX_TEST_STEPS = 60  # in a chart of the test period
MAX_LISTED_STEPS = 400  # in a table


def draw_future(result: DataResult) -> list[Picture]:
    """The forecast of one series. Of many, three examples and a ranking of all."""
    forecast_series = list_forecast_series(result)
    if not _is_many(result):
        return [_draw_forecast(result, 0, "")] if len(forecast_series) else []
    examples = select_examples(result, among=forecast_series)
    return [*(_draw_forecast(result, series, rank) for rank, series in examples.items()), draw_ranking(result)]


def _draw_forecast(result: DataResult, series: int, rank: str) -> Picture:
    data, forecast_series = get_series_data(result), list_forecast_series(result)
    horizon, step = data.targets.shape[1], data.encoder.step
    values = get_forecast(result, int(forecast_series.searchsorted(series)))
    recent = data.history(series).tail(_count_context_steps(horizon, wide=not rank))
    axes = _plot_forecast(result, pd.concat([recent, values], ignore_index=True), "forecast", wide=not rank)
    name = f"The next {format_step_count(horizon, step).removeprefix('1 ')}"
    caption = "Recent values, and what follows them."
    if rank:
        name += f": {truncate_text(data.series_name(series), 60)}"
        caption = f"Of {len(forecast_series):,} series, this is {rank} one in the check on the past."
    if rank == "the best":
        caption += " It has both a low MASE and a low error beside repeating its last season."
    if horizon > MAX_LISTED_STEPS:
        caption += f" The table has the first {MAX_LISTED_STEPS:,} steps, and forecast.csv has all."
    return replace(render_picture(axes, name, caption), table=_tabulate_forecast(values[:MAX_LISTED_STEPS], step))


def draw_backtest(result: DataResult) -> list[Picture]:
    """One series is drawn along its test period. Of many, whose errors have no common unit, three examples are."""
    horizon = result.data.targets.shape[1]
    by_step = [_draw_error_by_step(result)] if horizon > 1 else []
    if _is_many(result):
        return [_draw_test_forecast(result, series, rank) for rank, series in select_examples(result).items()] + by_step
    periods = [picture for step in sorted({1, horizon}) for picture in _draw_test_period(result, step)]
    return periods + (by_step or checks.draw_scatter(result)) + checks.draw_residuals(result)


def _draw_test_period(result: DataResult, step: int) -> list[Picture]:
    """The latest test values, each beside the forecast that was made this many steps before."""
    data, evaluation = get_series_data(result), result.evaluation
    assert evaluation is not None
    scored = np.flatnonzero(~np.isnan(data.targets[evaluation.rows, step - 1]))
    if not len(scored):
        return []
    origins = data.context["origin"][evaluation.rows[scored], 0]
    latest = scored[np.argsort(origins, kind="stable")[-MAX_TEST_STEPS:]]
    values = _tabulate_test_samples(result, latest)
    values = values[values["step"] == step].drop_duplicates("time", keep="last")
    history = data.history()
    history = history[history["time"].between(values["time"].min(), values["time"].max())]

    ahead = format_step_count(step, data.encoder.step)
    caption = f"The end of the test period. Each value was predicted from what was known {ahead} before."
    if len(history) <= 1.25 * len(values):
        values = history[["time"]].merge(values, on="time", how="left")  # A step that was not scored leaves a gap.
    else:
        caption += " Only some steps were scored, and these are drawn side by side."
    return [
        render_picture(
            _plot_forecast(result, values, "predicted", wide=True), f"Check on the past: {ahead} ahead", caption
        )
    ]


def _draw_test_forecast(result: DataResult, series: int, rank: str) -> Picture:
    """Of a series' test forecasts, the latest that has the most true values."""
    data, evaluation = get_series_data(result), result.evaluation
    assert evaluation is not None
    positions = np.flatnonzero(data.context["series"][evaluation.rows, 0] == series)
    indices = evaluation.rows[positions]
    chosen = positions[
        np.lexsort([data.context["origin"][indices, 0], (~np.isnan(data.targets[indices])).sum(axis=1)])[-1:]
    ]
    values = _tabulate_test_samples(result, chosen).dropna(subset="actual")
    history = data.history(series)
    history = history[history["time"] <= values["time"].max()]
    history = history.tail(len(values) + _count_context_steps(len(values), wide=False))
    axes = _plot_forecast(
        result, history.merge(values.drop(columns="actual"), on="time", how="left"), "predicted", wide=False
    )
    mase = result.tables[METRICS_FILE].loc[series, "mase"]
    caption = f"{truncate_text(data.series_name(series), 60)}: one of its test forecasts."
    if np.isfinite(mase):
        caption += f" Over all of them, its MASE is {format_score('mase', mase)}."
    return render_picture(axes, f"Check on the past: {rank} series", caption)


def _draw_error_by_step(result: DataResult) -> Picture:
    data, (actual, predictions) = get_series_data(result), result.get_test_values()
    errors, quantity = np.abs(predictions.predicted - actual), f"MAE in {truncate_text(data.target.name, 20)}"
    if _is_many(result):
        assert result.evaluation is not None
        errors, quantity = errors / data.context["scale"][result.evaluation.rows], "MASE"
    means = pd.DataFrame(errors).mean()
    axes = create_axes(HALF_WIDTH, 3.4, top=0.15)
    axes.plot(means.index + 1, means, color=BLUE, marker="o" if len(means) < 40 else "", markersize=4)
    axes.xaxis.set_major_locator(SpacedLocator(axes, 0.45, integer=True))
    axes.set(
        xlabel=f"{pluralize_step(data.encoder.step)} ahead",
        ylabel=quantity,
        ylim=(0, 1.1 * means.max() if means.any() else 1),
    )
    return render_picture(
        axes, f"Error by {pluralize_step(data.encoder.step)} ahead", "The mean test error at each distance."
    )


def _is_many(result: DataResult) -> bool:
    return bool(get_series_data(result).series_name(0))


def _tabulate_test_samples(result: DataResult, positions: np.ndarray) -> pd.DataFrame:
    """One row per step for the test samples at these positions."""
    data, evaluation = get_series_data(result), result.evaluation
    assert evaluation is not None
    indices = evaluation.rows[positions]
    values = data.target.tabulate(evaluation.predictions[positions])
    return values.assign(
        time=data.times(indices), step=data.get_index_rows(indices)["step"], actual=data.targets[indices].ravel()
    )


def _count_context_steps(horizon: int, *, wide: bool) -> int:
    """How much history to show before a forecast."""
    return min(max(3 * horizon, 42 if wide else 28), 500)


def _plot_forecast(result: DataResult, values: pd.DataFrame, label: str, *, wide: bool) -> Axes:
    """`values` has one row per step, so that closed days leave no gaps."""
    x, axes = np.arange(len(values)), create_axes(FULL_WIDTH if wide else HALF_WIDTH, 2.9 if wide else 3.0, bottom=0.35)
    axes.plot(x, values["actual"], color=GREY, linewidth=0.7)
    axes.plot(x, values["actual"], "o", color=BLACK, markersize=3 if len(x) <= 100 else 1.5, label="actual", zorder=3)
    is_short = values["predicted"].count() < 3
    axes.plot(x, values["predicted"], color=ORANGE, linewidth=1.6, marker="o" if is_short else "", label=label)
    if "lower" in values:
        interval_style: dict[str, Any] = {
            "color": ORANGE,
            "alpha": 0.25,
            "label": f"{result.settings.data['coverage']:.0%} interval",
        }
        if is_short:
            axes.vlines(x, values["lower"], values["upper"], linewidth=9, **interval_style)
        else:
            axes.fill_between(x, values["lower"], values["upper"], linewidth=0, **interval_style)
    labels = format_times(values["time"], result.data.encoder.step)
    axes.xaxis.set_major_locator(SpacedLocator(axes, 0.2 + 0.09 * len(labels[-1]), integer=True))
    # A label at the right edge would be cut.
    axes.xaxis.set_major_formatter(lambda position, _: labels[round(position)] if 0 <= position <= 0.92 * x[-1] else "")
    axes.set(ylabel=truncate_text(result.data.target.name, 28), xmargin=0.02)
    add_legend(axes)
    return axes


def _tabulate_forecast(values: pd.DataFrame, step: str) -> Table:
    format_number = create_number_formatter(values["predicted"].abs().max())
    columns = {
        "when": format_times(values["time"], step, weekday=True),
        "forecast": list(map(format_number, values["predicted"])),
    }
    if "lower" in values:
        columns |= {
            "lower": list(map(format_number, values["lower"])),
            "upper": list(map(format_number, values["upper"])),
        }
    return list(columns), [list(row) for row in zip(*columns.values(), strict=True)]
