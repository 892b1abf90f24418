"""An example Dataset. Any map-style Dataset of (input, target) can take its place."""

import torch
from torch import Tensor
from torch.utils.data import Dataset


class Spirals(Dataset):
    """Points on two interleaved spirals, which no straight line separates."""

    classes = ["first", "second"]

    def __init__(self, *, sample_count: int, noise: float, seed: int) -> None:
        generator = torch.Generator().manual_seed(seed)
        self.labels = torch.arange(sample_count) % 2
        radius = 0.2 + 2 * torch.rand(sample_count, generator=generator)
        angle = torch.pi * (radius + self.labels)
        points = radius[:, None] * torch.stack([angle.cos(), angle.sin()], dim=1)  # [samples, 2]
        self.points = points + noise * torch.randn(points.shape, generator=generator)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        return self.points[index], self.labels[index]
