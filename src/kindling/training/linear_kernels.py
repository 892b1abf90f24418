"""Faster ways to compute `nn.Linear`, as modes that apply to any network."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_CPU = torch.cpu.get_capabilities()
HAS_SLOW_PRODUCT = "AMD" in str(_CPU.get("cpu_name")) and bool(_CPU.get("avx512_f"))
MIN_WORK = 2**24  # multiplications from which the convolution is faster


def use_convolution_kernels(work: float) -> AbstractContextManager:
    """In this context, a single network's large linear layers run as convolutions, where that is faster."""
    return LinearAsConvolution() if HAS_SLOW_PRODUCT and work >= MIN_WORK else nullcontext()


class WeightsFirstLinear(TorchFunctionMode):
    """Under vmap, `W @ x.T` gives the weights' gradient in their own layout. `x @ W.T` needs a transposed copy."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is functional.linear and not kwargs and args[0].ndim == args[1].ndim == 2:
            inputs, weight, *bias = args
            outputs = (weight @ inputs.T).T
            return outputs + bias[0].to(outputs.dtype) if bias and bias[0] is not None else outputs
        return function(*args, **kwargs or {})


class LinearAsConvolution(TorchFunctionMode):
    """On AMD processors, MKL's fp32 matrix product leaves AVX-512 unused. oneDNN's convolution is twice as fast."""

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if function is functional.linear and not kwargs and _is_large_fp32_product(*args[:2]):
            inputs, weight, *bias = args
            image = inputs[None, :, None].permute(0, 3, 1, 2)  # [1, features, batch, 1]
            outputs = functional.conv2d(image, weight[:, :, None, None], *bias)
            return outputs.permute(0, 2, 3, 1).flatten(0, 2)
        return function(*args, **kwargs or {})


def _is_large_fp32_product(inputs: Tensor, weight: Tensor) -> bool:
    is_fp32 = inputs.is_cpu and inputs.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return is_fp32 and inputs.ndim == weight.ndim == 2 and len(inputs) * weight.numel() >= MIN_WORK
