"""Solve for a member's `LinearStart` on its training rows. Cross-validation inside those rows makes every choice."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor

from kindling.data.table.linear_start import LinearStart
from kindling.data.table.ridge import RidgeFit, fit_ridge, fit_ridge_per_column

RANGE_MARGIN = 2.0  # Numbers are extrapolated this many training ranges beyond their extremes.
ROBUST_BOUND = 2.0  # in interquartile ranges from the median: the alternative for columns with outliers
MIN_EXTRAPOLATION_GAIN = 0.2  # the share of the held-out error that the wide bounds must remove to be used
MIN_WORD_GAIN = 0.05  # the same for words
MIN_UPDATE_GAIN = 0.05  # the same for an update of inherited weights
MIN_RESIDUAL_SCALE = 1e-3
LOGIT_FACTORS = np.r_[0, np.geomspace(1, 64, 13)]
MAX_CALIBRATION_ROWS = 2000
LOGIT_SHARE = 0.5  # of the calibrated logits, so that the network keeps a gradient on rows that the fit memorizes


@dataclass(frozen=True)
class TrainingRows:
    inputs: Tensor  # [rows, columns]
    targets: np.ndarray  # class codes [rows], standardized numbers [rows, targets] with NaN, or 0 and 1 [rows, labels]
    folds: np.ndarray  # [rows]
    scalar_count: int  # The input columns before this are scalars. Later numbers are text vectors, and stay unscaled.
    word_count: int  # of the input columns, at the end, that hold the codes of words
    label_offsets: np.ndarray | None = None  # [1, labels]: what is added to the outputs to give each label's logit

    @property
    def is_regression(self) -> bool:
        return self.targets.ndim > 1 and self.label_offsets is None


def fit_linear_start(start: LinearStart, rows: TrainingRows) -> None:
    numbers = rows.inputs[:, : start.number_count]
    bounds = [(start.lower, start.upper)]
    if start.number_count:
        start.center.copy_(numbers.nanmedian(dim=0).values.nan_to_num())
        bounds = _list_bounds((numbers - start.center).nan_to_num(), rows.scalar_count)
    if rows.targets.ndim == 1:
        counts = np.bincount(rows.targets, minlength=start.bias.shape[1]) + 0.5
        start.bias.copy_(torch.from_numpy(np.log(counts / counts.mean())))
    outputs = start.bias.double().numpy().repeat(len(rows.targets), axis=0)
    residuals = _compute_residuals(outputs, rows)

    fits = []
    for lower, upper in bounds:
        start.lower, start.upper = lower, upper
        fits.append(_fit_residuals(start, rows, residuals, start.code_count - rows.word_count))
    best = 0 if fits[0].error < (1 - MIN_EXTRAPOLATION_GAIN) * fits[-1].error else -1
    start.lower, start.upper = bounds[best]
    fit = fits[best]
    with_words = _fit_residuals(start, rows, residuals, start.code_count) if rows.word_count else fit
    if with_words.error < (1 - MIN_WORD_GAIN) * fit.error:
        fit = with_words
    elif start.number_count > rows.scalar_count:
        # A weak fit on text vectors memorizes noise that the network cannot unlearn. The network has those vectors too.
        fit = replace(fit, weights=max(0, 1 - fit.error) * fit.weights)
    _add_fit(start, fit, outputs, rows)
    if rows.is_regression:
        start.residual_scale.fill_(min(max(fit.error**0.5, MIN_RESIDUAL_SCALE), 1))


def update_linear_start(start: LinearStart, rows: TrainingRows, outputs: np.ndarray) -> float:
    """Add a fit of what the inherited `outputs` miss, such as new levels. Returns the remaining RMS error."""
    residuals = _compute_residuals(outputs, rows)
    fit = _fit_residuals(start, rows, residuals, start.code_count)
    is_useful = fit.error < 1 - MIN_UPDATE_GAIN
    if is_useful:
        _add_fit(start, fit, outputs, rows)
    return float(np.sqrt(np.nanmean(residuals**2) * (fit.error if is_useful else 1)))


def _list_bounds(distances: Tensor, scalar_count: int) -> list[tuple[Tensor, Tensor]]:
    """Bounds that let the fit extrapolate, then bounds that cut off outliers if there are any."""
    least, most = distances.aminmax(dim=0, keepdim=True)
    margin = RANGE_MARGIN * (most - least)
    wide = (least - margin, most + margin)
    first, third = torch.from_numpy(np.quantile(distances.numpy(), [0.25, 0.75], axis=0)).float()
    bound = ROBUST_BOUND * (third - first)
    bound = bound.where(bound > 0, torch.inf)
    bound[scalar_count:] = torch.inf
    if not ((least < -bound) | (most > bound)).any():
        return [wide]
    return [wide, (wide[0].maximum(-bound), wide[1].minimum(bound))]


def _compute_residuals(outputs: np.ndarray, rows: TrainingRows) -> np.ndarray:
    if rows.is_regression:
        return rows.targets - outputs[:, : rows.targets.shape[1]]
    if rows.label_offsets is not None:
        return rows.targets - special.expit(rows.label_offsets + outputs)
    return (rows.targets[:, None] == np.arange(outputs.shape[1])) - special.softmax(outputs, axis=1)


def _fit_residuals(start: LinearStart, rows: TrainingRows, residuals: np.ndarray, code_count: int) -> RidgeFit:
    """A fit on the numbers and the first `code_count` codes. Its weights are `weight`, `effects` and `bias`."""
    numbers = start.clamp_numbers(rows.inputs).double().numpy()
    deviations = numbers.std(axis=0)
    gains = np.divide(1, deviations, out=np.zeros_like(deviations), where=deviations > 0)
    gains[rows.scalar_count :] = 1

    indices = start.get_effect_indices(rows.inputs)[:, :code_count].numpy()
    row_indices, columns = np.nonzero(indices >= start.code_offsets[:, :code_count].numpy())
    used, positions = np.unique(indices[row_indices, columns], return_inverse=True)
    indicators = sparse.csr_array((np.ones(len(positions)), (row_indices, positions)), (len(numbers), len(used)))

    blocks = [sparse.csr_array(numbers * gains), indicators, sparse.csr_array(np.ones((len(numbers), 1)))]
    design = sparse.hstack(blocks, format="csr")
    fit = (fit_ridge_per_column if rows.is_regression else fit_ridge)(design, residuals, rows.folds)
    weights = np.zeros((len(gains) + len(start.effects) + 1, residuals.shape[1]))
    weights[np.r_[: len(gains), len(gains) + used, -1]] = fit.weights
    weights[: len(gains)] *= gains[:, None]
    return replace(fit, weights=weights)


def _add_fit(start: LinearStart, fit: RidgeFit, outputs: np.ndarray, rows: TrainingRows) -> None:
    factor = 1.0 if rows.is_regression else LOGIT_SHARE * _find_logit_factor(fit, outputs, rows)
    weights = np.tile(factor * fit.weights, outputs.shape[1] // fit.weights.shape[1])  # Quantiles share their fit.
    weight, effects, bias = torch.from_numpy(weights).split([start.number_count, len(start.effects), 1])
    start.weight += weight
    start.effects += effects
    start.bias += bias


def _find_logit_factor(fit: RidgeFit, outputs: np.ndarray, rows: TrainingRows) -> float:
    """The fit predicts changes of probabilities. This factor makes them the logits of least held-out log loss."""
    indices = fit.held_out_rows[:MAX_CALIBRATION_ROWS]
    steps, targets = fit.held_out_predictions[:MAX_CALIBRATION_ROWS], rows.targets[indices]

    def compute_log_loss(factor: float) -> float:
        logits = outputs[indices] + factor * steps
        if rows.label_offsets is not None:
            return -special.log_expit((2 * targets - 1) * (rows.label_offsets + logits)).mean()
        return -special.log_softmax(logits, axis=1)[np.arange(len(indices)), targets].mean()

    return float(min(LOGIT_FACTORS, key=compute_log_loss))
