"""A protocol is a list of splits. Samples that happen in time are split in time, and others at random."""

from dataclasses import replace
from types import ModuleType
from typing import Annotated

import numpy as np

from kindling.core import rules
from kindling.core.errors import UserError
from kindling.core.rules import Fraction, PositiveInt
from kindling.core.settings import Settings
from kindling.core.split import Indices, Samples, Split, create_empty_indices, create_split
from kindling.evaluation import random_splits, time_splits


def _get_scheme(samples: Samples) -> ModuleType:
    return random_splits if samples.steps is None else time_splits


def holdout(samples: Samples, *, test: Fraction, repeats: PositiveInt, seed: int) -> list[Split]:
    indices = np.flatnonzero(samples.labelled)
    if not len(indices):  # Data without labels is used for pretraining only.
        return [create_split(samples, indices, indices)]
    if samples.test is None:
        return _get_scheme(samples).split_holdout(samples, test=test, repeats=repeats, seed=seed)
    if repeats > 1:
        raise UserError("evaluation.repeats would score the same samples each time: the test set is fixed.")
    return [create_split(samples, indices[~samples.test[indices]], indices[samples.test[indices]])]


def kfold(samples: Samples, *, folds: Annotated[int, rules.create_integer_rule(2)], seed: int) -> list[Split]:
    _validate_no_test_set(samples, "kfold")
    return _get_scheme(samples).split_kfold(samples, folds=folds, seed=seed)


def bootstrap(samples: Samples, *, rounds: PositiveInt, seed: int) -> list[Split]:
    _validate_no_test_set(samples, "bootstrap")
    return _get_scheme(samples).split_bootstrap(samples, rounds=rounds, seed=seed)


def create_member_splits(samples: Samples, split: Split, settings: Settings, *, number: int) -> list[Split]:
    """The split as each member gets it, with validation samples and a seed. `number` is its index in the run."""
    validation_indices = _select_validation_indices(samples, np.unique(split.train), settings)
    seeds = np.random.SeedSequence([settings.seed, number]).generate_state(settings.members).tolist()
    members = []
    for validation, seed in zip(validation_indices, seeds, strict=True):
        train = (
            _get_scheme(samples).select_training_indices(samples, split.train, validation)
            if len(validation)
            else split.train
        )
        if len(split.train) and len(train) < 2:
            raise UserError("Too few samples are left to train on. Use more data, or fewer lags, steps ahead or folds.")
        members.append(replace(split, train=train, validation=validation, seed=seed))
    return members


def _select_validation_indices(samples: Samples, indices: Indices, settings: Settings) -> list[Indices]:
    if not settings.validation:
        return [create_empty_indices()] * settings.members
    if samples.validation is not None and samples.validation[indices].any() and not settings.labels:
        return [indices[samples.validation[indices]]] * settings.members
    return _get_scheme(samples).select_validation_indices(
        samples, indices, members=settings.members, fraction=settings.validation, seed=settings.split_seed
    )


def uses_cross_validation(samples: Samples) -> bool:
    """Whether splits are alike and train on each other's test samples. If not, each is part of the next."""
    return _get_scheme(samples).USES_CROSS_VALIDATION


def get_encoder_indices(samples: Samples, splits: list[Split]) -> Indices:
    """The samples that the encoder is fitted on. All splits share its columns; each member fits its own scaling."""
    included_splits = splits if uses_cross_validation(samples) else splits[:1]
    return np.unique(np.concatenate([split.train for split in included_splits]))


def get_resampling_units(samples: Samples, indices: Indices) -> np.ndarray:
    """For each of these test samples, the unit that is resampled whole."""
    return _get_scheme(samples).get_resampling_units(samples, indices)


def keep_labels(samples: Samples, split: Split, labels: int, seed: int) -> Split:
    """Keep this many training labels, evenly over classes if there are any. The others become unlabelled."""
    indices = np.random.default_rng(seed).permutation(np.unique(split.train))
    classes = np.zeros_like(indices) if samples.classes is None else samples.classes[indices]
    if not len(np.unique(classes)) <= labels <= len(indices):
        raise UserError(
            f"data.labels={labels}: expected from {len(np.unique(classes))} (one per class) to {len(indices)} (all)."
        )
    ranks_in_class = np.zeros(len(indices), dtype=int)
    for code in np.unique(classes):
        ranks_in_class[classes == code] = np.arange((classes == code).sum())
    unlabelled_indices = indices[np.argsort(ranks_in_class, kind="stable")[labels:]]
    train = split.train[~np.isin(split.train, unlabelled_indices)]
    return replace(split, train=train, unlabelled=np.union1d(split.unlabelled, unlabelled_indices))


def _validate_no_test_set(samples: Samples, protocol: str) -> None:
    if samples.test is not None:
        raise UserError(
            f"evaluation={protocol} draws its own test samples, so it cannot score the ones you gave (data.test_path, "
            "or a test/ folder). Use evaluation=holdout, or point data.path at the training data alone."
        )
