"""Commands as whole processes: wall time and peak memory, start-up included. For Linux and macOS."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.csv
from measure import Bench, header, row, timed
from networks import synthetic

from kindling.core.config import ROOT
from kindling.data.table import Table

# A child's peak memory starts from its parent's, so a small process stands between this large one and the command.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
RSS_PER_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


def process(bench: Bench, *arguments: str) -> tuple[float, float]:
    """The seconds and peak megabytes of `python ARGUMENTS`."""
    line = [sys.executable, "-c", WATCHER, sys.executable, *arguments]
    done = subprocess.run(line, cwd=bench.folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"python {' '.join(arguments)} failed:\n{done.stderr}")
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak / RSS_PER_MB


def script(bench: Bench, name: str, *arguments: str) -> list[str]:
    trains = [f"trainer.precision={bench.precision}", *["updates=20"] * bench.quick]
    return [str(ROOT / "scripts" / f"{name}.py"), *arguments, *(trains if name in ("train", "tune") else [])]


def write_table(bench: Bench, rows: int, columns: int) -> Path:
    file = bench.folder / f"{rows}.csv"
    pyarrow.csv.write_csv(pa.Table.from_pandas(synthetic(rows, columns - 1).round(4), preserve_index=False), file)
    return file


def commands(bench: Bench) -> None:
    header("Command", "Input", "Seconds", "Peak MB")
    starts = {
        "import lightning": ["-c", "import lightning"],
        "train": script(bench, "train"),
        "train --help": script(bench, "train", "--help"),
    }
    rounds = [[process(bench, *line) for line in starts.values()] for _ in range(1 if bench.quick else bench.repeats)]
    for name, runs in zip(starts, zip(*rounds, strict=True), strict=True):
        seconds, peaks = zip(*runs, strict=True)
        row(name, "the default" * (name == "train"), f"{median(seconds):.2f}", f"{median(peaks):.0f}")
    for rows in [200] if bench.quick else [2_000, 20_000]:
        file = write_table(bench, rows, 20)
        data, checkpoint = ["data=table", f"data.path={file}", "data.target=y"], f"checkpoint=train{rows}/model.ckpt"
        lines = {
            "train": [*data, f"run_dir=train{rows}"],
            "predict": [checkpoint, f"input={file}", "output=predicted.csv"],
            "cluster": data,
            "export": [checkpoint],
            "tune": [*data, "trials=3", f"run_dir=tune{rows}"],
            "compare": [f"runs=[train{rows},tune{rows}]"],
        }
        for name, arguments in lines.items():
            seconds, peak = process(bench, *script(bench, name, *arguments))
            row(name + ", 3 trials" * (name == "tune"), f"{rows:,} x 20", f"{seconds:.2f}", f"{peak:.0f}")


def scale(bench: Bench) -> None:
    """Reading, encoding and fitting are parts of the train command, which also scores baselines and writes a report."""
    header("CSV", "Read s", "Encode s", "Fit s", "train s", "train peak MB", "predict s", "predict peak MB")
    for rows in [500] if bench.quick else [100_000, 1_000_000]:
        file, run = write_table(bench, rows, 50), bench.folder / f"train{rows}"
        read, encode = read_and_encode(file, rows)
        data = ["data=table", f"data.path={file}", "data.target=y"]
        train = process(bench, *script(bench, "train", *data, f"run_dir={run}"))
        fit = json.loads((run / "metrics.json").read_text())["fit_seconds"]
        files = [f"checkpoint={run / 'model.ckpt'}", f"input={file}", f"output=predicted{rows}.csv"]
        predict = process(bench, *script(bench, "predict", *files))
        row(f"{rows:,} x 50", *(f"{value:.1f}" for value in (read, encode, fit, *train, *predict)))


def read_and_encode(file: Path, rows: int) -> tuple[float, float]:
    start = time.perf_counter()
    table = Table(path=str(file), target="y")
    return time.perf_counter() - start, timed(lambda: table.encode(np.arange(rows)))
