"""An Optuna study in a run's directory. Any process that sees the directory can work on it, and none needs a server."""

import json
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from lightning import Callback, LightningModule, Trainer
from optuna.distributions import BaseDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import TrialState

from kindling.core.files import replace_atomically
from kindling.training.best_epoch import BestEpoch

ENDED_STATES = (TrialState.COMPLETE, TrialState.PRUNED, TrialState.FAIL)
VARIED_KEY_COUNT = 3  # keys per trial. With all drawn at once, nearly every trial has one bad value.


def create_study_lock(directory: Path) -> FileLock:
    """The lock that a process holds while it changes the study."""
    return FileLock(directory / ".study.lock")


def open_journal(path: Path) -> JournalStorage:
    """Open Optuna's journal, after deleting any line that an interrupted write left incomplete."""
    lock = JournalFileOpenLock(str(path))  # It is safe on NFS.
    backend = JournalFileBackend(str(path), lock_obj=lock)
    lock.acquire()
    try:
        lines = path.read_bytes().splitlines(keepends=True)
        records = list(filter(_is_complete_record, lines))
        if records != lines:
            with replace_atomically(path) as partial:
                partial.write_bytes(b"".join(records))
    finally:
        lock.release()
    return JournalStorage(backend)


def _is_complete_record(line: bytes) -> bool:
    try:
        return line.endswith(b"\n") and isinstance(json.loads(line), dict)
    except ValueError:
        return False


class Study:
    """A trial holds a lock while it runs. So one that is marked running, but whose lock is free, was killed."""

    def __init__(
        self, directory: Path, space: dict[str, BaseDistribution], defaults: dict[str, Any], seed: int
    ) -> None:
        self.directory, self.space, self.defaults, self.seed = directory, space, defaults, seed
        self.lock = create_study_lock(directory)
        with self.lock:
            journal = open_journal(directory / "study.log")
            pruner = optuna.pruners.MedianPruner(n_startup_trials=4, n_warmup_steps=40)  # steps are percent
            self.optuna = optuna.create_study(storage=journal, study_name="search", pruner=pruner, load_if_exists=True)
            for trial in self.list_trials():  # A study keeps the choices that it began with.
                self.space |= {
                    name: distribution for name, distribution in trial.distributions.items() if name in space
                }

    def list_trials(self, *states: TrialState) -> list[optuna.trial.FrozenTrial]:
        """A trial that was killed does not count. It has failed, but without an error."""
        trials = self.optuna.get_trials(deepcopy=False, states=states or None)
        return [trial for trial in trials if trial.state != TrialState.FAIL or "error" in trial.user_attrs]

    def list_ended(self) -> list[optuna.trial.FrozenTrial]:
        return self.list_trials(*ENDED_STATES)

    def count_running(self) -> int:
        """How many trials are running. Those that were killed are marked as failed."""
        count = 0
        with self.lock:
            for trial in self.list_trials(TrialState.RUNNING):
                try:
                    with self._create_trial_lock(trial.number).acquire(blocking=False):
                        self.optuna.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
                except Timeout:
                    count += 1
        return count

    @contextmanager
    def start_trial(self, *, trials: int | None, minutes: float | None) -> Iterator[optuna.Trial | None]:
        """A new trial, or None when the budget is spent."""
        with self.lock:
            running, ended = self.count_running(), self.list_ended()
            seconds = sum(trial.duration.total_seconds() for trial in ended if trial.duration)
            trial = None
            if len(ended) + running < (trials or float("inf")) and seconds < 60 * (minutes or float("inf")):
                # Processes draw different settings, and a killed trial's settings are drawn again.
                seed = self.seed * 100_003 + len(ended) + running
                self.optuna.sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=6)
                self._enqueue(seed)
                trial = self.optuna.ask(self.space)
                lock = self._create_trial_lock(trial.number)
                lock.acquire()
        try:
            yield trial
        finally:
            if trial:
                lock.release()

    @contextmanager
    def claim_winner(self) -> Iterator[bool]:
        """Whether no other process is running a trial, or is inside this block."""
        with ExitStack() as exit_stack:
            try:
                is_last = not self.count_running()
                if is_last:
                    exit_stack.enter_context(FileLock(self.directory / ".winner.lock").acquire(blocking=False))
            except Timeout:
                is_last = False
            yield is_last

    def _enqueue(self, seed: int) -> None:
        """The first trial has the defaults. A later one has the best settings so far, and resamples a few keys."""
        if not any(
            "fixed_params" in trial.system_attrs and "near" not in trial.user_attrs for trial in self.list_trials()
        ):
            self.optuna.enqueue_trial(self.defaults)
        elif self.list_trials(TrialState.COMPLETE):
            best = self.optuna.best_trial
            names = random.Random(seed).sample(sorted(best.params), max(0, len(best.params) - VARIED_KEY_COUNT))
            self.optuna.enqueue_trial({name: best.params[name] for name in names}, {"near": best.number})

    def get_trial_directory(self, number: int) -> Path:
        return self.directory / "trials" / str(number)

    def _create_trial_lock(self, number: int) -> FileLock:
        self.get_trial_directory(number).mkdir(parents=True, exist_ok=True)
        return FileLock(self.get_trial_directory(number) / ".lock")


class Prune(Callback):
    """Ends a trial whose validation loss, at each tenth of its training, is worse than that of most others."""

    def __init__(self, trial: optuna.Trial) -> None:
        self.trial, self.reported = trial, 0

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        best = next(callback for callback in trainer.callbacks if isinstance(callback, BestEpoch))  # type: ignore[attr-defined]
        percent = 10 * (10 * (trainer.current_epoch + 1) // max(1, trainer.max_epochs or 1))
        if self.reported < percent < 90 and best.best:
            self.reported = percent
            self.trial.report(best.best_loss.mean().item(), percent)
            if self.trial.should_prune():
                raise optuna.TrialPruned
