"""Predict with a checkpoint: on a file or directory, or on the Dataset or LightningDataModule that its config names."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import Dataset

from kindling.core.config import Config, get_value, set_value
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import read_format
from kindling.core.instantiate import DISABLED_PREFIX, instantiate_values, is_within
from kindling.core.overrides import parse_override_value
from kindling.core.project import get_trusted_packages
from kindling.runs.model import Model, get_requested_indices
from kindling.runs.trust import enable_targets
from kindling.targets.metrics import format_score, get_metric_title
lazy from kindling.data.dataset_samples import get_plain_spec, instantiate_data
lazy from kindling.data.torch_dataset import create_ordered_loader


def read_input(model: Model, config: Config) -> Data:
    if not model.encoder.example_input:
        return model.read(instantiate_custom_data(model.config, config))
    if not config["input"]:
        raise UserError(f"Give input={model.encoder.example_input}. --help explains the keys.")
    try:
        return model.read(config["input"], read_format(config["data"]))
    except UserError as error:
        source_module, _, source = str(get_value(model.config, "data._target_") or "").rpartition(".")
        if not source_module or is_within(
            type(model.encoder).__module__, [source_module.removeprefix(DISABLED_PREFIX)]
        ):
            raise  # The source belongs to the plug-in of the encoder, so both read the same files.
        raise UserError(
            f"{error} The model's data came from your {source} source, which predict cannot call. Save the new rows as "
            "a CSV file, or pass them as a DataFrame to kindling.load(RUN).predict."
        ) from error


def instantiate_custom_data(run_config: Config, config: Config) -> Any:
    """The run's LightningDataModule, or a DataLoader of its Dataset, with the `data` keys that were typed now."""
    if config.get("input"):
        raise UserError(
            "This model reads its data through your own class. Leave out input=, and set data.KEY=... instead."
        )
    spec = run_config["test_data"] or get_plain_spec(run_config["data"], run_config.get("plain_data"))
    if not spec:
        return None  # The module has its own predict_dataloader.
    stored = enable_targets({"data": spec, "loader": run_config["loader"]}, get_trusted_packages(config["trust"]))
    for override in config["command"]:
        if (key := override.lstrip("+").partition("=")[0]).startswith("data."):
            set_value(stored, key, parse_override_value(override))
    data = instantiate_data(stored["data"], "data")
    if not isinstance(data, Dataset) and not hasattr(data, "__getitem__"):
        return data
    return create_ordered_loader(data, instantiate_values(stored["loader"], "loader"))


def select_unseen(has_target: np.ndarray, is_seen: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The indices of the samples to score, and a note on those that the model was trained on."""
    indices = np.flatnonzero(has_target & ~is_seen)
    seen_count = has_target.sum() - len(indices)
    note = f"{seen_count:,} samples with a target are not scored, as the model learned from them."
    return indices, [note] if seen_count else []


def predict_and_score(model: Model, data: Data) -> tuple[pd.DataFrame, list[str]]:
    """The requested predictions, and notes. Unseen samples with a target are scored."""
    requested = get_requested_indices(data)
    unseen, notes = select_unseen(data.labelled, data.find_seen(model.learned))
    indices = np.union1d(requested, unseen)
    predictions = model.predict_samples(data, indices)
    if len(unseen):
        unseen_predictions = predictions[indices.searchsorted(unseen)]
        scores = model.target.score(data.targets[unseen], unseen_predictions, data.get_context(unseen))
        listed = ", ".join(f"{get_metric_title(name)} {format_score(name, value)}" for name, value in scores.items())
        notes.append(f"On {len(unseen):,} samples with a target: {listed}.")
    return model.tabulate(data, requested, predictions[indices.searchsorted(requested)]), [*data.notes, *notes]


def convert_to_frame(batches: list[Any]) -> pd.DataFrame | None:
    """What `predict_step` returned, one row per sample; or None if that is more than a row of values each."""
    try:
        frames = [pd.DataFrame(_convert_to_columns(batch, "predicted")) for batch in batches]
        # Where batches differ in width, whole numbers stay whole beside the blanks.
        frames = [frame.astype(dict.fromkeys(frame.select_dtypes("integer"), "Int64")) for frame in frames]
        return pd.concat(frames, ignore_index=True)
    except ValueError, TypeError:
        return None


def _convert_to_columns(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        return {
            key: cells for part, child in value.items() for key, cells in _convert_to_columns(child, str(part)).items()
        }
    if isinstance(value, tuple) and not all(map(np.isscalar, value)):
        return _convert_to_columns({f"{name}_{number}": child for number, child in enumerate(value)}, name)
    if isinstance(value, torch.Tensor):
        value = value.cpu().float() if value.dtype == torch.bfloat16 else value.cpu()
    elif not isinstance(value, np.ndarray) and not all(map(np.isscalar, value)):
        raise ValueError("a list of tensors may be one per sample or one per column")
    values = np.asarray(value)
    if values.ndim == 2 and values.shape[1] > 1:
        return {f"{name}_{number}": column for number, column in enumerate(values.T)}
    return {name: values.reshape(len(values))}
