"""The base class of all tasks: batches, the optimizer and its schedule. A subclass adds `training_step`."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

import torch
from lightning import LightningModule
from torch import Tensor, nn

from kindling.core.data import Data
from kindling.core.device import has_free_memory
from kindling.core.instantiate import create_factory
from kindling.core.member import Member
from kindling.core.sampling import BatchSampler, FirstEpoch
from kindling.core.settings import Settings
from kindling.core.split import Indices, Split
from kindling.tasks.muon import Muon
from kindling.tasks.parameter_groups import group_parameters
from kindling.tasks.schedules import create_scheduler


class Task(LightningModule):
    """Trains one network on one split. `training/vectorized.py` runs several tasks as one."""

    predicts: ClassVar[bool] = True  # A task that does not is not scored, and its network has `projection` outputs.
    projection: ClassVar[int] = 256
    uses_unlabelled: ClassVar[bool] = False

    def __init__(self, network: Member, data: Data, split: Split, settings: Settings) -> None:
        super().__init__()
        self.network = network  # with its scaling. The configured nn.Module is `self.network.network`.
        self.data = data
        self.settings = settings
        self.splits = [split]  # Vectorized, the task has one per member.
        self.is_traced = False

    @classmethod
    def get_epoch_indices(cls, split: Split) -> Indices:
        """The samples that one epoch passes over."""
        return split.train

    @classmethod
    def get_default_updates(cls, settings: Settings, data: Data, sample_count: int) -> int:
        """The budget for `updates=auto`. The settings hold what the data suggests."""
        return settings.updates

    @property
    def planned_updates(self) -> int:
        if self.is_traced:  # Lightning would count executions, each of which makes many updates.
            return len(self.create_samplers()[0]) * (self.trainer.max_epochs or 0)
        return int(self.trainer.estimated_stepping_batches)

    def setup(self, stage: str) -> None:
        device = self.trainer.strategy.root_device
        if has_free_memory(device, getattr(self.data.inputs, "nbytes", 0)):
            self.data = self.data.to(device)
        if len(self.splits) == 1 and self.data.encoder.memory_format != torch.preserve_format:
            self.network.to(memory_format=self.data.encoder.memory_format)
        self.scaler_state = {name: buffer.clone() for name, buffer in self.network.scaler.named_buffers()}

    def create_samplers(self) -> list[BatchSampler]:
        """With several samplers, `training_step` gets a list of one batch from each."""
        indices = [self.get_epoch_indices(split) for split in self.splits]
        return [BatchSampler(indices, self.settings.batch_size, seeds=[split.seed for split in self.splits])]

    def train_dataloader(self) -> Any:
        loaders = [self.create_loader(sampler) for sampler in self.create_samplers()]
        return loaders[0] if len(loaders) == 1 else loaders

    def create_loader(self, sampler: BatchSampler) -> Iterable:
        sampler.set_epoch(self.current_epoch)  # On a resume, workers fetch batches before Lightning sets it.
        loader = self.data.create_loader(sampler)
        return FirstEpoch(loader) if self.settings.trainer.get("overfit_batches") else loader

    def on_validation_epoch_start(self) -> None:
        self._restore_scaler()

    def on_train_end(self) -> None:
        self._restore_scaler()

    def _restore_scaler(self) -> None:
        """Weight averaging also averages constants, and rounding would turn the category code 3 into 2.9999998."""
        for name, buffer in self.network.scaler.named_buffers():
            buffer.copy_(self.scaler_state[name])

    def configure_optimizers(self) -> Any:
        settings, update_count = self.settings, self.planned_updates
        spec = settings.optimizer
        if spec.get("fused") and self.trainer.gradient_clip_val and self.trainer.precision == "16-mixed":
            spec = spec | {"fused": False}  # A fused step unscales the gradients itself, which is after clipping.
        create_optimizer = create_factory(spec, "optimizer")
        if settings.muon:
            options = create_optimizer.keywords | {"bf16": settings.precision == "bf16-mixed"}
            create_optimizer = partial(Muon, matrices=get_hidden_matrices(self.network.network), **options)
        groups, rate_factors = zip(*group_parameters(self, self.network, settings, update_count), strict=True)
        optimizer = create_optimizer(list(groups))
        for group, factor in zip(optimizer.param_groups, rate_factors, strict=True):
            group["lr"] *= factor
        scheduler = create_scheduler(settings.schedule, optimizer, self.trainer, update_count)
        return {"optimizer": optimizer, "lr_scheduler": scheduler}

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        """Clip each member by its own norm."""
        if not gradient_clip_val:
            return
        if gradient_clip_algorithm == "value":
            nn.utils.clip_grad_value_(self.parameters(), gradient_clip_val)
        elif len(self.splits) == 1:
            nn.utils.clip_grad_norm_(self.parameters(), gradient_clip_val)
        else:
            gradients = [parameter.grad for parameter in self.parameters() if parameter.grad is not None]
            norms = [gradient.reshape(len(self.splits), -1).norm(dim=1) for gradient in gradients]
            factors = (gradient_clip_val / (torch.stack(norms).norm(dim=0) + 1e-6)).clamp(max=1)  # [members]
            for gradient in gradients:
                gradient.mul_(factors.view(-1, *[1] * (gradient.ndim - 1)))


def get_hidden_matrices(network: nn.Module) -> list[Tensor]:
    """The weights of all linear layers outside the network's `head`."""
    layers = [layer for name, layer in network.named_modules() if name.partition(".")[0] != "head"]
    return [layer.weight for layer in layers if isinstance(layer, nn.Linear)]
