"""Fit any LightningModule inside a run: TensorBoard, the best epoch, checkpoints and resume."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning import Callback, LightningDataModule, LightningModule

from kindling.core.trainer import create_trainer
from kindling.core.workarounds import disable_nvml_check, exit_on_signals
from kindling.runs.directory import LAST_CHECKPOINT, Run
from kindling.runs.fit_result import FitResult
from kindling.runs.module_state import copy_weights
from kindling.training.best_epoch import BestEpoch
from kindling.training.callbacks import Histograms, RestoreEpochEarly, Resumable, RunCheckpoints
from kindling.training.loggers import HistoryLogger
from kindling.training.module_callbacks import BestCheckpoint


def fit(
    module: LightningModule,
    run: Run,
    trainer_arguments: dict[str, Any],
    *,
    datamodule: LightningDataModule | None = None,
    best: BestEpoch | None = None,
    callbacks: Sequence[Callback] = (),
    name: str = "",
    compile: bool = False,
) -> FitResult:
    """Train a module as Lightning does, and leave it with the weights of its best epoch.

    `best` selects that epoch, and `name` is a subdirectory for TensorBoard. In a resumed run, a fit that had
    finished only loads its result.
    """
    fit_index, run.fits_started = run.fits_started, run.fits_started + 1
    if fit_index < len(run.finished):
        fit_result = FitResult(**run.finished[fit_index]["fitted"])
        if not fit_result.checkpoint:  # Lightning loads a checkpoint, after `setup` has created all layers.
            module.load_state_dict(run.finished[fit_index]["weights"], strict=module.strict_loading)
        return fit_result

    best, logger = best or BestEpoch(), HistoryLogger(run.directory, name)
    resumable = Resumable(logger)
    if not isinstance(best, BestCheckpoint):  # A user's module sees the `current_epoch` that Lightning gives it.
        callbacks = [*callbacks, RestoreEpochEarly()]
    trainer = create_trainer(
        trainer_arguments | {"enable_checkpointing": True},  # Lightning counts `best` and `resumable` as checkpointing.
        default_root_dir=run.directory,
        enable_autolog_hparams=run.logs_hyperparameters,
        logger=[logger, *run.loggers],
        callbacks=[*callbacks, Histograms(logger), best, resumable],
        plugins=[RunCheckpoints(run)],
    )
    fitted_module: Any = torch.compile(module) if compile else module  # Lightning unwraps it, so no key changes.
    with exit_on_signals(trainer), disable_nvml_check():
        trainer.fit(fitted_module, datamodule=datamodule, ckpt_path=None if run.unfinished is None else LAST_CHECKPOINT)
        best.finish(trainer, module)

    weights = best.best or copy_weights(module)
    if not best.checkpoint:
        module.load_state_dict(weights, strict=module.strict_loading)
    fit_result = FitResult(
        seconds=resumable.seconds,
        updates=trainer.global_step,
        best_epochs=best.best_epoch.tolist() if best.best else [trainer.current_epoch] * len(best.best_epoch),
        curves=logger.curves,
        monitor=best.monitor if best.best else None,
        best_scores=(best.sign * best.best_loss).tolist() if best.best else [],
        logged=best.logged,
        epochs=trainer.current_epoch,
        maximize=best.sign < 0,
        is_final=best.is_final,
        checkpoint=best.checkpoint,
    )
    run.finish_fit({"weights": weights, "fitted": vars(fit_result)})
    return fit_result
