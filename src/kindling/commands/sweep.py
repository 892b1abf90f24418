"""--multirun, Hydra's launchers and its other flags, all of which need `hydra.main`."""

import os
import subprocess
import sys
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig

from kindling.commands.process import load_command
from kindling.core.config import (
    CONFIG_DIR,
    CONFIGS,
    explain_hydra_error,
    get_config_directories,
    register_resolvers,
    resolve_config,
)
from kindling.core.errors import UserError
from kindling.core.library_logs import suppress_library_logs
from kindling.core.overrides import quote_override
from kindling.core.search_path import prepend_config_directories
from kindling.core.workarounds import fork_workers
lazy from kindling.core.distributed import is_one_process
lazy from kindling.reporting.comparison import print_rankings, read_runs
lazy from kindling.reporting.comparison_page import write_sweep_page
lazy from kindling.runs.names import abbreviate_overrides, create_unique_path

QUIET = ["hydra/job_logging=none", "hydra/hydra_logging=none"]


def run_with_hydra(name: str, command: list[str], flags: list[str]) -> None:
    is_sweep = bool({"--multirun", "-m"} & set(flags)) or "hydra.mode=MULTIRUN" in command
    arguments = [entry for entry in command if not entry.startswith(CONFIG_DIR)]
    directories = [entry for entry in command if entry.startswith(CONFIG_DIR)]
    parent_dir = next((entry.partition("=")[2] for entry in arguments if entry.startswith("run_dir=")), None)
    varied_keys: list[str] = []  # Runs are named after these keys, or numbered if `run_dir` is given.
    if is_sweep and not parent_dir and name in ("train", "tune", "cluster"):
        varied_keys = [entry.partition("=")[0] for entry in arguments if _is_sweep(entry)]
        arguments.append(f"run_dir={(parent_dir := str(create_unique_path('sweep')))}")
    overrides = [quote_override(entry, sweep=is_sweep) for entry in arguments]

    def job(composition: DictConfig) -> None:  # A launcher pickles this function, and may call it on another machine.
        _run_job(name, composition, directories, varied_keys)

    argv = sys.argv
    register_resolvers()
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, which are shortened below.
    sys.argv = [argv[0], *flags, *overrides, *QUIET]  # It has no other way to take arguments.
    try:
        with prepend_config_directories(get_config_directories(command)):
            hydra.main(config_path=str(CONFIGS), config_name=name, version_base="1.3")(job)()
    except HydraException as error:
        raise UserError(explain_hydra_error(error, name, command)) from None
    finally:
        sys.argv = argv
        if is_sweep and parent_dir and name != "cluster" and not isinstance(sys.exception(), KeyboardInterrupt):
            _print_sweep(Path(parent_dir))


def _is_sweep(override: str) -> bool:
    try:
        return OverridesParser.create().parse_override(quote_override(override, sweep=True)).is_sweep_override()
    except HydraException:  # Hydra reports the syntax error later.
        return False


def _run_job(name: str, composition: DictConfig, directories: list[str], varied_keys: list[str]) -> None:
    state, module = HydraConfig.get(), load_command(name)
    config = resolve_config(composition, [*directories, *state.overrides.task], CONFIGS / f"{name}.yaml")
    if state.mode == RunMode.MULTIRUN and config.get("run_dir"):
        varied_overrides = [entry for entry in state.overrides.task if entry.partition("=")[0] in varied_keys]
        name_parts = [*abbreviate_overrides(varied_overrides)[:4], state.sweep.subdir]
        config["run_dir"] = str(Path(config["run_dir"]) / "_".join(name_parts))
        print(f"\nRun {state.job.num}: {' '.join(config['command'])}", flush=True)
    if is_one_process(config.get("trainer", {})):
        with suppress_library_logs(), fork_workers():
            module.main(config)
        return
    # Lightning starts the other processes by repeating the command line, which must be this job's alone.
    run_dir_override = [f"run_dir={config['run_dir']}"] if config["run_dir"] else []
    if code := subprocess.run(
        [sys.executable, "-m", "kindling", name, *config["command"], *run_dir_override]
    ).returncode:
        raise UserError(f"The run in {config['run_dir']} ended with exit code {code}, for the reason above.")


def _print_sweep(parent_dir: Path) -> None:
    if runs := read_runs([parent_dir]):
        print()
        print_rankings(runs)
        write_sweep_page(parent_dir, runs)
