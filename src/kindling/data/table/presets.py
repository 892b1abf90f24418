"""How tables are trained by default. The values were chosen on validation rows of ten public tables."""

import numpy as np

from kindling.core.plugin import Preset
from kindling.core.presets import interpolate, select_row
from kindling.targets.classification import DOMINANT

# Each table is keyed by the minimum number of training rows.
KEYS = ("data.batch_size", "members", "model.depth", "model.width", "model.bins")
ROWS = {
    0: (128, 6, 2, 96, 32),
    2500: (256, 6, 2, 96, 32),
    10_000: (256, 6, 3, 96, 64),
    100_000: (1024, 5, 3, 256, 64),
}
MANY_CLASSES_ROWS = {  # from 11 classes
    0: (128, 5, 3, 128, 32),
    2500: (256, 5, 3, 128, 32),
    10_000: (256, 5, 3, 128, 64),
    100_000: (1024, 5, 3, 256, 64),
}
UPDATES = {1200: 300, 8000: 2000}

# Muon takes fewer and larger steps. On a smaller table, it gains nothing for its cost.
MUON_KEYS = ("data.batch_size", "optimizer.lr", "optimizer.weight_decay")
MUON_ROWS = {
    2500: (512, 0.05, 0.1),
    100_000: (1024, 0.03, 0.1),
}
MUON_UPDATES = {4000: 200, 8000: 400}

MIN_EPOCHS = 5
COMMON = {"model.embedding": 4, "optimizer.weight_decay": 0.3, "evaluation.validation": 0.1}
BALANCED_CLASSES = {"label_smoothing": 0.1}  # Smoothing would drown the small probabilities of a rare class.
RARE_CLASSES = {"evaluation.validation": 0.2}
FROM_CHECKPOINT = {"optimizer.lr": 2e-3}

TOKENS: Preset = {  # The rate is the head's.
    "members": 1,
    "data.batch_size": 32,
    "optimizer.lr": 5e-3,
    "optimizer.weight_decay": 0.01,
    "evaluation.validation": 0.1,
}
FROZEN_TOKENS: Preset = {"members": 5, "data.batch_size": 64, "optimizer.lr": 1e-3, "optimizer.weight_decay": 0.05}


def get_preset(row_count: int, feature_count: int, classes: np.ndarray | None, transfer: str) -> Preset:
    """`classes` are the target's codes, if it has classes."""
    has_many_classes = classes is not None and classes.max() >= 10
    preset: Preset = COMMON | select_row(KEYS, MANY_CLASSES_ROWS if has_many_classes else ROWS, row_count)
    preset["updates"] = _count_updates(UPDATES, row_count, preset["data.batch_size"])
    # Adam moves a unit further the more inputs it has.
    preset["optimizer.lr"] = round(float(np.clip(0.6 / feature_count, 0.002, 0.01)), 4)
    if has_many_classes and feature_count <= 100 and row_count < 100_000:
        preset["members"] = 10  # On few columns, such members differ most.
    if classes is not None:
        preset |= _get_class_preset(classes)
    if transfer != "scratch":
        preset |= FROM_CHECKPOINT
    return preset


def get_token_preset(row_count: int, classes: np.ndarray | None, transfer: str) -> Preset:
    preset = TOKENS | (FROZEN_TOKENS if transfer == "frozen" else {})
    preset["updates"] = _count_updates(UPDATES, row_count, preset["data.batch_size"])
    return preset if classes is None else preset | _get_class_preset(classes)


def _get_class_preset(classes: np.ndarray) -> Preset:
    return BALANCED_CLASSES if np.bincount(classes).max() < DOMINANT * len(classes) else RARE_CLASSES


def get_muon_preset(row_count: int) -> Preset:
    if row_count < min(MUON_ROWS):
        return {}
    preset = select_row(MUON_KEYS, MUON_ROWS, row_count)
    return preset | {"updates": _count_updates(MUON_UPDATES, row_count, preset["data.batch_size"])}


def _count_updates(points: dict[int, int], row_count: int, batch_size: int) -> int:
    return max(interpolate(points, row_count), MIN_EPOCHS * row_count // batch_size)
