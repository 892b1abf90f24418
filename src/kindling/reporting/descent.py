"""For y = b + w·x with one input: the path of gradient descent, and the exact solution beside its end."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from torch import nn

from kindling.core.instantiate import locate
from kindling.reporting.canvas import BLACK, GREY, HALF_WIDTH, ORANGE, Picture, add_legend, create_axes, render_picture
from kindling.reporting.equation import find_equations
from kindling.reporting.result import DataResult

MAX_SURFACE_SAMPLES = 2000  # on which the error of each line is measured
SURFACE_SIZE = 41  # values of w, and of b


@dataclass(frozen=True)
class Descent:
    """Each line is (w, b), in the data's units. All belong to the first network and its training samples."""

    x: np.ndarray
    y: np.ndarray
    path: np.ndarray  # [points, 2], which ends at the weights that were kept
    exact: np.ndarray | None  # the line with the least training loss, for squared and absolute errors
    sentences: list[str]


def find_descent(result: DataResult) -> Descent | None:
    fit_result, data = result.fits[0], result.data
    if "line/w" not in fit_result.curves or not result.equations:
        return None
    equations = find_equations(result.models[0].select_member(0), data, result.splits[0].train)
    if len(equations) != 1 or len(equations[0].terms) != 1:
        return None
    (equation,) = equations
    kept = np.array([equation.terms[0].weight, equation.intercept])
    (updates, slopes), (_, intercepts) = (np.transpose(fit_result.curves[f"line/{name}"]) for name in "wb")
    kept_update = round(fit_result.updates * fit_result.best_epochs[0] / fit_result.get_epoch_count())
    path = np.vstack([np.column_stack([slopes, intercepts])[updates < kept_update], kept])

    indices = result.members[0][0].train
    x = data.encoder.get_named_inputs()[0].decode_values(data.inputs[indices][:, 0].cpu().double().numpy())
    y = data.targets[indices, 0]
    x, y = x[~np.isnan(x + y)], y[~np.isnan(x + y)]
    exact = _solve_line(x, y, locate(result.settings.loss["_target_"]))

    def format_line(line: np.ndarray) -> str:
        return f"w = {equation.format_number(line[0])}, b = {equation.format_number(line[1])}"

    sentences = [f"Gradient descent reached {format_line(kept)} at update {kept_update:,}, and that was kept."]
    if exact is not None:
        sentences.append(f"The exact solution on the same {len(x):,} training samples is {format_line(exact)}.")
    if result.settings.refit:
        sentences.append("The equation is that of the saved model, which was then trained on all samples.")
    elif len(result.model.members) > 1:
        sentences.append(f"The equation is the mean of {len(result.model.members)} such networks.")
    return Descent(x, y, path, exact, sentences)


def _solve_line(x: np.ndarray, y: np.ndarray, loss_class: type) -> np.ndarray | None:
    if loss_class not in (nn.MSELoss, nn.L1Loss):
        return None
    slope = np.polyfit(x - x.mean(), y, 1)[0]
    if loss_class is nn.MSELoss:
        return np.array([slope, np.mean(y - slope * x)])

    def compute_mae(slope: float) -> float:  # For any slope, the best intercept is the median residual.
        return np.abs(y - slope * x - np.median(y - slope * x)).mean()

    slope = minimize_scalar(compute_mae, bracket=(slope, slope + (y.std() or 1) / x.std())).x
    return np.array([slope, np.median(y - slope * x)])


def draw_descent(result: DataResult) -> list[Picture]:
    """The training error of every line near the path."""
    if (descent := find_descent(result)) is None:
        return []
    indices = np.random.default_rng(0).permutation(len(descent.x))[:MAX_SURFACE_SAMPLES]
    x, y, (w, b) = descent.x[indices], descent.y[indices], descent.path.T
    power, title = (2, "RMSE") if locate(result.settings.loss["_target_"]) is nn.MSELoss else (1, "MAE")
    lines = descent.path if descent.exact is None else np.vstack([descent.exact, descent.path])
    slopes, intercepts = _create_range(lines[:, 0]), _create_range(lines[:, 1], min_radius=y.std())
    errors = y - slopes[:, None] * x  # [slopes, samples]
    surface = [(np.abs(errors - intercept) ** power).mean(axis=1) ** (1 / power) for intercept in intercepts]

    axes = create_axes(HALF_WIDTH, 3.4)
    axes.contourf(slopes, intercepts, surface, levels=12, cmap="Blues", alpha=0.45)
    contours = axes.contour(slopes, intercepts, surface, levels=12, colors=GREY, linewidths=0.4)
    axes.clabel(contours, list(contours.levels)[1::2], fmt=axes.yaxis.get_major_formatter(), fontsize=9)
    axes.plot(w, b, ".-", color=ORANGE, linewidth=1.2, markersize=4, label="updates")
    axes.plot(w[0], b[0], "s", color=BLACK, markersize=5, label="start")
    axes.plot(w[-1], b[-1], "*", color=BLACK, markersize=9, label="kept")
    if descent.exact is not None:
        axes.plot(*descent.exact, "o", color=BLACK, markerfacecolor="none", markersize=12, label="exact")
    axes.set(xlabel="w", ylabel="b")
    add_legend(axes)
    caption = (
        f"Each point of the plane is a line y = b + w·x, and the contours give its training {title}. The steps are "
        "taken on a centred and scaled x, so they need not cross the contours at right angles."
    )
    return [render_picture(axes, "The path of gradient descent", " ".join([*descent.sentences, caption]))]


def _create_range(values: np.ndarray, min_radius: float = 0.0) -> np.ndarray:
    """Evenly spaced values that are centred on the last of `values`, and extend beyond all of them."""
    radius = max(1.2 * np.abs(values - values[-1]).max(), min_radius) or 1.0
    return values[-1] + np.linspace(-radius, radius, SURFACE_SIZE)
