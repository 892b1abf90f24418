"""The optimizer's parameter groups in fine-tuning: `body_rate`, `head_first` and `layer_decay`."""

from collections.abc import Iterator
from typing import Any

from torch import nn

from kindling.core.member import Member
from kindling.core.settings import Settings
from kindling.networks.heads import find_head_parameters

CONTAINERS = (nn.Sequential, nn.ModuleList)


def group_parameters(
    task: nn.Module, member: Member, settings: Settings, update_count: int
) -> list[tuple[dict[str, Any], float]]:
    """Each group with its factor on the learning rate. The first has the head and the task's own parameters."""
    decay = settings.layer_decay or 1
    if settings.body_rate == decay == 1 and not settings.head_first:
        return [({"params": list(task.parameters())}, 1)]
    head = find_head_parameters(member.network)
    if settings.predates_format_3 and "head" not in dict(member.network.named_children()):
        head = set()  # The stored optimizer state has these groups.
    body = dict.fromkeys(parameter for parameter in member.parameters() if parameter not in head)
    depths = compute_depths(member.network, head) if decay != 1 else {}

    new_parameters = [parameter for parameter in task.parameters() if parameter not in body]
    groups: list[tuple[dict[str, Any], float]] = [({"params": new_parameters}, 1)]
    first_update = round(settings.head_first * update_count)
    for depth in sorted({depths.get(parameter, 0) for parameter in body} or {0}):
        parameters = [parameter for parameter in body if depths.get(parameter, 0) == depth]
        groups.append(({"params": parameters, "first_update": first_update}, settings.body_rate * decay**depth))
    return groups


def compute_depths(network: nn.Module, head: set[nn.Parameter]) -> dict[nn.Parameter, int]:
    """For each parameter of the body, the number of layers from its own to the head."""
    layers: list[list[nn.Parameter]] = []
    has_matrix = False  # whether the last layer in `layers` has one
    for parameters in _iterate_layers(network, len(list(network.parameters()))):
        parameters = [parameter for parameter in parameters if parameter not in head]
        is_matrix = any(sum(size > 1 for size in parameter.shape) > 1 for parameter in parameters)
        if not layers or (is_matrix and has_matrix):  # A normalization layer joins the layer before it.
            layers.append([])
        layers[-1] += parameters
        has_matrix = has_matrix or is_matrix
    return {parameter: depth for depth, layer in enumerate(reversed(layers), start=1) for parameter in layer}


def _iterate_layers(module: nn.Module, tensor_count: int) -> Iterator[list[nn.Parameter]]:
    """In order of definition. A block in a container is one layer, unless it holds most of the network's tensors."""
    yield list(module.parameters(recurse=False))
    for child in module.children():
        parameters = list(child.parameters())
        descendants = [child] if isinstance(module, CONTAINERS) else child.modules()
        if any(isinstance(other, CONTAINERS) for other in descendants) or len(parameters) > tensor_count / 2:
            yield from _iterate_layers(child, tensor_count)
        else:
            yield parameters
