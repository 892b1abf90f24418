"""Whatever goes wrong, nothing is lost and the exit code tells the truth."""

import errno
import queue
import random
import resource
import signal
import subprocess
import time
import traceback
from pathlib import Path

import pandas as pd
import pytest
import torch

from kindling.runs.directory import lock_directory
from tests.support.runs import ROOT, FinishedRun, get_script_command, have_same_weights, run_script

pytestmark = pytest.mark.usefixtures("no_report")

FIXED = ["baselines=false", "patience=null"]
NARROW = ["model.width=16", "model.bins=8"]
JOBS = {
    "holdout": ("train", ["data=credit", *NARROW, "members=2", "model.dropout=0.1", "updates=350", *FIXED]),
    "kfold": (
        "train",
        ["evaluation=kfold", "evaluation.folds=3", "model.width=16", "members=1", "updates=500", *FIXED],
    ),
    "search": ("tune", ["data=credit", *NARROW, "members=1", "updates=100", "trials=4", *FIXED]),
    "pretraining": (
        "train",
        [
            "data=fashion",
            "model=convnet",
            "model.width=8",
            "task=self_supervised",
            "evaluation.test=0.95",
            "updates=60",
        ],
    ),
}
EXIT_CODES = {signal.SIGKILL: -signal.SIGKILL, signal.SIGTERM: 143, signal.SIGINT: 130}


def interrupt(name, arguments, folder, how, delay):
    """Signal the command a moment after it has saved progress. Returns its exit code."""
    watched = folder / ("study.log" if name == "tune" else "last.ckpt")
    before = watched.stat().st_mtime_ns if watched.exists() else None
    process = subprocess.Popen(
        get_script_command(name, *arguments),
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell would have it ignored
    )
    while process.poll() is None and (not watched.exists() or watched.stat().st_mtime_ns == before):
        time.sleep(0.005)
    time.sleep(delay)
    process.send_signal(how)
    return process.wait(timeout=120)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_an_interrupted_run_resumes_to_the_same_weights(train, command, tmp_path, job):
    name, arguments = JOBS[job]
    folder, moments = tmp_path / "broken", random.Random(job)
    start = [*arguments, f"run_dir={folder}"]
    for how, code in EXIT_CODES.items():
        ended = interrupt(name, start, folder, how, moments.uniform(0.02, 0.15))
        assert ended in (code, -how) and not (folder / "model.ckpt").exists()
        start = [f"resume={folder}"]
    command(name, *start)
    unbroken, resumed = train(*arguments, name=name), FinishedRun(folder, "")
    assert have_same_weights(resumed.weights, unbroken.weights)
    assert (
        resumed.metrics["test"] == unbroken.metrics["test"]
        and resumed.metrics["updates"] == unbroken.metrics["updates"]
    )


@pytest.mark.parametrize(
    "arguments",
    [
        ["data=credit", "optimizer.lr=0.05", "trainer.max_epochs=14", "trainer.check_val_every_n_epoch=2"],
        [
            "data=credit",
            "evaluation=bootstrap",
            "evaluation.rounds=2",
            "model.stack=false",
            "trainer.max_epochs=4",
            "refit=true",
        ],
        ["data=credit", "data.labels=300", "task=semi_supervised", "task.confidence=0.6", "trainer.max_epochs=14"],
    ],
)
@pytest.mark.slow
def test_a_full_disk_fails_loudly_and_keeps_the_last_good_state(train, command, refusal, crash_after, arguments):
    arguments = [*arguments, *NARROW, "members=2", *FIXED]
    unbroken = train(*arguments)
    crash_after(9, OSError(errno.ENOSPC, "No space left on device"))
    assert "No space left" in refusal("train", *arguments, "run_dir=full")
    assert not list(Path("full").glob("*.partial"))
    command("train", "resume=full")
    assert have_same_weights(FinishedRun(Path("full"), "").weights, unbroken.weights)


@pytest.mark.slow
def test_a_real_write_limit_is_an_error(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    done = run_script("train", "updates=30", "run_dir=run", cwd=tmp_path, preexec_fn=limit, fresh=True)
    assert done.returncode == 1 and "File too large" in done.stderr and "Traceback" not in done.stderr


def test_an_unwritable_folder_is_an_error(refusal):
    Path("file").touch()
    assert "file" in refusal("train", "run_dir=file/run")


def test_a_diverging_loss_is_an_error(refusal):
    message = refusal("train", "optimizer=sgd", "optimizer.lr=1e4", "loss=mse", "run_dir=run")
    assert "diverged" in message and "optimizer.lr" in message and not Path("run/model.ckpt").exists()


def test_two_processes_cannot_share_a_folder(train, refusal):
    run = train()
    with lock_directory(run.folder), lock_directory(Path("new")):
        assert "Another process" in refusal("train", f"resume={run.folder}")
        assert "Another process" in refusal("train", "run_dir=new")


@pytest.mark.parametrize("name", ["train", "tune"])
@pytest.mark.slow
def test_changed_data_is_not_resumed_on(train, refusal, name):
    frame = pd.read_csv(ROOT / "data" / "credit_data.csv")[:300]
    frame.to_csv("t.csv", index=False)
    run = train("data=credit", "data.path=t.csv", *FIXED, "members=1", *["trials=1"] * (name == "tune"), name=name)
    frame.loc[7, "Age"] += 1
    frame.to_csv("t.csv", index=False)
    assert "data has changed" in refusal(name, f"resume={run.folder}")


def test_the_last_state_is_saved_although_the_loss_no_longer_improves(refusal, crash_after):
    crash_after(20, OSError(errno.ENOSPC, "No space left on device"))
    refusal("train", "data=credit", "members=1", "trainer.max_epochs=30", *FIXED, "run_dir=run")
    saved = torch.load("run/last.ckpt", weights_only=True)
    assert saved["callbacks"]["BestEpoch"]["best_epoch"].item() < 20 == saved["epoch"] + 1


@pytest.mark.parametrize("caller", ["log_metrics", "add_histogram", "log_settings"])
def test_ctrl_c_waits_until_tensorboard_has_let_go_of_its_lock(train, monkeypatch, caller):
    """Python can raise KeyboardInterrupt just after a queue has taken its lock. The next flush would then hang."""
    put, broken_into = queue.Queue.put, []

    def put_with_ctrl_c(self, *arguments):
        if not broken_into and any(frame.name == caller for frame in traceback.extract_stack()):
            broken_into.append(True)
            signal.raise_signal(signal.SIGINT)
            broken_into[0] = False
        put(self, *arguments)

    monkeypatch.setattr(queue.Queue, "put", put_with_ctrl_c)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(SystemExit) as stop:
            train("data=credit", "members=1", "updates=30", *FIXED)
    finally:
        signal.signal(signal.SIGINT, before)
    assert stop.value.code == 130 and broken_into == [False]
