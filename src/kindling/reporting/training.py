"""Pictures of how training went."""

from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from kindling.reporting.canvas import (
    BLACK,
    BLUE,
    HALF_WIDTH,
    ORANGE,
    Picture,
    SpacedLocator,
    add_legend,
    create_axes,
    format_tick,
    render_picture,
    truncate_text,
)
from kindling.reporting.result import DataResult, Result
from kindling.runs.fit_result import FitResult

MAX_FITS, MAX_CHARTS = 10, 8
LOG_EPOCHS = 100  # From this many epochs on, their axis is logarithmic.
LOG_RATIO = 8  # So is the loss's, if its largest value is this many times its smallest.
LARGE_GAP = 1.5  # A ratio between the two losses above this is explained.


def draw_learning_curves(result: DataResult) -> list[Picture]:
    """Where training and validation use different losses, they do not share a chart."""
    validated = [fit_result for fit_result in result.fits if "validation/loss" in fit_result.curves][:MAX_FITS]
    fits = validated or result.fits[:MAX_FITS]
    if "train/loss" not in fits[0].curves:  # A pretrained forecaster is used as it is.
        return []
    caption = "The loss that training lowers, in the network's own units, as a mean over each epoch's updates."
    if len(fits) > 1:
        caption += " One line per fit."
    if len(fits[0].best_epochs) > 1:
        caption += f" A line is the mean of {len(fits[0].best_epochs)} networks."
    axes = _create_epoch_axes("loss")
    _plot_curves(axes, fits, "train/loss", BLUE, "training")
    if not validated:
        return [_render_curves(axes, "Learning curve", f"{caption} The last epoch was kept.")]

    if measure := result.data.encoder.validation_measure:
        pictures, name, caption = [_render_curves(axes, "Training loss", caption)], "Validation loss", measure
        axes = _create_epoch_axes("loss")
    else:
        pictures, name, caption = [], "Learning curves", caption + _explain_gap(fits)
    _plot_curves(axes, fits, "validation/loss", ORANGE, "validation")
    _mark_best_epochs(axes, fits, "validation/loss")
    if fits[0].curves["validation/loss"][0][0] == 0:
        caption += " Epoch 0 is before training."
    add_legend(axes)
    kept = sorted(epoch for fit_result in fits for epoch in fit_result.best_epochs)
    if kept[0] == kept[-1]:
        caption += f" Epoch {kept[0]:,} was kept, for its validation loss."
    else:
        caption += f" Each network was kept at its own lowest validation loss, in epochs {kept[0]:,} to {kept[-1]:,}."
    lowest_epoch, _ = min(_get_epoch_curve(fits[0], "validation/loss"), key=lambda point: point[1])
    if round(lowest_epoch) < (interval := result.settings.validate_every or 0):
        caption += f" Weights are kept only from epoch {interval:,} on."
    if result.settings.refit:
        caption += " The saved model was then trained for as long on all samples."
    return [*pictures, _render_curves(axes, name, caption)]


def _explain_gap(fits: list[FitResult]) -> str:
    training, validation = (
        np.mean([fit_result.curves[tag][-1][1] for fit_result in fits]) for tag in ("train/loss", "validation/loss")
    )
    if 0 < LARGE_GAP * training < validation:
        return (
            f" The validation loss ends {validation / training:,.1f} times as high: the network fits the samples that "
            "it trained on better than others, or the validation samples are harder."
        )
    if 0 < LARGE_GAP * validation < training:
        return (
            f" The training loss ends {training / validation:,.1f} times as high: only training has dropout and "
            "augmentation, if there are any, and the validation samples may be easier."
        )
    return ""


def _render_curves(axes: Axes, name: str, caption: str) -> Picture:
    """On linear axes, a steep start would compress the rest of a curve into a flat line."""
    limits = axes.dataLim
    if limits.x1 >= LOG_EPOCHS:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set(xlabel="epoch (log scale)", xlim=(-0.15, 1.3 * limits.x1))
        axes.xaxis.set_major_formatter(format_tick)
    if 0 < LOG_RATIO * limits.y0 < limits.y1:
        axes.set(yscale="log", ylabel=f"{axes.get_ylabel()} (log scale)")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if limits.y1 < 1000 * limits.y0 else (1,)))
        axes.yaxis.set_major_formatter(format_tick)
    axes.minorticks_off()
    return render_picture(axes, name, caption, tensorboard=False)


def draw_logged_curves(result: Result) -> list[Picture]:
    """What a LightningModule logged, first the key that chose its epoch."""
    (fit_result,), pictures = result.fits, []
    # Lightning counts updates from 0, and a single point makes no curve.
    curves = {
        tag: [(step + 1, value) for step, value in curve] for tag, curve in fit_result.curves.items() if curve[1:]
    }
    fit_result = replace(fit_result, curves=curves)
    for tag in sorted(curves, key=lambda tag: tag != fit_result.monitor)[:MAX_CHARTS]:
        axes, caption = _create_epoch_axes("value"), ""
        _plot_curves(axes, [fit_result], tag, BLUE, "as logged")
        if tag == fit_result.monitor:
            _mark_best_epochs(axes, [fit_result], tag)
            add_legend(axes)
            caption = f"This key chose epoch {fit_result.best_epochs[0]:,}."
        pictures.append(_render_curves(axes, truncate_text(tag, 40), caption))
    return pictures


def draw_probe(result: DataResult) -> list[Picture]:
    if "probe/accuracy" not in result.fits[0].curves:
        return []
    axes = _create_epoch_axes("accuracy")
    _plot_curves(axes, result.fits[:1], "probe/accuracy", BLUE, "probe")
    axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
    caption = (
        "How often a sample's nearest neighbours, by the network's features, have its class. "
        "The labels serve this check alone: nothing is learned or chosen by them."
    )
    return [render_picture(axes, "Probe of the features", caption, tensorboard=False)]


def _create_epoch_axes(quantity: str) -> Axes:
    axes = create_axes(HALF_WIDTH, 3.4)
    axes.xaxis.set_major_locator(SpacedLocator(axes, 0.6, integer=True))
    axes.set(xlabel="epoch", ylabel=quantity)
    return axes


def _get_epoch_curve(fit_result: FitResult, tag: str) -> np.ndarray:  # [points, 2]
    return np.array(fit_result.curves[tag]) * [fit_result.get_epoch_count() / max(1, fit_result.updates), 1]


def _plot_curves(axes: Axes, fits: list[FitResult], tag: str, color: str, label: str) -> None:
    for number, fit_result in enumerate(fit_result for fit_result in fits if tag in fit_result.curves):
        points = _get_epoch_curve(fit_result, tag)
        marker = "o" if len(points) < 20 else ""
        axes.plot(*points.T, color=color, linewidth=1.2, marker=marker, markersize=3, label="_" if number else label)


def _mark_best_epochs(axes: Axes, fits: list[FitResult], tag: str) -> None:
    marks = []
    for fit_result in fits:
        points = _get_epoch_curve(fit_result, tag)
        marks += [points[np.abs(points[:, 0] - epoch).argmin()] for epoch in fit_result.best_epochs]
    axes.plot(*np.transpose(marks), "o", color=BLACK, markerfacecolor="none", markersize=8, label="kept")
