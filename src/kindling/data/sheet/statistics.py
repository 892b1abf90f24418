"""Statistics of a numeric column."""

import numpy as np


def compute_offset(values: np.ndarray) -> float:
    """What to subtract from values so far from 0 that float32 would lose their differences. Otherwise 0."""
    known = values[np.isfinite(values)]
    return float(np.median(known)) if len(known) and abs(np.median(known)) > 1e3 * known.std() else 0.0


def find_outliers(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Which values lie orders of magnitude beyond all but the farthest hundredth of `reference`.

    Distances are compared on a logarithmic scale, where the long tail of prices or incomes has no such gap.
    """
    median = np.nanmedian(reference)
    distances = np.sort(np.abs(reference - median))
    distances = distances[distances > 0]
    if len(distances) < 20:
        return np.zeros(len(values), dtype=bool)
    usual = np.median(distances)
    far = max(distances[-1 - max(2, len(distances) // 100)] / usual, 4)
    return np.arcsinh(np.abs(values - median) / usual) > 2 * np.arcsinh(far)
