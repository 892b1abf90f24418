import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from kindling.data.series.intervals import compute_conformal_widths, compute_margins
from kindling.evaluation.intervals import TOO_FEW, Resampler, compute_difference, compute_wilson_interval
from kindling.targets.classification import ClassificationTarget
from kindling.targets.regression import RegressionTarget


def as_scored(actual, outputs):
    """The target, and the arguments of its scores."""
    target = (
        RegressionTarget(name="y")
        if actual.ndim == 2
        else ClassificationTarget(name="y", classes=list("abcd"[: outputs.shape[1]]))
    )
    return target, actual, target.decode_baseline(outputs), {}


def score(actual, outputs):
    target, *arguments = as_scored(actual, outputs)
    return target.score(*arguments)


def classified(random, cases, classes=2):
    actual = random.integers(classes, size=cases)
    logits = random.normal(size=(cases, classes)) + np.eye(classes)[actual]
    return actual, np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def regressed(random, cases):
    actual = 2 * random.normal(size=(cases, 1))
    return actual, actual + random.normal(size=(cases, 1))


@pytest.mark.parametrize("draw", [regressed, classified, lambda random, cases: classified(random, cases, 4)])
def test_resampled_scores_are_scikit_learns(draw):
    actual, outputs = draw(np.random.default_rng(0), 300)
    outputs = outputs if actual.ndim == 2 else (rounded := outputs.round(1) + 0.01) / rounded.sum(axis=1, keepdims=True)
    resampler = Resampler(np.arange(300))
    resampled = resampler.compute_scores(*as_scored(actual, outputs))
    assert {name: values[0] for name, values in resampled.items()} == pytest.approx(score(actual, outputs))
    rows = np.repeat(np.arange(300), (resampler.counts[1] @ resampler.sums).astype(int))
    for name, value in score(actual[rows], outputs[rows]).items():  # ROC AUC is linearised, so nearly the same
        assert resampled[name][1] == pytest.approx(value, abs=0.003)


def test_many_class_auc_is_one_against_the_rest():
    actual, outputs = classified(np.random.default_rng(0), 200, 3)
    assert score(actual, outputs)["roc_auc"] == pytest.approx(metrics.roc_auc_score(actual, outputs, multi_class="ovr"))


def test_wilson_is_scipys():
    for hits in (0, 17, 40):
        assert compute_wilson_interval(hits / 40, 40) == pytest.approx(
            tuple(stats.binomtest(hits, 40).proportion_ci(method="wilson")), abs=1e-6
        )


@pytest.mark.parametrize("draw", [regressed, classified])
@pytest.mark.slow
def test_intervals_cover_the_true_score(draw):
    random, resampler = np.random.default_rng(0), Resampler(np.arange(500))
    truth = score(*draw(random, 400_000))
    covered = dict.fromkeys(truth, 0)
    for _ in range(1000):
        for name, values in resampler.compute_scores(*as_scored(*draw(random, 500))).items():
            low, high = resampler.compute_interval(name, values)
            covered[name] += low <= truth[name] <= high
    assert all(920 <= count <= 980 for count in covered.values()), covered


def test_repeating_a_prediction_does_not_narrow_its_interval():
    actual, outputs = classified(np.random.default_rng(0), 200)
    widths = []
    for repeats in (1, 10):
        rows = np.tile(np.arange(200), repeats)
        resampler = Resampler(rows)
        resampled = resampler.compute_scores(*as_scored(actual[rows], outputs[rows]))
        widths.append([np.ptp(resampler.compute_interval(n, v)) for n, v in resampled.items()])
    np.testing.assert_allclose(*widths, rtol=0.06)


def test_a_paired_difference_sees_what_overlapping_intervals_hide():
    random, resampler = np.random.default_rng(0), Resampler(np.arange(300))
    actual, outputs = regressed(random, 300)
    ours, wider = (
        resampler.compute_scores(*as_scored(actual, actual + (outputs - actual) * f))["mae"] for f in (1, 1.01)
    )
    assert [compute_difference("mae", *pair).verdict for pair in ((ours, wider), (wider, ours))] == ["better", "worse"]
    assert compute_difference("mae", ours, ours).verdict == "too close to call"


def test_the_forecast_band_is_the_conformal_quantile():
    errors = np.c_[-np.arange(1.0, 20), [*range(1, 10), *[np.nan] * 10]]
    assert compute_conformal_widths(errors, 0.9) == [18, 9]
    # three errors cannot show it
    assert compute_conformal_widths(np.ones((3, 1)), 0.9) == pytest.approx([stats.t.ppf(0.95, 3)])


def test_an_interval_widens_only_after_too_many_misses():
    few, many = [*[-1.0] * 27, 1, 2, 3], [*[-1.0] * 20, *range(1, 10), np.nan]
    assert compute_margins(np.array([few, many]), 0.9).ravel().tolist() == [0, 7]


def test_few_units_give_a_positive_interval_or_none():
    actual, outputs = np.zeros((5, 1)), np.array([[0.1], [0.2], [0.1], [9], [0.3]])
    resampler = Resampler(np.arange(5))
    low, high = resampler.compute_intervals(resampler.compute_scores(*as_scored(actual, outputs)))["mae"]
    assert 0 < low < outputs.mean() < high
    resampler = Resampler(np.arange(5) // 2)
    resampled = resampler.compute_scores(*as_scored(actual, outputs))
    assert not resampler.compute_intervals(resampled)
    assert compute_difference("mae", resampled["mae"], 9 * resampled["mae"]).verdict == TOO_FEW


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("train", ["evaluation=holdout"]),
        ("train", ["evaluation=kfold", "evaluation.folds=5"]),
        ("train", ["evaluation=bootstrap", "evaluation.rounds=5"]),
        ("tune", ["trials=3"]),
    ],
)
def test_pure_noise_is_not_scored_above_chance(train, no_report, name, options):
    above = 0
    for seed in range(20):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(120, 8)), columns=list("abcdefgh"))
        frame.assign(y=random.integers(2, size=120)).to_csv("t.csv", index=False)
        small = ["members=1", "baselines=false", "model.embedding=null", "trainer.max_epochs=12", "model.width=64"]
        run = train("data=table", "data.path=t.csv", "data.target=y", *small, *options, f"seed={seed}", name=name)
        above += run.metrics["intervals"]["accuracy"][0] > 0.5
    assert above <= 3
