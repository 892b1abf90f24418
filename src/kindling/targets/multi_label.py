"""Any number of labels per sample, each with its own probability."""

from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor, nn
from torch.nn import functional

from kindling.core.batch import Batch
from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Target, Total, Validation, compute_sample_losses
from kindling.targets import decisions
from kindling.targets.classification import REGRESSION_LOSSES, compute_auc_terms, fit_inverse_temperature


@dataclass(frozen=True, kw_only=True)
class MultiLabelTarget(Target):
    """Targets and predictions are 0 or 1, [samples, labels]. A sample whose labels are unknown is a row of NaN."""

    labels: list[str]
    separator: str  # between the labels in one cell
    thresholds: list[float] = field(default_factory=list)  # A label is predicted above its threshold, by default 0.5.

    default_loss: ClassVar[str] = "binary_cross_entropy"
    metric_names: ClassVar[tuple[str, ...]] = ("micro_f1", "f1", "accuracy", "log_loss", "roc_auc")
    figures: ClassVar[tuple[str, ...]] = ("precision_recall",)

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def head(self) -> tuple:
        return *super().head, self.labels

    def get_thresholds(self) -> list[float]:
        return self.thresholds or [0.5] * len(self.labels)

    def validate_loss(self, loss: Any) -> None:
        if loss in (*REGRESSION_LOSSES, nn.CrossEntropyLoss, nn.NLLLoss, nn.BCELoss):
            raise UserError(f"{loss.__name__} does not suit several labels per sample. Use loss=binary_cross_entropy.")

    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        return "micro_f1"

    def find_known(self, targets: np.ndarray) -> np.ndarray:
        return ~np.isnan(targets[:, 0])

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        return torch.tensor(targets, dtype=torch.float32)

    def initialize_member(self, member: Member, targets: Tensor) -> None:
        """Start from each label's frequency, which a small learning rate would take many updates to reach."""
        known = targets[~targets[:, 0].isnan()]
        member.center[:] = ((known.sum(dim=0) + 0.5) / (len(known) + 1)).logit()

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        return compute_sample_losses(loss, member.center + outputs, batch.targets)

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        outputs = torch.cat([validation.outputs for validation in validations])
        centers = torch.cat([item.member.center.cpu().expand_as(item.outputs) for item in validations])
        targets = np.concatenate([validation.targets for validation in validations])

        def compute_log_loss(factor: Tensor) -> Tensor:
            return functional.binary_cross_entropy_with_logits(centers + factor * outputs, self.encode(targets, {}))

        factor = fit_inverse_temperature(compute_log_loss) if temperature_scaling else 1.0
        for validation in validations:
            validation.member.spread.fill_(factor)
        return self.tune_decisions((centers + factor * outputs).sigmoid().double().numpy(), targets, metric)

    def copy_calibration(self, calibrated: Member, member: Member) -> None:
        member.spread.copy_(calibrated.spread)

    def tunes_decisions(self, metric: str) -> bool:
        return metric in ("micro_f1", "f1")

    def tune_decisions(self, values: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        if not self.tunes_decisions(metric):
            return self
        return replace(self, thresholds=decisions.fit_thresholds(values, targets == 1, per_label=metric == "f1"))

    def activate(self, outputs: Tensor, member: Member) -> Tensor:
        return super().activate(outputs, member).sigmoid()

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return self.decode_baseline(outputs)

    def decode_baseline(self, values: np.ndarray) -> Predictions:
        return Predictions(values > self.get_thresholds(), values)

    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        frame = pd.DataFrame(predictions.probabilities, columns=[f"p_{label}" for label in self.labels])
        frame.insert(0, "predicted", self.decode_labels(predictions.predicted))
        return frame

    def get_linear_outputs(self, predictions: Predictions) -> dict[str, np.ndarray]:
        assert predictions.probabilities is not None
        logits = special.logit(predictions.probabilities[:, :3].clip(1e-300, 1 - 1e-16))
        return {f"logit(p_{label})": values for label, values in zip(self.labels, logits.T, strict=False)}

    def decode_labels(self, targets: np.ndarray) -> np.ndarray:
        """Each sample's labels joined by the separator, or None if they are unknown."""
        cells = np.array([self.separator.join(compress(self.labels, row)) for row in targets.tolist()], dtype=object)
        return np.where(self.find_known(targets), cells, None)

    def describe(self) -> dict[str, Any]:
        rule = "The probability of each label. All labels whose probability is above their threshold are predicted."
        return {"classes": self.labels, "thresholds": self.get_thresholds(), "separator": self.separator, "rule": rule}

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        """Accuracy counts exact matches of all labels. F1, log loss and ROC AUC are means over the labels."""
        actual, predicted, probabilities = targets == 1, predictions.predicted, predictions.probabilities
        assert probabilities is not None
        sample_count = total(np.ones(len(actual)))
        f1_numerators = 2 * total(actual & predicted)  # [sums, labels]
        f1_denominators = total(actual) + total(predicted)
        varying = np.flatnonzero(actual.any(axis=0) & ~actual.all(axis=0))
        auc_terms = np.zeros(len(actual))
        for index in varying:
            auc_terms += compute_auc_terms(actual[:, index], probabilities[:, index])
        return {
            "micro_f1": f1_numerators.sum(axis=1) / f1_denominators.sum(axis=1),
            "f1": np.nansum(f1_numerators / f1_denominators, axis=1) / (f1_denominators > 0).sum(axis=1),
            "accuracy": total((actual == predicted).all(axis=1)) / sample_count,
            "log_loss": total(_compute_log_losses(actual, probabilities)) / sample_count,
            "roc_auc": total(auc_terms / len(varying)) / sample_count,
        }

    def compute_residuals(self, targets: np.ndarray, predictions: Predictions, context: Context) -> np.ndarray:
        return predictions.probabilities - targets

    def compute_quick_scores(self, targets: np.ndarray, predictions: Predictions) -> dict[str, float]:
        assert predictions.probabilities is not None
        return {"log_loss": float(_compute_log_losses(targets == 1, predictions.probabilities).mean())}

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        actual, predicted = targets == 1, predictions.predicted
        counts, lines = decisions.describe_counts(
            self.labels, actual.sum(axis=0), predicted.sum(axis=0), (actual & predicted).sum(axis=0), noun="labels"
        )
        return {"labels": counts}, lines

    def get_importance_metric(self, metric: str) -> str:
        return "log_loss"


def _compute_log_losses(actual: np.ndarray, probabilities: np.ndarray) -> np.ndarray:  # -> [samples]
    return -np.log(np.where(actual, probabilities, 1 - probabilities).clip(np.finfo(float).eps)).mean(axis=1)
