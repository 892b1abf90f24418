"""Embeddings of numeric inputs. They let a network follow steps and bumps in one input, as a tree does.

Both are from Gorishniy et al. (2022). Each appends `values` learned functions of each of the first `numbers` inputs.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


def create_embedding(inputs: int, numbers: int, values: int, *, bins: int | None, frequency: float) -> nn.Module:
    """Piecewise linear with `bins`, and periodic without."""
    if bins:
        return PiecewiseLinearEmbedding(inputs, numbers, values, bins=bins)
    return CosineEmbedding(numbers, values, scale=frequency)


class PiecewiseLinearEmbedding(nn.Module):
    """Functions that are linear within each of `bins` quantile bins. All its outputs get a learned scale too."""

    start: Tensor
    slope: Tensor
    mean: Tensor

    def __init__(self, inputs: int, numbers: int, values: int, *, bins: int) -> None:
        super().__init__()
        self.mix = nn.Parameter((2 * torch.rand(numbers, values, bins) - 1) / math.sqrt(bins))
        self.scale = nn.Parameter(torch.ones(1, inputs + numbers * values))
        for name in ("start", "slope", "mean"):
            self.register_buffer(name, torch.zeros(numbers, bins, 1))

    def adapt(self, x: Tensor) -> None:
        """Place the bins on these inputs. A number with few distinct values leaves some bins unused."""
        numbers, _, bins = self.mix.shape
        for number in range(numbers):
            values, counts = np.unique(x[:, number].numpy(), return_counts=True)
            ranks = np.minimum(counts, len(x) / (4 * bins)).cumsum()  # A frequent value, such as 0, fills no bin.
            edges = torch.tensor(np.unique(values[ranks.searchsorted(np.linspace(0, ranks[-1], bins + 1))]))
            self.start[number, : len(edges) - 1, 0] = edges[:-1]
            self.slope[number, : len(edges) - 1, 0] = 1 / edges.diff().clamp(min=1e-6)
        self.mean = self._ramps(x[:: len(x) // 1000 + 1]).mean(dim=-1, keepdim=True)

    def forward(self, x: Tensor) -> Tensor:  # [batch, inputs] -> [batch, inputs + numbers * values]
        embedded = self.mix @ self._ramps(x).sub_(self.mean)  # [numbers, values, batch]
        return torch.cat([x, embedded.flatten(-3, -2).mT], dim=-1) * self.scale

    def _ramps(self, x: Tensor) -> Tensor:  # [numbers, bins, batch], each rising from 0 to 1 across its bin
        numbers = x[..., : self.mix.shape[-3]].detach().mT.contiguous().unsqueeze(-2)
        return functional.hardtanh_((numbers - self.start).mul_(self.slope), 0.0, 1.0)  # vmap lacks clamp_.


class CosineEmbedding(nn.Module):
    """Periodic functions."""

    def __init__(self, numbers: int, values: int, *, cosines: int = 8, scale: float = 1.0) -> None:
        super().__init__()
        self.frequency = nn.Parameter(scale * torch.randn(numbers, cosines, 1))
        self.phase = nn.Parameter(math.pi * (2 * torch.rand(numbers, cosines, 1) - 1))
        self.mix = nn.Parameter((2 * torch.rand(numbers, values, cosines) - 1) / math.sqrt(cosines))

    def forward(self, x: Tensor) -> Tensor:
        numbers = x[..., : self.mix.shape[-3]].mT.unsqueeze(-2)  # [numbers, 1, batch]
        waves = torch.cos(torch.addcmul(self.phase, 2 * math.pi * self.frequency, numbers))  # [numbers, cosines, batch]
        return torch.cat([x, (self.mix @ waves).flatten(-3, -2).mT], dim=-1)
