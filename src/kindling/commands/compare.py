"""compare: finished runs ranked, with the settings in which they differ."""

from pathlib import Path

from kindling.core import rules
from kindling.core.config import Config
from kindling.core.errors import UserError
from kindling.reporting.comparison import print_rankings, read_runs


def main(config: Config) -> None:
    rules.validate_value("maximize", config["maximize"], rules.Flag | None)
    runs = read_runs([Path(directory).expanduser() for directory in config["runs"]])
    if not runs:
        raise UserError(f"There is no scored run in {', '.join(config['runs'])}. Name their folder with runs=FOLDER.")
    if config["metric"] and not any(config["metric"] in run.scores for run in runs):
        raise UserError(f"metric={config['metric']}: expected one of {', '.join(runs[0].scores)}.")
    print_rankings(runs, metric=config["metric"], maximize=config["maximize"])
