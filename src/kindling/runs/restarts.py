"""One command for a job's first start and for every later one: `resume=auto`, and a job that SLURM requeues."""

import hashlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from kindling.core.config import Config
from kindling.core.distributed import is_one_process
from kindling.core.errors import UserError
from kindling.runs.directory import CONFIG_FILES
from kindling.runs.resume import read_config


def resolve_restart(config: Config) -> Config:
    """The config with `resume` set, if an earlier start of the same command has left a run to continue."""
    is_auto, job_key = config["resume"] == "auto", _get_slurm_job_key(config)
    if config["resume"] and not is_auto:
        return config
    if is_auto and not config["run_dir"]:
        raise UserError("resume=auto continues the run in run_dir, or starts it. Add run_dir=FOLDER.")
    command = [entry for entry in config["command"] if entry != "resume=auto"]
    config = config | {"resume": None, "command": command} | ({"slurm_job": job_key} if job_key else {})
    if not (is_auto or int(os.environ.get("SLURM_RESTART_COUNT", 0))):
        return config

    directories = [Path(config["run_dir"])] if config["run_dir"] else sorted(Path("logs").glob("*"), reverse=True)
    for directory in directories:
        # A search's own file comes first, as its winner's config.yaml has a longer command.
        file = next((directory / name for name in reversed(CONFIG_FILES) if (directory / name).is_file()), None)
        if not file or not (config["run_dir"] or f"slurm_job: {job_key}" in file.read_text(errors="replace")):
            continue
        if (saved := read_config(file))["command"] != command:
            raise UserError(f"{directory} holds a run of another command: {' '.join(saved['command'])}")
        return config | {"resume": str(directory), "command": []}
    return config


def assign_shared_run_dir(config: Config, name: str) -> Config:
    """The tasks of one SLURM job work on one search. As with `resume=auto`, each starts it or joins it."""
    if config["resume"] or int(os.environ.get("SLURM_NTASKS", 1)) == 1 or "SLURM_JOB_ID" not in os.environ:
        return config
    directory = Path("logs") / f"{name}_job-{os.environ['SLURM_JOB_ID']}_{_hash_command(config)}"
    return config | {"resume": "auto", "run_dir": config["run_dir"] or str(directory)}


@contextmanager
def requeue_on_signal() -> Iterator[None]:
    """Under SLURM, SIGUSR1 requeues the job, which then resumes from last.ckpt.

    Lightning installs no handler if there is one. Its own would save in mid-epoch, and only during a fit.
    """
    is_slurm_job = "SLURM_JOB_ID" in os.environ and hasattr(signal, "SIGUSR1")
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not (is_slurm_job and is_main_thread and signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL):
        yield
        return
    pid = os.getpid()

    def handle_signal(*_: object) -> None:
        ranks = {os.environ.get(name, "0") for name in ("SLURM_PROCID", "RANK", "LOCAL_RANK")}
        if ranks == {"0"} and os.getpid() == pid:  # Forked DataLoader workers inherit the handler.
            _requeue_job()

    signal.signal(signal.SIGUSR1, handle_signal)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_DFL)


def _requeue_job() -> None:
    job_id = os.environ["SLURM_JOB_ID"]
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        job_id = f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    try:
        subprocess.run(["scontrol", "requeue", job_id], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Could not requeue job {job_id}, so training continues: {error}", file=sys.stderr)


def _get_slurm_job_key(config: Config) -> str | None:
    """A key that is stable across requeues of this command. It differs between tasks, except under DDP."""
    if "SLURM_JOB_ID" not in os.environ:
        return None
    task = os.environ.get("SLURM_PROCID", "0") if is_one_process(config["trainer"]) else "0"
    return f"{os.environ['SLURM_JOB_ID']}-{task}-{_hash_command(config)}"


def _hash_command(config: Config) -> str:
    return hashlib.sha256(repr(config["command"]).encode()).hexdigest()[:8]
