"""An experiment: lists of overrides, run in turn and then compared."""

from pathlib import Path

from kindling import pipeline
from kindling.core.config import Config, compose_config, get_override_keys
from kindling.core.distributed import is_one_process
from kindling.core.errors import UserError
from kindling.core.settings import Settings
from kindling.core.terminal import print_lines, quote_arguments
from kindling.reporting.comparison import print_experiment, read_runs
from kindling.reporting.comparison_page import PAGE, write_experiment_page
from kindling.runs.directory import assign_run_dir, claim_directory, is_complete
from kindling.runs.names import abbreviate_overrides
from kindling.runs.resume import read_config


def get_experiment_name(config: Config) -> str:
    options = abbreviate_overrides(
        [entry for entry in config["command"] if entry.lstrip("+").startswith("experiment=")]
    )
    return options[-1] if options else "experiment"


def run_experiment(config: Config, *, resume: bool) -> None:
    runs, parent_dir = config["runs"], Path(config["run_dir"])
    varied_keys = {override.partition("=")[0] for overrides in runs.values() for override in overrides} - {"updates"}
    if conflicts := varied_keys & get_override_keys(config):
        raise UserError(f"The runs of this experiment set {', '.join(sorted(conflicts))} themselves. Leave that out.")
    if not is_one_process(config["trainer"]):
        raise UserError("An experiment runs in one process. Start its runs one by one to spread them over devices.")
    if not resume:
        claim_directory(config, "experiment.yaml", writes=[PAGE])
    for number, (name, overrides) in enumerate(runs.items(), start=1):
        print_lines(f"{number}/{len(runs)} {name}")
        if is_complete(directory := parent_dir / name):
            continue
        if has_started := (directory / "config.yaml").exists():
            run_config = read_config(directory / "config.yaml")
        else:  # Without `runs`, the saved command repeats this run alone.
            overrides = [override.replace("{parent}", str(parent_dir)) for override in overrides]
            run_config = compose_config("train", [*overrides, *config["command"], "~runs", f"run_dir={directory}"])
        pipeline.train(Settings.parse(assign_run_dir(run_config, name)), resume=has_started, quiet=True)
    finished = read_runs([parent_dir / name for name in runs])
    print_experiment(finished, against=config.get("against"))
    print_lines(f"Saved in {parent_dir}")
    write_experiment_page(parent_dir, get_experiment_name(config), finished, against=config.get("against"))
    print_lines(f"  Watch:  tensorboard --logdir {quote_arguments(parent_dir)}")
