"""Which device to use, and in which precision."""

import math
import os
import shutil
import subprocess
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from kindling.core.errors import UserError

BF16_WORK = 2e7  # multiplications per update from which bf16 gains more than its casts cost
THREADS_WORK = 4e6  # multiplications per update from which a second thread gains more than waiting for it costs
DATA_SHARE = 0.5  # of a GPU's free memory, which the data may take


def select_device(accelerator: str = "auto") -> torch.device:
    """CUDA, else Apple's MPS, else the CPU, as Lightning chooses."""
    if accelerator != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if accelerator != "cpu" and torch.backends.mps.is_available() else "cpu")


def open_device(trainer: dict[str, Any]) -> list[str]:
    """Select this process's GPU, and run one operation on it. Returns a note if a GPU cannot be used."""
    accelerator, devices = trainer["accelerator"], trainer["devices"]
    with warnings.catch_warnings(record=True) as caught:  # torch gives its advice on drivers and builds as warnings.
        warnings.simplefilter("always")
        device = select_device(accelerator)
        try:
            if device.type == "cuda":
                rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
                device_indices = (
                    devices if isinstance(devices, list) else range(devices if type(devices) is int else -1)
                )
                torch.cuda.set_device(
                    device_indices[rank % len(device_indices)] if device_indices else rank % torch.cuda.device_count()
                )
                torch.ones(1, device=device).add(1).item()
        except RuntimeError as error:
            advice = " ".join([str(error).splitlines()[0], *(str(warning.message).strip() for warning in caught)])
            raise UserError(
                f"PyTorch cannot use the GPU: {advice} trainer.accelerator=cpu trains without it."
            ) from error
    if device.type == "cpu" and accelerator != "cpu" and "CUDA_VISIBLE_DEVICES" not in os.environ and _has_nvidia_gpu():
        cause = (
            " ".join(str(warning.message).strip() for warning in caught) or f"torch {torch.__version__} cannot use it."
        )
        return [f"This computer's NVIDIA card stands idle: {cause} pytorch.org has a build for each driver."]
    return []


def _has_nvidia_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return bool(program and subprocess.run([program, "-L"], capture_output=True).stdout.startswith(b"GPU"))


def get_device_name(accelerator: str) -> str:
    device = select_device(accelerator)
    return torch.cuda.get_device_name() if device.type == "cuda" else device.type.upper()


def has_free_memory(device: torch.device, byte_count: int) -> bool:
    """Whether data of this many bytes fits on the device. If not, each batch is copied there."""
    return device.type != "cuda" or byte_count <= DATA_SHARE * torch.cuda.mem_get_info(device)[0]


def select_precision(device: torch.device, work: float = math.inf) -> str:
    if device.type == "cuda":
        is_faster = torch.cuda.is_bf16_supported(including_emulation=False) and work >= 100 * BF16_WORK
    else:
        capabilities = torch.cpu.get_capabilities()
        is_faster = (
            device.type == "cpu"
            and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
            and work >= BF16_WORK
        )
    return "bf16-mixed" if is_faster else "32-true"


@contextmanager
def limit_threads(work: float) -> Iterator[None]:
    """Updates of few multiplications are a fifth quicker on one thread."""
    thread_count = torch.get_num_threads()
    if work >= THREADS_WORK or thread_count == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
