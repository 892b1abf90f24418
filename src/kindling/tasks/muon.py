"""Muon (Jordan et al., 2024) for the hidden layers, and AdamW for all else.

Muon steps equally far in every direction that the gradient spans. On tables, that learns more from each update.
PyTorch's own Muon takes neither stacked members nor a second kind of parameter.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from kindling.core.workarounds import require_unscaled_gradients

# The coefficients of two odd quintics. Each is the minimax approximation of 1 on the range that it is given, and
# together they take singular values from 0.02 to 1 into 0.48 to 1.52. More iterations train no better.
NEWTON_SCHULZ = ((7.574, -20.891, 14.758), (3.229, -2.422, 0.502))
STEP_SIZE = 0.2  # of a typical weight, as a share of the learning rate. AdamW's is the same, so one rate serves both.


class Muon(torch.optim.AdamW):
    def __init__(self, params: Any, *, matrices: Iterable[Tensor], bf16: bool = False, **options: Any) -> None:
        """`matrices` are those of the parameters that take Muon's steps, each [..., outputs, inputs]."""
        super().__init__(params, **options)
        self.matrices = set(matrices)
        self.dtype = torch.bfloat16 if bf16 else torch.float32  # of the orthogonalization, which need not be exact
        require_unscaled_gradients(self)

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self.matrices and weight.grad is not None:
                    self._update(weight, weight.grad, group)
                    weight.grad = None  # AdamW passes over it.
        super().step()
        return loss

    def _update(self, weight: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:
            state |= {"step": torch.tensor(0.0), "momentum": torch.zeros_like(weight)}  # AdamW's loader expects a step.
        state["momentum"].lerp_(gradient, 1 - beta)
        direction = orthogonalize(gradient.lerp(state["momentum"], beta).to(self.dtype))  # Nesterov's momentum
        rate = group["lr"]  # It is a tensor in a traced step.
        weight.mul_(1 - rate * group["weight_decay"])
        weight.sub_(direction * (rate * STEP_SIZE * math.sqrt(max(weight.shape[-2:]))))


def orthogonalize(matrices: Tensor) -> Tensor:
    """Matrices with the same singular vectors, and singular values near 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize(matrices.mT).mT
    x = matrices.reshape(-1, *matrices.shape[-2:])  # [members, short, long]
    x = x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-7)
    for a, b, c in NEWTON_SCHULZ:
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.reshape(matrices.shape)
