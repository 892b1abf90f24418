"""A simple forecast that a network only has to correct. It is solved for, and no gradient changes it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from kindling.networks.scaling import soft_clip

MIN_SEASONS = 3  # in a window, for a median
RECENT_SEASONS = 4  # give the usual value of a step
LEVELS = 3  # from the last step, the last three, and the last season (of four steps at least)
BOUND = 1.5  # of a clipped input, in a window's units


class LinearForecast(nn.Module):
    """A linear map from a window, and from its robust averages, to the first `horizon` of a network's outputs."""

    weight: Tensor
    residual_scale: Tensor  # the share of the network's correction that is applied

    def __init__(self, inputs: int, outputs: int, *, horizon: int, lags: int, season: int, clip: bool = False) -> None:
        """The window's first `lags` inputs are the target's. With `clip`, a spike is not carried into the forecast."""
        super().__init__()
        self.lags, self.season = lags, season if 1 < season <= lags // MIN_SEASONS else 0
        self.clip = clip
        averages = 2 * self.season + LEVELS if self.season else 0
        self.register_buffer("weight", torch.zeros(inputs + averages, horizon))
        self.register_buffer("residual_scale", torch.ones(1, outputs))

    def terms(self, x: Tensor) -> Tensor:  # [batch, inputs] -> [batch, inputs + averages]
        x = x.nan_to_num()
        if self.season:
            x = torch.cat([x, *self._robust_averages(x)], dim=-1)
        return soft_clip(x, BOUND) if self.clip else x

    def _robust_averages(self, x: Tensor) -> list[Tensor]:
        """Each step's usual value of late, the seasonal pattern, and the latest levels without that pattern.

        One holiday moves none of them but the first level, while a lasting change moves all levels.
        """
        seasons = x[..., self.lags % self.season : self.lags].unflatten(-1, (-1, self.season))  # [seasons, season]
        usual = compute_trimmed_mean(seasons[..., -RECENT_SEASONS:, :], dim=-2)
        pattern = compute_trimmed_mean(seasons - seasons.mean(dim=-1, keepdim=True), dim=-2)
        adjusted = (seasons[..., -2:, :] - pattern.unsqueeze(-2)).flatten(-2)
        levels = [compute_trimmed_mean(adjusted[..., -steps:], dim=-1) for steps in (3, max(4, self.season))]
        return [usual, pattern, torch.stack([adjusted[..., -1], *levels], dim=-1)]

    def forward(self, x: Tensor, correction: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # Three digits of bf16 are too few for an output.
            forecast = self.terms(x) @ self.weight
        return functional.pad(forecast, (0, correction.shape[-1] - forecast.shape[-1])).addcmul(
            self.residual_scale, correction
        )


def compute_trimmed_mean(x: Tensor, dim: int) -> Tensor:
    """The mean without the largest and the smallest value. Of three or four values, that is their median."""
    return (x.sum(dim) - x.amax(dim) - x.amin(dim)) / (x.shape[dim] - 2)
