"""A McCulloch-Pitts threshold unit: it fires if the weighted sum of its inputs is above a threshold."""

import torch
from torch import Tensor, nn


class Neuron(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, certainty: float) -> None:
        super().__init__()
        if outputs != 2:
            raise ValueError("one unit fires or does not, so expected a target with two classes")
        self.sum, self.certainty = nn.Linear(inputs, 1), certainty

    def forward(self, x: Tensor) -> Tensor:  # [batch, inputs] -> [batch, 2]
        total = self.sum(x)
        # A step has no slope to learn from. Straight through: the step's value, with a sigmoid's gradient.
        smooth = total.sigmoid()
        fires = (total > 0).to(x.dtype) + (smooth - smooth.detach())
        return self.certainty * torch.cat([1 - fires, fires], dim=1)
