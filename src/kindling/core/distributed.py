"""Which process of a distributed run this is."""

import os
from typing import Any

from torch import distributed


def is_one_process(trainer: dict[str, Any]) -> bool:
    """Whether these arguments of Lightning's Trainer ask for a plain run."""
    devices = trainer.get("devices", 1)
    one_device = devices == 1 or (isinstance(devices, list) and len(devices) == 1)
    return one_device and trainer.get("num_nodes", 1) == 1 and trainer.get("strategy", "auto") == "auto"


def is_leader(config: dict[str, Any]) -> bool:
    """A plain run leads itself, whatever rank a scheduler's variables give its process."""
    rank = os.environ.get("RANK") or os.environ.get("SLURM_PROCID") or "0"
    ranks = {rank, os.environ.get("LOCAL_RANK", "0"), os.environ.get("NODE_RANK", "0")}
    return is_one_process(config.get("trainer", {})) or ranks == {"0"}


def is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def leave_process_group() -> None:
    """After distributed training, the first process scores alone. A metric must not wait for the others."""
    if is_distributed():
        distributed.barrier()
        distributed.destroy_process_group()
