"""One class per sample."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from kindling.core.batch import Batch
from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Target, Total, Validation, compute_sample_losses
from kindling.targets import decisions

DOMINANT = 0.85  # If one class has this fraction of the samples, a constant prediction has a high accuracy.
MIN_RANKED_SAMPLES = 3  # A class needs this many test samples for the line on its top-ranked ones.
REGRESSION_LOSSES = (nn.L1Loss, nn.MSELoss, nn.HuberLoss, nn.SmoothL1Loss)


@dataclass(frozen=True, kw_only=True)
class ClassificationTarget(Target):
    """Targets are codes [samples] into `classes`, and -1 where they are unknown."""

    classes: list[str]
    single_logit: bool = False  # Two classes share one output, as BCEWithLogitsLoss has it.
    weights: list[float] = field(default_factory=list)  # The class with the largest weight * probability is predicted.

    default_loss: ClassVar[str] = "cross_entropy"
    metric_names: ClassVar[tuple[str, ...]] = ("accuracy", "balanced_accuracy", "f1", "log_loss", "roc_auc")
    figures: ClassVar[tuple[str, ...]] = ("confusion", "calibration", "precision_recall", "probabilities")
    validation_measure: ClassVar[str] = "The Brier score, a squared error of the probabilities."

    @property
    def outputs(self) -> int:
        return 1 if self.single_logit else len(self.classes)

    @property
    def head(self) -> tuple:
        return *super().head, self.classes

    def validate_loss(self, loss: Any) -> None:
        if loss in REGRESSION_LOSSES:
            raise UserError(f"{loss.__name__} does not suit this target, which has classes. Use loss=cross_entropy.")

    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        return "f1" if np.bincount(targets).max() >= DOMINANT * len(targets) else "accuracy"

    def find_known(self, targets: np.ndarray) -> np.ndarray:
        return targets >= 0

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        return torch.tensor(targets, dtype=torch.long)

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        if self.single_logit:
            return compute_sample_losses(loss, outputs.view(batch.targets.shape), batch.targets.float())
        return compute_sample_losses(loss, outputs, batch.targets.long().view(len(outputs)))

    def compute_validation_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        """The Brier score, because the log loss starts to rise long before the accuracy peaks."""
        logits = self._get_logits(outputs)
        one_hot = batch.targets.view(-1, 1) == torch.arange(logits.shape[-1], device=logits.device)
        return (logits.softmax(dim=-1) - one_hot.float()).square().sum(dim=-1)

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        logits = torch.cat([self._get_logits(validation.outputs) for validation in validations])
        targets = np.concatenate([validation.targets for validation in validations])

        def compute_log_loss(factor: Tensor) -> Tensor:
            return functional.cross_entropy(factor * logits, torch.from_numpy(targets))

        factor = fit_inverse_temperature(compute_log_loss) if temperature_scaling else 1.0
        for validation in validations:
            validation.member.spread.fill_(factor)
        return self.tune_decisions((factor * logits).softmax(dim=-1).double().numpy(), targets, metric)

    def copy_calibration(self, calibrated: Member, member: Member) -> None:
        member.spread.copy_(calibrated.spread)

    def tunes_decisions(self, metric: str) -> bool:
        return metric in decisions.TUNED_METRICS

    def tune_decisions(self, values: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        if not self.tunes_decisions(metric):
            return self
        return replace(self, weights=decisions.fit_class_weights(values, targets, metric))

    def activate(self, outputs: Tensor, member: Member) -> Tensor:
        return (member.center + member.spread * self._get_logits(outputs)).softmax(dim=-1)

    def _get_logits(self, outputs: Tensor) -> Tensor:
        return functional.pad(outputs.reshape(-1, 1), (1, 0)) if self.single_logit else outputs

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return self.decode_baseline(outputs / outputs.sum(axis=1, keepdims=True))

    def decode_baseline(self, values: np.ndarray) -> Predictions:
        return Predictions((values * self.weights if self.weights else values).argmax(axis=1), values)

    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        frame = pd.DataFrame(predictions.probabilities, columns=[f"p_{name}" for name in self.classes])
        frame.insert(0, "predicted", self.decode_labels(predictions.predicted))
        return frame

    def get_linear_outputs(self, predictions: Predictions) -> dict[str, np.ndarray]:
        """The log-odds of a class against the first."""
        assert predictions.probabilities is not None
        log_probabilities = np.log(predictions.probabilities[:, :4].clip(np.finfo(float).tiny))
        first, *others = self.classes[:4]
        return {
            f"log(p_{name} / p_{first})": log_probabilities[:, code] - log_probabilities[:, 0]
            for code, name in enumerate(others, start=1)
        }

    def decode_labels(self, targets: np.ndarray) -> np.ndarray:
        return np.array([*self.classes, None], dtype=object)[targets]

    def describe(self) -> dict[str, Any]:
        rule = "The probability of each class. The one with the largest probability * weight is predicted."
        return {"classes": self.classes, "weights": self.weights or [1.0] * len(self.classes), "rule": rule}

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        """F1, balanced accuracy and ROC AUC are means over the classes."""
        probabilities, indices = predictions.probabilities, np.arange(len(targets))
        assert probabilities is not None

        def count_per_class(codes: np.ndarray, mask: Any = True) -> np.ndarray:
            return total(sparse.csr_array((np.ones(len(codes)) * mask, (indices, codes)), probabilities.shape))

        actual_counts, predicted_counts = count_per_class(targets), count_per_class(predictions.predicted)
        true_positives = count_per_class(targets, targets == predictions.predicted)
        sample_count = actual_counts.sum(axis=1)
        log_losses = -np.log(probabilities[indices, targets].clip(np.finfo(float).eps))
        auc_terms = sum(compute_auc_terms(targets == code, probabilities[:, code]) for code in np.unique(targets))
        return {
            "accuracy": true_positives.sum(axis=1) / sample_count,
            "balanced_accuracy": np.nanmean(true_positives / actual_counts, axis=1),
            "f1": np.nanmean(2 * true_positives / (actual_counts + predicted_counts), axis=1),
            "log_loss": total(log_losses) / sample_count,
            "roc_auc": total(auc_terms / len(np.unique(targets))) / sample_count,
        }

    def compute_residuals(self, targets: np.ndarray, predictions: Predictions, context: Context) -> np.ndarray:
        """Their squares add up to the Brier score."""
        return predictions.probabilities - (targets[:, None] == np.arange(len(self.classes)))

    def compute_quick_scores(self, targets: np.ndarray, predictions: Predictions) -> dict[str, float]:
        assert predictions.probabilities is not None
        true_probabilities = predictions.probabilities[np.arange(len(targets)), targets].clip(np.finfo(float).eps)
        return {
            "accuracy": float((predictions.predicted == targets).mean()),
            "log_loss": float(-np.log(true_probabilities).mean()),
        }

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        """The recall and the precision of each class."""
        assert predictions.probabilities is not None
        class_count = len(self.classes)
        actual_counts = np.bincount(targets, minlength=class_count)
        predicted_counts = np.bincount(predictions.predicted, minlength=class_count)
        true_positives = np.bincount(targets[targets == predictions.predicted], minlength=class_count)
        counts, lines = decisions.describe_counts(
            self.classes, actual_counts, predicted_counts, true_positives, noun="classes"
        )
        rarest = np.where(actual_counts >= MIN_RANKED_SAMPLES, actual_counts, len(targets)).argmin()
        if 0 < actual_counts[rarest] < len(targets) / (1.5 * np.count_nonzero(actual_counts)):
            probabilities = predictions.probabilities[:, rarest]
            lines.append(decisions.describe_top_ranked(probabilities, targets == rarest, self.classes[rarest]))
        return {"classes": counts}, lines

    def get_importance_metric(self, metric: str) -> str:
        return "log_loss"  # It is more sensitive than accuracy.


def fit_inverse_temperature(compute_log_loss: Callable[[Tensor], Tensor]) -> float:
    """Temperature scaling: the factor on validation logits that minimizes their log loss."""
    factors = torch.logspace(-1, 1.5, 26, base=2)  # The range is bounded, as separable samples have no finite optimum.
    losses = torch.stack([compute_log_loss(factor) for factor in factors])
    return factors[losses.argmin()].item()


def compute_auc_terms(is_positive: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """One term per sample whose mean is the ROC AUC, and whose variance gives DeLong's standard error."""

    def compute_fraction_below(others: np.ndarray, values: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return (others.searchsorted(values, "left") + others.searchsorted(values, "right")) / (
            2 * np.float64(len(others))
        )

    placement = np.empty(len(scores))
    placement[is_positive] = compute_fraction_below(scores[~is_positive], scores[is_positive])
    placement[~is_positive] = 1 - compute_fraction_below(scores[is_positive], scores[~is_positive])
    auc = placement[is_positive].mean()
    return auc + (placement - auc) / np.where(is_positive, is_positive.mean(), 1 - is_positive.mean())
