"""`compile`: fuse the operations of a traced update with `torch.compile`."""

import os
import shutil
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
lazy from torch.fx.experimental.proxy_tensor import make_fx

from kindling.core import seeds
from kindling.core.device import select_device
from kindling.core.errors import UserError
from kindling.core.settings import Settings
from kindling.training.replay import Replay


def has_compiler() -> bool:
    """Whether `torch.compile` can build code for the CPU."""
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return has_headers and shutil.which(os.environ.get("CXX", "g++")) is not None


def validate_compiler(settings: Settings) -> None:
    if settings.compile is True and select_device(settings.accelerator).type == "cpu" and not has_compiler():
        raise UserError("compile=true needs g++ (or the C++ compiler in CXX) and Python's headers. Add compile=false.")


def compile_update(update: Callable[[], list[Tensor]], state: list[Tensor]) -> Replay:
    """A replay of `update`, which writes to the tensors that `update` returns.

    Tracing runs `update` once, and then restores `state`. So every update is a compiled one, and a resumed fit rounds
    as an unbroken one does.
    """
    outputs: list[Tensor] = []

    def collect_outputs() -> list[Tensor]:
        outputs.extend(update())
        return outputs

    saved_state = [tensor.detach().clone() for tensor in state]
    with seeds.preserve_state():
        graph = make_fx(collect_outputs)()
    _copy_tensors(saved_state, state)
    # With `fallback_random`, dropout draws the numbers that it would draw without compilation.
    options: dict[str, Any] = {"cpp_wrapper": state[0].is_cpu, "fallback_random": True}
    compiled = torch.compile(graph, fullgraph=True, dynamic=False, options=options)

    @torch.no_grad()
    def run_compiled() -> None:
        _copy_tensors(compiled(), outputs)

    return run_compiled


@torch.no_grad()
def _copy_tensors(sources: list[Tensor], destinations: list[Tensor]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination.copy_(source)
