"""Learn from labelled samples, and from unlabelled ones with confident pseudo-labels (FixMatch, Sohn et al., 2020)."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kindling.core.batch import Batch
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.rules import Flag, Fraction, NonNegativeFloat, PositiveInt
from kindling.core.sampling import BatchSampler
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.tasks.supervised import Supervised


class SemiSupervised(Supervised):
    """A confident prediction on a weakly augmented view becomes the label of a strongly augmented view."""

    uses_unlabelled = True
    class_counts: Tensor

    def __init__(
        self,
        network: Member,
        data: Data,
        split: Split,
        settings: Settings,
        *,
        confidence: Fraction,
        ratio: PositiveInt,
        weight: NonNegativeFloat,
        align: Flag,
    ) -> None:
        super().__init__(network, data, split, settings)
        if data.samples.classes is None or settings.has_custom_data:
            raise UserError("task=semi_supervised needs a table or images with classes. Use task=supervised.")
        if not len(split.unlabelled):
            raise UserError(
                "task=semi_supervised found no unlabelled samples. Add rows with a blank target or images outside the "
                "class directories, or hide labels with data.labels=N."
            )
        self.confidence = confidence
        self.ratio = ratio
        self.weight = weight
        self.align = align
        self.strong_augment = self.data.create_augmentation("strong")
        class_counts = np.bincount(data.targets[split.train], minlength=data.target.outputs)
        self.register_buffer("class_counts", torch.tensor(class_counts, dtype=torch.float32), persistent=False)

    def create_samplers(self) -> list[BatchSampler]:
        (labelled,) = super().create_samplers()
        batch_size = self.ratio * math.ceil(labelled.length / len(labelled))
        indices = [split.unlabelled for split in self.splits]
        seeds = [split.seed + 1 for split in self.splits]
        return [labelled, BatchSampler(indices, batch_size, seeds=seeds, length=batch_size * len(labelled))]

    def training_step(self, batch: Any, batch_index: int) -> Tensor:
        labelled, unlabelled = batch
        confidence, pseudo_labels = self.predict_pseudo_labels(unlabelled.inputs)
        views = torch.cat([self.augment(labelled.inputs), self.strong_augment(unlabelled.inputs)])
        combined = Batch(views, torch.cat([labelled.targets, pseudo_labels]))
        losses = self.compute_losses(self.network(views), combined)
        labelled_losses, unlabelled_losses = losses.split([len(labelled.targets), len(pseudo_labels)])
        return labelled_losses.mean() + self.weight * (unlabelled_losses * (confidence >= self.confidence)).mean()

    @torch.no_grad()
    def predict_pseudo_labels(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The probability of each sample's most probable class, and that class."""
        probabilities = self.network(self.augment(inputs)).softmax(dim=-1)  # [batch, classes]
        if self.align:  # Otherwise the classes that are learned first would dominate the pseudo-labels.
            probabilities = probabilities * self.class_counts / probabilities.mean(dim=0).clamp(min=1e-6)
        return (probabilities / probabilities.sum(dim=-1, keepdim=True)).max(dim=-1)
