"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019) on whole batches, for any loss."""

import torch
from scipy.special import betaincinv
from torch import Tensor, nn

from kindling.core.batch import Batch, map_batch
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.settings import Settings

QUANTILE_COUNT = 256


class BatchMixer(nn.Module):
    """Mixes each sample with its neighbor in the batch. With both methods on, each sample gets one at random."""

    quantiles: Tensor

    def __init__(self, *, mixup: float, cutmix: float) -> None:
        """Each is the alpha of the Beta(alpha, alpha) distribution of a sample's own share, or 0 for none."""
        super().__init__()
        self.cutmix_probability = bool(cutmix) / (bool(mixup) + bool(cutmix))
        # Drawing from a table needs only `randint`, which can be vectorized.
        levels = (torch.arange(QUANTILE_COUNT).numpy() + 0.5) / QUANTILE_COUNT
        quantiles = [betaincinv(alpha or 1, alpha or 1, levels).tolist() for alpha in (mixup, cutmix)]
        self.register_buffer("quantiles", torch.tensor(quantiles), persistent=False)

    def forward(self, inputs: Tensor, batch: Batch) -> tuple[Tensor, Batch, Tensor]:
        """The mixed inputs, the batch of partners, and each sample's own share of its mix, [batch]."""
        partners = map_batch(lambda tensor: tensor.roll(1, dims=0), batch)
        shape = (len(inputs), *[1] * (inputs.ndim - 1))
        draws = torch.randint(QUANTILE_COUNT, shape, device=inputs.device)
        mask = self.quantiles[0][draws]
        if self.cutmix_probability:
            uses_cutmix = torch.rand(shape, device=inputs.device) < self.cutmix_probability
            mask = torch.where(uses_cutmix, create_cut_mask(self.quantiles[1][draws], inputs.shape[2:]), mask)
        return mask * inputs + (1 - mask) * inputs.roll(1, dims=0), partners, mask.flatten(1).mean(dim=1)


def create_cut_mask(shares: Tensor, size: torch.Size) -> Tensor:  # [batch, 1, 1, 1] -> [batch, 1, height, width]
    """0 in a random box whose area is `1 - shares`, less what lies outside the image, and 1 elsewhere."""
    half_side = (1 - shares).sqrt() / 2
    rows, columns = ((torch.arange(length, device=shares.device) + 0.5) / length for length in size)
    is_in_rows = (rows[:, None] - torch.rand_like(shares)).abs() < half_side
    is_in_columns = (columns - torch.rand_like(shares)).abs() < half_side
    return (~(is_in_rows & is_in_columns)).float()


def create_mixer(data: Data, settings: Settings, *, mixup: float, cutmix: float) -> BatchMixer | None:
    if not (mixup or cutmix):
        return None
    key = "task.cutmix" if cutmix else "task.mixup"
    if settings.transfer == "frozen" and data.encoder.caches_features:
        raise UserError(f"{key} mixes images, and transfer=frozen trains on cached features. Use transfer=finetune.")
    inputs = data.create_augmentation("weak")(data.inputs[data.samples.labelled.nonzero()[0][:1]])
    is_continuous = isinstance(inputs, Tensor) and inputs.is_floating_point()
    is_image = is_continuous and inputs.ndim == 4
    if cutmix and not (is_image and data.target.per_sample):
        raise UserError("task.cutmix needs [channels, height, width] images of floats, each with a class or a number.")
    if not (is_image or (is_continuous and settings.has_custom_data)):
        raise UserError("task.mixup needs images, or a Dataset whose inputs are tensors of floats. Leave it out.")
    return BatchMixer(mixup=mixup, cutmix=cutmix)
