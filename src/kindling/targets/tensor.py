"""A target of any other shape, such as a mask, from the user's Dataset."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kindling.core.batch import Batch
from kindling.core.member import Member
from kindling.core.target import Context, Predictions, Target, Total, compute_sample_losses


@dataclass(frozen=True, kw_only=True)
class TensorTarget(Target):
    """Only the user's loss and torchmetrics interpret it. They get the network's unmodified outputs."""

    channels: int  # the size of the target's first dimension

    default_loss: ClassVar[str] = "mse"
    metric_names: ClassVar[tuple[str, ...]] = ("loss",)
    per_sample: ClassVar[bool] = False

    @property
    def outputs(self) -> int:
        return self.channels

    def get_default_metric(self, loss: Any, targets: np.ndarray, custom_metrics: list[str]) -> str:
        return custom_metrics[0] if custom_metrics else "loss"

    def find_known(self, targets: np.ndarray) -> np.ndarray:
        return np.zeros(len(targets), dtype=bool)  # They are not kept, but read again with each batch.

    def encode(self, targets: np.ndarray, context: Context) -> Tensor:
        return torch.from_numpy(targets)

    def compute_losses(self, loss: Any, outputs: Tensor, batch: Batch, member: Member) -> Tensor:
        return compute_sample_losses(loss, outputs, batch.targets)

    def activate(self, outputs: Tensor, member: Member) -> Tensor:
        return outputs

    def decode(self, outputs: np.ndarray, context: Context) -> Predictions:
        return Predictions(outputs.astype(np.float32))

    def tabulate(self, predictions: Predictions) -> pd.DataFrame:
        return pd.DataFrame({"predicted": list(predictions.predicted)})

    def compute_metrics(
        self, targets: np.ndarray, predictions: Predictions, context: Context, total: Total
    ) -> dict[str, np.ndarray]:
        return {}
