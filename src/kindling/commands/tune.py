"""tune: search for better settings. `search/tuning.py` does the work."""

from kindling.core.config import Config
from kindling.core.device import open_device
from kindling.core.terminal import print_lines
from kindling.reporting.summary import print_summary
from kindling.runs.directory import assign_run_dir
from kindling.runs.names import get_run_name
from kindling.runs.restarts import assign_shared_run_dir, requeue_on_signal, resolve_restart
from kindling.runs.resume import CHANGEABLE_KEYS, print_resume_hint, read_config_to_resume
from kindling.search.tuning import run_search


def main(config: Config) -> None:
    name = f"search_{get_run_name(config)}"
    config = assign_shared_run_dir(config, name)
    join = config["resume"] == "auto"
    config = resolve_restart(config)
    if resume := bool(config["resume"]):
        config = read_config_to_resume(config, "search.yaml", may_change=(*CHANGEABLE_KEYS, "trials", "minutes"))
    config = assign_run_dir(config, name)
    print_lines(*open_device(config["trainer"]))
    with print_resume_hint(config, "tune"), requeue_on_signal():
        if result := run_search(config, resume=resume, join=join):
            print_summary(result)
            print_lines(f"  Repeat: {result.command}")
