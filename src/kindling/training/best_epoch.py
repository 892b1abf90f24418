"""Keep the weights that had the best validation score, and stop when it no longer improves."""

import re
from collections.abc import Mapping
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, StochasticWeightAveraging
from lightning.pytorch.trainer.states import TrainerFn
from torch import Tensor

from kindling.core.errors import UserError
from kindling.runs.module_state import Weights, copy_weights

LOSS_ALIAS = "validation/loss"  # the key that the shipped callbacks monitor
VALIDATION_WORDS = {"val", "valid", "validation", "validate"}
TOTAL_LOSS_WORDS = {*VALIDATION_WORDS, "loss", "losses", "total", "epoch", "avg", "mean"}


def find_validation_loss(metrics: Mapping[str, Tensor]) -> str | None:
    """The key of the total validation loss, or of the only one. None if there is none, or if it is ambiguous."""
    words_by_key: dict[str, set[str]] = {}
    for key, value in metrics.items():
        words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", key)}
        is_validation_loss = "loss" in key.lower() and bool(words & VALIDATION_WORDS or key.lower() == "valloss")
        is_alias = any(
            key == f"{other}_epoch" or (key == LOSS_ALIAS and torch.equal(value, metrics[other]))
            for other in words_by_key
        )
        if is_validation_loss and not is_alias and not key.endswith("_step"):
            words_by_key[key] = words
    totals = [key for key, words in words_by_key.items() if words <= TOTAL_LOSS_WORDS]
    candidates = totals or list(words_by_key)
    return candidates[0] if len(candidates) == 1 else None


def has_averaged_weights(trainer: Trainer) -> bool:
    """Stochastic weight averaging replaces the weights at the end of a fit that was not stopped early."""
    callbacks = [callback for callback in trainer.callbacks if isinstance(callback, StochasticWeightAveraging)]  # type: ignore[attr-defined]
    return any(callback.n_averaged is not None and trainer.current_epoch > callback.swa_end for callback in callbacks)


class RunCheckpoint(Checkpoint):
    """A checkpoint callback of the run. It follows the user's, so that theirs is `trainer.checkpoint_callback`."""

    # Without one of theirs, their code finds the attributes of a ModelCheckpoint that has saved nothing.
    best_model_path = last_model_path = ""
    best_model_score = None
    dirpath: str | None = None

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        self.dirpath = trainer.default_root_dir
        trainer.callbacks = sorted(trainer.callbacks, key=lambda each: isinstance(each, RunCheckpoint))  # type: ignore[attr-defined]


class BestEpoch(RunCheckpoint):
    """It judges by a logged key: `monitor`, or else the validation loss. Without either, it keeps nothing.

    Its tensors have one entry per network that the module trains, which for most modules is one.
    """

    state_key = "BestEpoch"

    def __init__(
        self, monitor: str | None = None, *, maximize: bool = False, patience: int | None = None, members: int = 1
    ) -> None:
        self.monitor, self.sign, self.patience = monitor, -1 if maximize else 1, patience
        self.is_monitor_required = monitor is not None
        self.is_final = False  # whether the weights at the end of the fit replaced those of the best epoch
        self.best: Weights = {}
        self.checkpoint: dict[str, Any] = {}  # A subclass may keep further state with the weights.
        self.best_loss = torch.full((members,), torch.inf)  # the score times `sign`, so that lower is better
        self.best_epoch = torch.zeros(members, dtype=torch.long)  # counted from 1
        self.stopped = torch.zeros(members, dtype=torch.bool)
        self.logged: dict[str, float] = {}  # all that the module had logged when the kept weights were current
        self.kept_at = -1
        self.validated: Weights = {}
        self.validated_at = -1

    def state_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("monitor", "best", "best_loss", "best_epoch", "stopped", "logged")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def on_validation_batch_start(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        """Weight averaging swaps its weights in for validation alone, so they are copied while it runs."""
        if _is_fit_validation(trainer) and self.validated_at != trainer.global_step:
            self.validated, self.validated_at = copy_weights(pl_module), trainer.global_step

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if _is_fit_validation(trainer):
            self._judge(trainer, module)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._judge(trainer, module)
        if not self.best or self.kept_at == trainer.global_step:
            self.logged = _get_logged_scalars(trainer)
        all_logged = self.validated_at == trainer.global_step or not trainer.enable_validation
        if self.is_monitor_required and all_logged and self.monitor not in trainer.callback_metrics:
            logged = ", ".join(trainer.callback_metrics) or "nothing"
            raise UserError(f"metric={self.monitor}: the module does not log that key in training. It logs {logged}.")

    def scores(self, trainer: Trainer, module: LightningModule) -> Tensor | None:
        self.monitor = self.monitor or find_validation_loss(trainer.callback_metrics)
        return trainer.callback_metrics.get(self.monitor or "")

    def keep(self, weights: Weights, improved: Tensor) -> None:
        self.best = weights

    def record(self, trainer: Trainer, module: LightningModule, weights: Weights, improved: Tensor) -> None:
        self.logged, self.kept_at = _get_logged_scalars(trainer), trainer.global_step
        self.keep(weights, improved)

    def finish(self, trainer: Trainer, module: LightningModule) -> None:
        """Called after the fit, when the user's callbacks have made their last change to the weights."""
        if has_averaged_weights(trainer):
            self.best, self.is_final = {}, True

    def _judge(self, trainer: Trainer, module: LightningModule) -> None:
        """To judge one score twice does no harm, as it cannot improve on itself."""
        if (scores := self.scores(trainer, module)) is None:
            return
        scores = trainer.strategy.reduce(scores.to(module.device, torch.float32, copy=True))
        loss, epoch = self.sign * scores.reshape(-1).cpu(), trainer.current_epoch + 1
        improved = (loss < self.best_loss) & ~self.stopped
        if improved.any():
            self.best_loss[improved], self.best_epoch[improved] = loss[improved], epoch
            weights = self.validated if self.validated_at == trainer.global_step else copy_weights(module)
            self.record(trainer, module, weights, improved)
        if self.patience is not None:
            self.stopped |= epoch - self.best_epoch >= max(1, self.patience)
            trainer.should_stop = trainer.should_stop or bool(self.stopped.all())


class NameValidationLoss(Callback):
    """The shipped callbacks monitor `validation/loss`. This gives that name to the module's own validation loss."""

    key: str | None = None

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if key := self.key or find_validation_loss(trainer.callback_metrics):
            self.key, trainer.callback_metrics[LOSS_ALIAS] = key, trainer.callback_metrics[key]


def _is_fit_validation(trainer: Trainer) -> bool:
    return trainer.state.fn == TrainerFn.FITTING and not trainer.sanity_checking


def _get_logged_scalars(trainer: Trainer) -> dict[str, float]:
    return {key: value.item() for key, value in trainer.callback_metrics.items() if value.numel() == 1}
