"""Forecasts beside Chronos-2 and published results: many series, a known future, short histories, and size."""

import json
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from measure import Bench, header, row, silence, timed
from processes import process, script

from kindling.core.config import ROOT

MODELS = ("relu", "blend")
SHORT_DAYS, WEEK = 400, 7


def many(bench: Bench) -> None:
    """Each side forecasts the steps after the history. Kindling's time is its whole run, with scoring and report."""
    if not bench.many_series:
        print(f"\n{bench.name}: skipped, as it needs --many-series.")
        return
    from chronos import Chronos2Pipeline

    chronos = Chronos2Pipeline.from_pretrained("amazon/chronos-2")
    header("Set", "Method", "MASE", "Of statistical", "Of published Chronos-2", "Of best known", "Held", "Seconds")
    results = []
    for peers in pd.read_csv(bench.many_series / "peers.csv").itertuples():
        folder = bench.many_series.resolve() / peers.data
        history, future = (pd.read_csv(folder / f"{name}.csv") for name in ("history", "future"))
        forecasts = {"Chronos-2": chronos_forecast(chronos, history, future, peers.horizon)}
        for model in MODELS:
            forecasts[model] = kindling_forecast(bench, folder / "history.csv", peers.horizon, peers.season, model)
        for method, (forecast, seconds) in forecasts.items():
            mase, held = score(history, future, forecast, peers.season)
            ratios = [mase / theirs for theirs in (peers.statistical, peers.chronos_2, peers.best_known)]
            row(peers.data, method, *(f"{value:.3f}" for value in (mase, *ratios)), f"{held:.1%}", f"{seconds:.1f}")
            results.append((method, mase, *ratios, seconds))
    for method, own in pd.DataFrame(results).groupby(0, sort=False):
        means = [f"{geometric_mean(own[column]):.3f}" for column in (1, 2, 3, 4)]
        row("geometric mean; total time", method, *means, "", f"{own[5].sum():.1f}")


def kindling_forecast(bench: Bench, file: Path, horizon: int, season: int, model: str) -> tuple[pd.DataFrame, float]:
    columns = ["data.id=id", "data.time=time", "data.target=value"]
    options = [f"data.path={file}", f"data.horizon={horizon}", f"data.season={season}", f"model={model}", "loss=mae"]
    runs = []
    seconds = timed(lambda: runs.append(train(bench, *columns, *options)))
    return pd.read_csv(runs[0] / "forecast.csv"), seconds


def chronos_forecast(
    chronos: object, history: pd.DataFrame, future: pd.DataFrame, horizon: int
) -> tuple[pd.DataFrame, float]:
    series = [values.to_numpy(np.float32) for _, values in history.groupby("id", sort=False)["value"]]
    found = []
    seconds = timed(lambda: found.extend(chronos.predict_quantiles(series, horizon, [0.05, 0.5, 0.95])[0]))
    quantiles = np.concatenate([each[0].numpy() for each in found])
    return future[["id", "time"]].assign(
        **dict(zip(("lower", "predicted", "upper"), quantiles.T, strict=True))
    ), seconds


def score(history: pd.DataFrame, future: pd.DataFrame, forecast: pd.DataFrame, season: int) -> tuple[float, float]:
    """MASE, and the share of the future values that the interval held."""
    scales = history.groupby("id")["value"].diff(season).abs().groupby(history["id"]).mean()
    both = future.dropna().merge(forecast, on=["id", "time"])
    if len(both) < len(future.dropna()):
        raise RuntimeError(f"Expected a forecast for {len(future.dropna())} future values, got {len(both)}.")
    errors = (both["predicted"] - both["value"]).abs() / both["id"].map(scales[scales > 0])
    return errors.mean(), both["value"].between(both["lower"], both["upper"]).mean()


def known(bench: Bench) -> None:
    """Electricity prices for the next 24 hours from each midnight, and a launch and a holiday after a daily series."""
    if not bench.known_future:
        print(f"\n{bench.name}: skipped, as it needs --known-future.")
        return
    folder, ratios = bench.known_future.resolve(), []
    header("Market", "MAE", "Of the published ensemble's")
    for peers in pd.read_csv(folder / "peers.csv").itertuples():
        files = [
            f"data.path={folder / peers.market / 'train.csv'}",
            f"data.test_path={folder / peers.market / 'test.csv'}",
        ]
        columns = ["data.time=time", "data.target=price", "data.known=[forecast_1,forecast_2]"]
        scored = pd.read_csv(
            train(bench, *files, *columns, "data.horizon=24") / "predictions.csv", parse_dates=["time"]
        )
        scored = scored[scored["time"].dt.hour == scored["step"] - 1]
        mae = (scored["predicted"] - scored["actual"]).abs().mean()
        ratios.append(mae / peers.dnn_ensemble)
        row(peers.market, f"{mae:.3f}", f"{ratios[-1]:.3f}")
    row("geometric mean", "", f"{geometric_mean(ratios):.3f}")

    columns = ["data.time=date", "data.target=views", "data.known=[launch,holiday]"]
    forecast = pd.read_csv(
        train(bench, f"data.path={folder / 'launches.csv'}", *columns, "data.horizon=14") / "forecast.csv"
    )
    both = forecast.merge(pd.read_csv(folder / "launches_truth.csv"), left_on="time", right_on="date")
    header("Day", "Event", "Forecast", "Truth")
    for day in both[both["launch"] + both["holiday"] > 0].itertuples():
        row(day.date, "launch" if day.launch else "holiday", f"{day.predicted:,.0f}", f"{day.views:,}")


def short(bench: Bench) -> None:
    """The last 400 days of daily series, a week ahead from each of their last 80 days."""
    files = [
        ROOT / "data" / "chicago_clark_lake_daily.csv",
        *sorted(bench.series.glob("*.csv") if bench.series else []),
    ]
    header("Series", "relu", "Best baseline", "chronos", "blend")
    for file in (file for file in files if file.stem != "peers"):
        days = pd.read_csv(file).iloc[-SHORT_DAYS:, :2].set_axis(["date", "y"], axis=1)
        days.to_csv(bench.folder / "days.csv", index=False)
        options = [f"data.path={bench.folder / 'days.csv'}", "data.time=date", "data.target=y", f"data.horizon={WEEK}"]
        metrics = {
            model: json.loads((train(bench, *options, f"model={model}") / "metrics.json").read_text())
            for model in ("relu", "chronos", "blend")
        }
        errors = [each["test"]["mae"] for each in metrics.values()]
        errors.insert(1, min(each["mae"] for each in metrics["relu"]["baselines"].values()))
        row(file.stem, *(f"{error:,.0f}" for error in errors))


def size(bench: Bench) -> None:
    """The whole train command on daily series of 1,000 days, with a forecast two weeks ahead."""
    header("Series", "Seconds", "Peak MB")
    for count in [30] if bench.quick else [3_000, 30_000]:
        write_series(bench.folder / "sales.csv", count)
        columns = ["data=series", "data.path=sales.csv", "data.id=id", "data.time=date", "data.target=sold"]
        seconds, peak = process(bench, *script(bench, "train", *columns, "data.horizon=14", f"run_dir=run{count}"))
        row(f"{count:,}", f"{seconds:.0f}", f"{peak:.0f}")


def write_series(file: Path, count: int) -> None:
    random, days = np.random.default_rng(0), np.arange("2021-01-01", 1000, dtype="datetime64[D]")
    rates = random.lognormal(3, 1, (count, 1)) * random.uniform(0.6, 1.4, (count, 7))[:, np.arange(len(days)) % 7]
    columns = {
        "id": np.arange(count).repeat(len(days)),
        "date": np.tile(days, count),
        "sold": random.poisson(rates).ravel(),
    }
    pyarrow.csv.write_csv(pa.table(columns), file)


def train(bench: Bench, *options: str) -> Path:
    with silence():
        return bench.train("data=series", *options, *["updates=20"] * bench.quick, baselines=True)[1]
