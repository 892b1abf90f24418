"""Build what a `_target_` names. This wraps Hydra's `instantiate`, and adds messages for config errors."""

import annotationlib
import copy
import difflib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import hydra.utils
from hydra.errors import InstantiationException

from kindling.core import rules
from kindling.core.errors import UserError
from kindling.core.references import resolve_references

Spec = dict[str, Any]  # a class or function as `_target_`, and its arguments
RUN_DIR = "{run_dir}"  # what ${run_dir} resolves to. It is replaced late, so that a run directory can move.
hydra_instantiate = hydra.utils.instantiate  # for pickles that must load without Kindling
PACKAGE = __name__.partition(".")[0]
# A checkpoint may name the nn.Module classes of these packages without `trust`.
LAYER_PACKAGES = (f"{PACKAGE}.networks", f"{PACKAGE}.data.*.networks", "torch.nn", "torchvision.transforms")
DISABLED_PREFIX = "untrusted/"  # marks a `_target_` in a checkpoint's config. No module name contains a slash.


def is_within(name: str, packages: Sequence[str]) -> bool:
    """In a package's name, `*` matches one component."""
    patterns = (re.escape(package).replace(r"\*", r"\w+") for package in packages)
    return any(re.match(rf"{pattern}(\.|\Z)", name) for pattern in patterns)


def locate(name: str) -> Any:
    """Import a dotted name. An error inside the user's module keeps its own traceback."""
    if name.startswith(DISABLED_PREFIX):
        raise UserError(f"The checkpoint's config names {name.removeprefix(DISABLED_PREFIX)}. Nothing was run.")
    try:
        return hydra.utils.get_object(name)
    except (ImportError, ValueError) as error:
        cause = error.__cause__
        missing = isinstance(cause, ModuleNotFoundError) and f"{name}.".startswith(f"{cause.name}.")
        if cause and not missing and not (isinstance(cause, AttributeError) and f"'{cause.name}'" in str(error)):
            raise cause from None
        raise UserError(f"Cannot find _target_ {name}: {cause or error}. Run from the folder that holds it.") from None


def create_factory(spec: Spec, key: str) -> partial:
    """The spec's target with its arguments bound, and nested targets built. `key` names the spec in messages."""
    if not isinstance(spec, dict) or "_target_" not in spec:
        raise UserError(f"{key}: expected a _target_ with its arguments, got {spec!r}.")
    for name in iterate_targets(spec):
        locate(name)
    spec = resolve_references(spec)
    _validate_arguments(locate(spec["_target_"]), spec, key)
    # Hydra gets only nested targets. It would parse text such as a column name as an interpolation.
    nested = {
        name: value
        for name, value in spec.items()
        if name[0] == "_" or any(iterate_targets(value)) or "_convert_" in spec
    }
    if "${" in str(nested):
        raise UserError(f"{key}: the arguments of a nested _target_ cannot hold the text ${{.")
    try:
        factory = hydra.utils.instantiate({"_convert_": "all"} | nested, _partial_=True)
    except InstantiationException as error:
        raise error.__cause__ or error from None
    return partial(
        factory.func,
        *factory.args,
        **copy.deepcopy({name: spec[name] for name in spec if name not in nested}),
        **factory.keywords,
    )


def instantiate(spec: Spec, key: str, /, *args: Any, **kwargs: Any) -> Any:
    factory = create_factory(spec, key)
    missing = list_required_arguments(factory)[len(args) :]
    if missing := [name for name in missing if name not in kwargs]:
        raise UserError(f"{factory.func.__name__} needs {key}.{missing[0]}. Add it to the YAML file.")
    return factory(*args, **kwargs)


def instantiate_each(section: dict[str, Any] | None, key: str) -> dict[str, Any]:
    """The objects of a section such as `callbacks`, by name. A section that is itself a spec holds one."""
    if section and "_target_" in section:
        return {section["_target_"].rpartition(".")[2]: instantiate(section, key)}
    return {name: instantiate(spec, f"{key}.{name}") for name, spec in (section or {}).items() if spec}


def instantiate_values(arguments: dict[str, Any], key: str) -> dict[str, Any]:
    """The arguments, with those built that have a `_target_`."""
    if not any(iterate_targets(arguments)):
        return resolve_references(arguments)
    return create_factory({"_target_": "builtins.dict", **arguments}, key)()


def get_parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation that cannot be evaluated, such as a `TYPE_CHECKING` import, stays a forward reference."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF).parameters


def list_required_arguments(factory: partial) -> list[str]:
    """The arguments without a default that are still unbound."""
    try:
        parameters = get_parameters(factory).values()
    except ValueError:  # Built-in functions have no signature.
        return []
    variadic_kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    without_default = [parameter for parameter in parameters if parameter.default is parameter.empty]
    return [parameter.name for parameter in without_default if parameter.kind not in variadic_kinds]


def iterate_targets(value: Any) -> Iterator[str]:
    """Every `_target_`, however deeply it is nested."""
    if isinstance(value, dict) and "_target_" in value:
        yield str(value["_target_"])
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iterate_targets(child)


def substitute_run_dir(value: Any, directory: str | None) -> Any:
    """The value with the run's directory wherever the config said ${run_dir}."""
    if isinstance(value, dict):
        return {key: substitute_run_dir(child, directory) for key, child in value.items()}
    if isinstance(value, list):
        return [substitute_run_dir(child, directory) for child in value]
    return value.replace(RUN_DIR, directory or ".") if isinstance(value, str) else value


def _validate_arguments(target: Any, spec: Spec, key: str) -> None:
    """Refuse keys that the target does not take, and values that break a rule in its annotations."""
    functions = (
        [vars(base_class).get("__init__") for base_class in target.__mro__] if isinstance(target, type) else [target]
    )
    unmatched = {name: value for name, value in spec.items() if not name.startswith("_")}
    for function in filter(inspect.isfunction, functions):
        parameters = get_parameters(function)
        for name in parameters.keys() & unmatched.keys():
            rules.validate_value(f"{key}.{name}", unmatched.pop(name), parameters[name].annotation)
        if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
            if unmatched and function is functions[0]:
                nearest = difflib.get_close_matches(min(unmatched), parameters, n=1)
                advice = f"Did you mean {key}.{nearest[0]}?" if nearest else "Leave it out."
                raise UserError(f"{target.__name__} has no use for {key}.{min(unmatched)}. {advice}")
            return
