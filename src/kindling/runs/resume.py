"""`resume=RUN`: read the config that a run saved, and print the command that resumes it."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from kindling.core.config import Config, get_override_keys, get_value, set_value
from kindling.core.device import select_device, select_precision
from kindling.core.distributed import is_leader
from kindling.core.errors import UserError
from kindling.core.overrides import INPUT_PATHS
from kindling.core.terminal import format_command, print_lines, quote_arguments
from kindling.runs.directory import CONFIG_FILES
from kindling.runs.migration import upgrade_config

CHANGEABLE_KEYS = (
    "trainer.devices",
    "trainer.accelerator",
    "trainer.num_nodes",
    "trainer.precision",
    "compile",
    "trust",
    *INPUT_PATHS,
)


def read_config_to_resume(config: Config, *names: str, may_change: tuple[str, ...] = CHANGEABLE_KEYS) -> Config:
    """What the run saved in the first of these files that it has, with the few changes that are allowed."""
    directory = Path(config["resume"])
    directory = directory.parent if directory.name == "last.ckpt" else directory
    files = [directory / name for name in names if (directory / name).is_file()]
    if not files:
        raise UserError(f"resume={directory}: it has no {names[0]}, so there is nothing for this command to resume.")
    if forbidden_keys := get_override_keys(config) - {"resume", *may_change}:
        raise UserError(
            f"resume keeps the run's settings, so {', '.join(sorted(forbidden_keys))} cannot be set. "
            f"To train a finished model further, start a new run with {quote_arguments(f'init_from={directory}')}."
        )
    return _read_with_changes(files[0], config)


def read_config_to_repeat(file: Path, config: Config) -> Config:
    """The config of a new run with the settings of a saved one. `config` holds the current overrides."""
    if forbidden_keys := get_override_keys(config) - {"seed", *CHANGEABLE_KEYS}:
        raise UserError(
            f"A repeated run keeps the settings of {file}, so {', '.join(sorted(forbidden_keys))} cannot be set."
        )
    saved = _read_with_changes(file, config)
    saved.pop("slurm_job", None)
    return saved | {"run_dir": config["run_dir"], "resume": None, "command": saved["command"] + config["command"]}


def _read_with_changes(file: Path, config: Config) -> Config:
    saved = read_config(file)
    if "task" not in saved:
        raise UserError(f"Another command made the run in {file.parent}, and this one cannot continue it.")
    for key in get_override_keys(config) - {"resume"}:
        set_value(saved, key, get_value(config, key))
    trainer = saved["trainer"]
    is_auto_precision = "trainer.precision" not in get_override_keys(saved) | get_override_keys(config)
    if trainer["precision"] == "bf16-mixed" and is_auto_precision:
        trainer["precision"] = select_precision(select_device(trainer["accelerator"]))  # This device may lack bf16.
    return saved


def read_config(file: Path) -> Config:
    """The paths of the run and its data are updated, in case they were moved."""
    try:
        config = upgrade_config(yaml.safe_load(file.read_text()) | {"run_dir": str(file.parent)})
    except (yaml.YAMLError, TypeError, KeyError, UnicodeDecodeError) as error:
        raise UserError(f"{file} is damaged.") from error
    for key in INPUT_PATHS:
        if isinstance(path := get_value(config, key), str) and Path(path).is_absolute() and not Path(path).exists():
            set_value(config, key, str(_find_moved_path(Path(path), file.parent)))
    return config


def _find_moved_path(path: Path, run_dir: Path) -> Path:
    """The longest suffix of `path` that exists in a parent of `run_dir` or in the working directory."""
    directories = [*run_dir.absolute().parents, Path.cwd()]
    suffixes = [Path(*path.parts[start:]) for start in range(1, len(path.parts))]
    return next(
        (directory / suffix for suffix in suffixes for directory in directories if (directory / suffix).exists()), path
    )


@contextmanager
def print_resume_hint(config: Config, command: str = "train") -> Iterator[None]:
    """On Ctrl-C or SIGTERM, print the command that continues."""
    directory = Path(config["run_dir"])
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as stop:
        was_signaled = getattr(stop, "code", 128 + signal.SIGTERM) == 128 + signal.SIGTERM
        if was_signaled and is_leader(config) and any((directory / name).exists() for name in CONFIG_FILES):
            print_lines("", f"Stopped. Continue with: {format_command(command, f'resume={directory}')}")
        raise
