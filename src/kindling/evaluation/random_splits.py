"""Splits of samples that have no order. Groups and copies stay on one side, and classes are stratified."""

import math
import warnings
from fractions import Fraction

import numpy as np
lazy from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

from kindling.core.errors import UserError
from kindling.core.split import MAX_VALIDATION, Indices, Samples, Split, create_split, get_unit_ids

USES_CROSS_VALIDATION = True  # The test samples of one split train the networks of the others.
MIN_UNSEEN_SAMPLES = 50  # In fine-tuning, validation uses only unseen samples, if there are this many.


def split_holdout(samples: Samples, *, test: float, repeats: int, seed: int) -> list[Split]:
    indices = np.flatnonzero(samples.labelled)
    pool = indices if samples.validation is None else indices[~samples.validation[indices]]
    units, strata, unit_indices = _list_units(samples, pool, min_count=2)
    size = max(1, round(test * len(units)))
    if strata is not None and min(size, len(units) - size) < len(np.unique(strata)):
        strata = None
    splits = []
    for repeat in range(repeats):
        _, selected = train_test_split(units, test_size=size, stratify=strata, random_state=seed + repeat)
        test_indices = pool[np.isin(unit_indices, selected)]
        splits.append(create_split(samples, np.setdiff1d(indices, test_indices), test_indices))
    return splits


def split_kfold(samples: Samples, *, folds: int, seed: int) -> list[Split]:
    indices = np.flatnonzero(samples.labelled)
    fold_indices = _assign_folds(samples, indices, folds, seed)
    return [
        create_split(samples, indices[fold_indices != fold], indices[fold_indices == fold]) for fold in range(folds)
    ]


def split_bootstrap(samples: Samples, *, rounds: int, seed: int) -> list[Split]:
    indices = np.flatnonzero(samples.labelled)
    units, unit_indices = np.unique(get_unit_ids(samples)[indices], return_inverse=True)
    random = np.random.default_rng(seed)
    draws = [np.bincount(random.integers(len(units), size=len(units)), minlength=len(units)) for _ in range(rounds)]
    return [
        create_split(samples, np.repeat(indices, counts[unit_indices]), indices[counts[unit_indices] == 0])
        for counts in draws
    ]


def select_validation_indices(
    samples: Samples, indices: Indices, *, members: int, fraction: float, seed: int
) -> list[Indices]:
    """For each member, the training samples that it validates on instead. Members use different folds."""
    units = get_unit_ids(samples)
    if samples.is_memorized is not None and (~samples.is_memorized[indices]).sum() >= MIN_UNSEEN_SAMPLES:
        indices = indices[~np.isin(units[indices], units[samples.is_memorized])]
    # Two fifths are two of five folds.
    ratio = Fraction(fraction).limit_denominator(max(20, round(1 / fraction)))
    if len(indices) >= 2 * MAX_VALIDATION:
        ratio = min(ratio, Fraction(1, len(indices) // MAX_VALIDATION))
    folds = max(2, min(ratio.denominator, len(np.unique(units[indices]))))
    folds_per_member = min(max(1, round(ratio * folds)), folds - 1)
    members_per_round = math.ceil(folds / folds_per_member)
    rounds = [
        _assign_folds(samples, indices, folds, seed + first_member)
        for first_member in range(0, members, members_per_round)
    ]
    starts = [member % members_per_round * folds_per_member for member in range(members)]
    return [
        indices[(rounds[member // members_per_round] - start) % folds < folds_per_member]
        for member, start in enumerate(starts)
    ]


def select_training_indices(samples: Samples, train: Indices, validation: Indices) -> Indices:
    return train[~np.isin(train, validation)]


def get_resampling_units(samples: Samples, indices: Indices) -> np.ndarray:
    return get_unit_ids(samples)[indices]


def _list_units(
    samples: Samples, indices: Indices, *, min_count: int
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
    """The units to assign, their strata, and each sample's unit."""
    _, first, inverse = np.unique(get_unit_ids(samples)[indices], return_index=True, return_inverse=True)
    if len(first) < min_count:
        raise UserError(f"Expected at least {min_count} distinct rows or groups to split, got {len(first)}.")
    # Duplicates are assigned like any row and then follow their original, so they never move unrelated rows.
    units = first if samples.groups is not None or len(first) < 0.5 * len(indices) else np.arange(len(indices))
    if samples.classes is None:
        return units, None, first[inverse]
    strata = samples.classes[indices[units]]
    counts = np.bincount(strata)
    return units, np.where(counts[strata] < 2, counts.argmax(), strata), first[inverse]


def _assign_folds(samples: Samples, indices: Indices, folds: int, seed: int) -> np.ndarray:
    units, strata, unit_indices = _list_units(samples, indices, min_count=max(2, folds))
    stratify = strata is not None and np.bincount(strata).max() >= folds
    splitter = (StratifiedKFold if stratify else KFold)(folds, shuffle=True, random_state=seed)
    fold_indices = np.empty(len(indices), dtype=int)
    with warnings.catch_warnings(action="ignore"):  # A class with fewer rows than there are folds is valid.
        for fold, (_, selected) in enumerate(splitter.split(units, strata)):
            fold_indices[units[selected]] = fold
    if len(np.unique(fold_indices[unit_indices])) < folds:  # In a tiny set, a fold may hold only duplicates.
        distinct, inverse = np.unique(unit_indices, return_inverse=True)
        return np.random.default_rng(seed).permutation(len(distinct))[inverse] % folds
    return fold_indices[unit_indices]
