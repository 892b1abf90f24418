"""Any timm model as a backbone, with its own input size and normalization."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from kindling.core.errors import UserError
from kindling.core.rules import Flag
from kindling.networks.pooling import GridPool
lazy from kindling.networks import timm_io


class Timm(nn.Module):
    """A timm model whose classifier is `head`, for images [batch, inputs, height, width] in 0..1 of any size.

    `size` is the side that the backbone sees, rounded to whole patches; None is the side it was published with.
    `pretrained` is True for the hub's weights, the path of a weights file, or False for random weights.
    With `quarters`, a vision transformer's head also gets the mean patch of each quarter of the image.
    `options` go to `timm.create_model`.
    """

    input_ndim = 4
    downloads_weights = True
    resizes_images = True  # to `size`, so the data need not be decoded any larger

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        name: str,
        size: int | None,
        pretrained: bool | str,
        quarters: Flag | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.recipe = timm_io.create_recipe(name, size, options)
        backbone = timm_io.create_backbone(self.recipe, pretrained)

        is_legacy = quarters is None  # Configs of formats 1 and 2 lack the key, and must give the same outputs.
        if (quarters or is_legacy) and timm_io.is_vision_transformer(backbone):
            backbone = _WithQuarters(backbone)
        # Heads on frozen features then stay linear, so that they fold into timm's classifier.
        self.needs_linear_head = not (is_legacy or isinstance(backbone, _WithQuarters))

        prepare = _Prepare(self.recipe.size, self.recipe.mean, self.recipe.std, is_legacy=is_legacy)
        self.body = nn.Sequential(prepare, backbone)
        self.head = nn.Linear(self._count_features(inputs), outputs)
        self.train()

    @classmethod
    def get_preset(cls, sample_count: int, transfer: str) -> dict[str, Any]:
        return {"model.quarters": transfer == "frozen"}

    def forward(self, images: Tensor) -> Tensor:  # -> [batch, outputs]
        return self.head(self.body(images))

    def save_pretrained(self, directory: Path, description: dict[str, Any]) -> list[str]:
        """Write what `timm.create_model("local-dir:DIRECTORY", pretrained=True)` loads. Returns notes for the user."""
        backbone, output = self.body[1], description.get("output")
        if isinstance(backbone, _WithQuarters):
            if output:
                raise UserError(
                    "This model's head also pools each quarter of the image, which timm cannot load. "
                    "Train with model.quarters=false, or export with format=onnx."
                )
            backbone = backbone.transformer
        label_names = output and (output.get("classes") or output.get("targets") or [output["target"]])
        timm_io.save_model(self.recipe, backbone, self.head if output else None, label_names, directory)

        inputs = description["input"] if description.get("kind") == "images" else {}
        if "values" in inputs:
            return ["Convert images of more than 8 bits as kindling.json says, as timm's transform does not."]
        if inputs and (side := inputs["shape"][-1]) != self.recipe.size:
            return [f"The model learned from images of {side}x{side} pixels. Resize to that before timm's transform."]
        return []

    def _count_features(self, channels: int) -> int:
        name, size = self.recipe.name, self.recipe.size
        try:
            with torch.no_grad():
                features = self.body.eval()(torch.zeros(1, channels, size, size))
        except (RuntimeError, AssertionError, ValueError) as error:
            cause = timm_io.summarize_error(error)
            raise UserError(f"{name} cannot take images of {size} pixels ({cause}).{self.recipe.size_hint}") from error
        if features.ndim != 2:
            raise UserError(f"{name} returns features of shape {list(features.shape)}. Set model.global_pool=avg.")
        return features.shape[1]


class _WithQuarters(nn.Module):
    """A transformer's own features, and the mean patch of each quarter of the image. With few labels, layout helps."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        self.transformer = transformer
        self.quarters = GridPool(2)

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.transformer.forward_features(images)  # [batch, prefix + patches, width]
        patches = tokens[:, self.transformer.num_prefix_tokens :].mT
        patches = patches.unflatten(2, self.transformer.patch_embed.grid_size)  # [batch, width, rows, columns]
        return torch.cat([self.transformer.forward_head(tokens), self.quarters(patches).flatten(1)], dim=1)


class _Prepare(nn.Module):
    """Resize and normalize images as timm's transform does."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, mean: tuple[float, ...], std: tuple[float, ...], *, is_legacy: bool) -> None:
        super().__init__()
        self.size = (size, size)
        self.is_legacy = is_legacy
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != self.size:
            images = self._resize_legacy(images) if self.is_legacy else self._resize(images)
        return (images - self.mean) / self.std

    def _resize(self, images: Tensor) -> Tensor:
        """With `antialias`, the bicubic kernel is Pillow's. Like Pillow, this clips the kernel's overshoot."""
        lower = images.amin(dim=(1, 2, 3), keepdim=True).clamp(max=0)  # A user's Dataset may exceed 0..1.
        upper = images.amax(dim=(1, 2, 3), keepdim=True).clamp(min=1)
        return functional.interpolate(images, self.size, mode="bicubic", antialias=True).clamp(lower, upper)

    def _resize_legacy(self, images: Tensor) -> Tensor:
        is_larger = max(images.shape[2:]) > self.size[0]
        return functional.interpolate(
            images, self.size, mode="bilinear" if is_larger else "bicubic", antialias=is_larger
        )
