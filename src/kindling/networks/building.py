"""Build a network from its config, and wrap it in a `Member`."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr
from typing import Any

from torch import nn

from kindling.core.errors import UserError
from kindling.core.instantiate import (
    PACKAGE,
    Spec,
    create_factory,
    get_parameters,
    instantiate,
    list_required_arguments,
    locate,
)
from kindling.core.member import Member
from kindling.networks.scaling import Scaler, Unscaled

LINEAR: Spec = {"_target_": f"{PACKAGE}.networks.mlp.MLP", "depth": 0}
_built_specs: set[str] = set()


def build_member(spec: Spec, scaler: Any, outputs: int, shortcut: Any = None) -> Member:
    """A new member with the network that `spec` describes."""
    factory = create_factory(spec, "model")
    inputs = scaler.values if getattr(factory.func, "flattens", False) else scaler.features
    with _suppress_messages() if repr(spec) in _built_specs else nullcontext():
        network = instantiate(spec, "model", *((inputs, outputs) if _takes_sizes(factory, scaler) else ()))
    _built_specs.add(repr(spec))
    if not isinstance(network, nn.Module):
        raise UserError(f"model._target_: expected an nn.Module or a LightningModule, got {type(network).__name__}.")
    member = Member(scaler, network, outputs, shortcut)
    member.spec = spec
    return member


@contextmanager
def _suppress_messages() -> Iterator[None]:
    """A run builds its network several times, and `from_pretrained` would repeat its report and its progress bar."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(previous_level)


def _takes_sizes(factory: Any, scaler: nn.Module) -> bool:
    """A network's first two arguments are the numbers of inputs and outputs, unless its YAML file sets them."""
    if len(list_required_arguments(factory)) >= 2:
        return True
    if isinstance(scaler, Unscaled) or factory.args:  # With a Dataset, a network's own defaults hold.
        return False
    leading = list(get_parameters(factory.func).values())[:2]
    positional = [parameter.name for parameter in leading if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    is_variadic = bool(leading) and leading[0].kind == leading[0].VAR_POSITIONAL
    return is_variadic or (len(positional) == 2 and not factory.keywords.keys() & positional)


def downloads_weights(spec: Spec) -> bool:
    """Whether the network's class declares that its `pretrained` argument only loads weights."""
    return "pretrained" in spec and getattr(locate(spec["_target_"]), "downloads_weights", False)


def disable_download(spec: Spec) -> Spec:
    """The spec of a network whose weights will be overwritten."""
    return spec | {"pretrained": False} if downloads_weights(spec) else spec


def create_feature_scaler(backbone: Member) -> Scaler:
    head: Any = backbone.get_submodule("network.head")
    clip = not getattr(backbone.network, "needs_linear_head", False)
    return Scaler(head.in_features, [], clip=clip, floor=0.1)
