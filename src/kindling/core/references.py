"""References to environment variables. A config stores `${oc.env:NAME}`, and its value is read only for a call."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from kindling.core.errors import UserError

REFERENCE_PREFIX = "${oc.env:"
OTHER_INTERPOLATION = re.compile(r"\$\{(?!oc\.env:|oc\.decode:\$\{oc\.env:)")

KeyPath = tuple[Any, ...]


def is_reference(value: Any) -> bool:
    """Whether `value` is a string that reads environment variables and calls no other resolver."""
    return isinstance(value, str) and REFERENCE_PREFIX in value and not OTHER_INTERPOLATION.search(value)


def has_references(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(has_references, value.values() if isinstance(value, dict) else value))
    return is_reference(value)


def resolve_references(value: Any) -> Any:
    """Return a copy of `value` in which each reference is replaced by its current value."""
    if isinstance(value, dict):
        return {key: resolve_references(child) for key, child in value.items()}
    if isinstance(value, list):
        return [resolve_references(child) for child in value]
    if not is_reference(value):
        return value
    try:
        resolved: Any = OmegaConf.to_container(OmegaConf.create([value]), resolve=True)
    except OmegaConfBaseException as error:
        variables = ", ".join(re.findall(r"oc\.env:\s*(\w+)", value))
        raise UserError(f"Cannot resolve {value}. Set the environment variable {variables}.") from error
    return resolved[0]


def map_values_to_references(spec: Any) -> dict[str, str]:
    """Map each string that a reference in `spec` resolves to onto that reference."""
    if isinstance(spec, dict | list):
        children = spec.values() if isinstance(spec, dict) else spec
        return {value: text for child in children for value, text in map_values_to_references(child).items()}
    value = resolve_references(spec)
    return {value: spec} if is_reference(spec) and isinstance(value, str) else {}


def mask_values(value: Any, references: dict[str, str]) -> Any:
    """Replace the strings that are keys of `references`, in plain dicts and lists."""
    if type(value) is dict:
        return {key: mask_values(child, references) for key, child in value.items()}
    if type(value) is list:
        return [mask_values(child, references) for child in value]
    return references.get(value, value) if isinstance(value, str) else value


def restore_references(config: dict, composition: DictConfig, keeps_reference: Callable[[KeyPath], bool]) -> None:
    """In the resolved `config`, replace values that came from the environment by self-contained references."""
    with _echo_environment_resolvers():
        expressions = list(_find_references(composition, ()))
    for path, expression in expressions:
        parent = config
        for key in path[:-1]:
            parent = parent[key]
        # A custom resolver may transform the variable, and then the expression does not reproduce the value.
        if keeps_reference(path) and resolve_references(expression) == parent[path[-1]]:
            parent[path[-1]] = expression


def _find_references(node: DictConfig | ListConfig, path: KeyPath) -> Iterator[tuple[KeyPath, str]]:
    key: Any
    for key in range(len(node)) if isinstance(node, ListConfig) else list(node):
        try:
            value = node[key]
        except OmegaConfBaseException:  # A custom resolver rejected the reference as its argument.
            continue
        if isinstance(value, DictConfig | ListConfig):
            yield from _find_references(value, (*path, key))
        elif is_reference(value):
            yield (*path, key), value


@contextmanager
def _echo_environment_resolvers() -> Iterator[None]:
    """Make `oc.env` and `oc.decode` return their own expression, while all other interpolations resolve."""

    def echo_variable(name: str, *default: Any) -> str:
        return REFERENCE_PREFIX + ",".join([name, *map(_format_default, default)]) + "}"

    def echo_decode(expression: Any, _parent_: Any, _node_: Any) -> Any:
        if is_reference(expression):
            return f"${{oc.decode:{expression}}}"
        return oc.decode(expression, _parent_, _node_)

    OmegaConf.register_new_resolver("oc.env", echo_variable, replace=True)
    OmegaConf.register_new_resolver("oc.decode", echo_decode, replace=True)
    try:
        yield
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)
        OmegaConf.register_new_resolver("oc.decode", oc.decode, replace=True)


def _format_default(value: Any) -> str:
    if value is None:
        return "null"
    if is_reference(value) and value.startswith(REFERENCE_PREFIX) and value.endswith("}"):
        return value
    escaped = re.sub(r"(\\*)('|$)", lambda match: match[1] * 2 + ("\\'" if match[2] else ""), str(value))
    return f"'{escaped}'"
