"""Refuse to resume a LightningModule on changed data, without reading an item or calling one of the user's hooks."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset

from kindling.core.errors import UserError
from kindling.core.item_hashes import update_hash

MAX_DEPTH = 8  # of nested containers and Datasets
MAX_HASHED_ROWS = 10_000  # per array or list, evenly spaced


class CheckDataUnchanged(Callback):
    """Compares the arrays and Datasets that the datamodule holds after `setup`, and the training Datasets' lengths."""

    state_key = "CheckDataUnchanged"

    def __init__(self) -> None:
        self.current: dict[str, Any] = {}
        self.saved: dict[str, Any] = {}

    def state_dict(self) -> dict[str, Any]:
        return self.current

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.saved = state_dict

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        datamodule = trainer.datamodule  # type: ignore[attr-defined]
        # A datamodule with a state dict may restore its split from the checkpoint, after this hook.
        if stage == "fit" and datamodule is not None and "load_state_dict" not in _get_overridden_names(datamodule):
            hasher = hashlib.sha256()
            _hash_arrays([value for name, value in vars(datamodule).items() if name != "_hparams"], hasher, MAX_DEPTH)
            self.current["content"] = hasher.hexdigest()

    def on_train_start(self, trainer: Any, module: LightningModule) -> None:
        if not trainer.reload_dataloaders_every_n_epochs:  # Otherwise the length may depend on the epoch.
            loaders = CombinedLoader(trainer.train_dataloader).flattened
            datasets: list[Any] = [getattr(loader, "dataset", None) for loader in loaders]
            self.current["lengths"] = [len(dataset) for dataset in datasets if _is_map_style(dataset)]
        if any(self.saved.get(key, value) != value for key, value in self.current.items()):
            raise UserError(
                f"The data has changed since {trainer.default_root_dir} began, or its split has no fixed seed. "
                "Restore it, or start a new run."
            )


def _get_overridden_names(instance: Any) -> set[str]:
    classes = [each for each in type(instance).__mro__ if not each.__module__.startswith("lightning.")]
    return {name for each in classes for name in vars(each)}


def _is_map_style(value: Any) -> bool:
    return isinstance(value, Dataset) and not isinstance(value, IterableDataset) and hasattr(value, "__len__")


def _hash_arrays(value: Any, hasher: Any, depth: int, *, in_list: bool = False) -> None:
    """Strings and single numbers are skipped: a path or a worker count may change without changing the data."""
    if isinstance(value, pd.DataFrame):
        value = value.select_dtypes("number").to_numpy()
    if isinstance(value, Tensor | np.ndarray) and value.ndim:
        update_hash([len(value), value[:: len(value) // MAX_HASHED_ROWS + 1]], hasher)
    elif in_list and isinstance(value, int | float):
        update_hash(value, hasher)
    elif depth and isinstance(value, list | tuple):
        for child in value[:: len(value) // MAX_HASHED_ROWS + 1]:
            _hash_arrays(child, hasher, depth - 1, in_list=depth < MAX_DEPTH)
    elif depth and (isinstance(value, dict) or _is_map_style(value)):
        update_hash(len(value) if _is_map_style(value) else 0, hasher)
        for child in (value if isinstance(value, dict) else vars(value)).values():
            _hash_arrays(child, hasher, depth - 1)
