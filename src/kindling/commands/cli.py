"""From the command line to a command's `main(config)`. Nothing slow is imported before it is needed."""

import argparse
import errno
import signal
import site
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from kindling.commands.help import format_help
from kindling.commands.process import load_command
from kindling.commands.sweep import run_with_hydra
from kindling.core.config import CONFIG_DIR, CONFIGS, compose_config, merge_config_dir_flags
from kindling.core.errors import UserError
from kindling.core.library_logs import suppress_library_logs
from kindling.core.workarounds import fork_workers
lazy from kindling.commands import new
lazy from kindling.runs.resume import read_config_to_repeat

COMMANDS = ("train", "predict", "evaluate", "tune", "compare", "cluster", "export")


def main() -> None:
    """`kindling COMMAND ...`"""
    if len(sys.argv) < 2 or sys.argv[1] not in (*COMMANDS, "new"):
        print(f"Usage: kindling {{{','.join(COMMANDS)}}} [--help] [key=value ...]")
        print("       kindling new DIRECTORY")
        sys.exit(0 if sys.argv[1:2] in (["--help"], ["-h"]) else 2)
    run(sys.argv[1], sys.argv[2:])


def run(name: str, arguments: Sequence[str] | None = None) -> None:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if name == "new":
        with exit_on_user_error():
            new.main(arguments, COMMANDS)
        return
    if {"--help", "-h"} & set(arguments):
        print(format_help(CONFIGS / f"{name}.yaml", arguments))
        return
    saved_config_file, arguments = _find_saved_config(arguments) if name == "train" else (None, arguments)
    command, flags = _parse_arguments(name, arguments)
    with exit_on_user_error():
        if flags or any(entry.lstrip("+").startswith("hydra") for entry in command):
            if saved_config_file:
                raise UserError(f"A run is repeated alone, without {(flags or ['hydra keys'])[0]}.")
            run_with_hydra(name, command, flags)
            return
        module = load_command(name)
        with suppress_library_logs(), fork_workers():
            config = compose_config(name, command)
            module.main(read_config_to_repeat(saved_config_file, config) if saved_config_file else config)


def _find_saved_config(arguments: list[str]) -> tuple[Path | None, list[str]]:
    """If --config-path and --config-name name the config.yaml of a run: that file, and the other arguments."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config-path", "-cp", type=Path)
    parser.add_argument("--config-name", "-cn", default="config")
    known, rest = parser.parse_known_args(arguments)
    file = known.config_path and (known.config_path / known.config_name).with_suffix(".yaml")
    is_saved = file and file.is_file() and "\nversions:" in file.read_text(errors="replace")
    return (file, rest) if is_saved else (None, arguments)


def _parse_arguments(name: str, arguments: list[str]) -> tuple[list[str], list[str]]:
    """The overrides with --config-dir, which a run saves as its command; and Hydra's other flags."""
    arguments = merge_config_dir_flags(arguments)
    command = [argument for argument in arguments if not argument.startswith("-") or argument.startswith(CONFIG_DIR)]
    if command != arguments:  # A word without = is then a flag's value, as in --cfg job.
        command = [argument for argument in command if "=" in argument or argument.startswith("~")]
    flags = [argument for argument in arguments if argument not in command]
    if name in ("predict", "evaluate"):  # The checkpoint, and not the config, knows the keys of the user's data class.
        command = [f"++{entry}" if entry.startswith("data.") else entry for entry in command]
    return command, flags


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:  # such as a full disk or a read-only directory
        if error.errno not in (errno.ENOSPC, errno.EDQUOT) and _involves_user_code(error):
            raise
        sys.exit(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _involves_user_code(error: Exception) -> bool:
    """Whether the traceback has a frame outside this package, the installed libraries and the standard library."""
    library_prefixes = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, site.getusersitepackages(), "<")
    return not all(frame.filename.startswith(library_prefixes) for frame in traceback.extract_tb(error.__traceback__))
