"""Average pooling to a fixed grid, on every device."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class GridPool(nn.Module):
    """The values of nn.AdaptiveAvgPool2d, which MPS refuses unless sizes divide, and deterministic CUDA in training."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, maps: Tensor) -> Tensor:  # [batch, channels, height, width] -> [batch, channels, cells, cells]
        height, width = maps.shape[2:]
        if height % self.cells == 0 and width % self.cells == 0:
            return functional.avg_pool2d(maps, (height // self.cells, width // self.cells))
        return self._pool(self._pool(maps, dim=2), dim=3)

    def _pool(self, maps: Tensor, *, dim: int) -> Tensor:
        size, means = int(maps.shape[dim]), []
        for cell in range(self.cells):
            start, end = cell * size // self.cells, math.ceil((cell + 1) * size / self.cells)
            means.append(maps.narrow(dim, start, end - start).mean(dim))
        return torch.stack(means, dim)
