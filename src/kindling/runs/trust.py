"""The guard between a checkpoint and Python: no stored name is imported or called until `trust` allows it."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch import nn

from kindling.core.errors import UserError
from kindling.core.instantiate import DISABLED_PREFIX, LAYER_PACKAGES, PACKAGE, is_within, iterate_targets, locate
from kindling.core.plugin import Encoder
from kindling.core.references import is_reference
from kindling.core.target import Target

ENCODER_KEYS = ("_target_", "target")  # Their classes are constructed directly, and never by Hydra.
HELPER_PACKAGES = ("torch.optim", "torchmetrics")  # Their classes are allowed as arguments of trusted code.


def guard_checkpoint(content: dict[str, Any], trust: Sequence[str], *, is_model: bool) -> dict[str, Any]:
    """Validate every `_target_` of a model.ckpt or a last.ckpt.

    A model's `config` also names code that prediction does not need, such as callbacks. Its targets are disabled
    instead, so that they can be instantiated only through `enable_targets`.
    """
    if not is_model:
        check_trust(content, trust)
        return content
    content = content | {"config": disable_targets(content["config"])}
    if "module" in content:
        check_trust(content | {"config": None}, trust)
        _check_references(content["module"], trust)
        return content
    check_trust(content | {"config": None, "encoder": None}, trust)
    member_networks = [content["network"] | entry for entry in content["ensemble"]]
    _check_references([content["network"], *member_networks], trust)
    find_encoder_class(content["encoder"], trust)
    find_target_class(content["encoder"]["target"], trust)
    for spec in _iterate_specs({key: value for key, value in content["encoder"].items() if key not in ENCODER_KEYS}):
        check_trust(spec, trust)
        _check_references(spec, trust)
    return content


def _iterate_specs(value: Any) -> Iterator[dict[str, Any]]:
    """The outermost dicts that have a `_target_`."""
    if isinstance(value, dict) and "_target_" in value:
        yield value
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_specs(child)


def find_encoder_class(spec: dict[str, Any], trust: Sequence[str]) -> Any:
    return find_class(str(spec["_target_"]), Encoder, [f"{PACKAGE}.data"], trust)


def find_target_class(spec: dict[str, Any], trust: Sequence[str]) -> Any:
    return find_class(str(spec["_target_"]), Target, [f"{PACKAGE}.targets", f"{PACKAGE}.data"], trust)


def disable_targets(value: Any) -> Any:
    """Prefix each `_target_`, so that neither Kindling nor Hydra can import it."""
    return _map_targets(value, lambda name: DISABLED_PREFIX + name.removeprefix(DISABLED_PREFIX))


def enable_targets(spec: Any, trust: Sequence[str]) -> Any:
    """Return a part of a stored config in a form that can be instantiated, if `trust` allows all that it names."""
    spec = _map_targets(spec, lambda name: name.removeprefix(DISABLED_PREFIX))
    check_trust(spec, trust)
    _check_references(spec, trust)
    return spec


def _map_targets(value: Any, rename: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        mapped = copy.copy(value)  # A state dict keeps its type and its `_metadata`.
        for key, child in value.items():
            mapped[key] = rename(str(child)) if key == "_target_" else _map_targets(child, rename)
        return mapped
    if type(value) in (list, tuple):
        return type(value)(_map_targets(child, rename) for child in value)
    return value


def _check_references(spec: Any, trust: Sequence[str]) -> None:
    """Only the arguments of trusted code may read environment variables."""
    if isinstance(spec, dict) and is_within(str(spec.get("_target_")), trust):
        return
    if isinstance(spec, dict | list | tuple):
        for child in spec.values() if isinstance(spec, dict) else spec:
            _check_references(child, trust)
    elif is_reference(spec):
        raise UserError(f"The checkpoint passes {spec} to code that `trust` does not list. Nothing was run.")


def find_class(name: str, base: type, homes: Sequence[str], trust: Sequence[str]) -> Any:
    """Import a stored name: anything in a trusted package, or a subclass of `base` from one of `homes`."""
    if not is_within(name, [*homes, *trust]):
        raise UserError(
            f"The checkpoint names {name}, which is outside {homes[0]}. Nothing was run. If that is your own "
            f"code, add {format_trust_option([*trust, name.partition('.')[0]])}."
        )
    found = locate(name)
    origin = get_qualified_name(found)  # `name` may be an alias of something that its module imports.
    is_allowed_class = isinstance(found, type) and issubclass(found, base) and is_within(origin, homes)
    if not (is_allowed_class or is_within(origin, trust)):
        raise UserError(f"The checkpoint names {name}, which is no {base.__name__} class. Nothing was run.")
    return found


def check_trust(spec: Any, trust: Sequence[str]) -> None:
    """Refuse a stored spec if building it would call anything but layers and trusted code."""
    if len(needed := [name for name in list_required_trust(spec) if name not in trust]) > 1:
        untrusted_names = [name for name in iterate_targets(spec) if not is_within(name, trust)]
        if list_required_trust([{"_target_": name} for name in untrusted_names]):
            raise UserError(
                f"The checkpoint names code in {', '.join(needed)}. Nothing was run. If you trust that code, add "
                f"{format_trust_option([*trust, *needed])}."
            )
    for name in iterate_targets(spec):
        if trust and is_within(name, HELPER_PACKAGES):
            find_class(name, object, HELPER_PACKAGES, trust)
        else:
            find_class(name, nn.Module, LAYER_PACKAGES, trust)


def list_required_trust(spec: Any) -> list[str]:
    """The packages that `trust` has to list for this spec."""
    allowed = (*LAYER_PACKAGES, *HELPER_PACKAGES)
    names = [name for name in iterate_targets(spec) if not is_within(name, allowed) or ".functional." in name]
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def format_trust_option(packages: Sequence[str]) -> str:
    unique = list(dict.fromkeys(packages))
    return f"trust={unique[0]}" if len(unique) == 1 else f"trust=[{','.join(unique)}]"


def get_qualified_name(value: Any) -> str:
    return f"{getattr(value, '__module__', None)}.{getattr(value, '__name__', None)}"
