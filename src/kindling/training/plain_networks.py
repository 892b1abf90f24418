"""Presets of the linear and the sigmoid network, which are exactly their textbook formulas."""

import math

from kindling.core.data import Data
from kindling.core.plugin import Preset
from kindling.core.settings import Settings

# No embedding, regularization or averaging. `Source.plain_preset` does the same for the preprocessing.
PRESET = {
    "model.embedding": None,
    "model.skip": False,
    "model.dropout": 0.0,
    "members": 1,
    "optimizer.weight_decay": 0.0,
    "label_smoothing": 0.0,
}
LEARNING_RATE = 0.3  # with one input
MIN_LINEAR_RATE, MAX_LINEAR_RATE = 0.02, 0.1
MIN_UPDATES = 1000
REFERENCE_WIDTH = 32
MAX_FULL_BATCH_SAMPLES = 1000


def is_plain(settings: Settings) -> bool:
    if settings.preset != "mlp":
        return False
    if settings.model.get("depth") == 0:
        return settings.model.get("embedding") in ("auto", None)
    return settings.model.get("activation") == "sigmoid"


def get_training_preset(settings: Settings, data: Data, sample_count: int, update_count: int) -> Preset:
    """Their few weights start far from the optimum, so they take many large steps."""
    rate = LEARNING_RATE / math.sqrt(getattr(data.encoder.create_scaler(), "values", 1))
    preset: Preset = {"updates": max(update_count, MIN_UPDATES)}
    if settings.model.get("depth") == 0:
        return preset | {"optimizer.lr": round(min(max(rate, MIN_LINEAR_RATE), MAX_LINEAR_RATE), 3)}
    if isinstance(width := settings.model.get("width"), int) and width > REFERENCE_WIDTH:
        rate *= REFERENCE_WIDTH / width  # The steps of all units add up.
    preset["optimizer.lr"] = float(f"{rate:.2g}")
    preset["patience"] = None  # The last, small steps sharpen the sigmoids.
    if sample_count <= MAX_FULL_BATCH_SAMPLES:  # So do the few samples beside a jump, if every update sees them.
        preset["data.batch_size"] = None
    return preset
