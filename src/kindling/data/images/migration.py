"""Migrations of the image configs and checkpoints of earlier formats."""

from typing import Any

import numpy as np
from PIL import Image, ImageOps

from kindling.core.instantiate import PACKAGE
from kindling.data.images.perceptual import hash_sketches

RULE = (
    "Upright RGB from 0 to 255, channels first, on white where transparent. Crop the largest centre square "
    "and resize it, as Pillow's ImageOps.fit does with bicubic resampling."
)


def upgrade_checkpoint(content: dict[str, Any]) -> None:
    encoder = content["encoder"]
    if content["format"] == 1:
        encoder["target"]["_target_"] = f"{PACKAGE}.targets.classification.ClassificationTarget"
        encoder["target"].setdefault("classes", [])  # After pretraining on a flat directory, there are none.
        encoder["decoding"] = {"size": encoder.pop("size"), "format_1": True}
    if "sketches" in (learned := encoder.get("learned", {})):  # Format 2 stored pixels, which nothing may inherit.
        learned["perceptual_hashes"] = hash_sketches(learned.pop("sketches"))


def crop_center_square(image: Image.Image, size: int) -> Image.Image:
    """The preprocessing that models of format 1 were trained with."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I") or image.mode == "F":
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return ImageOps.fit(image.convert("RGB"), (size, size), Image.Resampling.BICUBIC)
