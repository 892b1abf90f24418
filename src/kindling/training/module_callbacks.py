"""Callbacks for a user's LightningModule: the checkpoint to keep, the initial weights, and which of them learn."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.model_helpers import is_overridden

from kindling.core.terminal import print_lines
from kindling.networks.heads import find_head_parameters
from kindling.runs.checkpoints import read_weights, validate_loadable
from kindling.runs.module_state import TRAINING_STATE_KEYS, Weights, collect_checkpoint, copy_weights
from kindling.training.best_epoch import LOSS_ALIAS, BestEpoch, has_averaged_weights
from kindling.training.freezing import describe_trainable, freeze_others, match_parameters
from kindling.training.weight_files import MIN_SHARE, load_matching_weights


class BestCheckpoint(BestEpoch):
    """Keeps the module's and the datamodule's state with the weights, and yields to the user's callbacks."""

    def __init__(self, monitor: str | None, *, follow_callbacks: bool, trust: Sequence[str], **options: Any) -> None:
        super().__init__(monitor, **options)
        self.follow_callbacks, self.trust = follow_callbacks, trust
        self.model_checkpoint: ModelCheckpoint | None = None  # the user's, if it selects the epoch

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"checkpoint": self.checkpoint}

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if stage != "fit" or self.is_monitor_required or not self.follow_callbacks:
            return
        callbacks = [callback for callback in trainer.checkpoint_callbacks if isinstance(callback, ModelCheckpoint)]
        self.model_checkpoint = next((callback for callback in callbacks if callback.monitor), None)
        if self.model_checkpoint:
            self.monitor = None if self.model_checkpoint.monitor == LOSS_ALIAS else self.model_checkpoint.monitor
            self.sign = -1 if self.model_checkpoint.mode == "max" else 1

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        super().on_train_epoch_end(trainer, module)
        if trainer.current_epoch == 0:  # State that cannot be loaded stops the run now, and not after training.
            validate_loadable(collect_checkpoint(module, module.state_dict(), trainer))

    def record(self, trainer: Trainer, module: LightningModule, weights: Weights, improved: torch.Tensor) -> None:
        if weights is self.validated and _has_parameters(module, weights):
            weights = copy_weights(module)  # The validation hooks may have updated a buffer, such as a threshold.
        super().record(trainer, module, weights, improved)
        self.checkpoint = collect_checkpoint(module, weights, trainer)

    def finish(self, trainer: Trainer, module: LightningModule) -> None:
        was_validated = self.validated_at == trainer.global_step
        changed_after_validation = was_validated and not _has_parameters(module, self.validated)
        if has_averaged_weights(trainer) or (changed_after_validation and not self.is_monitor_required):
            self._keep_final_weights(trainer, module)
        elif self.model_checkpoint and Path(self.model_checkpoint.best_model_path).is_file():
            self._keep_saved_checkpoint(self.model_checkpoint)
        if not self.checkpoint:
            self.checkpoint = collect_checkpoint(module, self.best or copy_weights(module), trainer)

    def _keep_final_weights(self, trainer: Trainer, module: LightningModule) -> None:
        """The user's code produced them after the last validation, so they are validated now."""
        self.is_final, self.checkpoint, self.best = True, {}, copy_weights(module) if self.best else {}
        self.best_epoch[:] = trainer.current_epoch
        if self.best and trainer.enable_validation:
            datamodule = trainer.datamodule  # type: ignore[attr-defined]
            for scores in trainer.validate(module, datamodule=datamodule, verbose=False):
                self.logged |= scores
            if self.monitor in self.logged:
                self.best_loss[:] = self.sign * self.logged[self.monitor]

    def _keep_saved_checkpoint(self, callback: ModelCheckpoint) -> None:
        """The callback may skip epochs or save within one, and then its best file differs from our best epoch."""
        if self.best and callback.best_model_score == self.sign * self.best_loss.item():
            return
        saved = read_weights(Path(callback.best_model_path), trust=self.trust)
        if saved["global_step"] == self.checkpoint.get("global_step"):
            return
        # An entry with untrusted objects is omitted from `saved`, and keeps its value from our best epoch.
        self.checkpoint |= {key: value for key, value in saved.items() if key not in TRAINING_STATE_KEYS}
        self.best, self.best_epoch[:] = saved["state_dict"], saved["epoch"] + 1
        self.best_loss[:] = self.sign * float(callback.best_model_score or 0)
        self.logged = {}


def _has_parameters(module: LightningModule, weights: Weights) -> bool:
    """Whether the module's parameters equal those in `weights`."""
    parameters = {name: value for name, value in module.named_parameters() if not torch.nn.parameter.is_lazy(value)}
    if module.state_dict().keys() != weights.keys():
        return False
    return all(
        value.shape == weights[name].shape and value.detach().cpu().allclose(weights[name], 0, 0, equal_nan=True)
        for name, value in parameters.items()
        if name in weights
    )


class PrepareWeights(Callback):
    """Applies `init_from` and `trainable` once the module has all its layers, which it may create in `setup`."""

    def __init__(self, checkpoint: dict[str, Any], trainable: Sequence[str], *, quiet: bool) -> None:
        self.checkpoint, self.trainable, self.quiet = checkpoint, trainable, quiet
        self.is_prepared = False

    def prepare_if_built(self, module: LightningModule) -> None:
        """Do it before the Trainer starts where possible, as callbacks such as weight averaging copy the module."""
        if not is_overridden("setup", module):
            module.configure_model()
            self._prepare(module)

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.ckpt_path is not None:  # A resumed run has restored its own weights.
            self.checkpoint = {}
        if not self.is_prepared:
            self._prepare(module)

    def _prepare(self, module: LightningModule) -> None:
        checkpoint, self.checkpoint, self.is_prepared = self.checkpoint, {}, True
        lines = []
        if checkpoint:
            with suppress(KeyError):  # Another class may have written the file, without this module's extra state.
                module.on_load_checkpoint(checkpoint)
            min_share = MIN_SHARE if module.strict_loading else 0
            lines += load_matching_weights(module, checkpoint["state_dict"], min_share=min_share).describe()
        if self.trainable:
            head = find_head_parameters(module)
            freeze_others(module, match_parameters(dict(module.named_parameters()), self.trainable, head))
            lines.append(describe_trainable(module))
        if lines and not self.quiet:
            print_lines(*lines)
