from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kindling.core.split import Samples
from kindling.evaluation.splits import bootstrap, create_member_splits, holdout, keep_labels, kfold
from tests.support.runs import ROOT

quick = settings(max_examples=30, deadline=None, derandomize=True)


def table(rows, seed=0, **more):
    classes = np.random.default_rng(seed).choice(3, size=rows, p=[0.6, 0.3, 0.1])
    return Samples(labelled=np.ones(rows, dtype=bool), classes=classes, **more)


def members_of(samples, split, *, count, share, seed=0):
    settings = SimpleNamespace(members=count, validation=share, seed=seed, split_seed=seed, labels=None)
    return create_member_splits(samples, split, settings, number=0)


@pytest.mark.parametrize("share", [0.01, 0.15, 0.3, 0.4, 0.75])
def test_each_member_validates_on_the_share_that_was_asked_for(share):
    samples = table(2500)
    (split,) = holdout(samples, test=0.2, repeats=1, seed=0)
    members = members_of(samples, split, count=5, share=share)
    assert [len(each.validation) for each in members] == [2000 * share] * 5
    assert len({tuple(each.validation) for each in members}) == 5


@quick
@given(st.integers(40, 400), st.integers(2, 10), st.integers(0, 99))
def test_folds_are_disjoint_complete_and_stratified(rows, folds, seed):
    samples = table(rows, seed)
    splits = kfold(samples, folds=folds, seed=seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(rows))
    assert all(sorted([*split.train, *split.test]) == list(range(rows)) for split in splits)
    if np.bincount(samples.classes).min() > 1:
        counts = [np.bincount(samples.classes[split.test], minlength=3) for split in splits]
        assert np.ptp(counts, axis=0).max() <= 1


def test_repeated_holdout_is_stratified_and_differs():
    samples = table(1000)
    splits = holdout(samples, test=0.2, repeats=3, seed=0)
    assert len({tuple(split.test) for split in splits}) == 3
    for split in splits:
        np.testing.assert_allclose(np.bincount(samples.classes[split.test]), np.bincount(samples.classes) * 0.2, atol=1)


def test_out_of_bag_share_is_one_over_e():
    splits = bootstrap(table(2000), rounds=30, seed=0)
    assert np.mean([len(split.test) for split in splits]) / 2000 == pytest.approx(0.368, abs=0.005)
    assert all(len(split.train) == 2000 for split in splits)


@quick
@given(st.sampled_from(["holdout", "kfold", "bootstrap"]), st.sampled_from(["groups", "originals"]), st.integers(0, 99))
def test_nothing_that_belongs_together_straddles_two_sides(protocol, kind, seed):
    units = np.random.default_rng(seed).integers(60 + 10 * seed, size=300)
    samples = table(300, seed, **{kind: units})
    samples.labelled[::9] = False
    splits = {
        "holdout": lambda: holdout(samples, test=0.2, repeats=2, seed=seed),
        "kfold": lambda: kfold(samples, folds=4, seed=seed),
        "bootstrap": lambda: bootstrap(samples, rounds=2, seed=seed),
    }[protocol]()
    for split in splits:
        members = members_of(samples, split, count=5, share=0.2, seed=seed)
        assert sorted(np.concatenate([each.validation for each in members])) == sorted(set(split.train))
        for each in members:
            train, validation, test = (set(units[rows]) for rows in (each.train, each.validation, split.test))
            assert not (train & validation or train & test or validation & test or test & set(units[each.unlabelled]))


@quick
@given(st.integers(100, 500), st.integers(1, 7), st.integers(2, 5))
def test_in_a_series_training_precedes_validation_precedes_test(steps, horizon, folds):
    origins = np.arange(10, steps)
    spans = np.c_[origins, origins + horizon - 1]
    samples = Samples(labelled=np.ones(len(origins), dtype=bool), steps=spans, observed=np.arange(steps))
    for split in [*holdout(samples, test=0.2, repeats=1, seed=0), *kfold(samples, folds=folds, seed=0)]:
        (each,) = members_of(samples, split, count=1, share=0.1)
        assert spans[each.train].max() < spans[each.validation].min()
        assert spans[each.validation].max() < spans[split.test].min()


def test_a_label_budget_is_even_over_classes():
    samples = table(1000)
    (split,) = holdout(samples, test=0.2, repeats=1, seed=0)
    kept = keep_labels(samples, split, 31, seed=0)
    assert sorted(np.bincount(samples.classes[kept.train])) == [10, 10, 11]
    assert sorted([*kept.train, *kept.unlabelled]) == sorted(split.train)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["evaluation=bootstrap"], "come after the scored ones"),
        (["data=credit", "data.test_path=test.csv", "evaluation=kfold"], "draws its own test samples"),
        (["data=credit", "data.test_path=test.csv", "evaluation=bootstrap"], "draws its own test samples"),
        (["evaluation.group=date"], "not a table"),
    ],
)
def test_protocols_that_would_mislead_are_refused(refusal, arguments, reason):
    pd.read_csv(ROOT / "data" / "credit_data.csv")[:50].assign(Age=99).to_csv("test.csv", index=False)
    assert reason in refusal("train", *arguments)
