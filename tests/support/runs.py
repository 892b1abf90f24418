"""Run commands, and read what a run wrote."""

import atexit
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import optuna
import pandas as pd
import torch
import yaml
from optuna.storages.journal import JournalFileBackend, JournalStorage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ROOT = Path(__file__).resolve().parents[2]


LOOPBACK = os.environ | {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


@dataclass
class FinishedRun:
    folder: Path
    printed: str

    @property
    def checkpoint(self):
        return self.folder / "model.ckpt"

    @property
    def metrics(self):
        return json.loads((self.folder / "metrics.json").read_text())

    @property
    def config(self):
        return yaml.safe_load((self.folder / "config.yaml").read_text())

    @property
    def predictions(self):
        return pd.read_csv(self.folder / "predictions.csv")

    @property
    def weights(self):
        """One state dict per member."""
        return torch.load(self.checkpoint, weights_only=True)["members"]


def have_same_weights(first, second):
    return all(torch.equal(a[name], b[name]) for a, b in zip(first, second, strict=True) for name in a)


@cache
def get_forking_python():
    """The path of a `python` that starts scripts quickly. `fork_server.py` explains it."""
    if sys.platform != "linux":
        return sys.executable
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory)
    command = [sys.executable, "-P", str(Path(__file__).with_name("fork_server.py"))]
    address, executable = str(directory / "socket"), directory / "python"
    server = subprocess.Popen([*command, "serve", address], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    atexit.register(server.kill)
    server.stdout.readline()
    executable.write_text(f'#!/bin/sh\nexec {shlex.join([*command, "run", address, str(executable)])} "$@"\n')
    executable.chmod(0o755)
    return str(executable)


def get_script_command(name, *arguments, fresh=False):
    """The command line of a script, for subprocess. With `fresh`, it starts a new interpreter."""
    python = sys.executable if fresh else get_forking_python()
    return [python, str(ROOT / "scripts" / f"{name}.py"), *map(str, arguments)]


def run_script(name, *arguments, fresh=False, **options):
    command = get_script_command(name, *arguments, fresh=fresh)
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def read_events(folder):
    return EventAccumulator(str(folder)).Reload()


def read_trials(folder):
    return optuna.load_study(
        study_name="search", storage=JournalStorage(JournalFileBackend(str(folder / "study.log")))
    ).trials
