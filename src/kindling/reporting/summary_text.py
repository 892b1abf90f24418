"""Scores in words."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from kindling.core.data import Data
from kindling.core.target import Target
from kindling.core.terminal import Table
from kindling.evaluation.intervals import Difference
from kindling.evaluation.scoring import Evaluation, Score
from kindling.reporting.canvas import truncate_text
from kindling.reporting.result import DataResult, Result
from kindling.targets.metrics import format_interval, format_score, get_base_metric, get_metric_title, is_higher_better
from kindling.targets.multi_label import MultiLabelTarget
from kindling.targets.multi_regression import MultiRegressionTarget

MEANINGS = {
    "mae": "the mean size of the errors, in the target's units",
    "mase": "the MAE divided by that of repeating a series' last season on its history. It lets large and small "
    "series count alike",
    "rmse": "the root of the mean squared error, in the target's units. Large errors weigh more than in the MAE",
    "mse": "the mean squared error",
    "r2": "the share of the target's variance that is explained: 1 is perfect, and 0 is no better than its mean",
    "accuracy": "the share of predictions that are right",
    "balanced_accuracy": "the share of a class that is caught, as a mean over the classes",
    "f1": "from 0 to 1, and high only if each class is caught and its flags are right",
    "micro_f1": "from 0 to 1, over all labels together: high only if most are found and most predicted ones are right",
    "log_loss": "the surprise at the true class: 0 is perfect, and a sure mistake costs much",
    "roc_auc": "how often a sample of a class is rated above one of another class: 0.5 is chance, and 1 is perfect",
}
# These replace the meanings above.
TARGET_MEANINGS: dict[type, dict[str, str]] = {
    MultiRegressionTarget: {
        "r2": "the share of a target's variance that is explained, as a mean over the targets: 1 is perfect",
    },
    MultiLabelTarget: {
        "accuracy": "the share of samples for which every label is right",
        "f1": "from 0 to 1, for each label alone and then averaged, so that rare labels count as much as common ones",
        "log_loss": "the surprise at each label's true state: 0 is perfect, and a sure mistake costs much",
        "roc_auc": "how often a sample with a label is rated above one without it: 0.5 is chance, and 1 is perfect",
    },
}
MAX_TARGET_COLUMNS = 3  # in the score table
# How a method did, after its name.
CLAUSES = {
    "mae": "is off by {}",
    "rmse": "is off by {}",
    "mase": "is off by {}",
    "accuracy": "is right {} of the time",
}


def describe_verdict(result: DataResult) -> tuple[str, str]:
    """The network's score in the data's own words beside the best baseline's, and "better", "worse" or ""."""
    evaluation = result.evaluation
    assert evaluation is not None
    metric, difference = evaluation.metric, evaluation.difference
    if metric not in evaluation.network.values:
        return "", ""
    text = f"The network {_describe_score(metric, evaluation.network)}{_describe_units(evaluation, result.data)}"
    if difference is None or evaluation.best_baseline is None:
        return f"{text}.", ""
    linear_names = result.data.encoder.list_linear_baselines() if result.equations else []
    if evaluation.best_baseline in linear_names:
        return f"{text}. {_describe_same_model(evaluation, evaluation.best_baseline)}", ""
    best = evaluation.baselines[evaluation.best_baseline]
    text += f'; the best simple method, "{best.title}", {_describe_score(metric, best)}. '
    text += _describe_difference(metric, difference)
    if name := next((name for name in linear_names if name in evaluation.baselines), None):
        text += f" {_describe_same_model(evaluation, name)}"
    return text, difference.verdict if difference.verdict in ("better", "worse") else ""


def _describe_same_model(evaluation: Evaluation, name: str) -> str:
    baseline = evaluation.baselines[name]
    return (
        f'The network is the same model as "{baseline.title}", which {_describe_score(evaluation.metric, baseline)}. '
        "Only the fit differs: gradient descent trained the network, and a solver fitted the other."
    )


def _describe_difference(metric: str, difference: Difference) -> str:
    if difference.low is None or difference.high is None:
        return "There are too few cases to tell which is better."

    is_ahead = difference.value > 0 if is_higher_better(metric) else difference.value < 0
    low, high = (difference.low, difference.high) if difference.value >= 0 else (-difference.high, -difference.low)
    size = f"by {format_score(metric, abs(difference.value))} (95% interval {format_interval(metric, low, high)})"
    if difference.verdict == "better":
        return f"The network is better, {size}."
    if difference.verdict == "worse":
        return f"The simple method wins, {size}."
    return f"It is too close to call: the network is {'ahead' if is_ahead else 'behind'} {size}."


def _describe_score(metric: str, score: Score) -> str:
    return CLAUSES.get(metric, f"scores {{}} in {get_metric_title(metric)}").format(
        format_score(metric, score.values[metric])
    )


def _describe_units(evaluation: Evaluation, data: Data) -> str:
    """What follows "off by 671", such as " riders a day, about 4%"."""
    metric, name, step = evaluation.metric, data.target.name, data.encoder.step
    if metric == "mase":
        return " times a series' usual change over a season (MASE)"
    if metric == "r2" and isinstance(data.target, MultiRegressionTarget):
        return f", as a mean over {len(data.target.parts):,} targets"
    if metric == "accuracy" and isinstance(data.target, MultiLabelTarget):
        return " in all of a sample's labels"
    if metric not in ("mae", "rmse"):
        return ""
    counts_things = re.fullmatch(r"[a-z _]+[^siu]s", name, re.IGNORECASE)  # "riders", but not "price" or "class"
    words = f" {name}" if counts_things else f" in {name}"
    if counts_things and step.isalpha():
        words += f" {'an' if step == 'hour' else 'a'} {step}"
    if metric == "rmse":
        words += " (RMSE)"
    actual = data.targets[evaluation.rows]
    if np.nanmin(actual) >= 0 and np.nanmax(actual) > 0:  # A share of values around zero would mean nothing.
        percent = 100 * evaluation.network.values[metric] / np.nanmean(actual)
        if 0.001 <= percent < 100:
            words += f", about {percent:,.0f}%" if percent >= 0.95 else f", about {percent:.1g}%"
    return words


def _list_shown_metrics(evaluation: Evaluation) -> list[str]:
    """Of the scores of single targets, only the first RMSEs have a column."""
    names = [name for name in evaluation.network.values if name != "mse"]
    per_target = [name for name in names if name.startswith("rmse/")][:MAX_TARGET_COLUMNS]
    return list(
        dict.fromkeys([evaluation.metric, *(name for name in names if get_base_metric(name) == name), *per_target])
    )


def create_score_table(evaluation: Evaluation) -> Table:
    """One row per method, the network first."""
    metric, network, names = evaluation.metric, evaluation.network, _list_shown_metrics(evaluation)

    def format_row(score: Score) -> list[str]:
        cells = [format_score(name, score.values[name]) if name in score.values else "" for name in names]
        if metric in network.intervals:
            cells.insert(1, format_interval(metric, *score.intervals[metric]) if metric in score.intervals else "")
        return [score.title, *cells]

    header = [f"{len(evaluation.rows):,} test samples", *(truncate_text(get_metric_title(name), 24) for name in names)]
    if metric in network.intervals:
        header.insert(2, "95% interval")
    return header, [format_row(score) for score in (network, *evaluation.baselines.values())]


def create_glossary(evaluation: Evaluation, target: Target) -> dict[str, str]:
    """What each column of the score table means."""
    known = MEANINGS | TARGET_MEANINGS.get(type(target), {})
    names = map(get_base_metric, _list_shown_metrics(evaluation))
    meanings = {get_metric_title(name): known[name] for name in names if name in known}
    if evaluation.metric in evaluation.network.intervals:
        meanings["95% interval"] = (
            f"where the {get_metric_title(evaluation.metric)} would lie on other test samples like these"
        )
    return meanings


def create_logged_table(metrics: dict[str, Any]) -> Table:
    """What a LightningModule logged for the weights that were kept."""
    scores = metrics["validation"] | metrics["test"]
    return [f"epoch {metrics['best_epoch']}", "value"], [[key, f"{value:.4g}"] for key, value in scores.items()]


def describe_budget(result: Result) -> list[str]:
    """Why the number of updates is not the one on the command line."""
    requested, update_count = result.requested_updates, result.metrics["updates"]
    if requested is None or update_count in (0, requested):
        return []
    if result.settings.override_keys & {"trainer.max_epochs", "trainer.max_steps"}:
        cause = "the trainer's own limit overrides it"
    elif update_count > requested:
        epoch_count = max(fit_result.epochs for fit_result in result.fits)
        cause = f"it is rounded up to {epoch_count:,} whole epoch{'s' if epoch_count > 1 else ''}"
    else:
        cause = "training stopped early"
    return [f"updates={requested} became {update_count:,}, as {cause}."]


def describe_best_epoch(metrics: dict[str, Any]) -> str:
    if metrics.get("final_weights"):
        return "The final weights were kept, as your code changed them at the end of training."
    if not metrics["metric"]:
        return "The last epoch was kept, as the module logs no total validation loss. metric=KEY chooses a logged key."
    best = "highest" if metrics["maximize"] else "lowest"
    return f"Epoch {metrics['best_epoch']} was kept: it had the {best} {metrics['metric']}."


def describe_pretraining(curves: dict[str, list[tuple[int, float]]]) -> str:
    """What pretraining has achieved, as far as labels can tell."""
    advice = "It predicts nothing yet, so it has no test score. Fine-tune it with init_from."
    if not (probe := curves.get("probe/accuracy")):
        return f"The network has learned features. {advice}"
    before = f", from {probe[0][1]:.0%} before training" if probe[0][0] == 0 else ""
    finding = f"a sample's nearest neighbours have its class {probe[-1][1]:.0%} of the time{before}"
    return f"By the network's features, {finding}. {advice}"


def create_number_formatter(size: float) -> Callable[[float], str]:
    """Formats numbers with as many decimals as give one of this size four digits."""
    decimals = min(max(3 - math.floor(math.log10(size)), 0), 12) if 0 < size < math.inf else 0
    return lambda value: f"{value:z,.{decimals}f}"
