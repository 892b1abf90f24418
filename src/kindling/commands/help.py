"""The text of --help. Each key is explained where it is declared, so this is the YAML of the selected config files."""

import re
from pathlib import Path

import yaml

from kindling.core.config import CONFIGS, get_config_directories, merge_config_dir_flags

HIDDEN_LINES = r"(?m)^defaults:.*\n(  - .*\n)+\n?|^# @package.*\n|^ *_target_:.*\n"
FOOTER = "Set a key as key=value, and one of a group as data.path=FILE. `data=table --help` shows that choice's keys."


def format_help(config_file: Path, arguments: list[str]) -> str:
    overrides = dict(argument.split("=", 1) for argument in arguments if "=" in argument)
    directories = [*get_config_directories(merge_config_dir_flags(arguments)), CONFIGS]

    def find_file(name: Path) -> Path:
        files = [directory / f"{name}.yaml" for directory in directories]
        return next((file for file in files if file.is_file()), files[-1])

    def format_file(file: Path, package: Path) -> list[str]:
        """`package` is the file's directory, relative to the config root."""
        if file.name == "shell.yaml" or not file.is_file():
            return []
        text = file.read_text()
        lines = [("  " if package.name else "") + line for line in re.sub(HIDDEN_LINES, "", text).rstrip().splitlines()]
        for entry in (yaml.safe_load(text) or {}).get("defaults", []):
            if isinstance(entry, str):  # an included file
                name = Path("/", package, entry.partition("@")[0]).relative_to("/")
                included = format_file(find_file(name), name.parent)
                keys = {line.partition(":")[0] for line in lines if line.strip()}
                lines += [line for line in included if not line.startswith("#") and line.partition(":")[0] not in keys]
            else:
                ((name, default),) = entry.items()
                lines += format_group(name.lstrip("/"), default)
        return lines

    def format_group(group: str, default: str | None) -> list[str]:
        options = sorted({file.stem for directory in directories for file in (directory / group).glob("*.yaml")})
        option = overrides.get(group, default)
        heading = f"{group}={option or 'null'}  (one of: {', '.join(options)})"
        return ["", heading, *format_file(find_file(Path(group, str(option))), Path(group))] if options else []

    return re.sub(r"(?m)^# ?", "", "\n".join([*format_file(config_file, Path()), "", FOOTER]))
