"""Several numbers per sample, each with its own scale."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.batch import Batch
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Target, Total, Validation, compute_sample_losses
from kindling.targets.metrics import format_score, get_base_metric, get_metric_title
from kindling.targets.quantile import QuantileTarget, compute_pinball_losses
from kindling.targets.regression import RegressionTarget

PART_METRICS = ("rmse", "mae", "r2")  # Each is reported as METRIC/NAME.


@dataclass(frozen=True, kw_only=True)
class MultiRegressionTarget(Target):
    """Targets are [samples, parts], with NaN for each unknown value. Each part is the target of one column.

    The outputs are the parts' predictions. With intervals, their low quantiles follow, and then their high ones.
    """

    part_fields: list[dict[str, Any]]

    default_loss: ClassVar[str] = "mse"
    figures: ClassVar[tuple[str, ...]] = ("target_scores", "scatter")

    @classmethod
    def from_parts(cls, parts: Sequence[RegressionTarget]) -> Self:
        return cls(name=", ".join(part.name for part in parts), part_fields=[asdict(part) for part in parts])

    @cached_property
    def parts(self) -> list[RegressionTarget]:
        part_class = QuantileTarget if "coverage" in self.part_fields[0] else RegressionTarget
        return [part_class(**fields) for fields in self.part_fields]

    @property
    def column_names(self) -> list[str]:
        return [part.name for part in self.parts]

    @property
    def metric_names(self) -> tuple[str, ...]:  # type: ignore[override]
        return "r2", *(f"{metric}/{name}" for metric in PART_METRICS for name in self.column_names)

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts)

    @property
    def head(self) -> tuple:
        return tuple(part.head for part in self.parts)

    def split_parts(
        self, targets: np.ndarray, predictions: Predictions
    ) -> Iterator[tuple[RegressionTarget, np.ndarray, Predictions]]:
        """Each part, with its targets and predictions [samples, 1] for the samples where its target is known."""
        for index, part in enumerate(self.parts):
            is_known = ~np.isnan(targets[:, index])
            yield part, targets[is_known, index, None], predictions[is_known, index, None]

    def _split_columns(self, values: Any) -> Iterator[tuple[RegressionTarget, Any]]:
        """Each part, with a view of its columns of targets or outputs."""
        return ((part, values[:, index :: len(self.parts)]) for index, part in enumerate(self.parts))

    def validate_loss(self, loss: Any) -> None:
        self.parts[0].validate_loss(loss)

    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        return "r2"  # It has no unit, so it can be averaged over the parts.

    def find_known(self, targets: np.ndarray) -> np.ndarray:
        return ~np.isnan(targets).all(axis=1)

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        return torch.cat([part.encode(values, context) for part, values in self._split_columns(targets)], dim=1)

    def initialize_member(self, member: Member, targets: Tensor) -> None:
        for index, part in enumerate(self.parts):
            center, spread = part.compute_scaling(targets[:, index])
            member.center[:, index :: len(self.parts)] = center
            member.spread[:, index :: len(self.parts)] = spread

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        """The mean over the parts. An unknown target is replaced by its output, so that its error is 0."""
        part_count = len(self.parts)
        outputs = outputs.unflatten(1, (-1, part_count))  # [batch, outputs per part, parts]
        targets = ((batch.targets - member.center[:, :part_count]) / member.spread[:, :part_count])[:, None]
        targets = torch.where(targets.isnan(), outputs.detach(), targets)
        losses = compute_sample_losses(loss, outputs[:, 0], targets[:, 0])
        if isinstance(first_part := self.parts[0], QuantileTarget):
            errors = (targets - outputs)[:, 1:].transpose(1, 2)  # [batch, parts, 2]
            losses = losses + compute_pinball_losses(errors, first_part.coverage).mean(dim=1)
        return losses

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        if not validations:
            return self
        outputs = torch.cat([self.activate(validation.outputs, validation.member) for validation in validations])
        targets = np.concatenate([validation.targets for validation in validations])
        unscaled_member = Member(nn.Identity(), nn.Identity(), self.parts[0].outputs)
        parts = []
        for index, (part, part_outputs) in enumerate(self._split_columns(outputs)):
            known = np.flatnonzero(~np.isnan(targets[:, index]))
            validation = Validation(unscaled_member, known, part_outputs[known], targets[known, index, None], {})
            part_validations = [validation] if len(known) else []
            parts.append(part.calibrate(part_validations, metric=get_base_metric(metric), temperature_scaling=False))
        return replace(self, part_fields=[asdict(part) for part in parts])

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return Predictions.join([part.decode(values, context) for part, values in self._split_columns(outputs)], axis=1)

    def decode_baseline(self, values: np.ndarray) -> Predictions:
        return Predictions.join([part.decode_baseline(column) for part, column in self._split_columns(values)], axis=1)

    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        frames = [
            part.tabulate(predictions[:, index]).add_suffix(f"_{part.name}") for index, part in enumerate(self.parts)
        ]
        return pd.concat(frames, axis=1)

    def tabulate_actual(self, targets: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(targets, columns=self.column_names).add_prefix("actual_")

    def get_linear_outputs(self, predictions: Predictions) -> dict[str, np.ndarray]:
        return dict(zip(self.column_names[:3], predictions.predicted.T, strict=False))

    def describe(self) -> dict[str, Any]:
        parts = [
            {"target": part.name, "outputs": list(range(index, self.outputs, len(self.parts)))} | part.describe()
            for index, part in enumerate(self.parts)
        ]
        rule = "Each entry of parts lists its output indices and has its own rule."
        return {"targets": self.column_names, "parts": parts, "rule": rule}

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        """`r2` is the mean over the parts for which it is defined."""
        part_scores = [
            part.compute_metrics(values, predictions[:, index, None], context, total)
            for index, (part, values) in enumerate(self._split_columns(targets))
        ]
        r2 = np.ma.masked_invalid([scores["r2"] for scores in part_scores]).mean(axis=0).filled(np.nan)
        return {"r2": r2} | {
            f"{metric}/{name}": scores[metric]
            for metric in PART_METRICS
            for name, scores in zip(self.column_names, part_scores, strict=True)
        }

    def compute_residuals(self, targets: np.ndarray, predictions: Predictions, context: Context) -> np.ndarray:
        """In standard deviations of each part, so that their squares add up as in `r2`."""
        deviations = pd.DataFrame(targets).std().replace(0, np.nan).to_numpy()
        return np.nan_to_num((predictions.predicted - targets) / deviations)

    def compute_quick_scores(self, targets: np.ndarray, predictions: Predictions) -> dict[str, float]:
        r2 = self.score(targets, predictions, {}).get("r2")
        return {"relative_mse": 1.0} if r2 is None else {"r2": r2, "relative_mse": 1 - r2}

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        details, lines = {}, []
        for part, values, part_predictions in self.split_parts(targets, predictions):
            if not len(values):
                lines.append(f"{part.name}: no test sample has a value.")
                continue
            scores = part.score(values, part_predictions, {})
            listed = ", ".join(
                f"{get_metric_title(name)} {format_score(name, scores[name])}"
                for name in PART_METRICS
                if name in scores
            )
            part_details, part_lines = part.get_details(values, part_predictions)
            details[part.name] = {"samples": len(values)} | part_details
            lines.append(" ".join([f"{part.name}: {listed} on {len(values):,} values.", *part_lines]))
        return {"targets": details}, lines

    def get_importance_metric(self, metric: str) -> str:
        return "relative_mse"
