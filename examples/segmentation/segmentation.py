"""Label each pixel of an image: a Dataset, a network and a loss, in plain PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import Dataset

BACKGROUND, DISC, SQUARE = 0, 1, 2


class Shapes(Dataset):
    """Noisy images of a disc and a square in random colours. Replace it with a Dataset that reads your files."""

    def __init__(self, images: int, seed: int, size: int = 32) -> None:
        self.images, self.seed, self.size = images, seed, size

    def __len__(self) -> int:
        return self.images

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:  # image [3, height, width], mask [height, width]
        generator = np.random.default_rng([self.seed, index])
        mask = np.full((self.size, self.size), BACKGROUND)
        for shape in generator.permutation([DISC, SQUARE]):
            center = self.size * generator.uniform(0.2, 0.8, size=(2, 1, 1))
            radius = self.size * generator.uniform(0.12, 0.22)
            offsets = np.abs(np.indices(mask.shape) - center)
            distance = np.hypot(*offsets) if shape == DISC else offsets.max(axis=0)
            mask[distance < radius] = shape
        colours = generator.uniform(-1, 1, size=(3, 3))  # [channels, classes]
        image = colours[:, mask] + generator.normal(0, 0.1, size=(3, *mask.shape))
        return torch.tensor(image, dtype=torch.float32), torch.tensor(mask)


class UNet(nn.Module):
    """It halves the image to see shapes, and doubles it again with skip connections that restore the edges."""

    def __init__(self, channels: int, classes: int, widths: list[int]) -> None:
        super().__init__()
        steps = list(zip(widths, widths[1:], strict=False))
        self.stem = block(channels, widths[0])
        self.down = nn.ModuleList(block(narrow, wide) for narrow, wide in steps)
        self.up = nn.ModuleList(block(wide + narrow, narrow) for narrow, wide in reversed(steps))
        self.head = nn.Conv2d(widths[0], classes, kernel_size=1)

    def forward(self, images: Tensor) -> Tensor:  # [batch, channels, height, width] -> [batch, classes, height, width]
        x, skips = self.stem(images), []
        for layer in self.down:
            skips.append(x)
            x = layer(F.max_pool2d(x, 2))
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            x = layer(torch.cat([F.interpolate(x, size=skip.shape[2:]), skip], dim=1))
        return self.head(x)


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
        nn.Conv2d(outputs, outputs, kernel_size=3, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(),
    )


class DiceLoss(nn.Module):
    """One minus the overlap of prediction and mask. Each class counts equally, however few pixels it has."""

    def __init__(self, smooth: float = 1.0) -> None:
        super().__init__()
        self.smooth = smooth

    def forward(self, logits: Tensor, masks: Tensor) -> Tensor:
        predicted = logits.softmax(dim=1)
        actual = F.one_hot(masks, logits.shape[1]).movedim(-1, 1)
        overlap = (predicted * actual).sum(dim=(0, 2, 3))  # [classes]
        total = (predicted + actual).sum(dim=(0, 2, 3))
        return 1 - ((2 * overlap + self.smooth) / (total + self.smooth)).mean()
