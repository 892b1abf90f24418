"""Compose a config with Hydra, and access the plain result by dotted keys."""

import argparse
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from kindling.core.errors import UserError
from kindling.core.instantiate import LAYER_PACKAGES, PACKAGE, RUN_DIR, Spec, is_within, locate
from kindling.core.overrides import (
    INPUT_PATHS,
    LITERAL,
    LITERAL_LISTS,
    LITERAL_OR_LIST,
    PATHS,
    parse_override_value,
    quote_override,
)
from kindling.core.project import find_project
from kindling.core.references import KeyPath, is_reference, restore_references
from kindling.core.search_path import prepend_config_directories
lazy from kindling.core.plugin import Source

Config = dict[str, Any]  # plain and resolved

_PACKAGE = Path(__file__).resolve().parents[1]
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]  # a wheel, or a checkout
CONFIGS = ROOT / "configs"
CONFIG_DIR = "--config-dir="  # the only entry of a saved command that is not an override

EXPERIMENT_KEYS = ("runs", "against")
RECORDED_KEYS = ("format", "command", "referred_to", "slurm_job", "versions")  # A run adds these to its config.yaml.


def register_resolvers() -> None:
    OmegaConf.register_new_resolver("sample", lambda name: str(ROOT / "data" / name), replace=True)


def merge_config_dir_flags(arguments: Sequence[str]) -> list[str]:
    """The arguments with each --config-dir and its directory as one entry, at the front."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-dir", "-cd", action="append", default=[])
    known, rest = parser.parse_known_args(arguments)
    return [*(CONFIG_DIR + directory for directory in known.config_dir), *rest]


def compose_config(name: str, command: Sequence[str], directory: Path = CONFIGS) -> Config:
    """The config `name` of `directory` with a command's overrides. The caller's Hydra state is preserved."""
    overrides = [quote_override(entry) for entry in command if not entry.startswith(CONFIG_DIR)]
    try:
        with prepend_config_directories(get_config_directories(command)):
            composition = _compose_with_hydra(name, overrides, directory)
    except HydraException as error:
        raise UserError(explain_hydra_error(error, name, command)) from None
    return resolve_config(composition, command, directory / f"{name}.yaml")


def get_config_directories(command: Sequence[str]) -> list[Path]:
    """In order of precedence: those of --config-dir, and then the project's."""
    flag_directories = [
        Path(entry.removeprefix(CONFIG_DIR)).absolute() for entry in command if entry.startswith(CONFIG_DIR)
    ]
    return [*flag_directories, *find_project().config_dirs]


def _compose_with_hydra(name: str, overrides: list[str], directory: Path = CONFIGS) -> DictConfig:
    previous_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(directory), version_base="1.3"):
            return hydra.compose(name, overrides)
    finally:
        GlobalHydra.instance().hydra = previous_hydra


def resolve_config(composition: DictConfig, command: Iterable[str], primary_file: Path) -> Config:
    """The plain config, with the overrides that made it as `command`. `primary_file` declares the valid keys."""
    register_resolvers()
    command = [entry for entry in command if not entry.startswith(("run_dir=", "hydra", "+hydra"))]
    declared_keys = _read_declared_keys(primary_file)
    try:
        run_dir = composition.get("run_dir")
        if missing := sorted(OmegaConf.missing_keys(composition)):
            raise UserError(f"Give {' and '.join(f'{key}=...' for key in missing)}. --help explains the keys.")
        has_custom_data = is_custom_data(OmegaConf.select(composition, "data._target_"))
        _apply_overrides(composition, command, has_custom_data=has_custom_data)
        referred_to = _find_referred_keys(composition)
        if "run_dir" in composition:
            composition.run_dir = RUN_DIR
        config: Any = OmegaConf.to_container(composition, resolve=True)
    except OmegaConfBaseException as error:
        raise UserError(str(error).splitlines()[0]) from error
    _validate_top_level_keys(config | {"command": command}, declared_keys | set(referred_to))
    if "trainer" in declared_keys:  # The user's trainer/default.yaml may omit keys, and name the Trainer class.
        arguments = {key: value for key, value in config["trainer"].items() if key != "_target_"}
        config["trainer"] = read_group_option("trainer", "default") | arguments
    if "run_dir" in config:  # This command stores its config.
        restore_references(config, composition, partial(_keeps_reference, config, declared_keys))
        config["run_dir"] = run_dir
    for key in PATHS:
        value = get_value(config, key)
        if value is not None and not is_reference(value) and not (has_custom_data and key.startswith("data.")):
            path = Path(str(value)).expanduser()
            set_value(config, key, str(path.absolute() if key in INPUT_PATHS else path))
    return config | {"command": command} | ({"referred_to": referred_to} if referred_to else {})


def _read_declared_keys(file: Path) -> set[str]:
    """The top-level keys and groups of a config file and of the files that it includes."""
    content = _parse_yaml(file.read_text())
    keys = set(content) - {"defaults"}
    for entry in content.get("defaults", ()):
        name = entry if isinstance(entry, str) else next(iter(entry))
        included = file.with_name(f"{name}.yaml") if name.isidentifier() else None
        if included and included.is_file():
            keys |= _read_declared_keys(included)
        else:
            keys.add(name.rpartition("@")[2].strip("/").partition("/")[0])
    return keys


@cache
def _parse_yaml(text: str) -> Config:
    """Callers share the result, and must not change it."""
    return yaml.safe_load(text)


def _find_referred_keys(composition: DictConfig) -> list[str]:
    """The top-level keys that an interpolation reads, as in `${key.name}` or `${oc.select:key}`."""
    text = str(OmegaConf.to_container(composition, resolve=False))
    names = re.findall(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):[\s'\"\\]*)?\.*([\w-]+)(?![\w.-]*:)", text)
    return sorted(name for name in set(names) - {"run_dir"} if name in composition)


def _validate_top_level_keys(config: Config, used_keys: set[str]) -> None:
    unused_keys = config.keys() - used_keys - {*EXPERIMENT_KEYS, *RECORDED_KEYS}
    # A model or data file may set keys of `train`, and other commands share those files.
    unused_keys -= _read_declared_keys(CONFIGS / "train.yaml") - get_override_keys(config)
    if unused_keys:
        key = min(map(str, unused_keys))
        advice = "".join(f" Did you mean {nearest}?" for nearest in difflib.get_close_matches(key, used_keys, n=1))
        raise UserError(f"The key {key} has no effect: it is no setting, and no ${{{key}}} refers to it.{advice}")


def _keeps_reference(config: Config, declared_keys: set[str], path: KeyPath) -> bool:
    """Arguments and paths are stored as references. Kindling's own settings, such as `seed`, are stored as values."""
    value: Any = config
    targets = []
    for key in path:
        if isinstance(value, dict) and "_target_" in value:
            targets.append(value["_target_"])
        value = value[key]
    if path[-1] == "_target_":
        return False
    if path[0] in ("init_from", "plain_data") or path[0] not in declared_keys:
        return True
    if all(is_within(target, LAYER_PACKAGES) for target in targets):  # These load without trust, so without resolving.
        return False
    return isinstance(value, str) or not all(is_within(target, [PACKAGE]) for target in targets)


def is_custom_data(target: str | None) -> bool:
    """Whether `data._target_` names a Dataset or a LightningDataModule, whose keys mean nothing to Kindling."""
    if target is None:
        return False
    data_class = locate(target)
    return not (isinstance(data_class, type) and issubclass(data_class, Source))


def get_source_class(config: Config) -> type[Source]:
    """The plug-in that reads `data`. Custom data gets the base class, with its default hooks."""
    target = get_value(config, "data._target_")
    return Source if target is None or is_custom_data(target) else locate(target)


def _apply_overrides(composition: DictConfig, command: list[str], *, has_custom_data: bool) -> None:
    for entry in command:
        key, _, value = entry.lstrip("+").partition("=")
        if key in ("loss", "schedule") and isinstance(composition.get(key), str):
            composition[key] = value  # An experiment file named another one, and the command line wins.
        if has_custom_data and key.startswith("data.") and key in LITERAL + LITERAL_LISTS + LITERAL_OR_LIST:
            OmegaConf.update(composition, key, parse_override_value(entry), merge=False)


def explain_hydra_error(error: HydraException, name: str, command: Sequence[str]) -> str:
    """A short form of Hydra's error, with the closest existing key."""
    unknown_key = re.match(r"Could not override '([^']+)'", str(error))
    if not unknown_key:
        message = str(error).partition("\nConfig search path")[0].partition("\nSee https")[0].strip()
        option = re.search(r"Could not find '([\w/-]+)'", message)
        if option and (file := next(Path().glob(f"*/{option[1]}.yaml"), None)):
            return f"There is a {file}, outside Kindling's configs. Add --config-dir {file.parts[0]}."
        return message
    key, group = unknown_key[1], unknown_key[1].partition(".")[0]
    keys: dict[str, Any] = {}
    with suppress(HydraException):
        groups = [entry for entry in command if (CONFIGS / entry.partition("=")[0]).is_dir()]
        with prepend_config_directories(get_config_directories(command)):
            keys = flatten_config(_compose_with_hydra(name, groups))
    advice = "".join(f" Did you mean {nearest}?" for nearest in difflib.get_close_matches(key, keys, n=1))
    is_custom_class = not keys.get(f"{group}._target_", "kindling.").startswith(("kindling.", "torch."))
    if is_custom_class or group in ("trainer", "loader", "search"):
        advice += f" Further keys of {group} take a plus: +{key}=..."
    for file in [] if is_custom_class else sorted((CONFIGS / group).glob("*.yaml")):
        if re.search(rf"(?m)^ *{re.escape(key.rpartition('.')[2])}:", file.read_text()):
            advice = f" {group}={file.stem} has it."
    return f"There is no key {key} here.{advice} --help lists the keys."


def read_group_option(group: str, name: str) -> Spec:
    """What `group=name` selects, for a config that gives the name as a plain value."""
    options = {file.stem: file for file in sorted((CONFIGS / group).glob("*.yaml"))}
    if name not in options:
        raise UserError(f"{group}: expected one of {', '.join(options)}, got {name!r}.")
    return yaml.safe_load(options[name].read_text())


def get_value(config: Config, key: str) -> Any:
    """The value of a dotted key, or None."""
    value: Any = config
    for name in key.split("."):
        value = value.get(name) if isinstance(value, dict) else None
    return value


def set_value(config: Config, key: str, value: Any) -> None:
    section, _, name = key.rpartition(".")
    (get_value(config, section) if section else config)[name] = value


def set_missing_values(config: Config, values: dict[str, Any]) -> None:
    for key, value in values.items():
        if get_value(config, key) is None:
            set_value(config, key, value)


def flatten_config(config: Mapping, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items_ex(resolve=False) if isinstance(config, DictConfig) else config.items():
        name = f"{prefix}{key!s}"
        flat |= flatten_config(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def get_override_keys(config: Config) -> set[str]:
    """The keys and groups that the user set."""
    return {entry.partition("=")[0].lstrip("+~") for entry in config["command"] if not entry.startswith(CONFIG_DIR)}


def diff_dicts(before: Spec, after: Spec) -> Spec:
    return {key: value for key, value in after.items() if value != before.get(key)}
