"""Initial weights that depend on the training inputs."""

import torch
from torch import Tensor, nn

from kindling.networks.embeddings import PiecewiseLinearEmbedding

MAX_ROWS = 2000
MAX_SIGMOID_STEEPNESS = 32
RELU_STEEPNESS = 3


def initialize_from_inputs(body: nn.Sequential, head: nn.Linear, x: Tensor) -> None:
    """Fit the embedding's bins to `x`. Spread a first layer of sigmoids, or of ReLUs on a single input, over `x`."""
    for layer in body:
        if isinstance(layer, PiecewiseLinearEmbedding):
            layer.adapt(x)
    if len(body) < 2 or not isinstance(first := body[0], nn.Linear):
        return
    if isinstance(body[1], nn.Sigmoid):
        if first.in_features == 1:
            first.weight.data.abs_()  # All sigmoids rise, so that their midpoints are in order.
        steepness = 2 * first.out_features ** (1 / first.in_features)
        spread_units(first, x, min(steepness, MAX_SIGMOID_STEEPNESS))
        nn.init.zeros_(head.weight)
    elif first.in_features == 1:
        spread_units(first, x, RELU_STEEPNESS)


def spread_units(layer: nn.Linear, x: Tensor, steepness: float) -> None:
    """Put the units' zero crossings at evenly spaced quantiles of `x` (after Nguyen and Widrow, 1990).

    With the default small weights, most units would be linear over all samples, and would stay so for many updates.
    `steepness` is the standard deviation of each unit's pre-activation.
    """
    x, weight = x[:MAX_ROWS].flatten(1), layer.weight.data
    deviation = (x @ weight.T).std(dim=0, correction=0)
    weight *= (steepness / deviation).where(deviation > 1e-6, 1)[:, None]
    units = torch.arange(layer.out_features)
    ranks = ((units + 0.5) / len(units) * len(x)).long()
    layer.bias.data.copy_(-(x @ weight.T).sort(dim=0).values[ranks, units])
