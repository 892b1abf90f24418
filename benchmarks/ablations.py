"""What each large heuristic gains: the error without it, divided by the default's. No test file is read."""

from contextlib import nullcontext
from statistics import geometric_mean
from unittest import mock

import pandas as pd
from measure import Bench, header, row, silence

from kindling.core.config import ROOT

SERIES = "kindling.data.series"
# An ablation is an override, or the dotted name of an attribute with its replacement.
Ablation = str | tuple[str, object]
Cases = dict[str, list[str]]


def run_all(bench: Bench) -> None:
    header("Data", "Without", "Ratio for each data set", "Geometric mean")
    if bench.tables:
        ablations: dict[str, Ablation] = {
            "linear start": "data.linear_start=false",
            "numeric embeddings": "model.embedding=null",
            "Muon": "muon=false",
            "soft clipping": "data.clip=false",
        }
        compare_ablations(bench, "tables", list_tables(bench), ablations)
    ablations = {
        "linear forecast": "data.shortcut=false",
        "its trimmed averages": (f"{SERIES}.networks.linear_forecast.MIN_SEASONS", 10**6),
        "its residual scale": (f"{SERIES}.data.SeriesData.tune_members", lambda *_: None),
    }
    compare_ablations(bench, "daily series", list_daily_series(bench), ablations | {"calendar": "data.calendar=[]"})
    if bench.many_series:
        ablations["seasonal changes"] = (f"{SERIES}.window_spec.LONG_SEASON", 10**6)
        compare_ablations(bench, "many series", list_panels(bench), ablations)
    if bench.known_future:
        ablations = {
            "slopes on known columns": (f"{SERIES}.scales._moves", lambda *_: False),
            "clipping of spikes": (f"{SERIES}.scales.SPIKY", float("inf")),
        }
        compare_ablations(bench, "prices", list_markets(bench), ablations)


def compare_ablations(bench: Bench, title: str, cases: Cases, ablations: dict[str, Ablation]) -> None:
    default_errors = {name: measure_error(bench, overrides) for name, overrides in cases.items()}
    for heuristic, ablation in ablations.items():
        ratios = {name: measure_error(bench, cases[name], ablation) / default_errors[name] for name in cases}
        details = ", ".join(f"{name} {ratio:.3f}" for name, ratio in ratios.items())
        row(title, heuristic, details, f"{geometric_mean(ratios.values()):.3f}")


def measure_error(bench: Bench, overrides: list[str], ablation: Ablation = "seed=0") -> float:
    is_override = isinstance(ablation, str)
    options = [*overrides, *[ablation] * is_override, "refit=false", *["updates=20"] * bench.quick]
    with silence(), nullcontext() if is_override else mock.patch(*ablation):
        metrics, _ = bench.train(*options)
    score = metrics["test"][metrics["metric"]]
    return 1 - score if metrics["maximize"] else score


def list_tables(bench: Bench) -> Cases:
    cases = {}
    for table in pd.read_csv(bench.tables / "peers.csv").itertuples():
        path = bench.tables.resolve() / table.table / "train.csv"
        cases[table.table] = ["data=table", f"data.path={path}", f"data.target={table.target}"]
    return cases


def list_daily_series(bench: Bench) -> Cases:
    """The last fifth of each file is cut off, as other benchmarks score it."""
    files = [ROOT / "data" / "chicago_clark_lake_daily.csv", *(bench.series.glob("*.csv") if bench.series else ())]
    cases = {}
    for file in [file for file in files if file.name != "peers.csv"]:
        frame = pd.read_csv(file).set_axis(["date", "value"], axis=1)
        frame[: int(0.8 * len(frame))].to_csv(path := bench.folder / file.name, index=False)
        cases[file.stem.partition("_")[0]] = ["data=series", f"data.path={path}", "data.time=date", "data.target=value"]
    return cases


def list_panels(bench: Bench) -> Cases:
    cases = {}
    for panel in pd.read_csv(bench.many_series / "peers.csv").itertuples():
        path = bench.many_series.resolve() / panel.data / "history.csv"
        columns = ["data=series", f"data.path={path}", "data.id=id", "data.time=time", "data.target=value"]
        cases[panel.data] = [*columns, f"data.horizon={panel.horizon}", f"data.season={panel.season}", "loss=mae"]
    return cases


def list_markets(bench: Bench) -> Cases:
    columns = ["data.time=time", "data.target=price", "data.known=[forecast_1,forecast_2]", "data.horizon=24"]
    return {
        market: ["data=series", f"data.path={bench.known_future.resolve() / market / 'train.csv'}", *columns]
        for market in pd.read_csv(bench.known_future / "peers.csv")["market"]
    }
