"""How images are trained by default."""

import math

from kindling.core.plugin import Preset
from kindling.core.presets import select_row
from kindling.data.images.decoding import LARGEST_SIDE

COMMON = {"temperature_scaling": True, "optimizer.weight_decay": 0.05}
# A frozen network's features cost one pass, and its heads almost nothing.
FROZEN = {"members": 5, "evaluation.validation": 0.1, "optimizer.lr": 5e-4, "data.batch_size": 64}
KEYS = ("members", "evaluation.validation", "optimizer.lr", "data.batch_size")
ROWS = {  # by the minimum number of training images
    0: (1, 0.0, 3e-3, 32),  # So few labels are worth more for training than for validation.
    501: (1, 0.1, 3e-3, 32),
    2000: (1, 0.1, 3e-3, 64),
}
UPDATES_PER_SQRT_IMAGES = {"scratch": 60, "finetune": 15, "frozen": 15}
MIN_NETWORK_SIDE = {"scratch": 96, "finetune": 96, "frozen": 168}


def get_preset(image_count: int, side: int, transfer: str, *, has_validation_set: bool) -> Preset:
    preset: Preset = COMMON | {"model.size": min(max(side, MIN_NETWORK_SIDE[transfer]), LARGEST_SIDE)}
    updates = round(UPDATES_PER_SQRT_IMAGES[transfer] * math.sqrt(image_count))
    if transfer == "frozen":
        return preset | FROZEN | {"updates": max(200, updates, image_count // 8)}
    preset |= select_row(KEYS, ROWS, image_count) | {"updates": updates}
    if has_validation_set:
        preset["evaluation.validation"] = 0.1
    return preset
