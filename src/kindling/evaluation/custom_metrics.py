"""The user's torchmetrics. They get a network's outputs and a Dataset's targets as they are."""

from collections.abc import Callable
from typing import Any

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn

from kindling.core.data import Data
from kindling.core.instantiate import Spec, instantiate_each
from kindling.core.member import Member
from kindling.core.sampling import BatchSampler
from kindling.core.split import Indices


class CustomMetrics(nn.Module):
    def __init__(self, specs: dict[str, Spec]) -> None:
        super().__init__()
        metrics = instantiate_each(specs, "metrics")
        self.names = list(metrics)
        self.metrics: Any = nn.ModuleList(metrics.values())

    def update(self, outputs: Tensor, targets: Tensor) -> None:
        for metric in self.metrics:
            metric.update(outputs.view_as(targets) if outputs.numel() == targets.numel() else outputs, targets)

    def compute(self) -> dict[str, float]:
        """The scores since the last call. A metric with one value per class gives their mean."""
        scores: dict[str, float] = {}
        for name, metric in zip(self.names, self.metrics, strict=True):
            value = metric.compute()
            parts = {f"{name}/{key}": part for key, part in value.items()} if isinstance(value, dict) else {name: value}
            scores |= {key: part.float().mean().item() for key, part in parts.items()}
            metric.reset()
        return scores


@torch.no_grad()
def score_batches(
    member_lists: list[list[Member]],
    data: Data,
    indices: list[Indices],
    specs: dict[str, Spec],
    loss: Callable[..., Tensor],
) -> dict[str, float]:
    """The loss and the metrics of several models, each given as its members and scored on its own `indices`."""
    device = member_lists[0][0].center.device
    metrics, total = CustomMetrics(specs).to(device), 0.0
    loss = loss.to(device) if isinstance(loss, nn.Module) else loss
    for members, model_indices in zip(member_lists, indices, strict=True):
        for host_batch in data.create_loader(BatchSampler([model_indices], None)):
            batch = apply_to_collection(host_batch, Tensor, Tensor.to, device)
            outputs = torch.stack([member.eval()(batch.inputs) for member in members]).mean(dim=0)
            total += data.target.compute_losses(loss, outputs, batch, members[0]).sum().item()
            metrics.update(outputs, batch.targets)
    return metrics.compute() | {"loss": total / sum(map(len, indices))}
