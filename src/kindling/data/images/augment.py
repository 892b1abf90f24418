"""Augment whole batches [B, 3, H, W] in 0..1, with parameters drawn per image from torch's global generator.

Distances are fractions of the image's side, so the recipes suit thumbnails and photos.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from kindling.core.errors import UserError

MIN_CROP_AREA = 0.25
MAX_CORNER_DIFFERENCE = 0.05

type Parameter = float | Tensor  # one value for the batch, or [B, 1, 1, 1]


def apply_weak_view(images: Tensor, *, flip: bool = True) -> Tensor:
    """A small shift and a mirror image: safe for learning from labels."""
    return warp_images(images, shift=0.05, flip=flip)


def apply_strong_view(images: Tensor, *, flip: bool = True) -> Tensor:
    """A harder view that keeps the class, to be predicted from a weak view's pseudo-label."""
    images = warp_images(images, area=0.7, aspect=1.2, degrees=10, shift=0.07, flip=flip)
    return cut_out(jitter_colors(images, strength=0.5, grey=0.1), side=0.4)


def apply_contrastive_view(images: Tensor, *, flip: bool = True) -> Tensor:
    """One SimCLR view: a random crop in random colors."""
    # Shallow crops of a scene can be matched by their colors alone. On a plain background, the outline is what
    # matters, and a thumbnail loses it in a deep crop: there, keep 80% up to 32 pixels, and cover a square instead.
    is_plain = detect_plain_backgrounds(images)
    outline_area = min(max(25.6 / min(images.shape[2:]), MIN_CROP_AREA), 0.8)
    area = torch.where(is_plain, outline_area, MIN_CROP_AREA)
    images = warp_images(images, area=area, aspect=torch.where(is_plain, 1.15, 1.3), shift=0.05 * is_plain, flip=flip)
    images = jitter_colors(images, strength=torch.where(is_plain, 0.7, 0.5), grey=0.2)
    return cut_out(images, side=0.6 * is_plain)


def detect_plain_backgrounds(images: Tensor) -> Tensor:  # -> [B, 1, 1, 1]
    """Whether all four corners of an image have the same color, as in a product photo or a scan."""
    corners = torch.stack([images[:, :, row, column] for row in (0, -1) for column in (0, -1)])  # [4, B, 3]
    differences = (corners.amax(dim=0) - corners.amin(dim=0)).amax(dim=1)
    return (differences <= MAX_CORNER_DIFFERENCE).view(-1, 1, 1, 1)


def transform_each_image(images: Tensor, *, transform: Callable) -> Tensor:
    """The user's transform gets each uint8 image as a PIL image, as from torchvision's datasets."""
    views = []
    for pixels in images.permute(0, 2, 3, 1).cpu().numpy():
        view = transform(Image.fromarray(pixels))
        if isinstance(view, Image.Image):
            view = torch.from_numpy(np.array(view.convert("RGB"))).permute(2, 0, 1)
        if not isinstance(view, Tensor) or view.ndim != 3:
            raise UserError(f"data.transform: expected it to return one image, got a {type(view).__name__}.")
        view = view / 255 if view.dtype == torch.uint8 else view.float()
        if view.min() < -0.01 or view.max() > 1.01:
            raise UserError("data.transform gave values outside 0 to 1. Leave out Normalize: the network does that.")
        if view.shape[1:] != images.shape[2:]:
            view = F.interpolate(view[None], images.shape[2:], mode="bilinear", antialias=True)[0]
        views.append(view.expand(3, -1, -1))
    return torch.stack(views).to(images.device)


def warp_images(
    images: Tensor,
    *,
    area: Parameter = 1,
    aspect: Parameter = 1,
    degrees: float = 0,
    shift: Parameter = 0,
    flip: bool = False,
) -> Tensor:
    """Crop to at least `area`, then stretch, rotate, shift and mirror up to the given limits, in one resampling."""
    height, width = images.shape[2:]
    zoom = _draw_uniform(images, area, 1).sqrt()
    stretch = (aspect ** _draw_uniform(images, -1, 1)).sqrt()
    half_x, half_y = zoom * stretch, zoom / stretch  # half the crop's sides; the image spans -1..1
    center_x = _draw_uniform(images, -1, 1) * ((1 - half_x).abs() + 2 * shift)
    center_y = _draw_uniform(images, -1, 1) * ((1 - half_y).abs() + 2 * shift)
    angle = _draw_uniform(images, -1, 1) * math.radians(degrees)
    if flip:
        half_x = torch.where(_draw_uniform(images, 0, 1) < 0.5, -half_x, half_x)

    # Not affine_grid: under bf16 autocast its matrix product would misplace the pixels of a large image.
    x = half_x * _compute_pixel_centers(width, images)  # [B, 1, 1, W]
    y = half_y * _compute_pixel_centers(height, images)[:, None]  # [B, 1, H, 1]
    source_x = (angle.cos() * x + center_x) - angle.sin() * y * (height / width)
    source_y = (angle.cos() * y + center_y) + angle.sin() * x * (width / height)
    grid = torch.stack([source_x[:, 0], source_y[:, 0]], dim=-1)  # [B, H, W, 2]
    warped = F.grid_sample(images.float(), grid, padding_mode="border", align_corners=False)
    return warped.clamp_(0, 1).to(images.dtype)


def jitter_colors(images: Tensor, *, strength: Parameter, grey: float) -> Tensor:
    """Vary saturation, tint, gamma, contrast and brightness, and desaturate a fraction `grey`. Grey stays grey."""
    luma = (0.299 * images[:, :1]).add_(images[:, 1:2], alpha=0.587).add_(images[:, 2:], alpha=0.114)
    saturation = _draw_uniform(images, 1 - strength, 1 + strength) * (_draw_uniform(images, 0, 1) >= grey)
    tint = torch.cat([_draw_uniform(images, 1 - strength, 1 + strength) for _ in range(3)], dim=1)
    color = (images - luma).mul_(saturation * tint)
    luma = luma.clamp_(min=1e-4).log_().mul_(_draw_uniform(images, -strength, strength).exp()).exp_()  # faster than pow
    contrast = _draw_uniform(images, 1 - strength / 2, 1 + strength / 2)
    brightness = _draw_uniform(images, 1 - strength, 1 + strength)
    luma += luma.mean(dim=(2, 3), keepdim=True) * (1 / contrast - 1)
    return color.add_(luma).mul_(contrast * brightness).clamp_(0, 1)


def cut_out(images: Tensor, *, side: Parameter) -> Tensor:
    """Cover a random square, of up to this fraction of the image's side, with mid-grey."""
    half = _draw_uniform(images, 0, side)
    columns = (_compute_pixel_centers(images.shape[3], images) - _draw_uniform(images, -1, 1)).abs() < half
    rows = (_compute_pixel_centers(images.shape[2], images)[:, None] - _draw_uniform(images, -1, 1)).abs() < half
    return images.lerp(images.new_full((), 0.5), rows.to(images.dtype) * columns.to(images.dtype))


def _draw_uniform(images: Tensor, low: Parameter, high: Parameter) -> Tensor:
    return low + (high - low) * torch.rand(len(images), 1, 1, 1, device=images.device)


def _compute_pixel_centers(pixel_count: int, images: Tensor) -> Tensor:
    """The centers of a line of pixels that spans -1..1."""
    return (2 * torch.arange(pixel_count, device=images.device) + 1) / pixel_count - 1
