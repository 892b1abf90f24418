"""The page of an experiment or a sweep: its table, and a chart of training and test scores."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.cells import cell_len

from kindling.core.config import get_value
from kindling.core.terminal import print_lines
from kindling.reporting.canvas import (
    BLUE,
    CELL_WIDTH,
    FULL_WIDTH,
    MIN_FONT_SIZE,
    ORANGE,
    Picture,
    add_legend,
    apply_style,
    create_axes,
    render_picture,
    truncate_text,
)
from kindling.reporting.comparison import Comparison, FinishedRun, compare_in_order, list_differences, rank_runs
from kindling.reporting.page import write_page
from kindling.reporting.redaction import build_redactor
from kindling.reporting.summary_text import MEANINGS
from kindling.targets.metrics import format_score, get_metric_title

PAGE = "report.html"
SIGNATURE = b'<meta name="generator" content="Kindling comparison">'
MAX_DRAWN = 40


def write_experiment_page(directory: Path, name: str, runs: list[FinishedRun], *, against: str | None) -> None:
    if runs:
        part = _create_section(directory, compare_in_order(runs, against=against), [run.directory.name for run in runs])
        _write_comparison(directory, f"Experiment: {name}", [part], runs)


def write_sweep_page(directory: Path, runs: list[FinishedRun]) -> None:
    parts = []
    for ranking in rank_runs(runs):
        settings = zip(ranking.runs, list_differences(ranking.runs), strict=True)
        parts.append(
            _create_section(directory, ranking, [overrides or run.directory.name for run, overrides in settings])
        )
    _write_comparison(directory, f"Sweep of {len(runs):,} runs", parts, runs)


def _write_comparison(directory: Path, heading: str, parts: list[dict[str, Any]], runs: list[FinishedRun]) -> None:
    path = directory / PAGE
    if path.exists() and not (path.is_file() and SIGNATURE in path.read_bytes()):
        print_lines(f"  Report: none, as it would replace {path}.")
        return
    write_page(path, "comparison", build_redactor([run.config for run in runs]), title=heading, parts=parts)
    print_lines(f"  Report: {path}")


def _create_section(directory: Path, comparison: Comparison, names: list[str]) -> dict[str, Any]:
    runs, metric, (header, rows) = comparison.runs, comparison.metric, comparison.table
    names = list(map(build_redactor([run.config for run in runs]), names))  # before the chart truncates them
    run_paths = [run.directory.relative_to(directory).as_posix() for run in runs]
    scored = {name: run.scores[metric] for name, run in zip(names, runs, strict=True) if metric in run.scores}
    best = (max if comparison.maximize else min)(scored, key=scored.__getitem__)
    path = str(get_value(runs[0].config, "data.path"))
    with apply_style():
        chart = _draw_scores(runs[:MAX_DRAWN], names[:MAX_DRAWN], metric)
    return {
        "title": comparison.title.replace(path, Path(path).name),
        "verdict": f"The best {get_metric_title(metric)} is {format_score(metric, scored[best])}, from {best}.",
        "pictures": [chart],
        "table": (header, [[run_path, *row[1:]] for run_path, row in zip(run_paths, rows, strict=True)]),
        "text": comparison.text_columns,
        "links": [f"{run_path}/{PAGE}" for run_path in run_paths],
        "meaning": f"{get_metric_title(metric)}: {MEANINGS[metric]}." if metric in MEANINGS else "",
    }


def _draw_scores(runs: list[FinishedRun], names: list[str], metric: str) -> Picture:
    names, y = [truncate_text(name, 26) for name in names], np.arange(len(runs))
    training = np.array([run.metrics.get("train", {}).get(metric) for run in runs], dtype=float)
    scores = np.array([run.scores.get(metric) for run in runs], dtype=float)
    intervals = np.array([run.metrics.get("intervals", {}).get(metric, (None, None)) for run in runs], dtype=float)
    held_out = "validation" if metric in runs[0].metrics.get("validation", {}) else "test"

    axes = create_axes(FULL_WIDTH, 1.1 + 0.3 * len(runs), left=0.3 + CELL_WIDTH * max(map(cell_len, names)))
    axes.hlines(y, *intervals.T, color=ORANGE, alpha=0.35, linewidth=5)
    if np.isfinite(training).any():
        axes.plot(training, y, "s", color=BLUE, markersize=5, label="training", zorder=3)
    axes.plot(scores, y, "o", color=ORANGE, markersize=7, label=held_out)
    axes.set_yticks(y, names, size=MIN_FONT_SIZE)
    axes.grid(axis="y", color="0.92")
    axes.set(xlabel=truncate_text(get_metric_title(metric), 30), ylim=(len(runs) - 0.5, -0.5), axisbelow=True)
    if format_score(metric, 1).endswith("%"):
        axes.xaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    add_legend(axes)
    if not np.isfinite(training).any():
        return render_picture(axes, f"The {held_out} score of each run", "", tensorboard=False)
    caption = (
        "The bar is the test score's 95% interval. Where both scores are poor, the model cannot express the pattern. "
        "Where training is far better than the test, it has learned its training samples by heart."
    )
    return render_picture(axes, f"Training and test {get_metric_title(metric)}", caption, tensorboard=False)
