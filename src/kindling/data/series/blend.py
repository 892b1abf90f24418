"""`model=blend`: a frozen, pretrained forecaster whose forecast is averaged with that of the trained networks."""

from typing import Any

import torch
from torch import Tensor

from kindling.core.instantiate import Spec
from kindling.core.split import Indices
from kindling.data.series.data import SeriesData
from kindling.networks.building import build_member, disable_download
from kindling.networks.inference import predict_in_batches
from kindling.networks.scaling import Unscaled


class PretrainedForecaster:
    def __init__(self, outputs: int, *, spec: Spec, weights: dict[str, Tensor] | None = None) -> None:
        """With `weights`, nothing is downloaded."""
        self.network = build_member(disable_download(spec) if weights else spec, Unscaled([]), outputs).network.eval()
        self.spec = spec | getattr(self.network, "stored", {})
        if weights:
            self.network.load_state_dict(weights)

    def predict(self, data: SeriesData, indices: Indices, device: torch.device) -> Tensor:
        return predict_in_batches(self.network.to(device), data.histories, indices).float()

    def get_state(self) -> dict[str, Any]:
        return {
            "spec": self.spec,
            "weights": {name: tensor.cpu() for name, tensor in self.network.state_dict().items()},
        }
