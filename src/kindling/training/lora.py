"""`transfer=lora`: low-rank adapters (Hu et al., 2021), which exist only during training."""

import re
from typing import Any

from torch import nn

from kindling.core.errors import UserError
from kindling.core.library_logs import ignore_warnings
from kindling.networks.heads import find_head_parameters


def add_adapters(network: nn.Module, options: dict[str, Any]) -> set[nn.Parameter]:
    """Insert adapters in place, and return their parameters. `options` are arguments of `peft.LoraConfig`."""
    peft = _import_peft()
    target_modules = options.get("target_modules") or "|".join(map(re.escape, _list_adaptable_layers(network)))
    if not target_modules:
        raise UserError("transfer=lora found no linear, convolution or attention layer outside the network's head.")
    parameters = set(network.parameters())
    try:
        with ignore_warnings(["fan_in_fan_out is set to"]):  # peft then corrects it for each layer.
            peft.inject_adapter_in_model(peft.LoraConfig(**options | {"target_modules": target_modules}), network)
    except (TypeError, ValueError) as error:
        raise UserError(f"lora: {str(error)[:300]}") from error
    for module in network.modules():
        if isinstance(module, peft.tuners.lora.LoraLayer):
            module.register_forward_pre_hook(_disable_fast_path)
    return {parameter for parameter in network.parameters() if parameter not in parameters and parameter.requires_grad}


def merge_adapters(network: nn.Module) -> None:
    """Add each adapter's product to its layer's weight, which restores the network's own structure."""
    for name, child in list(network.named_children()):
        if not isinstance(child, _import_peft().tuners.lora.LoraLayer):
            merge_adapters(child)
        elif unload := getattr(child, "unload_and_optionally_merge_module", None):  # for nn.MultiheadAttention
            setattr(network, name, unload(merge=True, safe_merge=False, adapter_names=None))
        else:
            child.merge()
            setattr(network, name, child.get_base_layer())
    vars(network).pop("peft_config", None)


def _list_adaptable_layers(network: nn.Module) -> list[str]:
    head = find_head_parameters(network)
    # nn.MultiheadAttention never calls its `out_proj`, and its own adapter covers that weight.
    projections = {module.out_proj for module in network.modules() if isinstance(module, nn.MultiheadAttention)}
    return [
        name
        for name, module in network.named_modules()
        if _is_adaptable(module) and module not in projections and head.isdisjoint(module.parameters())
    ]


def _is_adaptable(module: nn.Module) -> bool:
    if isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d):
        return module.groups == 1  # peft cannot merge the adapter of a grouped convolution.
    if isinstance(module, nn.MultiheadAttention):
        return module.in_proj_weight is not None
    return isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"  # GPT-2's linear layer


def _disable_fast_path(module: nn.Module, inputs: tuple) -> None:
    """In eval mode, nn.TransformerEncoderLayer reads its layers' weights and skips adapters, unless one has a hook."""


def _import_peft() -> Any:
    try:
        import peft
    except ImportError as error:
        raise UserError("transfer=lora needs the `lora` extra. Install it, or: pip install peft") from error
    return peft
