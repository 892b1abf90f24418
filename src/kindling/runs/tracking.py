"""The run's further loggers. A resumed run continues the W&B or MLflow run that it began."""

import json
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import MLFlowLogger, WandbLogger

from kindling.core.files import write_json
from kindling.core.instantiate import Spec, instantiate, locate
from kindling.runs.directory import LOGGER_IDS, Run

# The constructor arguments that select an existing run. The first one receives the stored ID.
ID_ARGUMENTS = {WandbLogger: ("id", "version"), MLFlowLogger: ("run_id",)}


def open_loggers(section: dict[str, Any] | None, run: Run, hyperparameters: dict[str, Any]) -> None:
    """Instantiate the `logger` section as `run.loggers`, and store each service's run ID in the run directory."""
    specs = {"logger": section} if section and "_target_" in section else section or {}
    stored_ids = _read_ids(run.directory / LOGGER_IDS)
    ids = dict(stored_ids)
    for name, spec in specs.items():
        if not spec:
            continue
        arguments = _get_id_arguments(spec)
        continued = _continue_run(spec, name, stored_ids[name], run) if arguments and name in stored_ids else None
        run.loggers.append(logger := continued or instantiate(spec, f"logger.{name}"))
        if continued:  # MLflow raises if a parameter is logged again with another value, such as a moved path.
            run.logs_hyperparameters = False
        else:
            logger.log_hyperparams(hyperparameters)
        if arguments and run.is_leader:
            ids[name] = logger.version
    if ids != stored_ids:
        write_json(run.directory / LOGGER_IDS, ids)


def _continue_run(spec: Spec, name: str, run_id: str, run: Run) -> Any:
    """The logger of the service's run `run_id`, or None if the service no longer has that run."""
    first, *synonyms = _get_id_arguments(spec)
    logger = instantiate(spec | {first: run_id} | dict.fromkeys(synonyms), f"logger.{name}")
    try:
        logger.experiment  # noqa: B018 (The property connects to the run.)
    except Exception as error:  # MLflow is optional, so its exception class is not imported.
        if getattr(error, "error_code", None) != "RESOURCE_DOES_NOT_EXIST":
            raise
        run.notes.append(f"logger.{name} has no run {run_id} in its store, so it starts a new one.")
        return None
    return logger


def close_loggers(run: Run, status: str) -> None:
    for logger in run.loggers:
        logger.finalize(status)
        if run.is_leader and hasattr(logger.experiment, "finish"):  # W&B would carry its run into the next one.
            logger.experiment.finish()


def _get_id_arguments(spec: Spec) -> tuple[str, ...]:
    target = locate(spec["_target_"]) if isinstance(spec, dict) and "_target_" in spec else None
    matches = (names for base, names in ID_ARGUMENTS.items() if isinstance(target, type) and issubclass(target, base))
    return next(matches, ())


def _read_ids(file: Path) -> dict[str, str]:
    return json.loads(file.read_text()) if file.exists() else {}
