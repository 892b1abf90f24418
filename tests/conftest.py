"""Tests run the user's real commands: inside this process for speed, or as processes where that matters."""

import shutil
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
import torch

from kindling.commands.cli import run
from kindling.training import callbacks
from kindling.training.traced_step import StaticUpdate
from tests.support.config_cache import compose_with_cache
from tests.support.runs import ROOT, FinishedRun


@pytest.fixture(scope="session", autouse=True)
def cache_library_calls():
    """Each run would compose its config files anew, and each Trainer read the metadata of every installed package."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kindling.core.config._compose_with_hydra", compose_with_cache)
        patch.setattr("lightning.fabric.utilities.registry.entry_points", cache(entry_points))
        yield


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """command("predict", "checkpoint=...") runs in an empty folder, and returns what was printed."""
    monkeypatch.chdir(tmp_path)

    def call(name, *arguments):
        capsys.readouterr()
        run(name, list(map(str, arguments)))
        return capsys.readouterr().out

    return call


@pytest.fixture
def train(command, tmp_path):
    """train("data=credit") makes a short run, unless the arguments set its length."""
    count = iter(range(1000))

    def call(*arguments, name="train"):
        folder = tmp_path / f"run{next(count)}"
        budget = any(str(each).startswith(("updates=", "trainer.max_epochs=")) for each in arguments)
        return FinishedRun(folder, command(name, *arguments, *([] if budget else ["updates=30"]), f"run_dir={folder}"))

    return call


@pytest.fixture
def refusal(command):
    """refusal("train", "seed=-1") returns the message with which the command exits."""

    def call(name, *arguments):
        with pytest.raises(SystemExit) as stop:
            command(name, *arguments)
        assert isinstance(stop.value.code, str) and stop.value.code.startswith("Error: ")
        return stop.value.code

    return call


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def no_report(monkeypatch):
    """Runs write no pictures and an empty report, which take most of a small run's time."""
    for step in ("draw_figures", "log_result"):
        monkeypatch.setattr(f"kindling.reporting.outputs.{step}", lambda *_: None)
    monkeypatch.setattr(
        "kindling.reporting.outputs.write_report", lambda result, _: (result.folder / "report.html").touch()
    )


@pytest.fixture
def replays(monkeypatch):
    """Grows by one entry per replayed update: the number of threads."""
    thread_counts, run_update = [], StaticUpdate.run

    def count_and_run(update, tensors):
        if update.replay:
            thread_counts.append(torch.get_num_threads())
        run_update(update, tensors)

    monkeypatch.setattr(StaticUpdate, "run", count_and_run)
    return thread_counts


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The user's own code and YAML files, in the folder that commands run in. Returns the flag that finds them."""
    shutil.copytree(ROOT / "tests" / "project", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "tests" / "project")
    return f"--config-dir={tmp_path}"


@pytest.fixture
def crash_after(monkeypatch):
    """Save at every epoch's end, and raise the error in place of the save after this many."""
    monkeypatch.setattr(callbacks, "SAVE_EVERY", 0)
    monkeypatch.setattr(callbacks, "SAVE_SHARE", float("inf"))

    def arrange(saves, error):
        original, count = Path.write_bytes, iter(range(10_000))

        def write(path, content):
            if next(count) == saves:
                original(path, content[:100])
                raise error
            return original(path, content)

        monkeypatch.setattr(Path, "write_bytes", write)

    return arrange
