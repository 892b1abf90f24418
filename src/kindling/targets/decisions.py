"""Decision rules on probabilities. The most probable class maximizes accuracy, but has a low recall on rare classes."""

from collections.abc import Sequence

import numpy as np

TUNED_METRICS = ("f1", "balanced_accuracy")  # These metrics weight all classes equally.
POWERS = np.linspace(0, 1.25, 26)
MAX_POWER_INCREASE = 0.2  # above the power with the best score
THRESHOLD_FACTORS = np.linspace(0.05, 0.95, 37)
MAX_LISTED_CLASSES = 10


def fit_class_weights(probabilities: np.ndarray, targets: np.ndarray, metric: str) -> list[float]:
    """A weight on each class's probability, chosen on validation samples. With two classes, this is a threshold.

    A class's weight is a power of its inverse frequency. All classes share the power, so a few samples suffice.
    """
    class_count = probabilities.shape[1]
    actual_counts = np.bincount(targets, minlength=class_count)
    is_present = actual_counts > 0
    inverse_frequencies = actual_counts.max() / np.where(is_present, actual_counts, actual_counts.max())

    def compute_score(power: float) -> float:
        predicted = (probabilities * inverse_frequencies**power).argmax(axis=1)
        true_positives = np.bincount(targets[targets == predicted], minlength=class_count)
        predicted_counts = np.bincount(predicted, minlength=class_count)
        divisor = (actual_counts + predicted_counts) / 2 if metric == "f1" else actual_counts
        return float((true_positives[is_present] / divisor[is_present]).mean())

    scores = _smooth_scores([compute_score(power) for power in POWERS])
    # Of the powers whose F1 is within about a standard error of the best, the largest has the highest recall.
    standard_error = min(0.03, 0.4 / np.sqrt(actual_counts[is_present].min())) / class_count if metric == "f1" else 0
    candidates = POWERS[scores >= scores.max() - standard_error]
    return (inverse_frequencies ** min(candidates[-1], POWERS[scores.argmax()] + MAX_POWER_INCREASE)).tolist()


def fit_thresholds(probabilities: np.ndarray, actual: np.ndarray, *, per_label: bool) -> list[float]:
    """A threshold for each label, which maximizes the macro F1 if `per_label`, and else the micro F1.

    For calibrated probabilities, the optimal threshold is half of the maximum F1 (Lipton et al., 2014). That F1 has
    less variance than the threshold that attains it. One factor for all labels corrects for miscalibration.
    """
    max_f1 = np.full(actual.shape[1], _compute_max_f1(probabilities.ravel(), actual.ravel()))
    for index in np.flatnonzero(actual.any(axis=0)) if per_label else ():
        max_f1[index] = _compute_max_f1(probabilities[:, index], actual[:, index])
    if not max_f1.any():
        return []

    def compute_f1(factor: float) -> float:
        predicted, axis = probabilities > factor * max_f1, 0 if per_label else None
        denominators = np.maximum(actual.sum(axis=axis) + predicted.sum(axis=axis), 1)
        return float(np.mean(2 * (actual & predicted).sum(axis=axis) / denominators))

    scores = _smooth_scores([compute_f1(factor) for factor in THRESHOLD_FACTORS])
    return (np.median(THRESHOLD_FACTORS[scores == scores.max()]) * max_f1).tolist()


def _compute_max_f1(probabilities: np.ndarray, actual: np.ndarray) -> float:
    order = np.argsort(-probabilities)
    f1 = 2 * actual[order].cumsum() / (actual.sum() + np.arange(1, len(actual) + 1))
    is_last_of_ties = np.diff(probabilities[order], append=-1) < 0
    return float(f1[is_last_of_ties].max(initial=0))


def _smooth_scores(scores: list[float]) -> np.ndarray:
    """With few positive samples the curve is noisy, and a broad maximum generalizes better than a narrow one."""
    return np.convolve(np.pad(scores, 3, mode="edge"), [1, 2, 3, 4, 3, 2, 1], mode="valid") / 16


def describe_counts(
    names: Sequence[str], actual: np.ndarray, predicted: np.ndarray, true_positives: np.ndarray, *, noun: str
) -> tuple[dict[str, dict[str, int]], list[str]]:
    """From counts per class or label: the entries for metrics.json, and lines that give recall and precision."""
    counts = {
        name: {"samples": int(actual[index]), "flagged": int(predicted[index]), "caught": int(true_positives[index])}
        for index, name in enumerate(names)
    }
    recalls = true_positives / np.maximum(actual, 1)
    indices, lines = np.flatnonzero(actual), []
    if len(indices) > MAX_LISTED_CLASSES:
        indices = indices[np.argsort(recalls[indices], kind="stable")[:3]]
        lines.append(f"The {noun} that were missed most often:")
    for index in indices:
        recall_text = f"caught {true_positives[index]:,} of {actual[index]:,} ({recalls[index]:.0%})"
        precision_text = "no flags"
        if predicted[index]:
            precision_text = f"{true_positives[index] / predicted[index]:.0%} of {predicted[index]:,} flags were right"
        lines.append(f"{names[index]}: {recall_text}; {precision_text}.")
    return counts, lines


def describe_top_ranked(probabilities: np.ndarray, is_positive: np.ndarray, name: str) -> str:
    """The number of true positives among the k most probable samples, for three values of k."""
    true_positives = is_positive[np.argsort(-probabilities, kind="stable")].cumsum()
    sizes = sorted({min(len(is_positive), max(1, round(factor * true_positives[-1]))) for factor in (0.5, 1, 2)})
    further = "".join(f"; the top {size:,} include {true_positives[size - 1]:,}" for size in sizes[1:])
    return (
        f"Sorted by their probability of {name}, the top {sizes[0]:,} test samples include "
        f"{true_positives[sizes[0] - 1]:,} of the {true_positives[-1]:,} that really are {name}{further}."
    )
