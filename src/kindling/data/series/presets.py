"""How series are trained by default."""

import math

from kindling.core.plugin import Preset
from kindling.core.presets import interpolate
from kindling.data.series.window_spec import WindowSpec

LARGE = 20_000  # windows
UPDATES = {640: 200, 3200: 1000, 50_000: 1000, 75_000: 1500, 150_000: 1500, 400_000: 4000}  # by windows
# Each core multiplies whole members, so an odd number of them would leave one idle.
KEYS = ("data.batch_size", "members", "model.depth", "optimizer.lr")
ROWS = {
    ("one series", "small"): (128, 2, 2, 3e-3),
    ("one series", "large"): (256, 2, 2, 3e-3),
    ("many series", "small"): (128, 4, 3, 3e-3),
    ("many series", "large"): (256, 2, 3, 1e-2),
}
COMMON = {"refit": True, "evaluation.validation": 0.1, "optimizer.weight_decay": 0.1}
WITH_DRIVERS = {"members": 4, "model.dropout": 0.1}  # known numbers that keep changing
FROM_CHECKPOINT = {"optimizer.lr": 1e-3}
PRETRAINED_FORECASTER = {
    "data.batch_size": 16,
    "updates": 100,
    "members": 1,
    "evaluation.validation": 0.1,
    "optimizer.lr": 1e-5,
    "optimizer.weight_decay": 0.0,
}
MUON_UPDATE_SHARE = 0.6


def get_preset(spec: WindowSpec, window_count: int, transfer: str, *, mean: bool) -> Preset:
    """With `mean`, a pretrained forecaster predicts the expected value."""
    if spec.pretrained == "alone":
        return PRETRAINED_FORECASTER | {"model.mean": mean, "refit": transfer != "frozen"}
    row = ROWS["many series" if spec.many else "one series", "large" if window_count >= LARGE else "small"]
    preset: Preset = COMMON | dict(zip(KEYS, row, strict=True))
    preset["updates"] = _count_updates(window_count)
    preset["model.skip"] = not spec.has_shortcut  # The linear forecast is a linear path already.
    preset["model.partner.mean"] = mean
    if spec.drivers:
        preset |= WITH_DRIVERS
    if transfer != "scratch":
        preset |= FROM_CHECKPOINT
    return preset


def get_muon_preset(spec: WindowSpec, window_count: int) -> Preset:
    """On many series, Muon learns more than AdamW in the same time. On one, it gains nothing."""
    if not spec.many or window_count < LARGE:
        return {}
    return {"updates": int(MUON_UPDATE_SHARE * _count_updates(window_count))}


def _count_updates(window_count: int) -> int:
    return interpolate(UPDATES, 128 * math.ceil(window_count / 128))  # in whole batches
