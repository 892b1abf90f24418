"""95% intervals for scores and for differences between them, by resampling whole units of test samples.

Every score is a function of a few means over samples. So each unit's terms are summed once, and a thousand resamples
are one matrix product.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from kindling.core.target import Context, Predictions, Target
from kindling.targets.metrics import METRICS, get_base_metric

RESAMPLES = 1000
MAX_UNITS = 2000  # More are merged at random, which does not change the variance of a mean.
MIN_UNITS = 4  # Fewer give no usable estimate of the variance.
TOO_FEW = "too few cases to tell"
Z = 1.959964


class Resampler:
    """Draws resamples of units. The same units give the same resamples, so scores from them are paired."""

    def __init__(self, units: np.ndarray, *, is_cross_validated: bool = False) -> None:
        """`units` names, for each prediction, the distinct row, group or block of time that it belongs to.

        With `is_cross_validated`, test samples also trained each other's networks. Each pair of samples then
        acts on the score twice, which can double its variance, and resampling does not see that.
        """
        self.variance_factor = 2 if is_cross_validated else 1
        distinct, unit_indices = np.unique(units, return_inverse=True)
        self.unit_count, count = len(distinct), min(len(distinct), MAX_UNITS)
        random = np.random.default_rng(0)
        merged_indices = (random.permutation(self.unit_count) % count)[unit_indices]
        self.sums = sparse.csr_array(
            (np.ones(len(units)), (merged_indices, np.arange(len(units))))
        )  # [merged units, predictions]
        draws = random.integers(count, size=(RESAMPLES, count)) + count * np.arange(RESAMPLES)[:, None]
        counts = np.bincount(draws.ravel(), minlength=RESAMPLES * count).reshape(RESAMPLES, count)
        self.counts = np.vstack([np.ones(count), counts])  # The first row is the test set itself.
        # With few units the bootstrap is too narrow. This factor converts the normal interval to Student's.
        self.width_factor = (
            special.stdtrit(count - 1, 0.975) / Z * math.sqrt(self.variance_factor * count / max(1, count - 1))
        )
        if count < MIN_UNITS:
            self.width_factor = math.nan

    def compute_scores(
        self, target: Target, targets: np.ndarray, predictions: Predictions, context: Context
    ) -> dict[str, np.ndarray]:
        """Each score on the test set itself, followed by its value in each resample."""
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = target.compute_metrics(targets, predictions, context, self._sum_terms)
            return {
                name: np.r_[values[0], values[0] + self.width_factor * (values[1:] - values[0])]
                for name, values in scores.items()
            }

    def compute_intervals(self, resampled: dict[str, np.ndarray]) -> dict[str, tuple[float, float]]:
        """The interval of each finite score. There are none with fewer than MIN_UNITS units."""
        if self.unit_count < MIN_UNITS:
            return {}
        return {
            name: self.compute_interval(name, values) for name, values in resampled.items() if np.isfinite(values[0])
        }

    def compute_interval(self, metric: str, resampled: np.ndarray) -> tuple[float, float]:
        """Percentiles of the resampled score; Wilson's interval for accuracy, which holds near 0 and 1 too."""
        if metric == "accuracy":
            # The effective sample size lies between the counts of units and of predictions.
            proportion, variance = resampled[0], resampled[1:].var()
            minimum, maximum = self.unit_count / self.variance_factor, self.sums.shape[1] / self.variance_factor
            return compute_wilson_interval(
                proportion,
                np.clip(proportion * (1 - proportion) / variance, minimum, maximum) if variance > 1e-15 else minimum,
            )
        (low, high), (minimum, maximum) = _compute_percentiles(resampled), METRICS[get_base_metric(metric)].bounds
        if (minimum, maximum) == (0, math.inf) and low < resampled[0]:  # An error is widened downwards by a factor.
            low = float(resampled[0] * max(0, 1 - (1 - low / resampled[0]) / self.width_factor) ** self.width_factor)
        return max(low, minimum), min(high, maximum)

    def _sum_terms(self, terms: Any) -> np.ndarray:  # [predictions, ...] -> [1 + resamples, ...]
        return self.counts @ (self.sums @ terms.astype(float))


def compute_wilson_interval(proportion: float, count: float) -> tuple[float, float]:
    center = (proportion + Z**2 / (2 * count)) / (1 + Z**2 / count)
    half_width = Z * math.sqrt(proportion * (1 - proportion) / count + Z**2 / (4 * count**2)) / (1 + Z**2 / count)
    return float(max(center - half_width, 0)), float(min(center + half_width, 1))


@dataclass(frozen=True)
class Difference:
    value: float
    low: float | None
    high: float | None
    verdict: str  # "better", "worse", "too close to call" or TOO_FEW


def compute_difference(metric: str, first: np.ndarray, second: np.ndarray) -> Difference:
    """The first score minus the second, from resamples of the same units."""
    if np.isnan(first[1:] - second[1:]).all():
        return Difference(float(first[0] - second[0]), None, None, TOO_FEW)
    low, high = _compute_percentiles(first - second)
    if low <= 0 <= high:
        verdict = "too close to call"
    else:
        verdict = "better" if (low > 0) == METRICS[get_base_metric(metric)].higher_is_better else "worse"
    return Difference(float(first[0] - second[0]), low, high, verdict)


def _compute_percentiles(resampled: np.ndarray) -> tuple[float, float]:
    finite = resampled[1:][np.isfinite(resampled[1:])]
    low, high = np.percentile(finite, [2.5, 97.5]) if len(finite) else (-np.inf, np.inf)
    return float(low), float(high)
