"""Pictures of the function that a network has learned."""

from dataclasses import replace

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes

from kindling.core.target import Predictions
from kindling.reporting.canvas import (
    BLUE,
    FULL_WIDTH,
    GREY,
    HALF_WIDTH,
    ORANGE,
    Picture,
    SpacedLocator,
    add_legend,
    create_axes,
    render_picture,
    truncate_text,
)
from kindling.reporting.equation import Equation
from kindling.reporting.result import DataResult
from kindling.reporting.units import draw_units

GRID_SIZE, MAX_POINTS = 300, 500  # points of a curve, and samples beside it
MAX_CLASSES, MAX_BARS, MAX_LISTED = 4, 15, 400


def draw_weights(result: DataResult) -> list[Picture]:
    """The equation of a linear model, and a chart of its weights."""
    if not (equations := result.equations):
        return []
    first, caption = equations[0], "The saved model, in the data's own units."
    if any(term.name.startswith("[") for term in first.terms):
        caption += " A bracket counts as 1 where it is true, and else as 0. The most common level has none."
    picture = Picture("The equation", caption, wide=True, formulas=[equation.format_text() for equation in equations])
    if len(first.terms) <= 2:
        return [picture]
    listed = [[term.name, first.format_number(term.weight)] for term in first.get_largest_terms(MAX_LISTED)]
    has_lags = sum(term.lag is not None for term in first.terms) > 2
    chart = _draw_weights_by_lag(first) if has_lags else _draw_weights_by_effect(first)
    title = f"{len(listed):,} weights" if len(listed) == len(first.terms) else f"The {len(listed):,} largest weights"
    return [replace(picture, table=(["term", "weight"], listed), collapsed_title=title), chart]


def _draw_weights_by_lag(equation: Equation) -> Picture:
    lags, values = np.transpose([(term.lag, term.weight) for term in equation.terms if term.lag is not None])
    axes = create_axes(FULL_WIDTH, 2.6, top=0.15)
    axes.vlines(lags, 0, values, color=BLUE, linewidth=min(4, 150 / len(lags)))
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.xaxis.set_major_locator(SpacedLocator(axes, 0.6, integer=True))
    axes.set(xlabel="lag", ylabel="weight", xlim=(0, lags.max() + 1))
    caption = f"What each past value counts for in {equation.output}. Lag 1 is the latest one."
    return render_picture(axes, "Weights by lag", caption)


def _draw_weights_by_effect(equation: Equation) -> Picture:
    terms = equation.get_largest_terms(MAX_BARS)
    longest = abs(terms[0].effect) or 1
    bars = [(term.name, equation.format_number(term.weight, "+"), term.effect / longest) for term in terms]
    caption = (
        f"For {equation.output}. The number is the weight. The bar is the weight times its input's standard "
        "deviation, so that inputs in different units can be compared."
    )
    if len(terms) < len(equation.terms):
        caption += f" These are the {len(terms)} longest of {len(equation.terms):,}."
    return Picture("Weights", caption, wide=True, bars=bars)


def draw_fitted_curve(result: DataResult) -> list[Picture]:
    """With one input, the predicted number over the data."""
    if (grid := _create_grid(result)) is None:
        return []
    x, predicted = _decode_input(result, grid), _predict_grid(result, grid).predicted[:, 0]
    axes = _create_input_axes(result, truncate_text(result.data.target.name, 28))
    for label, indices, color in (("training", result.splits[0].train, GREY), ("test", result.splits[0].test, BLUE)):
        indices = np.random.default_rng(0).permutation(indices)[:MAX_POINTS]
        samples = _decode_input(result, result.data.inputs[indices]), result.data.targets[indices, 0]
        axes.plot(*samples, "o", color=color, alpha=0.5, markersize=3, markeredgewidth=0, label=label)
    axes.plot(x, predicted, color=ORANGE, linewidth=2, label="predicted")
    add_legend(axes)
    curve = render_picture(axes, "The fitted curve", "What the saved model predicts for each value of its one input.")
    if result.model.network.get("depth") != 1 or result.settings.ensemble or result.settings.preset != "mlp":
        return [curve]
    axes = _create_input_axes(result, truncate_text(result.data.target.name, 28))
    return [curve, *draw_units(result, axes, grid, x, predicted)]


def draw_probabilities(result: DataResult) -> list[Picture]:
    """With one input, the probabilities of the most common classes over their samples."""
    if (grid := _create_grid(result)) is None:
        return []
    data, predicted = result.data, _predict_grid(result, grid).probabilities
    assert predicted is not None
    indices = np.random.default_rng(0).permutation(result.splits[0].train)[:MAX_POINTS]
    common = np.argsort(-np.bincount(data.targets[indices]), kind="stable")[:MAX_CLASSES]
    axes = _create_input_axes(result, "probability")
    for position, (code, name) in enumerate(zip(common, data.target.decode_labels(common), strict=True)):
        class_inputs, color = (
            _decode_input(result, data.inputs[indices[data.targets[indices] == code]]),
            colormaps["tab10"](position),
        )
        label = " " + truncate_text(str(name), 28 // len(common))  # A legend would omit a name like "_a".
        axes.plot(_decode_input(result, grid), predicted[:, code], color=color, linewidth=2, label=label)
        axes.plot(
            class_inputs, np.full(len(class_inputs), -0.05 * (position + 1)), "|", color=color, alpha=0.5, markersize=5
        )
    axes.set_yticks(np.linspace(0, 1, 6))
    add_legend(axes)
    caption = "What the saved model predicts for each value of its one input. The ticks below are training samples."
    return [render_picture(axes, "The fitted curves", caption)]


def _create_grid(result: DataResult) -> torch.Tensor | None:
    """Even steps over the range of the only input, [GRID_SIZE, 1]. None if that is not one number."""
    inputs = result.data.encoder.get_named_inputs()
    if len(inputs) != 1 or inputs[0].levels:
        return None
    values = result.data.inputs[result.splits[0].train].cpu().numpy()
    return torch.linspace(float(np.nanmin(values)), float(np.nanmax(values)), GRID_SIZE)[:, None]


def _decode_input(result: DataResult, x: torch.Tensor) -> np.ndarray:
    return result.data.encoder.get_named_inputs()[0].decode_values(x[:, 0].cpu().double().numpy())


def _predict_grid(result: DataResult, grid: torch.Tensor) -> Predictions:
    return result.model.predict_inputs(grid, result.data, np.zeros(GRID_SIZE, dtype=np.int64))


def _create_input_axes(result: DataResult, quantity: str) -> Axes:
    axes = create_axes(HALF_WIDTH, 3.4)
    axes.set(xlabel=truncate_text(result.data.encoder.get_named_inputs()[0].name, 40), ylabel=quantity)
    return axes
