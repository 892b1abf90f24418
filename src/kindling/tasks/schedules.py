"""Learning-rate schedules: any of torch's, and two in which a pretrained body may start after its head."""

import math
from collections.abc import Callable
from typing import Any

from lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from kindling.core.instantiate import Spec, instantiate
from kindling.core.rules import FractionOrZero


def create_scheduler(spec: Spec, optimizer: Optimizer, trainer: Trainer, updates: int) -> dict[str, Any]:
    """Lightning's description of a scheduler. `auto` is the learning rate for `max_lr`, and else the run's length."""
    spec = dict(spec)
    interval = spec.pop("interval", "epoch")
    length = updates if interval == "step" else trainer.max_epochs
    rates = [group["lr"] for group in optimizer.param_groups]
    spec |= {key: rates if key == "max_lr" else length for key, value in spec.items() if value == "auto"}
    scheduler = instantiate(spec, "schedule", optimizer)
    if not isinstance(scheduler, ReduceLROnPlateau):
        return {"scheduler": scheduler, "interval": interval}
    frequency = trainer.check_val_every_n_epoch or 1  # A refit has no validation loss, and keeps its rate.
    return {"scheduler": scheduler, "monitor": "validation/loss", "frequency": frequency, "strict": False}


def cosine(optimizer: Optimizer, *, total_steps: int, warmup: FractionOrZero) -> LambdaLR:
    """A linear warm-up over the fraction `warmup` of the updates, and then a cosine decay to zero."""

    def compute_factor(first_update: int, update: int) -> float:
        step, step_count = update - first_update, total_steps - first_update
        warmup_steps = max(1, round(warmup * step_count))
        if step < warmup_steps:
            return max(0, step + 1) / warmup_steps
        return (1 + math.cos(math.pi * (step - warmup_steps) / max(1, step_count - warmup_steps))) / 2

    return _schedule_groups(optimizer, compute_factor)


def constant(optimizer: Optimizer) -> LambdaLR:
    return _schedule_groups(optimizer, lambda first_update, update: float(update >= first_update))


def _schedule_groups(optimizer: Optimizer, compute_factor: Callable[[int, int], float]) -> LambdaLR:
    """`compute_factor` takes a parameter group's first update, and the current one."""

    def bind_group(group: dict[str, Any]) -> Callable[[int], float]:
        first_update = group.get("first_update", 0)
        return lambda update: compute_factor(first_update, update)

    return LambdaLR(optimizer, [bind_group(group) for group in optimizer.param_groups])
