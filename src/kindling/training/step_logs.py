"""`self.log` in a step that is vectorized or traced."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import mock

import torch
from lightning import LightningModule
from torch import Tensor


class LogCall(NamedTuple):
    name: str
    value: Tensor
    options: dict[str, Any]


@contextmanager
def intercept_logs(task: LightningModule) -> Iterator[list[LogCall]]:
    """Collect the calls of `task.log` instead of making them."""
    calls: list[LogCall] = []

    def collect_call(name: str, value: Tensor | float, **options: Any) -> None:
        if not isinstance(value, Tensor):
            value = torch.full((), value, device=task.device)
        options = {key: option for key, option in options.items() if option is not None}
        calls.append(LogCall(name, value.detach().float().reshape(()), options))

    with mock.patch.object(task, "log", collect_call):
        yield calls


def emit_log(task: LightningModule, call: LogCall, *, batch_size: int, update_index: int) -> None:
    """Log what `task.log` would, if this update were a step of Lightning's."""
    trainer = task.trainer
    on_step = call.options.get("on_step", True)
    on_epoch = call.options.get("on_epoch", False)
    if on_epoch:
        name = f"{call.name}_epoch" if on_step else call.name
        options: dict[str, Any] = {"batch_size": batch_size, **call.options, "on_step": False}
        task.log(name, call.value.clone(), **options)
    is_due = (update_index + 1) % trainer.log_every_n_steps == 0  # type: ignore[attr-defined]
    if on_step and is_due and call.options.get("logger", True):
        name = f"{call.name}_step" if on_epoch else call.name
        for logger in trainer.loggers:
            logger.log_metrics({name: call.value.item()}, update_index)
