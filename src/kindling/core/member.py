"""One network of a model, with the modules that go around it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kindling.core.instantiate import get_parameters


class Member(nn.Module):
    """The `Encoder` creates `scaler` and `shortcut`.

    `forward` returns standardized outputs. `Target.activate` turns them into `center + spread * outputs`.
    """

    center: Tensor
    spread: Tensor
    spec: dict[str, Any]  # the config that `network` was built from

    def __init__(self, scaler: nn.Module, network: nn.Module, outputs: int, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.scaler = scaler
        self.network = network
        self.shortcut = shortcut
        self.register_buffer("center", torch.zeros(1, outputs))
        self.register_buffer("spread", torch.ones(1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        outputs = call_network(self.network, self.scaler(x)).float()
        return outputs if self.shortcut is None else self.shortcut(x, outputs)


def count_weights(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def call_network(network: nn.Module, inputs: Any) -> Tensor:
    """As for a Hugging Face model, a dict becomes keyword arguments if `forward` names any, and `logits` are read."""
    arguments = _select_arguments(network, inputs) if isinstance(inputs, Mapping) else {}
    outputs = network(**arguments) if arguments else network(inputs)
    return outputs if isinstance(outputs, Tensor) else getattr(outputs, "logits", outputs)


def _select_arguments(network: nn.Module, inputs: Mapping[str, Any]) -> dict[str, Any]:
    parameters = get_parameters(network.forward)
    is_variadic = [parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()]
    arguments = {name: value for name, value in inputs.items() if name in parameters}
    if any(is_variadic) and (arguments or all(is_variadic)):
        arguments |= {name: value for name, value in inputs.items() if isinstance(value, Tensor)}
    pad_token_id = getattr(getattr(network, "config", None), "pad_token_id", None)
    if pad_token_id and arguments.keys() >= {"input_ids", "attention_mask"}:  # GPT-2 finds a text's end by this id.
        arguments["input_ids"] = arguments["input_ids"].masked_fill(arguments["attention_mask"] == 0, pad_token_id)
    return arguments
