"""Scores from what a task's `validation_step` returns, and the best epoch of each member."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor, nn
from torchmetrics import Metric

from kindling.core import seeds
from kindling.core.batch import Batch
from kindling.core.data import Data
from kindling.core.member import Member
from kindling.core.split import Indices
from kindling.core.target import Predictions
from kindling.evaluation.custom_metrics import CustomMetrics
from kindling.runs.module_state import Weights
from kindling.training.best_epoch import BestEpoch
from kindling.training.loggers import log_scalars
from kindling.training.step_logs import intercept_logs


class ValidationScores(Callback):
    """Sets the `validation/` keys that callbacks monitor. `LogLosses` passes them to the loggers.

    It also scores the initial weights and the early epochs that Lightning does not validate, so that a curve shows the
    descent. Only the loggers get those scores: they select no epoch and stop no fit.
    """

    def __init__(self, first_member: Member, metrics: CustomMetrics) -> None:
        self.first_member = first_member
        self.metrics = metrics
        self.losses: Tensor | None = None  # [members], if the current epoch has validated
        self.batch_losses: list[Tensor] = []
        self.first_outputs: list[Tensor] = []

    def on_train_start(self, trainer: Trainer, task: LightningModule) -> None:
        if trainer.global_step == 0:
            self._log_unmonitored_scores(trainer, task)

    def on_train_epoch_start(self, trainer: Trainer, task: LightningModule) -> None:
        self.losses = None

    def on_train_epoch_end(self, trainer: Trainer, task: LightningModule) -> None:
        if self.losses is None and is_early_curve_epoch(trainer):
            self._log_unmonitored_scores(trainer, task)

    def on_validation_epoch_start(self, trainer: Trainer, task: Any) -> None:
        self.metrics.to(task.device)

    def on_validation_batch_end(self, trainer: Trainer, task: Any, result: Any, batch: Batch, *_: Any) -> None:
        self._collect_result(task, result)
        self.metrics.update(result["outputs"], batch.targets)

    def on_validation_epoch_end(self, trainer: Trainer, task: Any) -> None:
        self.losses, scores = self._reduce_results(task)
        for name, value in (scores | self.metrics.compute()).items():
            # `self.log` would take as long as the validation of a small table.
            trainer.callback_metrics[f"validation/{name}"] = torch.as_tensor(value, dtype=torch.float32)

    def _collect_result(self, task: Any, result: dict[str, Tensor]) -> None:
        member_count = len(task.splits)
        self.batch_losses.append(result["losses"].reshape(member_count, -1))
        if task.data.target.per_sample:
            self.first_outputs.append(result["outputs"][0] if member_count > 1 else result["outputs"])

    def _reduce_results(self, task: Any) -> tuple[Tensor, dict[str, Any]]:
        """Each member's mean loss, and the scores to log. It empties the collected results."""
        # A member with fewer validation samples than the others repeats some, and those do not count.
        losses = torch.cat(self.batch_losses, dim=1).cpu()  # [members, samples]
        counts = torch.tensor([len(split.validation) for split in task.splits]).clamp(max=losses.shape[1])
        losses = (losses * (torch.arange(losses.shape[1]) < counts[:, None])).sum(dim=1) / counts

        scores: dict[str, Any] = {"loss": losses.mean()}
        if self.first_outputs:  # Unlike the loss, scores in the target's units are comparable between models.
            indices = task.splits[0].validation[: counts[0]]
            outputs = torch.cat(self.first_outputs)[: len(indices)]
            predictions = decode_outputs(outputs, self.first_member, task.data, indices)
            scores |= task.data.target.compute_quick_scores(task.data.get_visible_targets(indices), predictions)
        self.batch_losses, self.first_outputs = [], []
        return losses, scores

    def _log_unmonitored_scores(self, trainer: Trainer, task: Any) -> None:
        validates_all = trainer.enable_validation and str(trainer.limit_val_batches) == "1.0"  # 1 is a single batch.
        if not validates_all or _accumulates_validation_state(task):
            return
        with seeds.preserve_state(), _use_eval_mode(task), intercept_logs(task), torch.no_grad():
            for index, batch in enumerate(task.val_dataloader()):
                with trainer.precision_plugin.val_step_context():
                    result = task.validation_step(trainer.strategy.batch_to_device(batch), index)
                self._collect_result(task, result)
        if self.batch_losses:
            _, scores = self._reduce_results(task)
            log_scalars({f"validation/{name}": float(value) for name, value in scores.items()}, trainer)


def is_early_curve_epoch(trainer: Trainer) -> bool:
    """Whether the current epoch is number 1, 2, 4, 8 and so on, and precedes the first validation."""
    epoch = trainer.current_epoch + 1
    return epoch.bit_count() == 1 and epoch < (trainer.check_val_every_n_epoch or 1)


def _accumulates_validation_state(task: LightningModule) -> bool:
    """A validation step outside Lightning's loop would add to the state of the next validation."""
    has_metrics = any(isinstance(module, Metric) for module in task.modules())
    return has_metrics or is_overridden("on_validation_epoch_end", task, LightningModule)


@contextmanager
def _use_eval_mode(root: nn.Module) -> Iterator[None]:
    modes = {module: module.training for module in root.modules()}
    root.eval()
    yield
    for module, is_training in modes.items():
        module.training = is_training


class BestMembers(BestEpoch):
    """Vectorized members each keep their own best epoch."""

    def __init__(self, validation: ValidationScores, **options: Any) -> None:
        super().__init__(**options)
        self.validation = validation

    def scores(self, trainer: Trainer, module: LightningModule) -> Tensor | None:
        return self.validation.losses

    def keep(self, weights: Weights, improved: Tensor) -> None:
        for name, tensor in weights.items():
            if name in self.best and not improved.all():
                self.best[name][improved] = tensor[improved]
            else:
                self.best[name] = tensor


def decode_outputs(outputs: Tensor, member: Member, data: Data, indices: Indices) -> Predictions:
    """One member's outputs in the user's units. Only its output scaling is used, which training does not change."""
    activated = data.target.activate(outputs.to(member.center.device), member).cpu()
    return data.target.decode(activated.double().numpy(), data.get_context(indices))
