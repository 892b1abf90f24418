"""Create timm models from untrusted names and arguments, load their weights, and save them in timm's format."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from kindling.core.errors import UserError
from kindling.core.instantiate import get_parameters
from kindling.networks.hub import announce_download

# Arguments that Kindling sets, that change what the model returns, or that make timm read a file.
RESERVED_OPTIONS = ("num_classes", "in_chans", "img_size", "features_only", "pruned", "device", "dtype")
LOCATION_OPTION = re.compile(r"pretrained|checkpoint|(^|_)(file|dir|url|hub)|path$")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What rebuilds a timm model, and the input that it expects."""

    name: str
    options: dict[str, Any]
    size: int
    native_size: int
    mean: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def size_hint(self) -> str:
        is_native = self.size == self.native_size
        return "" if is_native else f" If the size is the cause, its own is model.size={self.native_size}."

    def create_model(self, **arguments: Any) -> Any:
        return timm.create_model(self.name, **self.options, **arguments)


def create_recipe(name: str, size: int | None, options: dict[str, Any]) -> Recipe:
    _validate_options(options)
    config = _get_pretrained_config(name)
    native_size = config.input_size[-1]
    size = native_size if size is None else _round_to_patches(size, name, is_fixed=config.fixed_input_size)
    if config.fixed_input_size and size != native_size:
        options = options | {"img_size": size}
    return Recipe(name=name, options=options, size=size, native_size=native_size, mean=config.mean, std=config.std)


def create_backbone(recipe: Recipe, pretrained: bool | str) -> Any:
    """The model without its classifier. `pretrained` is a flag, or the path of a weights file."""
    overlay = None
    if isinstance(pretrained, str):
        # timm adapts position embeddings to the size, and loads strictly only if the class counts agree.
        weights = _drop_classifier(_read_weights(pretrained), timm.create_model(recipe.name, num_classes=0))
        if not weights:  # timm would download the hub's weights instead.
            raise UserError(f"{pretrained} holds no backbone weights.")
        overlay = {"state_dict": weights, "num_classes": 0, "label_offset": 0}
    try:
        if pretrained is True and (config := _get_pretrained_config(recipe.name)).hf_hub_id:
            announce_download(config.hf_hub_id, config.hf_hub_filename)
        backbone = recipe.create_model(
            pretrained=pretrained is not False, num_classes=0, pretrained_cfg_overlay=overlay
        )
    except Exception as error:  # timm, torch and the hub's client share no narrower type.
        raise UserError(_explain_creation_error(recipe, pretrained, error)) from error
    backbone.pretrained_cfg.pop("state_dict", None)  # Otherwise a second copy of the weights stays in memory.
    return backbone


def is_vision_transformer(model: nn.Module) -> bool:
    return isinstance(model, timm.models.VisionTransformer)


def save_model(
    recipe: Recipe, backbone: nn.Module, head: nn.Linear | None, label_names: list[str] | None, directory: Path
) -> None:
    """Save the backbone with `head` as its classifier, and check that timm loads a model with the same outputs."""
    class_count = head.out_features if head else 0
    model = recipe.create_model(num_classes=class_count)
    preprocessing = {
        "input_size": (3, recipe.size, recipe.size),
        "interpolation": "bicubic",
        "crop_mode": "squash",
        "crop_pct": 1.0,
    }
    labels = {"label_names": label_names} if len(label_names or ()) == class_count else {}
    images = torch.randn(2, 3, recipe.size, recipe.size, generator=torch.Generator().manual_seed(0))
    try:
        with torch.no_grad():
            model.load_state_dict(backbone.state_dict(), strict=False)
            if head:
                _set_classifier(model, head)
            timm.models.save_for_hf(model, directory, labels, safe_serialization=True, data_config=preprocessing)
            outputs = timm.create_model(f"local-dir:{directory}", pretrained=True).eval()(images)
            expected = (head or nn.Identity())(backbone(images))
        torch.testing.assert_close(outputs, expected, rtol=1e-3, atol=1e-4 * (1 + float(expected.abs().max())))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(
            f"timm's {recipe.name} does not reproduce this model's outputs ({summarize_error(error)}). "
            "Export with format=onnx."
        ) from error


def _set_classifier(model: Any, head: nn.Linear) -> None:
    """A classifier is a linear layer or a 1x1 convolution. A distilled model has two, and averages their outputs."""
    classifiers = model.get_classifier()
    for classifier in classifiers if isinstance(classifiers, tuple) else [classifiers]:
        *_, layer = (module for module in classifier.modules() if isinstance(module, nn.Linear | nn.Conv2d))
        layer.weight.copy_(head.weight.view_as(layer.weight))
        if layer.bias is not None:
            layer.bias.copy_(head.bias)


def _validate_options(options: dict[str, Any]) -> None:
    """Options also come from checkpoints, so none may name a file, an address or an object."""
    loader_options = {*get_parameters(timm.create_model), *get_parameters(timm.models.build_model_with_cfg)}
    for key, value in options.items():
        if key in loader_options or key in RESERVED_OPTIONS or LOCATION_OPTION.search(key):
            raise UserError(
                f"model.{key} is not passed on to timm. Use model.pretrained for a weights file, "
                "and model.size for the image size."
            )
        if not _is_plain(value):
            raise UserError(f"model.{key}: expected a number, a flag, a word or a list of those, got {value!r}.")


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return bool(re.fullmatch(r"\w*", value)) if isinstance(value, str) else isinstance(value, int | float | None)


def _get_pretrained_config(name: str) -> Any:
    # Names also come from checkpoints, which are untrusted and must load offline. With a source prefix, timm would
    # fetch or read a model description even for random weights, so only names in its registry are accepted.
    if not re.fullmatch(r"[\w.-]+", name):
        raise UserError(
            f"model.name must be a plain timm name such as resnet18.a1_in1k, not {name!r}. For weights from "
            "elsewhere, name their architecture and give the file as model.pretrained."
        )
    if not timm.is_model(name):
        raise UserError(f"timm has no model {name!r}. timm.list_models(pretrained=True) gives the names.")
    try:
        return timm.models.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        known = ", ".join(timm.models.get_arch_pretrained_cfgs(name.partition(".")[0]))
        raise UserError(f"timm has no weights named {name!r}. It has: {known}.") from error


def _round_to_patches(size: int, name: str, *, is_fixed: bool) -> int:
    if size < 1:
        raise UserError(f"model.size must be at least 1, not {size}.")
    patch = re.search(r"patch(\d+)", name)
    step = int(patch[1]) if patch else 32 if is_fixed else 1  # Other fixed-size models halve the image five times.
    return max(1, round(size / step)) * step


def _read_weights(file: str) -> dict[str, Tensor]:
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"There is no weights file {file!r}. model.pretrained takes true, false or a file.")
    try:
        saved: Any = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        saved = saved.get("state_dict", saved.get("model", saved))
        return {key.removeprefix("module."): value for key, value in saved.items() if isinstance(value, Tensor)}
    except Exception as error:  # A damaged file can raise almost any type.
        raise UserError(f"{file} is neither a safetensors file nor a torch file of plain tensors.") from error


def _drop_classifier(weights: dict[str, Tensor], backbone: Any) -> dict[str, Tensor]:
    """Drop the published classifier, but keep those layers around it that the backbone still has."""
    layers = backbone.pretrained_cfg.get("classifier") or ()
    heads = {layer.partition(".")[0] for layer in ([layers] if isinstance(layers, str) else layers)}
    backbone_keys = backbone.state_dict().keys()
    return {key: value for key, value in weights.items() if key in backbone_keys or key.partition(".")[0] not in heads}


def _explain_creation_error(recipe: Recipe, pretrained: bool | str, error: Exception) -> str:
    name, cause = recipe.name, summarize_error(error)
    if isinstance(error, TypeError) and (keys := sorted(recipe.options.keys() - {"img_size"})):
        return f"timm's {name} does not accept {', '.join(f'model.{key}' for key in keys)} ({cause})."
    hint = "" if isinstance(error, OSError) else recipe.size_hint
    if isinstance(pretrained, str):
        return f"The weights in {pretrained} do not fit {name} ({cause}).{hint}"
    if pretrained:
        advice = "Check the connection, or give a weights file as model.pretrained."
        return f"Could not get the weights of {name} ({cause}). {advice}{hint}"
    return f"Could not build {name} ({cause}).{hint}"


def summarize_error(error: Exception) -> str:
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= 160 else text[:160] + "..."
