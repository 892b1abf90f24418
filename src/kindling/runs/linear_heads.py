"""Fold the affine scaling around a linear head into its weights."""

import torch
from torch import Tensor, nn

from kindling.core.member import Member


def merge_linear_heads(heads: list[Member]) -> Member:
    """One member whose logits or values are the mean of those of `heads`, which have no clipping in their scalers."""
    weights, biases = zip(*map(_get_affine_map, heads), strict=True)
    weight, bias = torch.stack(weights).mean(dim=0), torch.stack(biases).mean(dim=0)
    layer = nn.utils.skip_init(nn.Linear, weight.shape[1], weight.shape[0], device=weight.device)
    layer.load_state_dict({"weight": weight, "bias": bias})
    return Member(nn.Identity(), layer, len(bias)).to(weight.device).eval()


@torch.no_grad()
def fold_output_scaling(member: Member, head: nn.Linear) -> tuple[Tensor, Tensor]:
    """The weight and bias with which `head` returns `center + spread * output`."""
    center, spread = member.center[0], member.spread[0]
    return spread[:, None] * head.weight, center + spread * head.bias


def _get_affine_map(member: Member) -> tuple[Tensor, Tensor]:
    head = member.get_submodule("network.head")
    assert isinstance(head, nn.Linear)
    weight, bias = fold_output_scaling(member, head)
    weight = weight * member.get_buffer("scaler.gain")
    return weight, bias - weight @ member.get_buffer("scaler.center")
