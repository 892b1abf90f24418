"""A table without its target, as pretraining reads it, and the presets of pretraining and of the run after it."""

from typing import Any

import numpy as np

from kindling.core.plugin import Preset
from kindling.core.presets import interpolate
from kindling.core.split import Indices
from kindling.core.target import Target
from kindling.data.sheet import Sheet
from kindling.data.sheet.target_columns import TargetColumns
from kindling.targets.regression import RegressionTarget

# A pretrained network gains from a size at which one from scratch would overfit. Fine-tuning copies each member.
NETWORK_PRESET = {"members": 3, "model.depth": 3, "model.width": 256, "model.bins": 16}
MUON_PRESET = {"optimizer.lr": 0.02, "optimizer.weight_decay": 0.1}
UPDATES = {400: 300, 2500: 2000}  # by the number of rows: about 100 epochs
FINETUNING_PRESET = {"optimizer.lr": 0.01, "body_rate": 1.0, "head_first": 0.0}


def get_preset(row_count: int) -> Preset:
    """Overrides the supervised preset in pretraining."""
    return NETWORK_PRESET | {"updates": interpolate(UPDATES, row_count), "refit": False}


def get_finetuning_preset(preset: Preset, transfer: str) -> Preset:
    """Overrides the supervised `preset` if `init_from` is a pretrained model."""
    return FINETUNING_PRESET if transfer == "finetune" else {}


class MissingTarget(TargetColumns):
    """No row has a value. The encoder gets a target without a name, by which a pretrained model is recognized."""

    problem = "regression"

    def __init__(self, sheets: list[Sheet]) -> None:
        super().__init__(sheets, [], None)
        self.values = self.written = np.full((sum(map(len, sheets)), 1), np.nan)
        self.known = np.zeros(len(self.values), dtype=bool)

    def list_single_targets(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return []

    def fit(self, train: Indices, **options: Any) -> Target:
        return RegressionTarget(name="")
