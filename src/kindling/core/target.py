"""The interface of a target, in the order in which a run uses it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from torch import Tensor, nn

from kindling.core.batch import Batch
from kindling.core.member import Member

Context = dict[str, np.ndarray]  # what else is known of each sample, such as the level of a series' window
Total = Callable[[Any], np.ndarray]  # sums terms over the samples, once per resample: [samples, ...] -> [sums, ...]


@dataclass(frozen=True)
class Predictions:
    """In the user's units, with one entry per sample."""

    predicted: np.ndarray  # class codes [samples], or values [samples, outputs]
    probabilities: np.ndarray | None = None  # [samples, classes]
    lower: np.ndarray | None = None  # of an interval around each value
    upper: np.ndarray | None = None

    def __getitem__(self, indices: Any) -> Predictions:
        return Predictions(**{name: values[indices] for name, values in vars(self).items() if values is not None})

    @staticmethod
    def join(parts: Sequence[Predictions], axis: int = 0) -> Predictions:
        names = [
            field.name for field in fields(Predictions) if all(vars(part)[field.name] is not None for part in parts)
        ]
        return Predictions(**{name: np.concatenate([vars(part)[name] for part in parts], axis) for name in names})


@dataclass(frozen=True)
class Validation:
    """One member on the samples that it was validated on, and did not train on."""

    member: Member
    indices: np.ndarray
    outputs: Tensor  # as its network gave them
    targets: np.ndarray
    context: Context


@dataclass(frozen=True, kw_only=True)
class Target(ABC):
    """Its fields are plain values, so that a checkpoint can hold them."""

    name: str

    default_loss: ClassVar[str]  # an option of the `loss` group
    metric_names: ClassVar[tuple[str, ...]]
    figures: ClassVar[tuple[str, ...]] = ()  # the report's figures, by their names in reporting/figures.py
    per_sample: ClassVar[bool] = True  # Each sample's prediction is small enough to keep, resample and write.
    comparable_losses: ClassVar[bool] = True  # Validation losses under other settings are in the same units.
    validation_measure: ClassVar[str] = ""  # says what the validation loss is, if it is not the training loss

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many outputs a network has."""

    @property
    def head(self) -> tuple:
        """The meaning of the outputs. A trained head is reused for another target only if this is equal."""
        return type(self), self.name, self.outputs

    @property
    def column_names(self) -> list[str]:
        """The columns of a file that hold the target."""
        return [self.name]

    # Training. Outputs and targets are [batch, ...].

    def validate_loss(self, loss: Any) -> None:
        """Refuse a class of loss that cannot suit this target."""

    @abstractmethod
    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        """The value of `metric=auto` for this loss class and these training targets."""

    @abstractmethod
    def find_known(self, targets: np.ndarray) -> np.ndarray:
        """Which samples have a target."""

    @abstractmethod
    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        """The targets as training sees them."""

    def split_weights(self, encoded: Tensor) -> list[Tensor]:
        """From the result of `encode`: a batch's `targets`, and its `weights` and `flags` if there are any."""
        return [encoded]

    def initialize_member(self, member: Member, targets: Tensor) -> None:
        """Fit a new member's output scaling to its encoded training targets."""

    @abstractmethod
    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        """The loss of each sample, [batch]."""

    def compute_validation_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        """The losses by which the best epoch is selected."""
        return self.compute_losses(loss, outputs, batch, member)

    def calibrate(self, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Self:
        """A copy whose uncertainty and decisions fit the members' errors. It may rescale the members' outputs."""
        return self

    def recalibrate(self, targets: np.ndarray, predictions: Predictions) -> Self:
        """A copy for the refitted model, which may also learn from the earlier model's test predictions."""
        return self

    def copy_calibration(self, calibrated: Member, member: Member) -> None:
        """Copy the buffers that `calibrate` has set to a member that has no validation samples."""

    # Predicting.

    def activate(self, outputs: Tensor, member: Member) -> Tensor:
        """A member's outputs in the form in which members are averaged."""
        return member.center.to(outputs.device) + member.spread.to(outputs.device) * outputs

    @abstractmethod
    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        """From the members' average to the user's units."""

    def decode_baseline(self, values: np.ndarray) -> Predictions:
        """From a baseline's probabilities, or values in the user's units."""
        return Predictions(values)

    def tunes_decisions(self, metric: str) -> bool:
        """Whether predictions for this metric depend on `tune_decisions`, which baselines then get too."""
        return False

    def tune_decisions(self, values: np.ndarray, targets: np.ndarray, metric: str) -> Self:
        return self

    @abstractmethod
    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        """The predictions as they are written to a file."""

    def get_linear_outputs(self, predictions: Predictions) -> dict[str, np.ndarray]:
        """By name, the first few quantities that a linear model gives as b + w·x."""
        return {}

    def decode_labels(self, targets: np.ndarray) -> np.ndarray:
        """The targets in the user's terms, one per row of `tabulate`."""
        return targets.ravel()

    def tabulate_actual(self, targets: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"actual": self.decode_labels(targets)})

    def describe(self) -> dict[str, Any]:
        """How a program without Kindling decodes the output of an exported model."""
        return {}

    # Scoring.

    @abstractmethod
    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        """Each metric as a function of sums over samples, so that one formula gives a score and its resamples."""

    def score(self, targets: np.ndarray, predictions: Predictions, context: Context) -> dict[str, float]:
        """A metric that these samples leave undefined is left out."""
        with np.errstate(invalid="ignore", divide="ignore"):
            scores = self.compute_metrics(targets, predictions, context, lambda terms: terms.sum(axis=0)[None])
        return {name: float(values[0]) for name, values in scores.items() if np.isfinite(values[0])}

    def compute_residuals(self, targets: np.ndarray, predictions: Predictions, context: Context) -> np.ndarray:
        """Signed errors, whose mean over several models is the error of their average."""
        return np.nan_to_num(predictions.predicted - targets)

    def compute_quick_scores(self, targets: np.ndarray, predictions: Predictions) -> dict[str, float]:
        """The metrics that are cheap enough to compute after every epoch."""
        return {}

    def get_details(self, targets: np.ndarray, predictions: Predictions) -> tuple[dict[str, Any], list[str]]:
        """Further results on the test predictions: entries for metrics.json, and sentences for the summary."""
        return {}, []

    def get_importance_metric(self, metric: str) -> str:
        """The key of `compute_quick_scores` that measures permutation importance. Lower must be better."""
        return metric


def compute_sample_losses(loss: Any, outputs: Tensor, targets: Tensor) -> Tensor:
    """The loss of each sample, [batch]. A loss without `reduction="none"` gives each sample its batch's loss."""
    losses = loss(outputs, targets)
    if not (isinstance(loss, nn.Module) and getattr(loss, "reduction", None) == "none"):
        return losses.mean().expand(len(outputs))
    losses = losses.reshape(len(outputs), -1)
    return losses.squeeze(1) if losses.shape[1] == 1 else losses.mean(dim=1)
