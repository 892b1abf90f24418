"""Kindling's defaults beside other libraries' defaults, on real tables and series. Each side runs once."""

import json
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd
from measure import VERSUS, Bench, Outcome, Sides, header, report, row, silence, timed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error, zero_one_loss

from kindling.commands import cli
from kindling.core.config import ROOT

TEST_SHARE, LAGS = 0.2, 56  # of a series
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

Case = tuple[Path, str, str]  # a folder with train.csv and test.csv, the target, and "rmse" or "error_rate"


def table_cases(bench: Bench) -> dict[str, Case]:
    if bench.tables:
        listed = pd.read_csv(bench.tables / "peers.csv").iloc[:, :3].to_numpy()
        return {name: (bench.tables.resolve() / name, target, metric) for name, target, metric in listed}
    credit = pd.read_csv(ROOT / "data" / "credit_data.csv")
    test = credit.sample(frac=0.25, random_state=0)
    test.to_csv(bench.folder / "test.csv", index=False)
    credit.drop(test.index).to_csv(bench.folder / "train.csv", index=False)
    return {"credit": (bench.folder, "Status", "error_rate")}


def kindling_on(bench: Bench, case: Case, *overrides: str, command: str = "train") -> Outcome:
    folder, target, metric = case
    files = ["data=table", f"data.path={folder / 'train.csv'}", f"data.test_path={folder / 'test.csv'}"]
    problem = "classification" if metric == "error_rate" else "regression"
    options = [*files, f"data.target={target}", f"data.problem={problem}", f"trainer.precision={bench.precision}"]
    metrics = run(bench, command, *options, "baselines=false", *overrides)
    error = 1 - metrics["test"]["accuracy"] if metric == "error_rate" else metrics["test"]["rmse"]
    return Outcome(metrics["fit_seconds"], error)


def run(bench: Bench, command: str, *overrides: str) -> dict:
    folder = Path(tempfile.mkdtemp(dir=bench.folder)) / "run"
    with silence():
        cli.run(command, [*overrides, *["updates=20"] * bench.quick, "trainer.accelerator=cpu", f"run_dir={folder}"])
    return json.loads((folder / "metrics.json").read_text())


def run_peer_script(bench: Bench, name: str, table: pd.DataFrame, **options: Any) -> tuple[float, np.ndarray]:
    """Run peers/NAME.py in the environment that its header declares. Returns its fit's seconds and its predictions."""
    table.to_parquet(table_path := bench.folder / "peer.parquet")
    script = Path(__file__).parent / "peers" / f"{name}.py"
    command = [sys.executable, "-m", "uv", "run", "--quiet", "--script", script, table_path, json.dumps(options)]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"{script.name} failed. It needs the `peers` extra.\n{process.stderr}")
    output = json.loads(process.stdout.splitlines()[-1])
    return output["seconds"], np.array(output["predicted"])


def tables(bench: Bench) -> None:
    """Time and error beside those of the peers that are installed."""
    cases = table_cases(bench)
    warm_up = table_sides(bench, next(iter(cases.values())), short=True)
    compare(bench, warm_up, {name: table_sides(bench, case, short=bench.quick) for name, case in cases.items()})


def table_sides(bench: Bench, case: Case, *, short: bool) -> Sides:
    folder, target, metric = case
    classes = metric == "error_rate"
    error = zero_one_loss if classes else root_mean_squared_error
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    x, cut = pd.concat([train, test], ignore_index=True).drop(columns=target), len(train)
    words = [name for name in x if not pd.api.types.is_numeric_dtype(x[name])]
    x = x.fillna(dict.fromkeys(words, "")).astype({name: "category" if name in words else "float32" for name in x})

    def peer(model: Any, inputs: pd.DataFrame = x) -> Outcome:
        seconds = timed(lambda: model.fit(inputs[:cut], train[target].to_numpy()))
        return Outcome(seconds, error(test[target].to_numpy(), model.predict(inputs[cut:]).ravel()))

    def boosting() -> Outcome:
        kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
        return peer(kind(random_state=0, **{"max_iter": 2} if short else {}))

    def catboost() -> Outcome:
        table = x.assign(**{target: pd.concat([train[target], test[target]], ignore_index=True)})
        options = {"target": target, "train_count": cut, "classification": classes, "iterations": 2 if short else None}
        seconds, predicted = run_peer_script(bench, "fit_catboost", table, **options)
        return Outcome(seconds, error(test[target].to_numpy(), predicted))

    def realmlp() -> Outcome:
        from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

        kind = RealMLP_TD_Classifier if classes else RealMLP_TD_Regressor
        filled = x.fillna(x[:cut].median(numeric_only=True))  # It refuses missing numbers.
        return peer(kind(device="cpu", random_state=0, **{"n_epochs": 1} if short else {}), filled)

    sides = {"Kindling": lambda: kindling_on(bench, case, *["updates=20"] * short), "gradient boosting": boosting}
    optional = {"CatBoost": ("uv", catboost), "RealMLP-TD": ("pytabkit", realmlp)}
    return sides | {name: side for name, (package, side) in optional.items() if find_spec(package)}


def errors(bench: Bench) -> None:
    """Kindling's error over each one that peers.csv records, and over the least of them. No peer runs."""
    if not bench.tables:
        return print(f"\n{bench.name}: skipped, as it needs --tables.")
    recorded = pd.read_csv(bench.tables / "peers.csv", index_col=0).iloc[:, 2:]
    recorded = recorded.loc[:, ~recorded.columns.str.endswith("seconds")]
    if {"catboost", "realmlp"} <= set(recorded):
        recorded["the better of catboost and realmlp"] = recorded[["catboost", "realmlp"]].min(axis=1)
    overrides = [f"data.text_model={TEXT_MODEL}"] if bench.name == "errors-text-model" else []
    header("Table", "Kindling error", *(f"over {name}" for name in recorded))
    ratios = []
    for name, case in table_cases(bench).items():
        error = kindling_on(bench, case, *overrides).error
        ratios.append(error / recorded.loc[name])
        row(name, f"{error:.5g}", *(f"{ratio:.3f}" for ratio in ratios[-1]))
    return row("geometric mean", "", *(f"{geometric_mean(each):.3f}" for each in np.transpose(ratios)))


def search(bench: Bench) -> None:
    """What five minutes of `tune` gain over the defaults."""
    header("Table", "Default error", "After the search", "Ratio")
    budget, ratios = ["trials=2"] if bench.quick else ["trials=null", "minutes=5"], []
    for name, case in table_cases(bench).items():
        default, tuned = kindling_on(bench, case).error, kindling_on(bench, case, *budget, command="tune").error
        ratios.append(tuned / default)
        row(name, f"{default:.5g}", f"{tuned:.5g}", f"{ratios[-1]:.3f}")
    row("geometric mean", "", "", f"{geometric_mean(ratios):.3f}")


def noise(bench: Bench) -> None:
    """How often the network is called better than the best baseline where there is nothing to learn."""
    header("Target", "Seeds", "Called better")
    draws = {
        "normal": lambda random: random.normal(size=1000),
        "skewed": lambda random: random.lognormal(0, 1.5, 1000),
        "3% of one class": lambda random: random.random(1000) < 0.03,
    }
    seeds, file = 2 if bench.quick else 20, bench.folder / "noise.csv"
    for name, draw in draws.items():
        verdicts = []
        for random in map(np.random.default_rng, range(seeds)):
            pd.DataFrame(random.normal(size=(1000, 4))).add_prefix("x").assign(y=draw(random)).to_csv(file, index=False)
            verdicts.append(
                run(bench, "train", "data=table", f"data.path={file}", "data.target=y")["difference"]["verdict"]
            )
        row(name, seeds, verdicts.count("better"))


def series(bench: Bench) -> None:
    shipped, given = ROOT / "data" / "chicago_clark_lake_daily.csv", bench.series.glob("*.csv") if bench.series else []
    files = {"chicago": shipped} | {file.stem: file.resolve() for file in sorted(given) if file.stem != "peers"}
    warm_up = series_sides(bench, shipped, short=True)
    compare(bench, warm_up, {name: series_sides(bench, file, short=bench.quick) for name, file in files.items()})


def series_sides(bench: Bench, file: Path, *, short: bool) -> Sides:
    """One day ahead over the last days, each predicted from the true history."""
    days = pd.read_csv(file)
    time, target = days.columns[:2]
    days = pd.DataFrame({"unique_id": 0, "ds": pd.to_datetime(days[time]), "y": days[target].astype("float32")})
    scored = round(TEST_SHARE * len(days))

    def kindling() -> Outcome:
        data = ["data=series", f"data.path={file}", f"data.time={time}", f"data.target={target}"]
        metrics, _ = bench.train(*data, f"evaluation.test={TEST_SHARE}", *["updates=20"] * short)
        return Outcome(metrics["fit_seconds"], metrics["test"]["mae"])

    def nhits() -> Outcome:
        options = {"test_count": scored, "input_size": LAGS} | ({"max_steps": 2} if short else {})
        seconds, predicted = run_peer_script(bench, "fit_nhits", days, **options)
        return Outcome(seconds, float(np.abs(predicted - days["y"].to_numpy()[-scored:]).mean()))

    return {"Kindling": kindling, "NHITS": nhits}


def compare(bench: Bench, warm_up: Sides, cases: dict[str, Sides]) -> None:
    header(*VERSUS)
    bench.once(warm_up)
    results = []
    for name, sides in cases.items():
        results.append(bench.once(sides))
        report(name, results[-1:])
    means = {}
    for side in warm_up:
        runs = [result[side] for result in results]
        means[side] = Outcome(geometric_mean(run.seconds for run in runs), geometric_mean(run.error for run in runs))
    report("geometric mean", [means])
    ours = means.pop("Kindling")
    shares = [f"{ours.error / theirs.error:.3f} of {peer}'s" for peer, theirs in means.items()]
    print(f"\n{bench.name}: Kindling's error is {' and '.join(shares)}.")
