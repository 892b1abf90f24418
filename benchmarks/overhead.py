"""All the work around a default fit: reading, encoding, baselines, scores and the report. Imports are not included."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measure import Bench, header, row, silence, timed
from processes import write_table
from torch.utils.data import TensorDataset

KNOWN_COUNT = 30
LABEL_COUNT = 20


def run_all(bench: Bench) -> None:
    header("Default job", "Fit s", "Other s", "Other over fit", "Score", "Best baseline")
    for title, overrides in create_jobs(bench, scale=0.01).items():  # This imports what each job needs.
        measure_job(bench, title, [*overrides, "updates=20"], is_reported=bench.quick)
    for title, overrides in {} if bench.quick else create_jobs(bench, scale=1).items():
        measure_job(bench, title, overrides, is_reported=True)


def measure_job(bench: Bench, title: str, overrides: list[str], *, is_reported: bool) -> None:
    metrics: dict = {}
    with silence():
        seconds = timed(lambda: metrics.update(bench.train(*overrides, baselines=True)[0]))
    fit_seconds, metric = metrics["fit_seconds"], metrics["metric"]
    other_seconds = seconds - fit_seconds
    scores = metrics["test"][metric], metrics["baselines"][metrics["difference"]["baseline"]][metric]
    if is_reported:
        times = f"{fit_seconds:.1f}", f"{other_seconds:.1f}", f"{other_seconds / fit_seconds:.2f}"
        row(title, *times, *(f"{metric} {score:.4g}" for score in scores))


def create_jobs(bench: Bench, *, scale: float) -> dict[str, list[str]]:
    row_count, hour_count, sample_count = (int(scale * count) for count in (200_000, 40_000, 200_000))
    labelled_count = int(scale * 30_000)
    known = ",".join(f"x{index}" for index in range(KNOWN_COUNT))
    (bench.folder / "data").mkdir(exist_ok=True)
    (bench.folder / "data" / "points.yaml").write_text("_target_: overhead.Points\ncount: ???\n")
    jobs = {
        f"{row_count:,} x 50 table": f"data=table data.path={write_table(bench, row_count, 50)} data.target=y",
        f"{hour_count:,} hours, {KNOWN_COUNT} known columns": (
            f"data=series data.path={write_series(bench, hour_count)} data.time=time data.target=y "
            f"data.known=[{known}] data.horizon=24"
        ),
        f"Dataset of {sample_count:,}": f"--config-dir={bench.folder} data=points data.count={sample_count}",
        f"{labelled_count:,} x 30 table, {LABEL_COUNT} labels": (
            f"data=table data.path={write_labels(bench, labelled_count)} data.target=tags data.label_separator=|"
        ),
    }
    if bench.text:
        frame = pd.concat(pd.read_csv(bench.text / f"{name}.csv") for name in ("train", "test"))
        frame[: int(scale * len(frame)) + 200].to_csv(path := bench.folder / "text.csv", index=False)
        jobs[f"{len(frame):,} rows of text"] = f"data=table data.path={path} data.target={frame.columns[-1]}"
    return {title: overrides.split() for title, overrides in jobs.items()}


def write_series(bench: Bench, hour_count: int) -> Path:
    """A daily cycle, plus the effect of five of the known columns, plus noise."""
    random = np.random.default_rng(0)
    known = pd.DataFrame(random.normal(size=(hour_count, KNOWN_COUNT))).ewm(alpha=0.1).mean().add_prefix("x")
    cycle = np.sin(2 * np.pi * np.arange(hour_count) / 24)
    target = cycle + known.iloc[:, :5].sum(axis=1) + 0.2 * random.normal(size=hour_count)
    frame = known.assign(y=target).round(4).assign(time=pd.date_range("2020", periods=hour_count, freq="h"))
    frame.to_csv(path := bench.folder / "series.csv", index=False)
    return path


def write_labels(bench: Bench, row_count: int) -> Path:
    """A label applies where its output of a random network, plus noise, is high."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(row_count, 30))
    hidden = np.tanh(inputs @ random.normal(size=(30, 16)) / 4)
    outputs = hidden @ random.normal(size=(16, LABEL_COUNT)) + random.normal(size=(row_count, LABEL_COUNT))
    tags = ["|".join(f"t{index}" for index in np.flatnonzero(values > 3)) or "other" for values in outputs]
    frame = pd.DataFrame(inputs).add_prefix("x").round(4).assign(tags=tags)
    frame.to_csv(path := bench.folder / "labels.csv", index=False)
    return path


class Points(TensorDataset):
    def __init__(self, count: int) -> None:
        inputs = torch.randn(count, 20)
        super().__init__(inputs, (inputs[:, 0] * inputs[:, 1] + inputs[:, 2] > 0).long())
