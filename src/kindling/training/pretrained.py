"""Recognize a network that loads its own pretrained weights, and choose a learning rate that preserves them."""

import statistics

import torch
from torch import Tensor, nn

from kindling.core import seeds
from kindling.core.config import flatten_config
from kindling.core.data import Data
from kindling.core.instantiate import Spec
from kindling.core.plugin import Preset
from kindling.core.settings import Settings
from kindling.networks.building import build_member, disable_download

# A transformer's rate falls with the square of its width: 2e-4 for MiniLM, 5e-5 for BERT-base, 3e-5 for BERT-large.
REFERENCE_WIDTH, REFERENCE_RATE = 768, 5e-5
LORA_RATE_FACTOR = 10  # Adapters start at zero, and need a higher rate than the weights that they adapt.
SAMPLED_VALUES = 64  # per weight matrix


def loads_weights(settings: Settings, data: Data) -> bool:
    """Whether the constructor loads weights, which shows in that most of them do not depend on the seed."""
    if "auto" in flatten_config(settings.model).values():  # It cannot be built yet.
        return False
    first, first_draw = _sample_weights(settings, data, seed=0)
    second, second_draw = _sample_weights(settings, data, seed=1)
    if first_draw == second_draw:  # The constructor sets the seed itself.
        return False
    loaded_count = sum(
        count
        for (count, values), (_, other_values) in zip(first, second, strict=False)
        if torch.equal(values, other_values) and len(values.unique()) > 2  # Zeros and identities are initializations.
    )
    return loaded_count > sum(count for count, _ in first) / 2


def _sample_weights(settings: Settings, data: Data, *, seed: int) -> tuple[list[tuple[int, Tensor]], float]:
    """The size and some values of each weight matrix of a new network, and the next random number."""
    with seeds.preserve_state():
        seeds.set_seed(seed)
        parameters = _build_network(settings.model, settings, data).parameters()
        next_draw = torch.rand(()).item()
    matrices = [weight.detach() for weight in parameters if not nn.parameter.is_lazy(weight) and weight.ndim > 1]
    samples = [matrix.flatten()[:: matrix.numel() // SAMPLED_VALUES + 1].real.clone() for matrix in matrices]
    return [(matrix.numel(), values) for matrix, values in zip(matrices, samples, strict=True)], next_draw


def derive_body_rate(settings: Settings, data: Data, preset: Preset, transfer: str, *, is_tuned: bool) -> float:
    """The value of `body_rate=auto`. With `is_tuned`, the preset's value is the network's own, and is not lowered."""
    preset_rate, ratio = preset.get("optimizer.lr"), preset["body_rate"]
    if not (preset_rate and settings.learning_rate and ratio):
        return ratio
    if not is_tuned:
        with seeds.preserve_state():
            width = _infer_width(_build_network(disable_download(settings.model), settings, data))
        if width:
            ratio = min(ratio, REFERENCE_RATE * (REFERENCE_WIDTH / width) ** 2 / preset_rate)
        if transfer == "lora":
            ratio = min(1, LORA_RATE_FACTOR * ratio)
    if settings.learning_rate < preset_rate:  # A low optimizer.lr is meant for the body, and is not reduced twice.
        ratio = max(ratio, min(1, ratio * preset_rate / settings.learning_rate))
    return float(f"{ratio:.2g}")


def _infer_width(network: nn.Module) -> float | None:
    """The median size of the LayerNorm and RMSNorm layers, which libraries define as classes of their own."""
    layers = [module for module in network.modules() if type(module).__name__.endswith(("LayerNorm", "RMSNorm"))]
    widths = [parameter.numel() for layer in layers for parameter in layer.parameters()]
    return statistics.median(widths) if widths else None


def _build_network(spec: Spec, settings: Settings, data: Data) -> nn.Module:
    outputs = data.target.outputs if settings.task_class.predicts else settings.task_class.projection
    return build_member(spec, data.encoder.create_scaler(), outputs).network
