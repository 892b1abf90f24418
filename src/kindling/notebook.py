"""`kindling.train`: a run from Python, which leaves the process as it found it."""

from pathlib import Path

import pandas as pd

from kindling.core.config import compose_config, merge_config_dir_flags
from kindling.core.errors import UserError
from kindling.core.library_logs import suppress_library_logs
from kindling.core.overrides import format_name_list
from kindling.core.workarounds import fork_workers, preserve_process_state
lazy from kindling import pipeline
lazy from kindling.core.distributed import is_one_process
lazy from kindling.core.settings import Settings
lazy from kindling.reporting.result import Result
lazy from kindling.runs import directory, resume
lazy from kindling.runs.names import get_run_name


def train(
    *overrides: str,
    data: pd.DataFrame | str | Path | None = None,
    target: str | list[str] | None = None,
    time: str | list[str] | None = None,
) -> Result:
    """Train as `scripts/train.py` does with these overrides. The result has a `model`, `metrics` and a `folder`.

    `data` is a DataFrame or a path. With `time` it is a series, with `target` alone a table, and else a folder of
    images. A mistake raises `kindling.UserError`.
    """
    frame = data if isinstance(data, pd.DataFrame) else None
    if frame is None and not isinstance(data, str | Path | None):
        raise UserError(
            f"data= takes a DataFrame or a path, not a {type(data).__name__}. For your own classes, name their YAML "
            "files: kindling.train('--config-dir=conf', 'model=NAME', 'data=NAME')."
        )
    # The lazy imports resolve in here, as importing Lightning sets environment variables.
    with preserve_process_state():
        config = compose_config(
            "train", merge_config_dir_flags([*_data_overrides(overrides, data, target, time), *overrides])
        )
        if frame is not None:
            config["data"]["path"] = "DataFrame"  # and not a file of that name in this folder
        if resumed := bool(config["resume"]):
            config = resume.read_config_to_resume(config, "config.yaml")
        if "runs" in config or not is_one_process(config["trainer"]):
            raise UserError("kindling.train makes one run in one process. For more, use scripts/train.py.")
        config = directory.assign_run_dir(config, get_run_name(config))
        settings = Settings.parse(config)
        with suppress_library_logs(), fork_workers():
            result = pipeline.train(settings, resume=resumed, quiet=True, frame=frame)
    if result is None:
        raise UserError(f"{config['run_dir']} has finished. kindling.load opens its model.")
    return result


def _data_overrides(
    overrides: tuple[str, ...],
    data: pd.DataFrame | str | Path | None,
    target: str | list[str] | None,
    time: str | list[str] | None,
) -> list[str]:
    typed = {override.partition("=")[0] for override in overrides}
    if "resume" in typed:
        return []
    has_target = target is not None or "data.target" in typed or time == "columns" or "data.time=columns" in overrides
    if isinstance(data, pd.DataFrame) and not has_target:
        raise UserError("Name the column to predict: kindling.train(data=frame, target=...).")
    found = []
    if data is not None and "data" not in typed:
        series, table = time is not None or "data.time" in typed, target is not None or "data.target" in typed
        found.append("data=series" if series else "data=table" if table else "data=images")
    if data is not None:
        found.append(f"data.path={'DataFrame' if isinstance(data, pd.DataFrame) else data}")
    if target is not None:
        found.append(f"data.target={format_name_list(target) if isinstance(target, list | tuple) else target}")
    if time is not None:
        found.append(f"data.time=[{','.join(time)}]" if isinstance(time, list) else f"data.time={time}")
    return found
