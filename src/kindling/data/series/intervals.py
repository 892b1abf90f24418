"""How wide a forecast's interval has to be, going by past errors."""

import math

import numpy as np
from scipy import special

from kindling.core.target import Predictions

TOLERANCE = 1.5  # An interval widens once it has lately missed this many times as often as it should.


def compute_coverage(targets: np.ndarray, predictions: Predictions) -> float:
    """The share of the known targets that lie within their interval."""
    assert predictions.lower is not None and predictions.upper is not None
    return float(((predictions.lower <= targets) & (targets <= predictions.upper))[~np.isnan(targets)].mean())


def compute_conformal_widths(errors: np.ndarray, coverage: float) -> list[float]:
    """For each step ahead, the half-width that would have covered this share of the errors [samples, steps]."""
    widths = []
    for step in np.abs(errors).T:
        known = np.abs(errors[~np.isnan(errors)]) if np.isnan(step).all() else step[~np.isnan(step)]
        known.sort()
        rank = math.ceil((len(known) + 1) * coverage)  # the conformal quantile
        if rank <= len(known):
            widths.append(float(known[rank - 1]))
        else:  # There are too few errors for that quantile, so Student's distribution stands in.
            student = special.stdtrit(len(known), (1 + coverage) / 2) * np.sqrt(np.mean(known**2))
            widths.append(float(max(student, known.max())))
    return widths


def compute_margins(misses: np.ndarray, coverage: float) -> np.ndarray:
    """What to add on both sides of each forecast's interval, [forecasts, 1].

    `misses` [forecasts, any] says how far its latest known values lay outside their intervals, or is NaN. The margin
    is 0 unless too many did, and then it is the one that would have held enough of them.
    """
    count = (~np.isnan(misses)).sum(axis=1)
    too_many = (misses > 0).sum(axis=1) > np.maximum(2, TOLERANCE * (1 - coverage) * count)
    ranks = np.minimum(np.ceil((count + 1) * coverage).astype(int), count)[too_many] - 1
    found = np.zeros((len(misses), 1))
    found[too_many] = np.take_along_axis(np.sort(misses[too_many], axis=1), ranks[:, None], axis=1)
    return found
