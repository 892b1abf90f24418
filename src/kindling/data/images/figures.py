"""Pictures of images: the worst mistakes, and what augmentation makes of them."""

import io
import itertools
import math
import os
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn import functional

from kindling.core.data import Data
from kindling.core.target import Predictions, Target
from kindling.reporting.canvas import BLACK, Picture, Tile, truncate_text
from kindling.reporting.result import DataResult
from kindling.reporting.summary_text import create_number_formatter

MAX_MISTAKES, EXAMPLE_COUNT = 16, 4
THUMBNAIL_SIZE = 96  # in pixels, at most
SHEET_WIDTH, FONT_SIZE = 640, 17  # in pixels. TensorBoard shows a sheet at about 0.6 of its size.
VIEWS = {"SelfSupervised": ["contrastive", "contrastive"], "SemiSupervised": ["weak", "strong"]}  # by task


def draw_worst_mistakes(result: DataResult) -> list[Picture]:
    if result.evaluation is None:
        return []
    data, indices, (actual, predictions) = result.data, result.evaluation.rows, result.get_test_values()
    errors = np.square(data.target.compute_residuals(actual, predictions, data.get_context(indices)))
    is_numeric = predictions.probabilities is None
    is_wrong = (actual != predictions.predicted).reshape(len(actual), -1).any(axis=1)
    wrong = np.flatnonzero(is_wrong)[np.argsort(-errors[is_wrong].sum(axis=1), kind="stable")]
    wrong = wrong[np.sort(np.unique(indices[wrong], return_index=True)[1])]  # Each image counts once.
    if not len(shown := wrong[:MAX_MISTAKES]):
        return []
    captions = [
        [*_describe_mistake(data.target, actual[[sample]], predictions[[sample]], errors[sample].argmax()), str(name)]
        for sample, name in zip(shown, get_image_names(data)[indices[shown]], strict=True)
    ]
    if is_numeric:
        caption = f"These are the {len(shown)} largest errors among {len(np.unique(indices)):,} test images."
    elif len(shown) == len(wrong):
        caption = f"These are all the mistakes: {len(wrong)}."
    else:
        caption = f"These are the {len(shown)} worst of {len(wrong):,} mistakes, {len(shown) / len(wrong):.0%} of them."
    caption += " The last line is the image's name. Wrong labels turn up here."
    return [_draw_tiles("Worst mistakes", caption, data.inputs[indices[shown]] / 255, captions)]


def _describe_mistake(target: Target, actual: np.ndarray, predictions: Predictions, column: int) -> list[str]:
    """The lines for one sample. Of several numbers, they give the one at `column`, which has the largest error."""
    if predictions.probabilities is None:
        values = actual[0, column], predictions.predicted[0, column]
        format_number = create_number_formatter(max(map(abs, values)))
        name = f" {truncate_text(target.column_names[column], 30)}" if len(target.column_names) > 1 else ""
        return [f"actual{name}: {format_number(values[0])}", f"predicted: {format_number(values[1])}"]
    label, predicted = (target.decode_labels(values)[0] or "(none)" for values in (actual, predictions.predicted))
    if actual.ndim > 1:
        return [f"labels: {label}", f"predicted: {predicted}"]
    return [f"label: {label}", f"predicted: {predicted} {predictions.probabilities[0, predictions.predicted[0]]:.0%}"]


def get_image_names(data: Data) -> np.ndarray:
    """Each image's row number, or its path below the directory that all images share."""
    names = data.index.iloc[:, 0].astype(str)
    try:
        shared_directory = os.path.commonpath(names.tolist())
    except ValueError:  # The images are on different drives.
        return names.to_numpy()
    return names.str.removeprefix(shared_directory + os.sep).to_numpy()


def draw_augmented_views(result: DataResult) -> list[Picture]:
    if result.model_data.has_cached_features:  # A frozen network saw each image once, as it is.
        return []
    indices = np.random.default_rng(0).permutation(np.r_[result.splits[0].train, result.splits[0].unlabelled])
    images = result.data.inputs[np.resize(indices, EXAMPLE_COUNT)].cpu()
    first, second = VIEWS.get(result.settings.task_class.__name__, [result.settings.task.get("augment", "weak")] * 2)
    views = [first, second, second]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        versions = [images / 255, *(result.data.create_augmentation(view)(images) for view in views)]
    captions = [["original"], *([f"{view} view"] for view in views)] * EXAMPLE_COUNT
    caption = "Training images, each with three random views of the kind that the network saw."
    return [_draw_tiles("Augmented views", caption, torch.stack(versions, dim=1).flatten(0, 1), captions)]


def create_thumbnails(images: Tensor, side: int) -> np.ndarray:
    """Floats [images, 3, height, width] from 0 to 1, as bytes [images, side, side, 3]."""
    resized = functional.adaptive_avg_pool2d(images.float().cpu(), min(side, images.shape[-1]))
    return resized.mul(255).round().byte().permute(0, 2, 3, 1).numpy()


def _draw_tiles(name: str, caption: str, images: Tensor, captions: Sequence[Sequence[str]]) -> Picture:
    """The page lays the images out to suit its width. TensorBoard gets sheets that are legible on its small cards."""
    thumbnails = [Image.fromarray(pixels) for pixels in create_thumbnails(images, THUMBNAIL_SIZE)]
    pairs = list(zip(thumbnails, captions, strict=True))
    column_count, row_count = (2, 3) if len(captions[0]) > 1 else (4, 2)
    sheets = [
        _draw_sheet(batch, column_count) for batch in itertools.batched(pairs, column_count * row_count, strict=False)
    ]
    tiles = [Tile(_encode_png(image), lines) for image, lines in pairs]
    return Picture(name, caption, pngs=list(map(_encode_png, sheets)), wide=True, tiles=tiles)


def _draw_sheet(pairs: Sequence[tuple[Image.Image, Sequence[str]]], column_count: int) -> Image.Image:
    """Several lines go to the right of their image, and a single one below it."""
    has_side_text = len(pairs[0][1]) > 1
    width, height = SHEET_WIDTH // column_count, THUMBNAIL_SIZE + (8 if has_side_text else 2 * FONT_SIZE)
    text_x, text_y = (THUMBNAIL_SIZE + 6, 8) if has_side_text else (0, THUMBNAIL_SIZE + 2)
    sheet = Image.new("RGB", (SHEET_WIDTH, math.ceil(len(pairs) / column_count) * height), "white")
    drawing, font = ImageDraw.Draw(sheet), ImageFont.load_default(FONT_SIZE)
    for index, (image, lines) in enumerate(pairs):
        x, y = width * (index % column_count), height * (index // column_count)
        sheet.paste(image.resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE), Image.Resampling.NEAREST), (x, y))
        text = "\n".join(truncate_text(line, 26) for line in lines)
        drawing.text((x + text_x, y + text_y), text, fill=BLACK, font=font, spacing=8, stroke_width=0.3)
    return sheet


def _encode_png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "png", compress_level=1)
    return file.getvalue()
