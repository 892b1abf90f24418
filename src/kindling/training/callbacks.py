"""Callbacks that serve any module: weight histograms, and the state that a resume needs."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning_utilities import apply_to_collection
from torch import distributed

from kindling.core import seeds
from kindling.core.references import mask_values
from kindling.core.workarounds import defer_interrupt, set_completed_epochs
from kindling.runs.directory import LAST_CHECKPOINT, REQUEUE_CHECKPOINTS, Run
from kindling.runs.module_state import ARGUMENT_KEYS
from kindling.training.best_epoch import RunCheckpoint
from kindling.training.loggers import HistoryLogger

HISTOGRAM_COUNT, MAX_HISTOGRAM_VALUES = 4, 4096
SAVE_EVERY = 1.0  # seconds between saves, at least
SAVE_SHARE = 0.02  # of the time, at most


class Histograms(Callback):
    """A few times per fit, a sample of the values of the first and last weight matrices."""

    def __init__(self, logger: HistoryLogger) -> None:
        self.logger = logger

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.current_epoch % max(1, (trainer.max_epochs or 0) // HISTOGRAM_COUNT):
            return
        weights = [
            (name, value) for name, value in module.named_parameters() if name.endswith("weight") and value.ndim > 1
        ]
        for name, weight in dict(weights[:4] + weights[-4:]).items():
            values = weight.detach().flatten()[:: weight.numel() // MAX_HISTOGRAM_VALUES + 1].real.float()
            if len(values) and values.isfinite().all():
                tag = "weights/" + name.rpartition("network.")[2]
                with defer_interrupt():
                    self.logger.experiment.add_histogram(tag, values, trainer.global_step, bins=30)


class Resumable(RunCheckpoint):
    """Saves at epoch ends, with what Lightning's checkpoint lacks for a resumed run to equal an unbroken one."""

    def __init__(self, logger: HistoryLogger) -> None:
        self.logger, self.start_time, self.next_save_time = logger, time.perf_counter(), 0.0
        self.random_states: list[Any] = []  # one per process
        self.monitored: dict[str, Any] = {}

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start_time

    def state_dict(self) -> dict[str, Any]:
        state = {"random_states": self.random_states, "monitored": self.monitored}
        return state | {"seconds": self.seconds, "curves": self.logger.curves}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.start_time -= state_dict["seconds"]
        self.logger.curves = state_dict["curves"]
        self.monitored = state_dict["monitored"]

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """The first DataLoader may draw its seed as early as in `configure_optimizers`, which comes next."""
        states = checkpoint["callbacks"][self.state_key]["random_states"]
        if len(states) == trainer.world_size:
            seeds.set_state(states[trainer.global_rank])

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        """Lightning steps ReduceLROnPlateau after the checkpoint is saved, and skips that step on a resume."""
        for config in trainer.lr_scheduler_configs if module.automatic_optimization else ():
            is_due = config.interval == "epoch" and trainer.current_epoch % config.frequency == 0
            if config.reduce_on_plateau and is_due and config.monitor in self.monitored:
                module.lr_scheduler_step(config.scheduler, self.monitored[config.monitor])

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        start = time.perf_counter()
        if trainer.should_stop or trainer.current_epoch + 1 == trainer.max_epochs:
            return  # The finished fit is about to be saved.
        if not trainer.strategy.broadcast(start >= self.next_save_time):
            return
        self.monitored = {key: value.cpu() for key, value in trainer.callback_metrics.items()}
        self.random_states = [seeds.get_state()] * trainer.world_size
        if trainer.world_size > 1:
            distributed.all_gather_object(self.random_states, seeds.get_state())
        trainer.save_checkpoint(LAST_CHECKPOINT)
        self.next_save_time = time.perf_counter() + max(SAVE_EVERY, (time.perf_counter() - start) / SAVE_SHARE)


class RestoreEpochEarly(Callback):
    """`estimated_stepping_batches` starts the DataLoader before Lightning restores the epoch of a resumed fit.

    Its workers would then prefetch with the order and the seeds of epoch 0.
    """

    def on_load_checkpoint(self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]) -> None:
        finished_epochs = checkpoint["loops"]["fit_loop"]["epoch_progress"]["current"]["processed"]
        set_completed_epochs(trainer, finished_epochs)


class RunCheckpoints(TorchCheckpointIO):
    """Sends last.ckpt through the run, which writes it atomically and has read it as plain data."""

    def __init__(self, run: Run) -> None:
        self.run = run

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        if Path(path).match(REQUEUE_CHECKPOINTS):  # A requeued job resumes from last.ckpt.
            return
        if path != LAST_CHECKPOINT:  # It is a callback's, such as ModelCheckpoint.
            arguments = {key: checkpoint[key] for key in ARGUMENT_KEYS if key in checkpoint}
            super().save_checkpoint(checkpoint | mask_values(arguments, self.run.references), path, storage_options)
            return
        for key in ("optimizer_states", "lr_schedulers"):  # A schedule written with NumPy leaves its floats there.
            checkpoint[key] = apply_to_collection(checkpoint[key], np.generic, lambda number: number.item())
        self.run.save({key: value for key, value in checkpoint.items() if key not in ARGUMENT_KEYS})

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return (
            dict(self.run.unfinished or {})
            if path == LAST_CHECKPOINT
            else super().load_checkpoint(path, *args, **kwargs)
        )
