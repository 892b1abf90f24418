"""Score predictions on test samples beside the baselines, each with its uncertainty."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kindling.core.data import Data
from kindling.core.plugin import Baseline
from kindling.core.split import Indices, Split
from kindling.core.target import Predictions
from kindling.evaluation.intervals import Difference, Resampler, compute_difference
from kindling.evaluation.splits import get_resampling_units, uses_cross_validation
from kindling.targets.metrics import is_higher_better


@dataclass(frozen=True)
class Score:
    """The test metrics of one method."""

    title: str
    values: dict[str, float]
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    resampled: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    metric: str  # the main metric
    network: Score
    baselines: dict[str, Score]
    rows: Indices  # the test samples of all splits, one split after the other
    split: np.ndarray  # the split that each belongs to
    predictions: Predictions  # the network's, for those samples
    details: dict[str, Any]  # from `Target.get_details`, for metrics.json
    remarks: list[str]  # sentences for the summary

    @property
    def best_baseline(self) -> str | None:
        scores = {
            name: score.values[self.metric] for name, score in self.baselines.items() if self.metric in score.values
        }
        best = max if is_higher_better(self.metric) else min
        return best(scores, key=scores.__getitem__, default=None)

    @property
    def difference(self) -> Difference | None:
        """The network's score minus the best baseline's."""
        if self.best_baseline is None:
            return None
        baseline_scores = self.baselines[self.best_baseline].resampled
        return compute_difference(self.metric, self.network.resampled[self.metric], baseline_scores[self.metric])


def evaluate_predictions(
    data: Data, splits: list[Split], predictions: list[Predictions], metric: str, *, baselines: bool
) -> Evaluation:
    """`predictions` are the network's, for each split's test samples. Baselines are fitted anew in each split."""
    indices = np.concatenate([split.test for split in splits])
    targets, context = data.targets[indices], data.get_context(indices)
    resampler = Resampler(
        get_resampling_units(data.samples, indices),
        is_cross_validated=len(splits) > 1 and uses_cross_validation(data.samples),
    )

    def score_predictions(title: str, predicted: Predictions) -> Score:
        resampled = resampler.compute_scores(data.target, targets, predicted, context)
        values = data.target.score(targets, predicted, context)
        return Score(title, values, resampler.compute_intervals(resampled), resampled)

    baseline_scores = {}
    for name, baseline in data.encoder.create_baselines(data, metric).items() if baselines else ():
        title = baseline.title
        if baseline.max_rows and baseline.max_rows < len(splits[0].train):
            title += f" (on {baseline.max_rows:,} rows)"
        baseline_scores[name] = score_predictions(
            title, Predictions.join([_predict_baseline(baseline, data, split, metric) for split in splits])
        )
    joined = Predictions.join(predictions)
    details, remarks = data.target.get_details(targets, joined)
    return Evaluation(
        metric=metric,
        network=score_predictions("network", joined),
        baselines=baseline_scores,
        rows=indices,
        split=_get_split_indices(splits),
        predictions=joined,
        details=details,
        remarks=remarks,
    )


def _predict_baseline(baseline: Baseline, data: Data, split: Split, metric: str) -> Predictions:
    """Where the network's decisions are tuned for the metric, so are a baseline's, on a fifth of its samples."""
    random, train, target = np.random.default_rng(0), split.train, data.target
    if baseline.max_rows and len(train) > baseline.max_rows:
        train = random.choice(train, baseline.max_rows, replace=False)
    if target.tunes_decisions(metric):
        held_out = random.permutation(np.unique(train))[::5]
        values = baseline.predict(train[~np.isin(train, held_out)], held_out)
        target = target.tune_decisions(values, data.targets[held_out], metric)
    return target.decode_baseline(baseline.predict(train, split.test))


def wrap_scores(scores: dict[str, float], splits: list[Split], *, metric: str) -> Evaluation:
    """For a target such as a mask, whose predictions are too large to keep and to resample."""
    return Evaluation(
        metric=metric,
        network=Score("network", scores),
        baselines={},
        rows=np.concatenate([split.test for split in splits]),
        split=_get_split_indices(splits),
        predictions=Predictions(np.empty(0)),
        details={},
        remarks=[],
    )


def _get_split_indices(splits: list[Split]) -> np.ndarray:
    return np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
