"""Images in memory: PIL images, arrays and tensors, alone, in batches or in lists."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from torch import Tensor

from kindling.core.errors import UserError
from kindling.data.images.decoding import is_deep
from kindling.data.images.files import ImageFile

CHANNEL_COUNTS = (1, 3, 4)
FLOAT_TOLERANCE = 0.01  # Resampling may overshoot the range from 0 to 1.


def convert_images(new: Any, *, keeps_floats: bool) -> list[ImageFile]:
    """With `keeps_floats`, a float array of one channel has the values of a float TIFF, and not those from 0 to 1."""
    is_batch = isinstance(new, np.ndarray | Tensor) and new.ndim == 4
    items = list(new) if is_batch or isinstance(new, list | tuple) else [new]
    if not items:
        raise UserError("Expected at least one image, got none.")
    return [_convert_image(item, keeps_floats=keeps_floats) for item in items]


def _convert_image(item: Any, *, keeps_floats: bool) -> ImageFile:
    if isinstance(item, str | Path):
        return Path(item).expanduser()
    if isinstance(item, Image.Image):
        if is_deep(item) and getattr(item, "tile", None) and (filename := getattr(item, "filename", "")):
            return Path(filename)  # Loading it would drop the low bytes of 16-bit color.
        return ImageOps.exif_transpose(item)
    if isinstance(item, Tensor):
        item = item.detach().cpu()
        pixels = _move_channels_last((item.float() if item.is_floating_point() else item).numpy(), axes=(0, -1))
    elif isinstance(item, np.ndarray):
        pixels = _move_channels_last(item, axes=(-1, 0))
    else:
        raise UserError(f"Expected a path, a PIL image, an array, a tensor or a list of those, got {type(item)}.")
    return Image.fromarray(_convert_values(pixels, keeps_floats=keeps_floats))


def _move_channels_last(pixels: np.ndarray, *, axes: tuple[int, int]) -> np.ndarray:
    """`axes` are the candidates for the channel axis, in order. A single channel loses its axis."""
    if pixels.ndim == 2 and pixels.size:
        return pixels
    for axis in axes if pixels.ndim == 3 and pixels.size else ():
        if pixels.shape[axis] in CHANNEL_COUNTS:
            return pixels.squeeze(axis) if pixels.shape[axis] == 1 else np.moveaxis(pixels, axis, -1)
    raise UserError(
        f"Expected an image with 1, 3 or 4 channels first or last, got the shape {list(pixels.shape)}. "
        "Pass several grayscale images as a list."
    )


def _convert_values(pixels: np.ndarray, *, keeps_floats: bool) -> np.ndarray:
    is_float = pixels.dtype.kind == "f"
    if pixels.ndim == 2 and pixels.dtype != np.uint8 and (keeps_floats or pixels.dtype == np.uint16):
        return pixels.astype(np.float32)
    maximum, tolerance = (1, FLOAT_TOLERANCE) if is_float or pixels.dtype == bool else (255, 0)
    if not (-tolerance <= pixels.min() and pixels.max() <= maximum + tolerance):
        raise UserError(
            f"Expected {pixels.dtype} pixels from 0 to {maximum}, got {pixels.min():g} to {pixels.max():g}. "
            "Pass uint8 from 0 to 255, or floats from 0 to 1. Do not normalize them: the network does that."
        )
    return (pixels * (255 / maximum)).round().clip(0, 255).astype(np.uint8)
