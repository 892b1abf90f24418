"""A run's directory: locked by one process, and holding all the state that a resume needs."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from kindling.core.config import Config, is_custom_data
from kindling.core.distributed import is_leader
from kindling.core.errors import UserError
from kindling.core.files import write_text
from kindling.core.instantiate import PACKAGE
from kindling.core.terminal import print_lines, quote_arguments
from kindling.runs import provenance
from kindling.runs.checkpoints import read_checkpoint, write_checkpoint
from kindling.runs.migration import FORMAT
from kindling.runs.names import create_unique_path
from kindling.runs.provenance import get_versions
from kindling.runs.trust import list_required_trust

LAST_CHECKPOINT = "last.ckpt"
LOGGER_IDS = "loggers.json"
REQUEUE_CHECKPOINTS = "hpc_ckpt_*.ckpt"  # Under SLURM, Lightning would load such a file into every new fit.
CONFIG_FILES = ("config.yaml", "search.yaml", "experiment.yaml")


@dataclass
class Run:
    """A run is a sequence of fits. `last.ckpt` holds the finished ones and the state of the current one."""

    directory: Path
    is_leader: bool = True  # Of the processes of a distributed run, only the first prints, scores and writes.
    resumable: bool = True
    fingerprint: str = ""  # of the data, which must not change before a resume
    finished: list[dict[str, Any]] = field(default_factory=list)
    unfinished: dict[str, Any] | None = None  # Lightning's checkpoint, when resuming
    fits_started: int = 0  # by this process; a resumed one finds the first of them in `finished`
    loggers: list[Any] = field(default_factory=list)  # beside TensorBoard
    references: dict[str, str] = field(default_factory=dict)  # `${oc.env:...}` expressions by their current values
    logs_hyperparameters: bool = True  # whether Lightning sends a module's `hparams` to the loggers
    notes: list[str] = field(default_factory=list)

    def print_notes(self, job_notes: Sequence[str]) -> None:
        if self.is_leader:
            print_lines(*job_notes, *self.notes)

    def finish_fit(self, result: dict[str, Any]) -> None:
        self.finished.append(result)
        self.unfinished = None
        self.save()

    def save(self, state: dict[str, Any] | None = None) -> None:
        if self.is_leader and self.resumable:
            content = {"finished": self.finished, "fingerprint": self.fingerprint, **(state or {})}
            write_checkpoint(content, self.directory / LAST_CHECKPOINT)


def assign_run_dir(config: Config, name: str) -> Config:
    """The config with its `run_dir`: the one given, or a new one whose name starts with `name`."""
    return {"format": FORMAT} | config | {"run_dir": config["run_dir"] or str(create_unique_path(name))}


def is_complete(directory: Path) -> bool:
    return all((directory / name).exists() for name in ("model.ckpt", "metrics.json", "report.html"))


@contextmanager
def open_run(config: Config, *, writes: Sequence[str], fingerprint: str = "", resume: bool = False) -> Iterator[Run]:
    """Claim `run_dir` for a new run that `writes` these files, or resume the run that it holds."""
    directory = Path(config["run_dir"])
    run = Run(directory, is_leader=is_leader(config), fingerprint=fingerprint)
    if resume:
        # The run imports the code that its config names, so the state of that code is trusted too.
        packages = [name for name in list_required_trust([config["model"], config["data"]]) if name != PACKAGE]
        is_dataset = is_custom_data(config["data"].get("_target_"))  # Each format's hashes of a Dataset are reproduced.
        _restore_progress(run, [*config.get("trust", ()), *packages], has_stable_fingerprint=is_dataset)
    if not run.is_leader:
        yield run
        return
    had_directory = directory.exists()
    try:
        with lock_directory(directory):
            if resume:
                yield run
                return
            validate_unused(directory, ["config.yaml"])  # The winner of a search joins its study, beside search.yaml.
            _validate_names_free(directory, [*writes, provenance.DIRECTORY])
            with _roll_back_on_failure(directory):
                _write_config(directory / "config.yaml", config | {"versions": get_versions()})
                provenance.write_provenance(directory)
                yield run
    finally:
        if not had_directory and [path.name for path in directory.glob("*")] in ([], [".lock"]):
            with suppress(OSError):
                (directory / ".lock").unlink(missing_ok=True)
                directory.rmdir()


def _restore_progress(run: Run, trust: Sequence[str], *, has_stable_fingerprint: bool) -> None:
    for file in run.directory.glob(REQUEUE_CHECKPOINTS):
        file.unlink(missing_ok=True)
    if not (run.directory / LAST_CHECKPOINT).exists():
        if (run.directory / "model.ckpt").exists():
            raise UserError(
                f"{run.directory} has its model and no {LAST_CHECKPOINT}, so there is nothing to resume. "
                "Start a new run."
            )
        return
    saved = read_checkpoint(run.directory / LAST_CHECKPOINT, having="finished", trust=trust)
    if saved["fingerprint"] == run.fingerprint:
        run.finished, run.unfinished = saved["finished"], saved if "state_dict" in saved else None
    elif saved["format"] == FORMAT or has_stable_fingerprint:
        raise UserError(f"The data has changed since {run.directory} began. Restore it, or start a new run.")
    elif not is_complete(run.directory):
        run.notes.append("An earlier version began this run, and its samples differ from today's. It starts again.")


@contextmanager
def _roll_back_on_failure(directory: Path) -> Iterator[None]:
    """A new run that fails before it has saved any progress frees its directory for the next try."""
    previous_event_files = set(directory.glob("events.out.tfevents.*"))
    try:
        yield
    except Exception:
        if not (directory / LAST_CHECKPOINT).exists():
            shutil.rmtree(directory / provenance.DIRECTORY, ignore_errors=True)
            event_files = set(directory.glob("events.out.tfevents.*")) - previous_event_files
            for path in (directory / "config.yaml", directory / LOGGER_IDS, *event_files):
                with suppress(OSError):
                    path.unlink()
        raise


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """The system releases the lock when its process dies, however that happens."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another process is running in {directory}. Wait for it, or choose another run_dir.") from None
    try:
        yield
    finally:
        lock.release()


def claim_directory(config: Config, name: str, *, writes: Sequence[str] = ()) -> None:
    """Make `run_dir` the directory of a search or an experiment, by saving its config there under this name."""
    directory = Path(config["run_dir"])
    with lock_directory(directory):
        validate_unused(directory)
        _validate_names_free(directory, writes)
        _write_config(directory / name, config)


def validate_unused(directory: Path, files: Sequence[str] = CONFIG_FILES) -> None:
    if any((directory / name).exists() for name in files):
        argument = quote_arguments(f"resume={directory}")
        raise UserError(f"{directory} already holds a run. Continue it with {argument}, or choose another run_dir.")


def _validate_names_free(directory: Path, names: Sequence[str]) -> None:
    if existing_names := [name for name in names if (directory / name).exists()]:
        raise UserError(
            f"This run would replace {directory / existing_names[0]}. Nothing was overwritten. Choose another run_dir."
        )


def _write_config(path: Path, config: Config) -> None:
    write_text(path, yaml.safe_dump(config, sort_keys=False, allow_unicode=True))
