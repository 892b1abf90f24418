"""Locate the head of any network. All other layers are its *body*."""

from torch import nn


def find_head(network: nn.Module) -> nn.Module:
    """The attribute `head`, or else the last submodule that has parameters."""
    if isinstance(head := getattr(network, "head", None), nn.Module):
        return head
    layers = [module for module in network.modules() if list(module.parameters(recurse=False))]
    return layers[-1] if layers else network


def find_head_parameters(network: nn.Module) -> set[nn.Parameter]:
    """The parameters of `find_head`. Without a `head`, also those that a Hugging Face model adds to its base model."""
    parameters = set(find_head(network).parameters())
    if not hasattr(network, "head"):
        for module in network.modules():
            if isinstance(base_model := getattr(module, "base_model", None), nn.Module):
                parameters |= set(module.parameters()) - set(base_model.parameters())
    return parameters
