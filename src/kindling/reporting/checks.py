"""Pictures that compare the test predictions with the targets."""

import numpy as np
import pandas as pd
from rich.cells import cell_len

from kindling.reporting.canvas import (
    BLUE,
    CELL_WIDTH,
    GREY,
    HALF_WIDTH,
    MIN_FONT_SIZE,
    Picture,
    create_axes,
    render_picture,
    truncate_text,
)
from kindling.reporting.result import DataResult
from kindling.targets.multi_regression import MultiRegressionTarget

MAX_POINTS, MAX_SCATTER_PLOTS = 800, 6
MAX_CLASSES = 10  # in a confusion matrix


def draw_scatter(result: DataResult) -> list[Picture]:
    """One plot per target."""
    target = result.data.target
    if not isinstance(target, MultiRegressionTarget):
        return [_draw_scatter("Predicted against actual", target.name, *_get_known_values(result))]
    parts = [part for part in target.split_parts(*result.get_test_values()) if len(part[1])]
    pictures = []
    for part, actual, predictions in parts[:MAX_SCATTER_PLOTS]:
        name = f"Predicted against actual: {truncate_text(part.name, 40)}"
        pictures.append(_draw_scatter(name, part.name, actual[:, 0], predictions.predicted[:, 0]))
    return pictures


def _draw_scatter(name: str, target_name: str, actual: np.ndarray, predicted: np.ndarray) -> Picture:
    indices = np.random.default_rng(0).permutation(len(actual))[:MAX_POINTS]
    axes, limits = create_axes(HALF_WIDTH, 3.4, top=0.15), [actual[indices].min(), actual[indices].max()]
    axes.plot(actual[indices], predicted[indices], "o", color=BLUE, alpha=0.4, markersize=3.5, markeredgewidth=0)
    axes.plot(limits, limits, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"actual {truncate_text(target_name, 28)}", ylabel="predicted")
    prefix = f"A random {MAX_POINTS} of {len(actual):,} test values. " if len(actual) > MAX_POINTS else ""
    return render_picture(axes, name, f"{prefix}A perfect prediction lies on the line.")


def draw_residuals(result: DataResult) -> list[Picture]:
    actual, predicted = _get_known_values(result)
    errors, axes = actual - predicted, create_axes(HALF_WIDTH, 3.4, top=0.15)
    limit = np.quantile(abs(errors), 0.99, method="higher") or 1.0
    bins = 31 if len(errors) > 300 else 15
    axes.stairs(*np.histogram(errors, bins=bins, range=(-limit, limit)), fill=True, color=BLUE, alpha=0.75)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"actual minus predicted {truncate_text(result.data.target.name, 20)}", ylabel="test values")
    caption = "Right of zero, it predicted too little."
    if outlier_count := (abs(errors) > limit).sum():
        caption += f" Off the scale: {outlier_count:,}."
    return [render_picture(axes, "Residuals", caption)]


def _get_known_values(result: DataResult) -> tuple[np.ndarray, np.ndarray]:
    actual, predictions = result.get_test_values()
    known = ~np.isnan(actual)
    return actual[known], predictions.predicted[known]


def draw_confusion_matrix(result: DataResult) -> list[Picture]:
    actual, predictions = result.get_test_values()
    assert predictions.probabilities is not None
    predicted, class_count = predictions.predicted, predictions.probabilities.shape[1]
    codes, caption = np.arange(class_count), "Test samples by class; the colour is their share of the row."
    if class_count > MAX_CLASSES:
        pairs, counts = np.unique((actual * class_count + predicted)[actual != predicted], return_counts=True)
        confused = np.column_stack(np.divmod(pairs[np.argsort(-counts, kind="stable")], class_count)).ravel()
        codes = np.sort(pd.unique(np.r_[confused, codes])[: MAX_CLASSES - 1])
        caption += f" Of {class_count:,} classes, these are the {len(codes)} that are most often confused."
    names = [truncate_text(str(name), 16) for name in result.data.target.decode_labels(codes)]
    if len(codes) < class_count:
        names.append("(all others)")
    positions, size = np.full(class_count, len(codes)), len(names)
    positions[codes] = np.arange(len(codes))
    table = np.bincount(positions[actual] * size + positions[predicted], minlength=size**2).reshape(size, size)
    share = table / table.sum(axis=1, keepdims=True).clip(1)
    if len(codes) < size:
        table[-1, -1] = share[-1, -1] = 0  # It would mix correct and wrong predictions.

    label_width = CELL_WIDTH * max(map(cell_len, names))
    rotation = 45 if label_width * size > HALF_WIDTH - 0.9 - label_width else 0
    margins = {"left": 0.5 + label_width, "bottom": 0.55 + 0.7 * label_width * bool(rotation), "top": 0.15}
    axes = create_axes(HALF_WIDTH, 4.0 if size > 5 else 3.4, **margins)
    edges = np.arange(size + 1) - 0.5
    axes.pcolormesh(edges, edges, share, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere((table > 0) | (size <= 5)):
        count, color = table[row, column], "white" if share[row, column] > 0.55 else "black"
        text = f"{count / 1000:.0f}k" if size > 5 and count >= 1000 else f"{count:,}"
        axes.text(column, row, text, ha="center", va="center", color=color, size=MIN_FONT_SIZE if size > 5 else 11)
    axes.set_xticks(range(size), names, rotation=rotation, ha="right" if rotation else "center", rotation_mode="anchor")
    axes.set_yticks(range(size), names)
    axes.tick_params(length=0, labelsize=MIN_FONT_SIZE)
    axes.spines[:].set_visible(False)
    axes.set(xlabel="predicted", ylabel="actual", ylim=edges[[-1, 0]])
    return [render_picture(axes, "Confusion matrix", caption)]


def draw_calibration(result: DataResult) -> list[Picture]:
    actual, predictions = result.get_test_values()
    probabilities = predictions.probabilities
    assert probabilities is not None
    confidence, is_correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == actual
    bins = np.array_split(np.argsort(confidence), np.clip(len(confidence) // 30, 1, 10))
    axes = create_axes(HALF_WIDTH, 4.0 if probabilities.shape[1] > 5 else 3.4, top=0.15)
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    points = [(confidence[group].mean(), is_correct[group].mean()) for group in bins]
    axes.plot(*np.transpose(points), "o-", color=BLUE, markersize=4)
    axes.set(xlabel="probability given to the likeliest class", ylabel="share that was right")
    caption = f"Each point is about {len(bins[0]):,} test samples. Below the line, the network is too sure of itself."
    return [render_picture(axes, "Calibration", caption)]
