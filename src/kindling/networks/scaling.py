"""Scaling as a module: each member fits its own on its own rows, and checkpoints and exports carry it."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

CLIP = 3.0  # Scaled numbers approach this bound smoothly, so that an outlier cannot swamp a batch.
QUANTILE_ROWS = 20_000  # Quartiles need no more.
LEVEL_VALUES = 8  # learned for each level of a category that is too large for one-hot columns
ADDED_LEVEL_GAIN = 4.0  # A level that fine-tuning adds has few updates to reach the size of a one-hot column.


def soft_clip(x: Tensor, bound: float) -> Tensor:
    """Small values stay as they are, and large ones approach ±`bound`."""
    x = x.clamp(-1e9, 1e9)  # Its square must stay finite.
    return x * x.square().div_(bound**2).add_(1).rsqrt_()


class Scaler(nn.Module):
    """Turns rows of raw numbers, vectors and category codes into scaled numbers, those vectors, and one-hot columns.

    A category with more than `one_hot` levels gets a learned embedding instead, which comes last.
    """

    center: Tensor
    gain: Tensor
    column: Tensor
    level: Tensor

    def __init__(
        self,
        numbers: int,
        levels: list[int],
        *,
        clip: bool,
        floor: float = 0.0,
        vectors: int = 0,
        one_hot: float = math.inf,
        added_levels: Sequence[int] = (),
    ) -> None:
        """`floor` adds this share of the mean spread to each column's, for columns in the same units.

        `added_levels` counts, per category, the levels that fine-tuning has appended to its `levels`.
        Each learns values for that category's features, so the network keeps its shape.
        """
        super().__init__()
        self.numbers, self.vectors, self.clip, self.floor = numbers, vectors, clip, floor
        categories = dict(enumerate(levels, start=numbers + vectors))
        small = {column: count for column, count in categories.items() if count <= one_hot}
        self.embeddings = nn.ModuleList(LevelEmbedding(*item) for item in categories.items() if item[0] not in small)
        self.one_hots = sum(small.values())
        self.features = self.values = numbers + vectors + self.one_hots + LEVEL_VALUES * len(self.embeddings)
        self.added = nn.ModuleDict()
        self.feature_starts: dict[str, int] = {}
        widths = small | {column: LEVEL_VALUES for column in categories if column not in small}
        starts = dict(zip(widths, itertools.accumulate(widths.values(), initial=numbers + vectors), strict=False))
        for column, count in enumerate(added_levels, start=numbers + vectors):
            if count:
                self.added[str(column)] = LevelEmbedding(column, count, categories[column], widths[column])
                self.feature_starts[str(column)] = starts[column]
        self.register_buffer("center", torch.zeros(numbers))
        self.register_buffer("gain", torch.ones(numbers))
        # Where each one-hot column looks. It is a float, because weight averaging would round whole numbers down.
        self.register_buffer("column", torch.tensor([float(each) for each in small for _ in range(small[each])]))
        self.register_buffer("level", torch.tensor([float(code) for count in small.values() for code in range(count)]))

    def fit(self, x: Tensor) -> None:
        """Median and interquartile range. A column or category that `x` does not show to vary is switched off."""
        if self.numbers:
            numbers = x[:, : self.numbers]
            lower, median, upper = compute_quartiles(sample_rows(numbers, QUANTILE_ROWS))
            # The extremes come from all rows, because a rare flag may be set in none of a sample.
            least, most = numbers.nan_to_num(math.inf).amin(dim=0), numbers.nan_to_num(-math.inf).amax(dim=0)
            spread = torch.where(upper > lower, upper - lower, (most - least).where(most >= least, math.nan) / 2)
            self.center = median.where(~median.isnan(), least).nan_to_num(posinf=0)
            self.gain = torch.where(spread > 0, 1 / (spread + self.floor * spread.nanmean()), 0)
        for column in self.column.unique():
            unseen = (self.column == column) & ~torch.isin(self.level, x[:, int(column)].unique())
            self.level[unseen] = -2  # No code is -2.

    def forward(self, x: Tensor) -> Tensor:  # [batch, numbers + vectors + categories] -> [batch, features]
        scaled = (x[..., : self.numbers] - self.center) * self.gain
        scaled.nan_to_num_()  # A missing number becomes the median.
        if self.clip:
            scaled = soft_clip(scaled, CLIP)
        parts = [scaled]
        if self.vectors:
            parts.append(x[..., self.numbers : self.numbers + self.vectors])
        if self.one_hots:
            columns = self.column.long()
            parts.append((x.index_select(-1, columns) == self.level).to(x.dtype))
        parts += [embedding(x) for embedding in self.embeddings]
        features = torch.cat(parts, dim=-1) if len(parts) > 1 else scaled
        for name, embedding in self.added.items():
            values, start = ADDED_LEVEL_GAIN * embedding(x), self.feature_starts[name]
            features = features + functional.pad(values, (start, self.features - start - values.shape[-1]))
        return features


class LevelEmbedding(nn.Module):
    """Learned values for each level of one column. They start at zero, where an unseen level stays."""

    def __init__(self, column: int, levels: int, first_code: int = 0, width: int = LEVEL_VALUES) -> None:
        super().__init__()
        self.column, self.first_code = column, first_code
        self.weight = nn.Parameter(torch.zeros(levels, width))

    def forward(self, x: Tensor) -> Tensor:  # [batch, columns] -> [batch, width]
        codes = x[..., self.column, None].long() - self.first_code
        rows = codes.clamp(0, self.weight.shape[-2] - 1)
        return self.weight.gather(-2, rows.expand(*codes.shape[:-1], self.weight.shape[-1])) * (rows == codes)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """The source model of `init_from` may have had fewer added levels, or none."""
        if self.first_code:
            stored = state.get(prefix + "weight", self.weight.detach()[..., :0, :])
            state[prefix + "weight"] = functional.pad(stored, (0, 0, 0, self.weight.shape[-2] - stored.shape[-2]))
        super()._load_from_state_dict(state, prefix, *arguments)


def compute_quartiles(x: Tensor) -> Tensor:  # [rows, columns] -> [3, columns]
    """As `torch.nanquantile`, but with NumPy's sort, which is several times faster."""
    ordered = torch.from_numpy(np.sort(x.T.contiguous().numpy())).T  # NaN comes last.
    ranks = torch.tensor([[0.25], [0.5], [0.75]]) * ((~x.isnan()).sum(dim=0) - 1).clamp(min=0)
    below, above = ordered.gather(0, ranks.floor().long()), ordered.gather(0, ranks.ceil().long())
    return below.lerp(above, ranks.frac().to(x.dtype))


def sample_rows(x: Tensor, most: int) -> Tensor:
    """All rows, or always the same random `most` of them."""
    if len(x) <= most:
        return x
    return x[torch.randperm(len(x), generator=torch.Generator().manual_seed(0))[:most]]


class Pixels(nn.Module):
    """Turns bytes into floats from 0 to 1. Augmented images are such floats already."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.features, self.values = 3, 3 * size**2  # channels, and all values of an image

    def forward(self, x: Tensor) -> Tensor:  # [batch, 3, height, width]
        return x / 255 if x.dtype == torch.uint8 else x


class Unscaled(nn.Module):
    """Passes on the inputs of a user's Dataset, whatever they are."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__()
        self.features, self.values = shape[0] if shape else 1, math.prod(shape)

    def forward(self, x: Any) -> Any:
        return x
