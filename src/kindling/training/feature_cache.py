"""A frozen backbone returns the same features in every epoch, so they are computed once and replace the inputs."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from kindling.core.data import Data
from kindling.core.device import select_device
from kindling.core.distributed import is_leader
from kindling.core.member import Member
from kindling.core.settings import Settings
from kindling.core.split import Indices, Split
from kindling.core.workarounds import flush_denormals
from kindling.networks.inference import extract_features
from kindling.runs.model import Model
from kindling.training.progress import create_progress_bar
from kindling.training.sharing import connect_processes, map_and_gather


def cache_features(settings: Settings, data: Data, splits: list[Split], initial_model: Model) -> Data:
    if initial_model.backbone is None:
        return data
    index_lists = [indices for split in splits for indices in (split.train, split.test)]
    index_lists += [split.unlabelled for split in splits if settings.task_class.uses_unlabelled]
    index_lists += [np.flatnonzero(data.samples.labelled)] if settings.refit else []
    indices = np.unique(np.concatenate(index_lists))
    connect_processes(settings.trainer, Path(settings.config["run_dir"]))
    features = map_and_gather(partial(_extract_features, settings, data, initial_model.backbone), indices)
    inputs = features.new_zeros(len(data), features.shape[1]).index_copy_(0, torch.tensor(indices), features)
    return replace(data, inputs=inputs, has_cached_features=True)


def _extract_features(settings: Settings, data: Data, backbone: Member, indices: Indices) -> torch.Tensor:
    device = select_device(settings.accelerator)
    autocast = torch.autocast(device.type, torch.bfloat16, enabled=settings.precision == "bf16-mixed")
    with (
        create_progress_bar("features", len(indices), show=is_leader(settings.config)) as bar,
        autocast,
        flush_denormals(),
    ):
        return extract_features(backbone.to(device), data.inputs, indices, bar.update)
