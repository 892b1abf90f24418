"""Turn image files into squares of bytes that keep their content: all of the area, and the range of values."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from kindling.core.errors import UserError
from kindling.data.images import migration
from kindling.data.images.files import ImageFile, map_files, open_image

LARGEST_SIDE = 224
MAX_SCALE_IMAGES = 100  # images with more than 8 bits whose values set the scale
TAIL = 0.5 ** np.arange(7, 20)
QUANTILES = np.unique(np.r_[TAIL, np.linspace(0, 1, 65), 1 - TAIL])
MAX_STEP = 256  # between two quantiles, in median steps
MIN_CONTRAST = 24  # Images that span fewer of the 256 levels than this are nearly blank.
BACKGROUNDS = (255, 0, 128)  # white, black and grey, in order of preference
OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if np.little_endian else "L"}


@dataclass(frozen=True, kw_only=True)
class Decoder:
    """Images with more than 8 bits share one scale, on which `values` become `levels`, so they stay comparable."""

    size: int
    values: list[float] = field(default_factory=list)
    levels: list[float] = field(default_factory=list)
    own_scale: float = 1.0  # the weight of such an image's own range, beside that of the shared scale
    reduces_jpeg: bool = True  # A JPEG decodes much faster at a fraction of its size, to slightly different pixels.
    format_1: bool = False  # whether to decode as the first release did, for its checkpoints

    @classmethod
    def fit(
        cls, paths: Sequence[Path], *, size: int | None, max_size: int = LARGEST_SIDE, inherited: Decoder | None = None
    ) -> Decoder:
        """By default, the square has as many pixels as the typical image. An inherited decoder's choices are kept."""

        def read_header(index: int) -> tuple[int, bool]:
            with open_image(paths[index]) as image:
                return image.width * image.height, is_deep(image)

        try:
            areas, deep = zip(*map_files(paths, read_header), strict=True)
        except UserError:
            cls(size=1).decode(paths)  # This also names the files whose damage lies past the header.
            raise
        typical = min(round(np.median(areas) ** 0.5), max_size)
        decoder = replace(inherited or cls(size=typical), format_1=False, reduces_jpeg=True)
        decoder = replace(decoder, size=size or decoder.size)
        deep_paths = [path for path, flag in zip(paths, deep, strict=True) if flag]
        return decoder._fit_scale(deep_paths[:: len(deep_paths) // MAX_SCALE_IMAGES + 1]) if deep_paths else decoder

    def _fit_scale(self, paths: Sequence[Path]) -> Self:
        """The scale is linear, except that wide gaps are shortened: a hot pixel must not turn all else black."""

        def sample_values(index: int) -> np.ndarray:
            with open_image(paths[index]) as image:
                values = _read_deep_values(image, paths[index])
            values = values[np.isfinite(values)]
            return np.random.default_rng(0).choice(values, 2**14) if len(values) > 2**14 else values

        samples = [values for values in map_files(paths, sample_values) if len(values)]
        values = (
            np.unique(np.quantile(np.concatenate(samples), QUANTILES, method="nearest")) if samples else np.empty(0)
        )
        if len(values) < 2 or (self.values and self.values[0] <= np.median(values) <= self.values[-1]):
            return self
        steps = np.diff(values.astype(float))
        levels = np.r_[0, steps.clip(max=MAX_STEP * np.quantile(steps, 0.5, method="lower")).cumsum()]
        levels *= 255 / levels[-1]
        # Where the images differ far more than any one of them varies, one scale would leave each of them flat.
        contrast = np.median([np.ptp(np.interp(sample, values, levels)) for sample in samples])
        return replace(
            self, values=values.tolist(), levels=levels.tolist(), own_scale=0.5 if contrast < MIN_CONTRAST else 0.0
        )

    def decode(self, paths: Sequence[ImageFile]) -> Tensor:
        """Upright RGB squares, as uint8 [images, 3, size, size]."""
        images = np.empty((len(paths), 3, self.size, self.size), dtype=np.uint8)

        def decode_image(index: int) -> None:
            images[index] = np.asarray(self._decode_square(paths[index])).transpose(2, 0, 1)

        map_files(paths, decode_image)
        return torch.from_numpy(images)

    def _decode_square(self, path: ImageFile) -> Image.Image:
        with open_image(path) as file:
            if self.reduces_jpeg:
                file.draft(None, (self.size, self.size))
            if self.format_1:
                return migration.crop_center_square(file, self.size)
            if is_deep(file):
                image = Image.fromarray(self._convert_to_bytes(_read_deep_values(file, path)))
                if file.mode == "RGBA":
                    image.putalpha(file.getchannel("A"))
            else:
                ImageOps.exif_transpose(file, in_place=True)
                image = file
            return _remove_transparency(image).resize((self.size, self.size), Image.Resampling.BICUBIC)

    def _convert_to_bytes(self, values: np.ndarray) -> np.ndarray:
        known = np.isfinite(values)
        levels = np.zeros(values.shape)
        if known.any():
            own = np.interp(values[known], [values[known].min(), values[known].max()], [0, 255])
            shared = np.interp(values[known], self.values, self.levels) if self.values else own
            levels[known] = self.own_scale * own + (1 - self.own_scale) * shared
        return levels.round().astype(np.uint8)

    def describe(self) -> dict[str, Any]:
        if self.format_1:
            return {"rule": migration.RULE}
        rule = (
            "Upright RGB from 0 to 255, channels first. Resize the whole image to the square, as Pillow's bicubic "
            "resize does. Transparent parts are white; or black, or else grey, if that would hide a tenth of the rest."
        )
        if not self.values:
            return {"rule": rule}
        rule += (
            " With more than 8 bits, first interpolate from `values` to `levels`. Mix that with the image stretched "
            "over its own range, which has the weight `own_scale`."
        )
        return {"rule": rule, "values": self.values, "levels": self.levels, "own_scale": self.own_scale}


class ImageFiles:
    """Images that are decoded when they are asked for."""

    streams = True

    def __init__(self, paths: Sequence[ImageFile], decoder: Decoder) -> None:
        self.paths, self.decoder = paths, decoder

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, indices: Any) -> Tensor:
        return self.decoder.decode([self.paths[index] for index in indices.tolist()])


def is_deep(image: Any) -> bool:
    """Whether an image that is not loaded yet has more than 8 bits per channel."""
    if image.mode in ("RGB", "RGBA") and getattr(image, "tile", None):
        return str(_get_array_arguments(image.tile[0])[0])[:-1] in ("RGB;16", "RGBA;16")
    return image.mode.startswith("I") or image.mode == "F"


def _get_array_arguments(tile: Any) -> tuple:
    """The first is the layout of a pixel in the file, such as RGB;16B."""
    return tile.args if isinstance(tile.args, tuple) else (tile.args,)


def _read_deep_values(image: Image.Image, path: ImageFile) -> np.ndarray:
    """Upright, as floats [height, width] or [height, width, 3]."""
    ImageOps.exif_transpose(image, in_place=True)
    values = np.asarray(image, dtype=np.float32)
    if values.ndim == 2:
        return values
    # Of 16-bit colour, Pillow reads the high bytes alone. With the byte order reversed, it reads the low ones.
    reopened: Any = open_image(path)
    with reopened:
        for index, tile in enumerate(reopened.tile):
            layout, *others = _get_array_arguments(tile)
            reopened.tile[index] = tile._replace(args=(layout[:-1] + OTHER_BYTE_ORDER[layout[-1]], *others))
        ImageOps.exif_transpose(reopened, in_place=True)
        return (256 * values + np.asarray(reopened))[..., :3]


def _remove_transparency(image: Image.Image) -> Image.Image:
    """RGB, on a background reopenedst which the visible parts stand out."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    counts = np.array(image.convert("L").histogram(mask=image.getchannel("A")))
    hidden = [counts[abs(np.arange(256) - level) < 48].sum() for level in BACKGROUNDS]
    level = BACKGROUNDS[np.maximum(hidden, counts.sum() / 10).argmin()]
    return Image.alpha_composite(Image.new("RGBA", image.size, (level, level, level)), image).convert("RGB")
