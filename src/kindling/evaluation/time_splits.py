"""Splits of samples that happen in time. Nothing is learned from what comes after a scored step."""

import math

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.core.split import MAX_VALIDATION, Indices, Samples, Split, create_split, get_unit_ids
from kindling.evaluation.intervals import MIN_UNITS

USES_CROSS_VALIDATION = False  # A later split trains on earlier test samples, but never the reverse.
TABLE_HINT = "For a table, evaluation.time=null splits at random."
MIN_SERIES = 10  # Fewer series than this are resampled in blocks of time.
ROLLING_FRACTION = 0.5  # Rolling origins score this last fraction of the time.


def split_holdout(samples: Samples, *, test: float, repeats: int, seed: int) -> list[Split]:
    if repeats > 1:
        raise UserError(
            f"evaluation.repeats would score the same samples each time: the test period is fixed. {TABLE_HINT}"
        )
    start = _find_nearest_start(samples, test) if samples.is_tabular else _find_period_start(samples, test)
    return [_split_period(samples, start, np.inf)]


def split_kfold(samples: Samples, *, folds: int, seed: int) -> list[Split]:
    starts = [_find_period_start(samples, ROLLING_FRACTION * (folds - fold) / folds) for fold in range(folds)]
    return [_split_period(samples, start, end) for start, end in zip(starts, [*starts[1:], np.inf], strict=True)]


def split_bootstrap(samples: Samples, *, rounds: int, seed: int) -> list[Split]:
    raise UserError(
        "evaluation=bootstrap would train on steps that come after the scored ones, so it is refused for a "
        f"series. Use evaluation=kfold, which rolls the origin forward. {TABLE_HINT}"
    )


def select_validation_indices(
    samples: Samples, indices: Indices, *, members: int, fraction: float, seed: int
) -> list[Indices]:
    """All members validate on the latest training samples."""
    assert samples.steps is not None
    first = samples.steps[indices, 0]
    count = max(1, round(fraction * len(indices)))
    if samples.series is None:
        count = min(count, MAX_VALIDATION)
    return [_subsample(samples, indices[first >= np.sort(first)[-count]])] * members


def select_training_indices(samples: Samples, train: Indices, validation: Indices) -> Indices:
    """No training target may lie in the validation period."""
    assert samples.steps is not None
    return train[samples.steps[train, 1] < samples.steps[validation, 0].min()]


def get_resampling_units(samples: Samples, indices: Indices) -> np.ndarray:
    """Errors within one series are alike, and so are those at neighbouring times. Whole series or blocks are drawn."""
    assert samples.steps is not None
    if samples.series is not None and len(np.unique(samples.series[indices])) >= MIN_SERIES:
        return samples.series[indices]
    times, time_indices = np.unique(samples.steps[indices, 0], return_inverse=True)
    block_count = max(1, min(round(math.sqrt(len(times))), len(times) // (2 * samples.horizon)))
    if samples.is_tabular and block_count < MIN_UNITS:
        return time_indices if len(times) >= MIN_UNITS else get_unit_ids(samples)[indices]
    return time_indices * block_count // len(times)


def _find_period_start(samples: Samples, fraction: float) -> int:
    """The step at which this last fraction of the observed steps begins."""
    assert samples.observed is not None
    return samples.observed[-max(1, round(fraction * len(samples.observed)))]


def _find_nearest_start(samples: Samples, fraction: float) -> int:
    """The step from which the fraction of the samples is nearest to `fraction`, as a ratio."""
    assert samples.observed is not None
    steps, first_indices = np.unique(samples.observed, return_index=True)
    distances = np.abs(np.log((1 - first_indices / len(samples.observed)) / fraction))
    return steps[1 + distances[1:].argmin()] if len(steps) > 1 else steps[0]


def _split_period(samples: Samples, start: float, end: float) -> Split:
    assert samples.steps is not None
    indices = np.flatnonzero(samples.labelled)
    first, last = samples.steps[indices].T
    return create_split(samples, indices[last < start], _subsample(samples, indices[(first >= start) & (first < end)]))


def _subsample(samples: Samples, indices: Indices) -> Indices:
    """At most `max_scored` of these samples, distributed evenly over the series."""
    if samples.max_scored is None or len(indices) <= samples.max_scored:
        return indices
    shuffled = np.random.default_rng(0).permutation(indices)
    if samples.series is not None:
        ranks_in_series = pd.Series(shuffled).groupby(samples.series[shuffled]).cumcount().to_numpy()
        shuffled = shuffled[np.argsort(ranks_in_series, kind="stable")]
    return np.sort(shuffled[: samples.max_scored])
