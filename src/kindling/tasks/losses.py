"""The configured loss, in the form that `Target.compute_losses` calls."""

import inspect
from typing import Any

import torch

from kindling.core.instantiate import Spec, create_factory, get_parameters


def create_loss(spec: Spec, *, label_smoothing: float) -> Any:
    """A module, or a function of outputs and targets."""
    factory = create_factory(spec, "loss")
    if not inspect.isclass(factory.func):
        return factory
    options: dict[str, Any] = {}
    for key in ("weight", "pos_weight"):  # YAML has no tensors.
        if isinstance(factory.keywords.get(key), list | int | float) and factory.func.__module__.startswith("torch."):
            options[key] = torch.tensor(factory.keywords[key], dtype=torch.float32)
    unbound = get_parameters(factory.func).keys() - factory.keywords.keys()
    if "label_smoothing" in unbound:
        options["label_smoothing"] = label_smoothing
    # With class weights, torch's mean is a weighted one, so that reduction is left to torch.
    if (
        "reduction" in unbound
        and "weight" not in factory.keywords
        and factory.func.__module__.startswith(("torch.", "kindling."))
    ):
        options["reduction"] = "none"
    return factory(**options)
