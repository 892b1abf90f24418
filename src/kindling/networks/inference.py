"""Run a network over many samples without training it, to get its outputs or its head's inputs."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor, nn

BATCH_VALUES = 2**18  # input values per batch: thousands of table rows, or a few images


def predict_in_batches(
    module: nn.Module, inputs: Any, indices: np.ndarray, on_batch: Callable[[int], Any] = lambda count: None
) -> Tensor:
    """The module's outputs for `inputs[indices]`, in fp32 and on the CPU. `on_batch` gets each batch's size."""
    device = next(itertools.chain(module.parameters(), module.buffers())).device
    modes = {submodule: submodule.training for submodule in module.modules()}  # Frozen layers stay in eval mode.
    sample = inputs[indices[:1]]
    batch_size = min(4096, max(32, BATCH_VALUES // sample.numel())) if isinstance(sample, Tensor) else 32
    module.eval()
    outputs = []
    with torch.no_grad():
        for batch in torch.tensor(indices).split(batch_size):
            outputs.append(module(apply_to_collection(inputs[batch], Tensor, Tensor.to, device)).cpu())
            on_batch(len(batch))
    for submodule, is_training in modes.items():
        submodule.training = is_training
    return torch.cat(outputs)


def extract_features(
    member: nn.Module, inputs: Any, indices: np.ndarray, on_batch: Callable[[int], Any] = lambda count: None
) -> Tensor:
    """The inputs of the attribute `head` of a member's network."""
    network = member.get_submodule("network")
    head, network.head = network.head, nn.Identity()
    try:
        return predict_in_batches(member, inputs, indices, on_batch)
    finally:
        network.head = head
