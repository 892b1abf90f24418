"""Tables of several finished runs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import yaml

from kindling.core.config import flatten_config, get_override_keys, get_value
from kindling.core.overrides import format_override_value
from kindling.core.terminal import Table, print_lines, print_table
from kindling.evaluation.intervals import compute_difference
from kindling.targets.metrics import LOWER_IS_BETTER, format_interval, format_score, get_metric_title, is_higher_better

IGNORED_KEYS = ("run_dir", "command", "format", "slurm_job", "versions.", "data.path", "model.numbers")


@dataclass(frozen=True)
class FinishedRun:
    directory: Path
    config: dict[str, Any]
    metrics: dict[str, Any]
    resamples: dict[str, np.ndarray]

    @property
    def scores(self) -> dict[str, float]:
        """The test scores; and for a LightningModule, the logged key that chose its epoch."""
        scores = self.metrics.get("validation", {}) | self.metrics["test"]
        return {name: value for name, value in scores.items() if value is not None}

    def format_score_cells(self, metric: str) -> list[str]:
        """The score and its interval."""
        low, high = self.metrics.get("intervals", {}).get(metric, (None, None))
        value = format_score(metric, self.scores[metric]) if metric in self.scores else ""
        return [value, "" if low is None or high is None else format_interval(metric, low, high)]

    def describe_difference(self, other: FinishedRun, metric: str) -> str:
        """The paired difference in words. Runs that were scored on other samples cannot be paired."""
        if other is self or metric not in self.resamples or metric not in other.resamples:
            return ""
        if self.metrics["scored_on"] != other.metrics["scored_on"]:
            return "not paired: other test samples"
        difference = compute_difference(metric, self.resamples[metric], other.resamples[metric])
        return f"{difference.verdict} ({format_score(metric, difference.value, '+')})"


@dataclass(frozen=True)
class Comparison:
    """Runs in order, with a row of the table for each."""

    title: str
    metric: str
    maximize: bool
    runs: list[FinishedRun]
    table: Table
    text_columns: list[int]  # their indices


def read_runs(directories: list[Path]) -> list[FinishedRun]:
    """The scored runs in and below these directories. A damaged one is reported and skipped."""
    runs = []
    for file in dict.fromkeys(file for directory in directories for file in sorted(directory.rglob("metrics.json"))):
        if not file.with_name("config.yaml").exists():
            continue
        try:
            if (run := _read_run(file.parent)).scores:
                runs.append(run)
        except OSError, ValueError, KeyError, TypeError, AttributeError, EOFError, BadZipFile, yaml.YAMLError:
            print_lines(f"Passed over {file.parent}: its config.yaml, metrics.json or resamples.npz is damaged.")
    return runs


def _read_run(directory: Path) -> FinishedRun:
    config = yaml.safe_load((directory / "config.yaml").read_text())
    metrics = json.loads((directory / "metrics.json").read_text())
    if "command" not in config or "fit_seconds" not in metrics:
        raise ValueError("a key is missing")
    resamples = dict(np.load(directory / "resamples.npz")) if "scored_on" in metrics else {}
    return FinishedRun(directory, config, metrics, resamples)


def group_by_problem(runs: list[FinishedRun]) -> list[list[FinishedRun]]:
    """Scores on other data, targets or horizons cannot be ranked together."""
    # Runs of format 1 name no problem. They join the runs that scored the same samples, if there are any.
    known = {
        run.metrics["scored_on"]: run.metrics["problem"]
        for run in runs
        if {"problem", "scored_on"} <= run.metrics.keys()
    }
    problems: dict[Any, list[FinishedRun]] = {}
    for run in runs:
        settings = str([get_value(run.config, f"data.{key}") for key in ("path", "target", "horizon", "problem")])
        problem = run.metrics.get("problem") or known.get(run.metrics.get("scored_on")) or settings
        problems.setdefault(problem, []).append(run)
    return list(problems.values())


def rank_runs(runs: list[FinishedRun], *, metric: str | None = None, maximize: bool | None = None) -> list[Comparison]:
    """One per problem, the best run first."""
    rankings = []
    for group in group_by_problem(runs):
        requested = metric if any(metric in run.scores for run in group) else None
        rankings.append(
            _rank_problem(group, requested or group[0].metrics.get("metric") or next(iter(group[0].scores)), maximize)
        )
    return rankings


def print_rankings(runs: list[FinishedRun], *, metric: str | None = None, maximize: bool | None = None) -> None:
    for ranking in rank_runs(runs, metric=metric, maximize=maximize):
        print_lines(ranking.title)
        print_table(*ranking.table, text=ranking.text_columns)


def _get_problem_title(config: dict[str, Any]) -> str:
    data = config.get("data") or config.get("model", {})
    if "path" not in data:
        return str(data.get("_target_", ""))
    ahead = f", {data['horizon']} ahead" if "horizon" in data else ""
    return f"{data.get('target') or 'class'} in {data['path']}{ahead}"


def _rank_problem(runs: list[FinishedRun], metric: str, maximize: bool | None) -> Comparison:
    problem = _get_problem_title(runs[0].config)
    if maximize is None:
        maximize = _is_maximized(metric, runs)
    sign = -1 if maximize else 1
    runs = sorted(runs, key=lambda run: sign * run.scores[metric] if metric in run.scores else np.inf)
    # A LightningModule is ranked by a validation key, so its test scores get further columns.
    logged = [key for key in runs[0].metrics["test"] if key != metric][:4] if "validation" in runs[0].metrics else []
    header = ["run", get_metric_title(metric), "95% interval", *logged, "seconds", "against the first", "settings"]
    rows = [
        [str(run.directory), *run.format_score_cells(metric), *(run.format_score_cells(key)[0] for key in logged)]
        + [f"{run.metrics['fit_seconds']:.1f}", run.describe_difference(runs[0], metric), settings]
        for run, settings in zip(runs, list_differences(runs), strict=True)
    ]
    filled_columns = [column for column in range(len(header)) if any(row[column] for row in rows)]
    text = [index for index, column in enumerate(filled_columns) if column == 0 or column >= len(header) - 2]
    table = [header[column] for column in filled_columns], [[row[column] for column in filled_columns] for row in rows]
    return Comparison(problem, metric, maximize, runs, table, text)


def _is_maximized(metric: str, runs: list[FinishedRun]) -> bool:
    """From the runs whose main metric it is. Any other logged key is maximized unless it names a loss or an error."""
    for run in runs:
        if run.metrics.get("metric") == metric and "maximize" in run.metrics:
            return run.metrics["maximize"]
    known = is_higher_better(metric)
    return not LOWER_IS_BETTER.search(metric) if known is None else known


def list_differences(runs: list[FinishedRun]) -> list[str]:
    """The groups and keys that were overridden and differ between the runs, or else all keys that differ."""
    settings = [flatten_config(run.config) | dict(_list_group_overrides(run)) for run in runs]
    keys = [
        key for key in dict.fromkeys(key for setting in settings for key in setting) if not key.startswith(IGNORED_KEYS)
    ]
    keys = [key for key in keys if len({str(setting.get(key)) for setting in settings}) > 1]
    keys = [key for key in keys if any(key in get_override_keys(run.config) for run in runs)] or keys
    return [
        " ".join(f"{key}={format_override_value(setting[key])}" for key in keys if key in setting)
        for setting in settings
    ]


def _list_group_overrides(run: FinishedRun) -> list[tuple[str, str]]:
    pairs = [override.partition("=")[::2] for override in run.config["command"]]
    return [
        (key, value) for key, value in pairs if isinstance(run.config.get(key), dict) or key in ("experiment", "debug")
    ]


def compare_in_order(runs: list[FinishedRun], *, against: str | None) -> Comparison:
    """In the order in which they ran, each paired with the run named `against`, or else with the one before."""
    metric, by_name = runs[0].metrics["metric"], {run.directory.name: run for run in runs}
    rows = []
    for previous, run in zip([runs[0], *runs], runs, strict=False):
        training = run.metrics.get("train", {}).get(metric)
        training_score = "" if training is None else format_score(metric, training)
        seconds = f"{run.metrics['fit_seconds']:.1f}"
        difference = run.describe_difference(by_name.get(against or "", previous), metric)
        rows.append([run.directory.name, training_score, *run.format_score_cells(metric), seconds, difference])
    header = [
        "run",
        f"training {get_metric_title(metric)}",
        f"test {get_metric_title(metric)}",
        "95% interval",
        "seconds",
    ]
    table = [*header, f"against {against or 'the one above'}"], rows
    return Comparison(_get_problem_title(runs[0].config), metric, _is_maximized(metric, runs), runs, table, [0, 5])


def print_experiment(runs: list[FinishedRun], *, against: str | None) -> None:
    if runs:
        comparison = compare_in_order(runs, against=against)
        print_table(*comparison.table, text=comparison.text_columns)
