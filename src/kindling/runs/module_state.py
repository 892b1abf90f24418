"""A LightningModule's state, as a checkpoint holds it."""

import copy
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO
from lightning_utilities import apply_to_collection
from torch import Tensor

Weights = dict[str, Any]

# The config rebuilds the module and its data. Lightning's record of their arguments may hold any object.
ARGUMENT_KEYS = ("hyper_parameters", "hparams_type", "datamodule_hyper_parameters", "datamodule_hparams_type")
TRAINING_STATE_KEYS = ("callbacks", "optimizer_states", "lr_schedulers", "loops", "hparams_name", *ARGUMENT_KEYS)


class LoadedCheckpoint(TorchCheckpointIO):
    """Gives Lightning a checkpoint that has passed the guard, so that it does not read the file itself."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return dict(self.content)


def copy_weights(module: torch.nn.Module) -> Weights:
    return apply_to_collection(module.state_dict(), Tensor, lambda tensor: tensor.to("cpu", copy=True))


def collect_checkpoint(module: LightningModule, weights: Weights, trainer: Trainer | None = None) -> dict[str, Any]:
    """The weights with the state that Lightning would save beside them: the module's and the datamodule's."""
    content: dict[str, Any] = {"state_dict": copy.copy(weights)}
    if trainer:
        content |= {"epoch": trainer.current_epoch, "global_step": trainer.global_step}
        datamodule = trainer.datamodule  # type: ignore[attr-defined]
        if datamodule is not None and (state := datamodule.state_dict()):
            content[type(datamodule).__qualname__] = state
    content |= {
        "callbacks": {},
        "optimizer_states": [],
        "lr_schedulers": [],
        "loops": {},
        "hyper_parameters": dict(module.hparams),
    }
    module.on_save_checkpoint(content)
    return {
        key: value if key == "state_dict" else copy.deepcopy(value)
        for key, value in content.items()
        if key not in TRAINING_STATE_KEYS
    }
