"""What a task needs around its step. The step itself neither logs nor waits for the device."""

import math
import time
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningModule, Trainer

from kindling.core import seeds
from kindling.core.errors import UserError
from kindling.core.member import Member, count_weights
from kindling.training.loggers import log_scalars
from kindling.training.validation import decode_outputs, is_early_curve_epoch
from kindling.training.vectorized import call_with_state, get_state

MAX_CURVE_POINTS = 200  # It bounds the cost of logging thousands of short epochs.


class SeedEpochs(Callback):
    """Each epoch seeds the random generators again, so that a fit does not depend on those before it."""

    def __init__(self, seed: list[int]) -> None:
        self.seed = seed

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        sequence = np.random.SeedSequence([*self.seed, trainer.current_epoch, trainer.global_rank])
        seeds.set_seed(int(sequence.generate_state(1)[0]))


class LogLosses(Callback):
    """Logs the mean over members of the training and validation loss, and ends a fit that diverges."""

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.loss_sum, self.batch_count = torch.zeros(()), 0  # A list of losses would fragment the heap.
        self.start_time, self.first_update = time.perf_counter(), trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        if outputs:
            update_count = outputs.get("update_count", 1)  # A traced step returns the mean loss of many updates.
            self.loss_sum = self.loss_sum + outputs["loss"] * update_count
            self.batch_count += update_count

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if not trainer.sanity_checking:
            logged = trainer.callback_metrics.items()
            scalars = {key: value.item() for key, value in logged if key.startswith("validation/")}
            _validate_finite(scalars.get("validation/loss", 0), trainer)
            log_scalars(scalars, trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        # Lightning has divided each batch's loss by the number of batches that it accumulates.
        loss = self.loss_sum * trainer.accumulate_grad_batches / max(1, self.batch_count) / len(module.splits)
        trainer.callback_metrics["train/loss"] = loss = trainer.strategy.reduce(loss)
        _validate_finite(loss.item(), trainer)
        interval = trainer.check_val_every_n_epoch or 1
        interval *= max(1, (trainer.max_epochs or 0) // interval // MAX_CURVE_POINTS)
        is_due = trainer.current_epoch == 0 or (trainer.current_epoch + 1) % interval == 0
        if is_due or is_early_curve_epoch(trainer) or trainer.should_stop:
            seconds = time.perf_counter() - self.start_time
            scalars = {
                "train/loss": loss.item(),
                "train/learning_rate": trainer.optimizers[0].param_groups[0]["lr"],
                "train/updates_per_second": (trainer.global_step - self.first_update) / seconds,
            }
            log_scalars(scalars, trainer)

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        _validate_finite(sum(parameter.sum().item() for parameter in module.parameters()), trainer)


class LogLine(Callback):
    """Logs w and b of y = b + w·x in the data's units: after each of the first updates, then at growing intervals."""

    def __init__(self, first_member: Member) -> None:
        self.first_member = first_member

    @staticmethod
    def suits(task: Any) -> bool:
        weight_count = count_weights(task)
        if weight_count != 2 * len(task.splits) or not task.predicts:
            return False
        inputs = task.data.encoder.get_named_inputs()
        return len(inputs) == 1 and not inputs[0].levels

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        x = module.data.inputs[module.splits[0].train].cpu()
        x = x[~x.isnan()]
        self.x = x.mean() + torch.tensor([[0.0], [x.std(correction=0) or 1.0]])  # two points on the line
        self.next_update = 0
        self.on_train_batch_end(trainer, module)

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step < self.next_update:
            return
        self.next_update = trainer.global_step + 1 + trainer.global_step // 20
        state = get_state(module.network)
        if len(module.splits) > 1:
            state = {name: tensor[0] for name, tensor in state.items()}
        with torch.no_grad():
            outputs = call_with_state(module.network, state, lambda: module.network(self.x.to(module.device)))
        y = decode_outputs(outputs, self.first_member, module.data, module.splits[0].train[:1]).predicted[:, 0]
        x = module.data.encoder.get_named_inputs()[0].decode_values(self.x[:, 0].double().numpy())
        w = (y[1] - y[0]) / (x[1] - x[0])
        log_scalars({"line/w": float(w), "line/b": float(y[0] - w * x[0])}, trainer)


def _validate_finite(value: float, trainer: Trainer) -> None:
    if not math.isfinite(value):
        raise UserError(
            f"Training diverged by update {trainer.global_step:,}: the loss is not finite. Lower optimizer.lr."
        )
