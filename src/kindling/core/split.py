"""A split is lists of sample indices."""

from dataclasses import dataclass, field

import numpy as np

from kindling.core.errors import UserError

type Indices = np.ndarray  # indices of samples

MAX_VALIDATION = 20_000  # More samples would not select a better epoch.


def create_empty_indices() -> Indices:
    return np.empty(0, dtype=np.int64)


@dataclass(frozen=True)
class Split:
    """A protocol gives `train` and `test`. Each member then gets a copy with its own `validation` and `seed`."""

    train: Indices  # A bootstrap resample repeats rows.
    test: Indices
    # Only the inputs of these samples may be trained on.
    unlabelled: Indices = field(default_factory=create_empty_indices)
    validation: Indices = field(default_factory=create_empty_indices)
    seed: int = 0  # of the member's initial weights and its batches


def create_split(samples: Samples, train: Indices, test: Indices) -> Split:
    if len(train) + len(test) and not (len(train) and len(test)):
        raise UserError("Too few samples: a split has none to train on or none to score. Use more data or fewer folds.")
    units = get_unit_ids(samples)
    train = train[~np.isin(units[train], units[test])]  # A given validation directory may hold a copy of a test sample.
    unlabelled = ~samples.labelled & ~np.isin(units, units[test])
    if samples.test is not None:
        unlabelled &= ~samples.test
    return Split(train, test, np.flatnonzero(unlabelled))


@dataclass(kw_only=True)
class Samples:
    """What splitting needs to know. Each array has one entry per sample."""

    labelled: np.ndarray  # whether the sample has a target
    classes: np.ndarray | None = None  # its class, to stratify by
    groups: np.ndarray | None = None  # Samples of one group stay on one side of a split.
    originals: np.ndarray | None = None  # the index of its first duplicate, which decides its side of a split
    test: np.ndarray | None = None  # whether the user gave it as a test sample
    validation: np.ndarray | None = None  # or as a validation sample
    is_memorized: np.ndarray | None = None  # whether the `init_from` model was trained on its target
    steps: np.ndarray | None = None  # if samples happen in time: the first and last step of the target, [samples, 2]
    observed: np.ndarray | None = None  # the time steps that have a value, in order (not one per sample)
    series: np.ndarray | None = None  # which of several series it is a window of
    horizon: int = 1  # Samples that are fewer steps apart than this share some of their targets.
    is_tabular: bool = False  # Samples are independent rows, of which one time step may hold any share.
    max_scored: int | None = None  # A validation or test period is subsampled to this many samples.


def get_unit_ids(samples: Samples) -> np.ndarray:
    """For each sample, the unit that it cannot be separated from: its group, its original, or itself."""
    if samples.groups is not None:
        return samples.groups
    return np.arange(len(samples.labelled)) if samples.originals is None else samples.originals
