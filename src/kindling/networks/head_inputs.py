"""The input of a network's head as one vector per sample, recorded while the network runs."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from kindling.core.errors import UserError
from kindling.core.member import Member
from kindling.core.split import Indices
from kindling.networks.inference import predict_in_batches

LAYER_TYPES = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


class MixedRowsError(UserError):
    """The head's input has no row per sample, so only batches of one sample can be embedded."""


class HeadRecorder:
    """Records the inputs of the attribute `head`, or else of the last linear or convolutional layer that runs."""

    def __init__(self, network: nn.Module) -> None:
        head = getattr(network, "head", None)
        layers = [module for module in network.modules() if isinstance(module, LAYER_TYPES)]
        self.candidates = [head] if isinstance(head, nn.Module) else layers
        self.name = type(network).__name__
        self.layer: nn.Module = nn.Identity()
        self.calls: list[Tensor] = []

    def __enter__(self) -> Self:
        self.hooks = [layer.register_forward_pre_hook(self._record, with_kwargs=True) for layer in self.candidates]
        return self

    def __exit__(self, *exception: object) -> None:
        for hook in self.hooks:
            hook.remove()

    def _record(self, layer: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        if layer is not self.layer:
            self.layer, self.calls = layer, []
        self.calls += [value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)][:1]

    def get_vectors(self, sample_count: int) -> Tensor:  # -> [samples, features]
        """The mean over pixels or tokens."""
        if not self.calls:
            raise UserError(f"{self.name} ran no `head` and no linear or convolutional layer, so it has no embeddings.")
        has_row_per_sample = len(self.calls) == 1 and self.calls[0].shape[:-1][:1] == (sample_count,)
        if sample_count > 1 and not has_row_per_sample:
            raise MixedRowsError(f"The last layer of {self.name} gets no row per sample. Use a batch size of 1.")
        first_layer = next((module for module in self.layer.modules() if isinstance(module, LAYER_TYPES)), None)
        return torch.stack([_pool_positions(call, first_layer, sample_count) for call in self.calls]).mean(dim=0)


def _pool_positions(inputs: Tensor, layer: nn.Module | None, sample_count: int) -> Tensor:
    is_channels_last = inputs.ndim < 3 or (isinstance(layer, nn.Linear) and inputs.shape[-1] == layer.in_features)
    inputs = inputs if is_channels_last else inputs.movedim(1, -1)
    return inputs.float().reshape(sample_count, -1, inputs.shape[-1]).mean(dim=1)


class HeadInputs(nn.Module):
    """A member that returns its head's inputs in place of its outputs."""

    def __init__(self, member: Member) -> None:
        super().__init__()
        self.member = member

    def forward(self, x: Any) -> Tensor:  # -> [batch, features]
        with HeadRecorder(self.member.network) as recorder:
            outputs = self.member(x)
        return recorder.get_vectors(len(outputs))


def record_head_inputs(member: Member, inputs: Any, indices: Indices) -> Tensor:
    module = HeadInputs(member).train(member.training)
    try:
        return predict_in_batches(module, inputs, indices)
    except MixedRowsError:
        return torch.cat([predict_in_batches(module, inputs, sample) for sample in indices[:, None]])
