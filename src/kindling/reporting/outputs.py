"""What a run leaves in its directory, and sends to its loggers."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.config import get_value
from kindling.core.device import get_device_name
from kindling.core.files import replace_atomically, write_csv, write_json
from kindling.core.hashing import hash_arrays
from kindling.core.references import resolve_references
from kindling.core.settings import Settings
from kindling.evaluation.scoring import Evaluation
from kindling.reporting.figures import draw_figures
from kindling.reporting.page import write_report
from kindling.reporting.result import DataResult, Result
from kindling.reporting.tensorboard import get_hyperparameters, get_main_scores, log_result, log_settings
from kindling.runs.directory import LAST_CHECKPOINT, LOGGER_IDS, Run, is_complete, open_run
from kindling.runs.tracking import close_loggers, open_loggers

FILES = (LAST_CHECKPOINT, LOGGER_IDS, "model.ckpt", "metrics.json", "predictions.csv", "resamples.npz", "report.html")
TRAIN_SCORE_VALUES = 1_000_000  # The training score is taken on a sample of about this many input values.


@contextmanager
def open_recorded_run(
    settings: Settings, output_names: Sequence[str], fingerprint: str, *, resume: bool
) -> Iterator[Run]:
    """Open the run's directory and its loggers. The run writes `FILES` and `output_names`."""
    with open_run(settings.config, writes=[*FILES, *output_names], fingerprint=fingerprint, resume=resume) as run:
        status = "failed"
        try:
            if not (resume and is_complete(run.directory)):
                open_loggers(settings.logger, run, get_hyperparameters(settings))
            yield run
            status = "success"
        finally:
            close_loggers(run, status)


def write_results(result: DataResult, frame: pd.DataFrame | None) -> DataResult:
    """Write the model and its predictions. Returns the result with all its metrics."""
    directory, evaluation = result.folder, result.evaluation
    result.model.save(directory / "model.ckpt")
    metrics: dict[str, Any] = {"test": {}, "baselines": {}}
    if evaluation:
        metrics = _collect_scores(evaluation) | {
            "maximize": result.settings.maximize,
            "problem": get_problem_name(result.settings, _hash_problem(result, frame)),
        }
    if evaluation and result.data.target.per_sample:
        predictions = _tabulate_predictions(result, evaluation)
        write_csv(predictions, directory / "predictions.csv")
        with replace_atomically(directory / "resamples.npz") as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **evaluation.network.resampled)
        # Runs are paired only if they scored the same samples against the same targets, whatever inputs they used.
        scored = predictions.loc[:, : result.data.target.tabulate_actual(result.data.targets[:1]).columns[-1]]
        metrics["scored_on"] = hash_arrays(pd.util.hash_pandas_object(scored, index=False).to_numpy())
        metrics["train"] = _score_training_samples(result)
    result = replace(result, metrics=metrics | result.metrics)
    if not evaluation:
        return result
    predicted = {name: result.model.predict_requested(new) for name, new in result.data.to_predict.items()}
    tables = result.data.encoder.create_result_tables(result)
    for name, table in (predicted | tables).items():
        write_csv(table, directory / name)
    return replace(result, predicted=predicted, tables=tables)


def write_summary(result: Result, run: Run) -> None:
    """metrics.json, the report, and the scores in every logger."""
    result.metrics["device"] = get_device_name(result.settings.accelerator)
    write_json(result.folder / "metrics.json", result.metrics)
    scores = {_get_logger_key(name): value for name, value in result.metrics["test"].items()}
    for logger in run.loggers:
        logger.log_metrics(scores, result.metrics["updates"])
    log_settings(result.folder, result.settings, get_main_scores(result))
    sections = draw_figures(result)
    log_result(result, sections)
    write_report(result, sections)


def _get_logger_key(name: str) -> str:
    """A score's name may contain a column's, and MLflow refuses most punctuation."""
    return re.sub(r"[^\w/. -]", "_", name if name.startswith("test") else f"test/{name}")


def _collect_scores(evaluation: Evaluation) -> dict[str, Any]:
    baselines, difference = evaluation.baselines, evaluation.difference
    return {
        "metric": evaluation.metric,
        "test": evaluation.network.values,
        "intervals": evaluation.network.intervals,
        "baselines": {name: score.values for name, score in baselines.items()},
        "baseline_intervals": {name: score.intervals for name, score in baselines.items()},
        "difference": difference and {"baseline": evaluation.best_baseline, **asdict(difference)},
        **evaluation.details,
    }


def _tabulate_predictions(result: DataResult, evaluation: Evaluation) -> pd.DataFrame:
    """One row per scored sample and step, in the order of the data."""
    data, order = result.data, np.argsort(evaluation.rows, kind="stable")
    indices = evaluation.rows[order]
    rows = data.get_index_rows(indices)
    rows["split"] = np.repeat(evaluation.split[order], len(rows) // len(indices))
    actual = data.target.tabulate_actual(data.targets[indices])
    frame = pd.concat([rows, actual, data.target.tabulate(evaluation.predictions[order])], axis=1)
    return frame.dropna(subset=actual.columns, how="all")


def _score_training_samples(result: DataResult) -> dict[str, float]:
    data, indices = result.model_data, result.members[0][0].train
    max_count = min(max(100, TRAIN_SCORE_VALUES // data.count_sample_values()), (data.samples.max_scored or 10**9) // 4)
    if len(indices) > max_count:
        indices = np.random.default_rng(0).choice(indices, max_count, replace=False)
    return data.target.score(
        data.targets[indices], result.models[0].predict_samples(data, indices), data.get_context(indices)
    )


def get_problem_name(settings: Settings, name: str) -> str:
    """`compare` ranks the runs of one problem together. A debugging run is ranked apart."""
    return f"{name} (debug)" if "debug" in settings.override_keys else name


def _hash_problem(result: DataResult, frame: pd.DataFrame | None) -> str:
    """Equal for runs that predict the same thing from the same data, so that `compare` may rank them together."""
    data, config = result.data, result.settings.config
    hasher = hashlib.sha256(repr((data.target.default_loss, data.target.name, data.targets.shape[1:])).encode())
    paths = [
        Path(str(resolve_references(path)))
        for key in ("data.path", "data.test_path")
        if (path := get_value(config, key))
    ]
    if frame is not None:
        hasher.update(pd.util.hash_pandas_object(frame.astype(str)).to_numpy().data)
    elif paths and all(path.is_file() for path in paths):
        for path in paths:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: hasher)
    else:
        hasher.update(f"{config['data']['_target_']} {len(data)} {hash_arrays(data.targets)}".encode())
    return hasher.hexdigest()[:16]
