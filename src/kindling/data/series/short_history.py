"""Intervals for series that have too few values to show their own amplitude."""

from dataclasses import replace

import numpy as np

from kindling.core.split import Indices
from kindling.core.target import Predictions
from kindling.data.series.intervals import compute_conformal_widths
from kindling.data.series.scales import MAX_ROWS
from kindling.data.series.windows import MIN_VALUES, Windows

SMALL_AMPLITUDE = 20  # times `least_unit`: the amplitude of a small series, which gives a last value of 0 a scale


def fit_relative_band(windows: Windows, train: Indices, targets: np.ndarray, coverage: float) -> list[float]:
    """Per step ahead, the relative change from the last value that covers `coverage` of all series' training targets.

    `targets` is [train, horizon].
    """
    sample = slice(None, None, len(train) // MAX_ROWS + 1)
    last_values, scales = _get_last_values(windows, train[sample])
    return compute_conformal_widths((targets[sample] - last_values) / scales, coverage)


def widen_short_histories(windows: Windows, rows: Indices, predictions: Predictions, floor: np.ndarray) -> Predictions:
    """Extend the interval of each window with fewer than `MIN_VALUES` values to the layout's `relative_band`."""
    layout = windows.layout
    if not layout.relative_band or predictions.lower is None or predictions.upper is None:
        return predictions
    value_counts = (~np.isnan(windows.cut(windows.filled, rows, layout.lags))).sum(axis=1, keepdims=True)
    is_short = value_counts < min(MIN_VALUES, layout.lags)
    last_values, scales = _get_last_values(windows, rows)
    widths = scales * np.array(layout.relative_band)
    lower = np.minimum(predictions.lower, np.maximum(last_values - widths, floor))
    upper = np.maximum(predictions.upper, last_values + widths)
    return replace(
        predictions,
        lower=np.where(is_short, lower, predictions.lower),
        upper=np.where(is_short, upper, predictions.upper),
    )


def _get_last_values(windows: Windows, rows: Indices) -> tuple[np.ndarray, np.ndarray]:
    """Each window's last value, and the scale of a change from it. Both are [rows, 1]."""
    last_values = windows.level[rows]
    return last_values, np.abs(last_values) + SMALL_AMPLITUDE * windows.layout.least_unit
