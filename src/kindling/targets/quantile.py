"""A number per sample, with an interval of its own (conformalized quantile regression, Romano et al., 2019)."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from kindling.core.batch import Batch
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Validation, compute_sample_losses
from kindling.targets.regression import RegressionTarget


@dataclass(frozen=True, kw_only=True)
class QuantileTarget(RegressionTarget):
    """The outputs are the prediction, a low quantile and a high one."""

    coverage: float  # the fraction of true values that the interval should contain
    stretch: float = 1.0  # the factor on the distance between the quantiles, around their center

    @property
    def outputs(self) -> int:
        return 3

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        targets = (batch.targets - member.center[..., :1]) / member.spread[..., :1]
        pinball = compute_pinball_losses(targets - outputs[..., 1:], self.coverage)
        return compute_sample_losses(loss, outputs[..., :1], targets) + pinball

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        """Fit `stretch`, so that the intervals contain the fraction `coverage` of the validation targets."""
        target = super().calibrate(validations, metric=metric, temperature_scaling=temperature_scaling)
        if not validations:
            return target
        outputs, targets = self.collect_validation(validations)
        center, half_width = _get_center_and_half_width(outputs)
        conformity_scores = np.sort((np.abs(self.encode(targets, {}).numpy() - center) / half_width).ravel())
        rank = min(math.ceil((len(conformity_scores) + 1) * self.coverage), len(conformity_scores))
        return replace(target, stretch=float(conformity_scores[rank - 1]))

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        predicted = self.decode_values(outputs[:, :1])
        center, half_width = _get_center_and_half_width(outputs)
        lower, upper = (
            replace(self, factor=1.0).decode_values(center + side * self.stretch * half_width) for side in (-1, 1)
        )
        return Predictions(predicted, lower=np.minimum(lower, predicted), upper=np.maximum(upper, predicted))

    def describe(self) -> dict[str, Any]:
        bounds = (
            "The rule is for the first output. Move the other two apart around their middle by the factor stretch, "
            "and apply the rule to them without its factor. Widen that interval to hold the prediction."
        )
        return super().describe() | {"stretch": self.stretch, "interval": bounds}

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        test_coverage = float(((predictions.lower <= targets) & (targets <= predictions.upper)).mean())
        return {"coverage": test_coverage}, [
            f"The {self.coverage:.0%} interval held {test_coverage:.0%} of the test values."
        ]


def compute_pinball_losses(errors: Tensor, coverage: float) -> Tensor:  # [..., 2] -> [...]
    """`errors` are the targets minus the low and the high quantile."""
    levels = torch.linspace(1 - coverage, 1 + coverage, 2, device=errors.device) / 2
    return torch.maximum(levels * errors, (levels - 1) * errors).sum(dim=-1)


def _get_center_and_half_width(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    low, high = outputs[:, 1:2], outputs[:, 2:3]
    return (low + high) / 2, np.maximum(np.abs(high - low) / 2, 1e-12)
