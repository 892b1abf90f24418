"""What all benchmarks share: running Kindling, alternating runs, and printing rows."""

import io
import json
import logging
import platform
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

import joblib
import torch

from kindling.commands import cli

CORES, THREADS = joblib.cpu_count(), torch.get_num_threads()
VERSUS = ("Work", "Peer", "Kindling s", "Peer s", "Ratio", "Kindling error", "Peer error")


@dataclass(frozen=True)
class Outcome:
    seconds: float
    error: float  # on the test cases: RMSE, MAE for a series, or the share of wrong classes
    updates: int | None = None  # per network; None where each side chooses its own


Sides = dict[str, Callable[[], Outcome]]  # by name, Kindling first


@dataclass(frozen=True, kw_only=True)
class Bench:
    """One benchmark's temporary folder, and the options that `run.py --help` explains."""

    name: str
    folder: Path
    repeats: int = 1
    precision: str = "auto"
    tables: Path | None = None
    series: Path | None = None
    many_series: Path | None = None
    known_future: Path | None = None
    photos: Path | None = None
    text: Path | None = None
    weights: Path | None = None
    quick: bool = False

    def train(self, *overrides: str, device: str = "cpu", baselines: bool = False) -> tuple[dict, Path]:
        """Run the real command, with its logging and checkpoints. Returns metrics.json and the run's folder."""
        run = Path(tempfile.mkdtemp(dir=self.folder)) / "run"
        trainer = [f"trainer.accelerator={device}", f"trainer.precision={self.precision}"]
        cli.run("train", [*overrides, *trainer, f"baselines={str(baselines).lower()}", f"run_dir={run}"])
        return json.loads((run / "metrics.json").read_text()), run

    def race(self, work: str, small: Sides, full: Sides, *, repeats: int | None = None) -> list[Outcome]:
        """Warm up on the small case, run the sides in turn, and print a row per peer. Returns Kindling's runs."""
        rounds = [self.once(small)]
        if not self.quick:
            rounds = [self.once(full) for _ in range(repeats or self.repeats)]
        report(work, rounds)
        return [each["Kindling"] for each in rounds]

    def once(self, sides: Sides) -> dict[str, Outcome]:
        outcomes = {}
        for name, side in sides.items():
            torch.set_num_threads(THREADS)  # whatever the last side left
            torch.manual_seed(0)
            with chdir(self.folder), silence():
                outcomes[name] = side()
        updates = {name: outcome.updates for name, outcome in outcomes.items()}
        if len(set(updates.values())) > 1:
            raise RuntimeError(f"Expected the same number of updates on every side, got {updates}.")
        return outcomes


@contextmanager
def silence() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings():
            warnings.resetwarnings()  # scikit-learn's workers inherit the filters, and would import torch for them
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def report(work: str, rounds: list[dict[str, Outcome]]) -> None:
    for peer in list(rounds[0])[1:]:
        ours, theirs = ([each[name] for each in rounds] for name in ("Kindling", peer))
        ratio = median(b.seconds / a.seconds for a, b in zip(ours, theirs, strict=True))
        seconds = [f"{median(run.seconds for run in runs):.2f}" for runs in (ours, theirs)]
        errors = [f"{median(run.error for run in runs):.5g}" for runs in (ours, theirs)]
        row(work, peer, *seconds, f"{ratio:.2f}x", *errors)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def hardware() -> str:
    processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    gpu = f", {torch.cuda.get_device_name()}" if torch.cuda.is_available() else ""
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "lightning", "scikit-learn"))
    return f"{processor}, {CORES} cores, {THREADS} threads{gpu}; {platform.system()}; {versions}"
