"""Learn to predict the target."""

from collections.abc import Iterable
from typing import Annotated, Any

from torch import Tensor

from kindling.core import rules
from kindling.core.batch import Batch
from kindling.core.data import Data
from kindling.core.member import Member
from kindling.core.sampling import BatchSampler
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.tasks.losses import create_loss
from kindling.tasks.mixing import create_mixer
from kindling.tasks.task import Task

VALIDATION_VALUES = 2**21  # input values per validation batch, which bounds its memory


class Supervised(Task):
    def __init__(
        self,
        network: Member,
        data: Data,
        split: Split,
        settings: Settings,
        *,
        augment: Annotated[str, rules.one_of("weak", "strong")] = "weak",
        mixup: rules.NonNegativeFloat = 0.0,
        cutmix: rules.NonNegativeFloat = 0.0,
    ) -> None:
        super().__init__(network, data, split, settings)
        self.augment = data.create_augmentation(augment)
        self.mix: Any = create_mixer(data, settings, mixup=mixup, cutmix=cutmix)
        self.criterion = create_loss(settings.loss, label_smoothing=settings.label_smoothing)

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        inputs = self.augment(batch.inputs)
        if self.mix:
            return self.compute_mixed_losses(inputs, batch).mean()
        outputs = self.network(inputs)  # [batch, outputs]
        return self.compute_losses(outputs, batch).mean()

    def compute_losses(self, outputs: Tensor, batch: Batch) -> Tensor:  # -> [batch]
        """The target standardizes and weights the batch's targets. `outputs` may include interval bounds."""
        return self.data.target.compute_losses(self.criterion, outputs, batch, self.network)

    def compute_mixed_losses(self, inputs: Tensor, batch: Batch) -> Tensor:
        """A mix of two samples is scored against both targets, in proportion."""
        inputs, partners, shares = self.mix(inputs, batch)
        outputs = self.network(inputs)
        return shares * self.compute_losses(outputs, batch) + (1 - shares) * self.compute_losses(outputs, partners)

    def validation_step(self, batch: Batch, batch_index: int) -> dict[str, Tensor]:
        """Kindling's `training/validation.py` turns the result into scores."""
        outputs = self.network(batch.inputs)
        losses = self.data.target.compute_validation_losses(self.criterion, outputs, batch, self.network)
        return {"outputs": outputs, "losses": losses}

    def val_dataloader(self) -> Iterable:
        indices = [split.validation for split in self.splits]
        if not all(map(len, indices)):
            return []
        batch_size = VALIDATION_VALUES // (self.data.count_sample_values() * len(indices))
        return self.data.create_loader(BatchSampler(indices, max(16, min(4096, batch_size))))
