"""train: one run, or the runs of an experiment. `pipeline.py` does the work."""

from pathlib import Path

from kindling import pipeline
from kindling.core.config import Config
from kindling.core.device import open_device
from kindling.core.distributed import is_leader
from kindling.core.settings import Settings
from kindling.core.terminal import print_lines
from kindling.reporting.summary import print_summary
from kindling.runs.directory import assign_run_dir, validate_unused
from kindling.runs.names import get_run_name
from kindling.runs.restarts import requeue_on_signal, resolve_restart
from kindling.runs.resume import print_resume_hint, read_config_to_resume
from kindling.search.experiments import get_experiment_name, run_experiment


def main(config: Config) -> None:
    config = resolve_restart(config)
    if resume := bool(config["resume"]):
        config = read_config_to_resume(config, "config.yaml", "experiment.yaml")
    config = assign_run_dir(config, get_experiment_name(config) if "runs" in config else get_run_name(config))
    if not resume and is_leader(config):
        validate_unused(Path(config["run_dir"]))
    print_lines(*open_device(config["trainer"]))
    with print_resume_hint(config), requeue_on_signal():
        if "runs" in config:
            run_experiment(config, resume=resume)
        elif result := pipeline.train(Settings.parse(config), resume=resume):
            print_summary(result)
        elif is_leader(config):
            print_lines(f"This run had finished, and nothing was changed. Saved in {config['run_dir']}")
