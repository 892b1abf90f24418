"""Whether training may mirror the images. It may if each class looks the same in a mirror."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kindling.core.sampling import Inputs
from kindling.core.split import Indices
from kindling.data.images.deduplication import downscale_images

SIDE, PER_CLASS, MOST = 48, 100, 600  # More images would show leanings that are too slight to matter.
DRAWS, LEVEL = 500, 0.03  # of the permutation test
CLEAR_LEAD = 3.0  # in standard deviations of as many coin tosses


def has_handedness(images: Inputs, rows: Indices, classes: np.ndarray) -> bool:
    """Whether mirror images can be told from their class. A false alarm costs little, and a miss a lot."""
    random = np.random.default_rng(0)
    members = [random.permutation(rows[classes[rows] == code])[:PER_CLASS] for code in np.unique(classes[rows])]
    chosen = random.permutation(np.concatenate([*members, rows[:0]]))[:MOST]
    if not len(chosen):
        return False
    small = downscale_images(images, chosen, SIDE).float()
    return _test_by_neighbors(small, classes[chosen]) or _test_by_features(small, classes[chosen], random)


def _test_by_neighbors(images: Tensor, classes: np.ndarray) -> bool:
    """Without handedness, the nearest image of the same class is as often a mirrored one as not."""
    small = functional.avg_pool2d(images, 3)
    own, mirrored = small.flatten(1), small.flip(3).flatten(1)
    excluded = torch.from_numpy(classes[:, None] != classes).fill_diagonal_(True)
    straight, crossed = (torch.cdist(own, each).masked_fill(excluded, 1e9).amin(dim=1) for each in (own, mirrored))
    wins, losses = int((straight < 0.999 * crossed).sum()), int((crossed < 0.999 * straight).sum())
    return wins - losses > CLEAR_LEAD * (wins + losses) ** 0.5


def _test_by_features(images: Tensor, classes: np.ndarray, random: np.random.Generator) -> bool:
    """A permutation test. Without handedness, mirroring a random half of the images changes nothing about a class."""
    change = torch.cat([_compute_features(part) - _compute_features(part.flip(3)) for part in images.split(64)]).numpy()
    change[abs(change) < 1e-5] = 0  # For a symmetric image, rounding is all that is left.
    signs = random.choice(np.array([-1, 1], dtype=np.float32), size=(DRAWS + 1, len(images)))
    signs[0] = 1  # the images as they are
    leaning = np.zeros((DRAWS + 1, change.shape[1]))
    for code in np.unique(classes):
        own = classes == code
        leaning += (signs[:, own] @ change[own]) ** 2 / (np.square(change[own]).sum(axis=0) + 1e-12)
    strongest = leaning.max(axis=1)
    return bool((strongest >= strongest[0]).mean() <= LEVEL)


def _compute_features(images: Tensor) -> Tensor:
    """The coarse layout, and how strongly local shapes occur anywhere: the responses of fixed random convolutions."""
    generator = torch.Generator().manual_seed(0)
    maps = images - images.mean(dim=(2, 3), keepdim=True)
    maps = maps / (maps.std(dim=(1, 2, 3), keepdim=True) + 1)
    found = [functional.avg_pool2d(maps, SIDE // 4).flatten(1)]
    for width, kernel in ((16, 5), (64, 3), (128, 3)):
        weights = torch.randn(width, maps.shape[1], kernel, kernel, generator=generator)
        weights -= weights.mean(dim=(2, 3), keepdim=True)
        maps = functional.conv2d(maps, weights / weights[0].norm()).relu()
        found += [maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))]
        maps = functional.avg_pool2d(maps, 2)
    return torch.cat(found, dim=1)
