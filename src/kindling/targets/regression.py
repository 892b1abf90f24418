"""A number per sample."""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.batch import Batch
from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Target, Total, Validation, compute_sample_losses

ROBUST_LOSSES = (nn.L1Loss, nn.HuberLoss, nn.SmoothL1Loss)
MIN_LOG_SKEWNESS = 2.0  # From this skewness on, a few large values would make up most of the loss.


@dataclass(frozen=True, kw_only=True)
class RegressionTarget(Target):
    """Targets are [samples, outputs], and NaN where they are unknown."""

    offset: float = 0.0  # It is subtracted in float64, where float32 would lose the digits of large values.
    standardise: bool = True  # The loss sees targets of mean 0 and deviation 1.
    least: float = -math.inf  # the lower bound of predictions
    most: float = math.inf  # their upper bound
    log: bool = False  # Networks predict log(target + shift).
    shift: float = 0.0
    factor: float = 1.0  # corrects the retransformation bias: exp(mean(log(y))) is below mean(y)

    default_loss: ClassVar[str] = "mse"
    metric_names: ClassVar[tuple[str, ...]] = ("mae", "mse", "rmse", "r2")
    figures: ClassVar[tuple[str, ...]] = ("scatter", "residuals", "curve")

    @property
    def outputs(self) -> int:
        return 1

    @property
    def head(self) -> tuple:
        return *super().head, self.log

    def fit_transform(self, targets: np.ndarray, transform: str) -> Self:
        """A copy that is bounded to the sign of these training targets, with a logarithm if that removes their skew."""
        values = targets[~np.isnan(targets)]
        if transform == "log" and values.min() < 0:
            raise UserError(f"The target has {values.min():g}, which has no logarithm. Use data.transform=auto.")
        if transform == "none" or not values.any():
            return self
        if values.min() < 0:
            return replace(self, most=0.0) if values.max() <= 0 else self
        shift = 0.0 if values.min() > 0 else float(np.quantile(values[values > 0], 0.05))
        skew, log_skewness = pd.Series(values).skew(), pd.Series(np.log(values + shift)).skew()
        removes_skew = skew > MIN_LOG_SKEWNESS and abs(log_skewness) < skew / 3 and (values == 0).mean() < 0.1
        if transform == "auto" and not removes_skew:
            return replace(self, least=0.0)
        return replace(self, least=0.0, most=100 * float(values.max()), log=True, shift=shift, offset=0.0)

    def validate_loss(self, loss: Any) -> None:
        if loss in (nn.CrossEntropyLoss, nn.NLLLoss):
            raise UserError(f"{loss.__name__} does not suit this target, which is a number. Try loss=mse or loss=mae.")

    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        return "mae" if loss in ROBUST_LOSSES else "rmse"

    def find_known(self, targets: np.ndarray) -> np.ndarray:
        return ~np.isnan(targets).all(axis=1)

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        if self.log:  # Validation and test targets may be 0 or negative.
            targets = np.log(np.maximum(targets + self.shift, self.most * 1e-15))
        return torch.tensor(targets - self.offset, dtype=torch.float32)

    def initialize_member(self, member: Member, targets: Tensor) -> None:
        if self.standardise and not targets.isnan().all():
            member.center[:], member.spread[:] = self.compute_scaling(targets)

    def compute_scaling(self, targets: Tensor) -> tuple[float, float]:
        """The mean and the standard deviation of the known encoded targets."""
        known = targets[~targets.isnan()]
        if not len(known):
            return 0.0, 1.0
        return known.mean().item(), known.std(correction=0).item() if known.min() < known.max() else 1.0

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        targets = batch.targets
        if self.standardise:
            targets = (targets - member.center) / member.spread
        if outputs.shape != targets.shape:
            outputs = outputs.view(targets.shape)
        return compute_sample_losses(loss, outputs, targets.float())

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        """After a logarithm, fit `factor` so that the sums agree. The MAE needs the median, which has no such bias."""
        if not (self.log and validations) or metric == "mae":
            return replace(self, factor=1.0)
        outputs, targets = self.collect_validation(validations)
        predicted = replace(self, factor=1.0).decode_values(outputs[:, :1])
        return replace(self, factor=float((targets + self.shift).sum() / (predicted + self.shift).sum()))

    def collect_validation(self, validations: list[Validation]) -> tuple[np.ndarray, np.ndarray]:
        """The activated outputs of all members on their validation samples, and the targets of those."""
        outputs = torch.cat([self.activate(validation.outputs, validation.member) for validation in validations])
        return outputs.double().numpy(), np.concatenate([validation.targets for validation in validations])

    def activate(self, outputs: Tensor, member: Member) -> Tensor:
        return super().activate(outputs if outputs.ndim > 1 else outputs[:, None], member)

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return Predictions(self.decode_values(outputs))

    def decode_values(self, outputs: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = self.factor * np.exp(outputs) - self.shift if self.log else outputs + self.offset
        return values.clip(self.least, self.most)

    def decode_baseline(self, values: np.ndarray) -> Predictions:
        return Predictions(values.clip(self.least, self.most))

    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame({name: values.ravel() for name, values in vars(predictions).items() if values is not None})

    def get_linear_outputs(self, predictions: Predictions) -> dict[str, np.ndarray]:
        first = " one step ahead" if predictions.predicted.shape[1] > 1 else ""
        return {self.name + first: predictions.predicted[:, 0]}

    def describe(self) -> dict[str, Any]:
        values = {"factor": self.factor, "shift": self.shift} if self.log else {"offset": self.offset}
        rule = "predicted = factor * exp(output) - shift" if self.log else "predicted = output + offset"
        limits = {name: limit for name, limit in (("least", self.least), ("most", self.most)) if math.isfinite(limit)}
        clipped = f", then clipped to {' and '.join(limits)}" if limits else ""
        return values | limits | {"rule": f"{rule}, in float64{clipped}."}

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        value_count = total((~np.isnan(targets)).sum(axis=1))

        def compute_mean(terms: np.ndarray) -> np.ndarray:
            return total(np.nansum(terms, axis=1)) / value_count

        error, deviation = predictions.predicted - targets, targets - np.nansum(targets) / np.sum(~np.isnan(targets))
        mse, variance = compute_mean(error**2), compute_mean(deviation**2) - compute_mean(deviation) ** 2
        return {"mae": compute_mean(np.abs(error)), "mse": mse, "rmse": np.sqrt(mse), "r2": 1 - mse / variance}

    def compute_quick_scores(self, targets: np.ndarray, predictions: Predictions) -> dict[str, float]:
        errors = (predictions.predicted - targets)[~np.isnan(targets)]
        return {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.square(errors).mean()))}

    def get_importance_metric(self, metric: str) -> str:
        return "mae" if metric in ("mae", "mase") else "rmse"
