"""Pretrain without labels: on images by SimCLR (Chen et al., 2020), and on tables by reconstruction."""

import math

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from kindling.core.batch import Batch
from kindling.core.data import Data
from kindling.core.device import select_device
from kindling.core.distributed import is_distributed
from kindling.core.member import Member
from kindling.core.rules import Fraction, PositiveFloat
from kindling.core.settings import Settings
from kindling.core.split import Indices, Split
from kindling.networks.building import build_member, disable_download
from kindling.tasks.reconstruction import ReconstructionLoss
from kindling.tasks.task import Task

# The default budget for images.
UPDATES_PER_SQRT_IMAGES = 40
MIN_UPDATES = 1000
MAX_EPOCHS = 400
CPU_OPERATIONS = 5e13  # the limit on a CPU, in floating-point operations


def compute_contrastive_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """NT-Xent: identify the other view of each image among all views in the batch. Both are [batch, size]."""
    views = functional.normalize(torch.cat([first, second]).float(), dim=1)
    with torch.autocast(views.device.type, enabled=False):
        similarity = views @ views.T / temperature
    diagonal = torch.eye(len(views), dtype=torch.bool, device=views.device)
    positive_indices = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(similarity.masked_fill(diagonal, -torch.inf), positive_indices)


def gather_with_gradients(rows: Tensor) -> Tensor:
    """The rows of all processes of a distributed run, with gradients. Their row counts may differ."""
    if not is_distributed():
        return rows
    rank, world_size = distributed.get_rank(), distributed.get_world_size()
    counts = torch.zeros(world_size, dtype=torch.long, device=rows.device)
    counts[rank] = len(rows)
    distributed.all_reduce(counts)
    local = slice(int(counts[:rank].sum()), int(counts[: rank + 1].sum()))
    gathered = torch.zeros(int(counts.sum()), *rows.shape[1:], device=rows.device)
    gathered[local] = rows.detach()
    distributed.all_reduce(gathered)
    gathered[local] += world_size * (rows - rows.detach())  # DDP averages gradients that should add up.
    return gathered


class SelfSupervised(Task):
    """The network's head and one more layer project its features for the loss; fine-tuning replaces them."""

    predicts = False
    uses_unlabelled = True

    def __init__(
        self,
        network: Member,
        data: Data,
        split: Split,
        settings: Settings,
        *,
        temperature: PositiveFloat,
        corruption: Fraction = 0.3,  # Configs of formats 1 and 2 lack this key.
    ) -> None:
        super().__init__(network, data, split, settings)
        self.is_tabular = data.samples.is_tabular
        if self.is_tabular:
            cells = list(data.encoder.get_input_groups().values())
            self.reconstruction = ReconstructionLoss(cells, network, corruption=corruption)
        else:
            self.temperature = temperature
            self.project = nn.Sequential(nn.BatchNorm1d(self.projection), nn.ReLU(), nn.Linear(self.projection, 128))
            self.view = data.create_augmentation("contrastive")

    @classmethod
    def get_epoch_indices(cls, split: Split) -> Indices:
        return np.union1d(split.train, split.unlabelled)

    @classmethod
    def get_default_updates(cls, settings: Settings, data: Data, sample_count: int) -> int:
        """For images, the budget grows with their number. On a CPU, the cost of an update limits it."""
        if data.samples.is_tabular:
            return settings.updates
        data.create_augmentation("contrastive")  # raises a UserError if the data has no such view
        batch_size = min(settings.batch_size or sample_count, sample_count)
        updates = max(MIN_UPDATES, round(UPDATES_PER_SQRT_IMAGES * math.sqrt(sample_count)))
        updates = min(updates, MAX_EPOCHS * math.ceil(sample_count / batch_size))
        if select_device(settings.accelerator).type != "cpu":
            return updates
        member = build_member(disable_download(settings.model), data.encoder.create_scaler(), cls.projection).eval()
        with FlopCounterMode(display=False) as counter:
            member(data.inputs[np.arange(1)])
        cost = 2 * 3 * batch_size * max(counter.get_total_flops(), 1)  # two views, and a backward pass costs double
        if cost * updates <= CPU_OPERATIONS:
            return updates
        data.notes.append("On a CPU, pretraining is kept short. More `updates` or a smaller data.size teach it more.")
        return math.ceil(CPU_OPERATIONS / cost)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        if self.is_tabular:
            return self.reconstruction(self.network, batch.inputs)
        views = self.view(torch.cat([batch.inputs, batch.inputs]))  # [2 * batch, 3, height, width]
        projected = self.project(self.network(views))
        pairs = gather_with_gradients(projected.unflatten(0, (2, -1)).transpose(0, 1))  # [batch, 2, size]
        return compute_contrastive_loss(pairs[:, 0], pairs[:, 1], self.temperature)
