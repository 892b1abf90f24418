"""Divide a computation over samples among the processes of a distributed run."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor, distributed

from kindling.core.distributed import is_distributed, is_one_process
from kindling.core.library_logs import BUILT_IN_WARNINGS, ignore_warnings
from kindling.core.split import Indices
from kindling.core.trainer import create_trainer
from kindling.core.workarounds import exit_on_signals

PROCESS_ARGUMENTS = ("accelerator", "devices", "num_nodes", "strategy", "plugins")  # of Lightning's Trainer


def connect_processes(arguments: dict[str, Any], directory: Path) -> None:
    """Lightning starts a run's processes in the first call of a Trainer. This makes an empty call."""
    if is_one_process(arguments):
        return
    arguments = {key: arguments[key] for key in PROCESS_ARGUMENTS if key in arguments}
    trainer = create_trainer(arguments, default_root_dir=directory, logger=False, enable_progress_bar=False)
    with exit_on_signals(trainer), ignore_warnings(BUILT_IN_WARNINGS):
        trainer.predict(_Idle(), dataloaders=range(1), return_predictions=False)


class _Idle(LightningModule):
    def predict_step(self, batch: Any) -> None:
        pass


def map_and_gather(work: Callable[[Indices], Tensor], indices: Indices) -> Tensor:
    """`work(rows)`, which has one entry per row. Every process gets all of it."""
    if not is_distributed():
        return work(indices)
    processes = distributed.get_world_size()
    own = np.array_split(indices, processes)[distributed.get_rank()]
    results: list[Any] = [None] * processes
    distributed.all_gather_object(results, work(own) if len(own) else torch.empty(0))
    return torch.cat(results)
