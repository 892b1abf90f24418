"""The pretrained forecasters of the `chronos` library: Chronos-2 (Ansari et al., 2025), -3, -Bolt and the first one."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
lazy import transformers

from kindling.core import seeds
from kindling.core.errors import UserError
from kindling.networks.hub import announce_download

MAX_TOKENS = 4096  # per call, which bounds its memory
MAX_ROWS = 64  # per call. Attention across series grows with the square of their number.
SAMPLED_LEVELS = [level / 20 for level in range(1, 20)]  # The first Chronos draws samples, and has no quantiles.
FAMILIES = {"Chronos2Model": "2", "Chronos3Model": "3", "ChronosBoltModelForForecasting": "bolt"}  # by architecture


class Chronos(nn.Module):
    """Takes [batch, channels, context + horizon], where the first channel is the target and NaN is unknown.

    Returns the forecast for each step ahead, then the distances to its 5% quantiles, and then those to its 95% ones.
    """

    input_ndim = 3
    downloads_weights = True
    is_zero_shot = True  # Its pretrained head makes forecasts, so a frozen one is used as it is.

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        name: str,
        mean: bool = False,
        pretrained: bool = True,
        architecture: dict[str, Any] | None = None,
    ) -> None:
        """`name` is a model of the Hugging Face hub, or a directory. With its `architecture`, no config is read."""
        super().__init__()
        if pretrained and not Path(name).is_dir():
            announce_download(name)
        architecture = architecture or read_architecture(name)
        self.stored = {"architecture": architecture}  # It goes into the checkpoint.
        self.name, self.horizon = name, outputs // 3
        self.family = FAMILIES.get(architecture["architectures"][0], "1")
        self.body: Any = _build_model(self.family, architecture, name if pretrained else None).train()

        config = architecture["chronos_config"]
        self.patch_size = config.get("input_patch_size", 1)
        self.levels = config.get("quantiles", SAMPLED_LEVELS)
        max_horizon = config.get("prediction_length") or config.get("max_output_patches", 1) * self.patch_size
        if self.horizon > max_horizon:
            raise UserError(f"{name} forecasts {max_horizon:,} steps at most. Lower data.horizon, or use model=relu.")
        self.register_buffer("mix", create_quantile_weights(self.levels, mean=mean), persistent=False)

    @staticmethod
    def get_preset(sample_count: int, transfer: str) -> dict[str, Any]:
        """The head is pretrained too, so all layers share one rate."""
        return {"optimizer.lr": 3e-5 if transfer == "lora" else 3e-6, "body_rate": 1.0, "head_first": 0.0}

    @property
    def head(self) -> nn.Module:
        return self.body.get_output_embeddings() if self.family == "1" else self.body.output_patch_embedding

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1] > 1 and self.family in ("1", "bolt"):
            raise UserError(
                f"{self.name} reads only the target's history, and this data has further columns. "
                "Add data.known=[] data.features=[], or use a Chronos-2 or Chronos-3 model."
            )
        padding = int(x[..., : -self.horizon].isnan().all(dim=(0, 1)).cumprod(dim=0).sum())
        x = x[..., padding:]  # No sample has a value there.
        chunk_size = max(1, min(MAX_ROWS, MAX_TOKENS * self.patch_size // x.shape[-1]) // x.shape[1])
        quantiles = torch.cat([self._predict_quantiles(chunk) for chunk in x.split(chunk_size)])
        with torch.autocast(x.device.type, enabled=False):
            return (self.get_buffer("mix") @ quantiles[..., : self.horizon].to(x.device, torch.float32)).flatten(1)

    def _predict_quantiles(self, x: Tensor) -> Tensor:  # -> [batch, quantiles, at least the horizon]
        past, future = x[..., : -self.horizon], x[..., -self.horizon :]
        if self.family == "1":
            return self._sample_quantiles(past[:, 0])
        if self.family == "bolt":
            return self.body(context=past[:, 0]).quantile_preds
        if self.family == "3" and not self.training:
            return self._run_chronos3_pipeline(past.cpu(), future.cpu())
        channel_count = x.shape[1]
        return self.body(
            context=past.flatten(0, 1),
            future_covariates=future.flatten(0, 1),
            group_ids=torch.arange(len(x), device=x.device).repeat_interleave(channel_count),
            num_output_patches=-(-self.horizon // self.patch_size),
        ).quantile_preds[::channel_count]

    def _run_chronos3_pipeline(self, past: Tensor, future: Tensor) -> Tensor:
        """It adds the test-time augmentation that Chronos-3 was published with, and has no gradients."""
        channels = range(1, past.shape[1])
        inputs = [
            {
                "target": history[0],
                "past_covariates": {str(channel): history[channel] for channel in channels},
                "future_covariates": {str(channel): known[channel] for channel in channels},
            }
            for history, known in zip(past, future, strict=True)
        ]
        # With cross-learning, a window would read its own targets in the histories of later windows.
        pipeline = _import_chronos().Chronos3Pipeline(self.body)
        return torch.cat(pipeline.predict(inputs, self.horizon, cross_learning=False))

    def _sample_quantiles(self, past: Tensor) -> Tensor:
        if self.training:
            raise UserError(f"{self.name} samples its forecasts, so it cannot be fine-tuned. Use transfer=frozen.")
        chronos = _import_chronos()
        config = chronos.ChronosConfig(**self.stored["architecture"]["chronos_config"])
        tokenizer = chronos.MeanScaleUniformBins(**config.tokenizer_kwargs, config=config)
        pipeline = chronos.ChronosPipeline(tokenizer, chronos.ChronosModel(config, self.body))
        with seeds.preserve_state():
            seeds.set_seed(0)
            return pipeline.predict_quantiles(past.cpu(), self.horizon, self.levels)[0].mT


def _build_model(family: str, architecture: dict[str, Any], name: str | None) -> nn.Module:
    """With the weights of `name`, or with random ones."""
    chronos = _import_chronos()
    # transformers would download the kernels that such a key names.
    arguments = {key: copy.deepcopy(value) for key, value in architecture.items() if "implementation" not in key}
    if family == "2":
        model_class, config = chronos.Chronos2Model, chronos.chronos2.Chronos2CoreConfig(**arguments)
    else:
        config = transformers.AutoConfig.for_model(**arguments)
        model_class = {
            "3": chronos.Chronos3Model,
            "bolt": chronos.chronos_bolt.ChronosBoltModelForForecasting,
            "1": transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM,
        }[family]
    options = {"dtype": torch.float32, "trust_remote_code": False}
    if name:
        return model_class.from_pretrained(name, **options)
    return model_class.from_config(config, **options) if family == "1" else model_class(config)


def create_quantile_weights(levels: list[float], *, mean: bool) -> Tensor:
    """The weights on a forecast's quantiles that give its median or mean, and the distances to the bounds."""

    def interpolate(level: float) -> np.ndarray:
        return np.array([np.interp(level, levels, one_hot) for one_hot in np.eye(len(levels))])

    center_levels = np.arange(0.005, 1, 0.01) if mean else [0.5]
    center = np.mean([interpolate(level) for level in center_levels], axis=0)
    return torch.tensor(np.array([center, interpolate(0.05) - center, interpolate(0.95) - center]), dtype=torch.float32)


def read_architecture(name: str) -> dict[str, Any]:
    """The model's configuration as plain data, with which a checkpoint can rebuild it offline."""
    try:
        config, _ = _import_chronos().Chronos3Config.get_config_dict(name)
    except OSError as error:
        raise UserError(f"Cannot load {name!r} from the Hugging Face hub or a directory: {error!s:.200}") from error
    if not (config.get("chronos_config") and config.get("architectures")):
        raise UserError(f"{name!r} is not a Chronos model. Try model.name=amazon/chronos-2.")
    return {key: value for key, value in config.items() if not key.startswith("_")}


def _import_chronos() -> Any:
    try:
        import chronos
    except ImportError as error:
        message = "This model needs the `chronos` extra. Install it, or: pip install chronos-forecasting"
        raise UserError(message) from error
    transformers.utils.logging.disable_progress_bar()
    return chronos
