"""The global random generators of Python, NumPy and torch, handled together."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


def set_seed(value: int) -> None:
    random.seed(value)
    np.random.seed(value)
    # torch.manual_seed also queues a call for every kind of GPU, which is slow if it is done once per epoch.
    uses_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    (torch if uses_gpu else torch.default_generator).manual_seed(value)


def get_state() -> dict[str, Any]:
    """As plain data, which a checkpoint can hold."""
    name, keys, *rest = np.random.get_state()
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    numpy = (name, np.asarray(keys).tolist(), *rest)
    return {"python": random.getstate(), "numpy": numpy, "torch": torch.get_rng_state(), "cuda": gpus}


def set_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    if state["cuda"] and len(state["cuda"]) == torch.cuda.device_count():
        torch.cuda.set_rng_state_all(state["cuda"])


@contextmanager
def preserve_state() -> Iterator[None]:
    """After the block, the generators are as they were before it."""
    state = get_state()
    try:
        yield
    finally:
        set_state(state)
