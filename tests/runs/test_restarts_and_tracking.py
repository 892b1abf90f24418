"""SLURM's requeue, through a stand-in for `scontrol`; and W&B and MLflow on resume, offline."""

import os
import signal
import sys
from pathlib import Path

import pytest

from kindling.runs.restarts import requeue_on_signal
from kindling.training.callbacks import Resumable
from tests.support.runs import FinishedRun, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGUSR1")

TABLE = ["data=line", "model=linear", "baselines=false", "trainer.max_epochs=4"]


@pytest.fixture
def scontrol_log(tmp_path, monkeypatch):
    """The environment of a SLURM job. Returns the file to which `scontrol` appends its arguments."""
    program, log = tmp_path / "bin" / "scontrol", tmp_path / "scontrol.log"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    for name, value in {"JOB_ID": "123", "NTASKS": "1", "PROCID": "0", "JOB_NAME": "job"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    return log


@posix_only
def test_sigusr1_requeues_and_the_next_start_reaches_the_same_weights(train, command, scontrol_log, monkeypatch):
    unbroken = train(*TABLE, "refit=true")

    def interrupt_third_epoch(self, trainer, *_):
        if trainer.current_epoch == 2:
            signal.raise_signal(signal.SIGUSR1)
            signal.raise_signal(signal.SIGTERM)  # as SLURM does after `scontrol requeue`

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(Resumable, "on_train_epoch_start", interrupt_third_epoch)
        command("train", *TABLE, "refit=true")
    assert scontrol_log.read_text() == "requeue 123\n"
    (run_directory,) = Path("logs").iterdir()
    # Earlier releases left such a file, which Lightning would load into the refit.
    (run_directory / "hpc_ckpt_1.ckpt").write_bytes((run_directory / "last.ckpt").read_bytes())
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    command("train", *TABLE, "refit=true")
    assert have_same_weights(FinishedRun(run_directory, "").weights, unbroken.weights)


@posix_only
def test_only_the_first_task_requeues_and_it_names_its_array_element(scontrol_log, monkeypatch):
    monkeypatch.setenv("SLURM_ARRAY_JOB_ID", "120")
    monkeypatch.setenv("SLURM_ARRAY_TASK_ID", "3")
    for task in ("0", "1"):
        monkeypatch.setenv("SLURM_PROCID", task)
        with requeue_on_signal():
            signal.raise_signal(signal.SIGUSR1)
    assert scontrol_log.read_text() == "requeue 120_3\n"


@posix_only
def test_no_handler_is_installed_outside_slurm(monkeypatch):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    with requeue_on_signal():
        assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL


@pytest.fixture
def interrupt_run(command, crash_after):
    def call(*arguments):
        crash_after(2, OSError("stop"))
        with pytest.raises((SystemExit, OSError)):
            command("train", *TABLE, *arguments, "run_dir=run")

    return call


@pytest.mark.slow
def test_a_resumed_run_continues_its_mlflow_run(command, interrupt_run, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path / 'store.db'}")
    mlflow = pytest.importorskip("mlflow")
    interrupt_run("logger=mlflow")
    command("train", "resume=run", "trainer.accelerator=cpu")
    client = mlflow.MlflowClient(uri)
    (tracked,) = client.search_runs([client.get_experiment_by_name("kindling").experiment_id])
    assert tracked.info.status == "FINISHED" and "test/rmse" in tracked.data.metrics

    Path("run/report.html").unlink()
    Path("run/loggers.json").write_text('{"mlflow": "0123456789abcdef0123456789abcdef"}')
    assert "starts a new one" in command("train", "resume=run")


@pytest.mark.slow
def test_a_resumed_run_continues_its_wandb_run(command, interrupt_run, monkeypatch, tmp_path):
    pytest.importorskip("wandb")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb_home"))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    interrupt_run("logger=wandb", "logger.wandb.offline=true")
    command("train", "resume=run")
    files = list(Path("run").glob("wandb/offline-run-*/*.wandb"))
    assert len(files) == 2 and files[0].name == files[1].name
