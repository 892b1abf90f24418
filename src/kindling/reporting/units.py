"""The fitted curve of one hidden layer, as the sum of its units and a constant."""

from dataclasses import replace

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from scipy.special import expit
from torch import Tensor, nn

from kindling.core.member import Member
from kindling.networks.inference import extract_features, predict_in_batches
from kindling.reporting.canvas import BLACK, GREY, Picture, add_legend, render_picture, truncate_text
from kindling.reporting.description import UNITS
from kindling.reporting.result import DataResult

MAX_DRAWN, MAX_LISTED = 16, 400  # units
TOLERANCE = 1e-3  # as a fraction of the curve's range
ACTIVATIONS = {"sigmoid": ("σ", expit), "relu": ("ReLU", lambda values: np.maximum(values, 0))}


def draw_units(result: DataResult, axes: Axes, grid: Tensor, x: np.ndarray, predicted: np.ndarray) -> list[Picture]:
    """`grid` is the encoded input, `x` the same in the data's units, and `predicted` the fitted curve."""
    spec, members = result.model.network, result.model.members
    weights = [member.get_parameter("network.head.weight")[0].detach() * member.spread[0, 0] for member in members]
    heights = torch.cat(weights).cpu().double().numpy() / len(members)  # [units]
    features = [extract_features(member, grid, np.arange(len(grid))) for member in members]
    units = torch.cat(features, dim=1).double().numpy() * heights  # [grid, units]
    remainder, tolerance = predicted - units.sum(axis=1), TOLERANCE * np.ptp(predicted)
    constant = float(np.median(remainder))
    is_equal = np.abs(remainder - constant) <= tolerance
    if is_equal.mean() <= 0.5:
        return []  # The units add up to something else, such as the target's logarithm.

    activation, order = spec.get("activation", "relu"), np.argsort(-np.ptp(units, axis=0))
    _plot_units(axes, x, units[:, order], constant)
    caption = "Each thin line is one hidden unit times its weight. At every point, all lines add up to the black one, "
    caption += "which is the fitted curve." if is_equal.all() else "which is the fitted curve before it is clipped."
    if spec.get("embedding"):
        caption += " The embedding bends the units; model.embedding=null gives plain ones."
    picture = render_picture(axes, f"The {UNITS[activation]} that it is made of", caption)

    output_name = truncate_text(result.data.target.name, 40)
    input_name = truncate_text(result.data.encoder.get_named_inputs()[0].name, 40)
    start = f"{output_name} = {constant:z#.4g} + the sum over {len(order):,} units of"
    symbol, activate = ACTIVATIONS[activation]
    lines = [] if spec.get("embedding") or spec.get("skip") else [_fit_preactivations(one, grid, x) for one in members]
    slopes, biases = np.hstack(lines) if lines else np.zeros((2, len(order)))
    if np.abs(heights * activate(biases + slopes * x[:, None]) - units).max() > tolerance:
        return [replace(picture, formulas=[f"{start} c·unit({input_name})"])]
    rows = [
        [str(number), *(f"{values[index]:z#.6g}" for values in (heights, biases, slopes))]
        for number, index in enumerate(order[:MAX_LISTED], start=1)
    ]
    formula = f"{start} c·{symbol}(b + w·{input_name})"
    return [replace(picture, formulas=[formula], table=(["unit", "c", "b", "w"], rows))]


def _plot_units(axes: Axes, x: np.ndarray, units: np.ndarray, constant: float) -> None:
    """`units` is [grid, units], the largest first."""
    drawn, others = np.split(units, [MAX_DRAWN], axis=1)
    axes.set_prop_cycle(color=colormaps["tab10"](range(10)))
    axes.plot(x, drawn, linewidth=1, alpha=0.8)
    if others.size:
        axes.plot(x, others.sum(axis=1), "--", color=GREY, linewidth=1.4, label=f"{others.shape[1]:,} other units")
    axes.plot(x, np.full(len(x), constant), ":", color=GREY, linewidth=1.4, label="constant")
    axes.plot(x, constant + units.sum(axis=1), color=BLACK, linewidth=2, label="sum")
    add_legend(axes)


def _fit_preactivations(member: Member, grid: Tensor, x: np.ndarray) -> np.ndarray:
    """The slope and the bias of each unit's argument in the data's units, [2, units]."""
    first_layer = next(layer for layer in member.network.modules() if isinstance(layer, nn.Linear))
    outputs: list[Tensor] = []
    with first_layer.register_forward_hook(lambda layer, inputs, output: outputs.append(output.cpu())):
        predict_in_batches(member, grid, np.arange(len(grid)))
    slopes, intercepts = np.polyfit(x - x[0], torch.cat(outputs).double().numpy(), 1)
    return np.array([slopes, intercepts - slopes * x[0]])
