"""Search for settings on validation samples alone, then train the winner as an ordinary run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from kindling import pipeline
from kindling.core import rules
from kindling.core.config import Config, diff_dicts
from kindling.core.distributed import is_one_process
from kindling.core.errors import UserError
from kindling.core.overrides import format_override_value
from kindling.core.settings import Settings
from kindling.core.terminal import print_lines
from kindling.evaluation.splits import uses_cross_validation
from kindling.reporting import outputs
from kindling.reporting.result import Result
from kindling.reporting.tensorboard import log_scores, log_settings
from kindling.runs.directory import Run, claim_directory
from kindling.runs.migration import FORMAT
from kindling.runs.resume import read_config
from kindling.search.data_cache import DataCache
from kindling.search.objectives import RESIDUALS_FILE, TrialScore, score_module_trial, score_network_trial
from kindling.search.space import create_search_space
from kindling.search.study import Prune, Study, create_study_lock
from kindling.targets.metrics import format_score, get_metric_title
from kindling.training import ensemble
from kindling.training.feature_cache import cache_features

SEARCH_KEYS = ("search", "trials", "minutes", "keep", "fingerprint")
ABSOLUTE_ERROR_METRICS = ("mae", "mase")

Objective = Callable[[Settings, Run, Prune], TrialScore]


def run_search(config: Config, *, resume: bool, join: bool = False) -> Result | None:
    """Returns None if another process will train the winner, or if it was trained before.

    With `join`, another process may be starting the same search at this moment.
    """
    _validate_config(config)
    run_config = {key: value for key, value in config.items() if key not in SEARCH_KEYS}
    run_config["command"] = [entry for entry in config["command"] if not entry.lstrip("+~").startswith(SEARCH_KEYS)]
    settings, directory = Settings.parse(run_config), Path(config["run_dir"])

    load = DataCache()
    job = pipeline.prepare_job(settings, load, quiet=True)
    objective: Objective = score_module_trial
    constants: dict[str, Any] = {}
    sample_count = 0
    if isinstance(job, pipeline.NetworkJob):
        constants, sample_count = _get_validation_constants(job), len(job.data)
        features = cache_features(job.settings, job.data, job.splits, job.initial_model)
        objective = partial(score_network_trial, load, features)
    space = create_search_space(config["search"], job.settings, sample_count)

    notes = list(job.notes)
    if not resume:
        _claim_study(config | {"fingerprint": job.fingerprint}, join=join)
    elif config["fingerprint"] != job.fingerprint and config["format"] == FORMAT:
        raise UserError(f"The data has changed since {directory} began. Restore it, or start a new search.")
    elif config["fingerprint"] != job.fingerprint:
        notes.append("An earlier version began this search. Its trials saw other samples than today's will.")
    if config["format"] == 1 and settings.metric == "auto" and job.settings.metric == "f1":
        settings = settings.replace({"metric": "accuracy"})  # the metric of its earlier trials
    print_lines(*notes)

    study = Study(directory, space.distributions, space.defaults, settings.seed)
    while not (directory / "config.yaml").exists():  # Once the winner has begun, the test samples are in use.
        with study.start_trial(trials=config["trials"], minutes=config["minutes"]) as trial:
            if trial is None:
                break
            _run_trial(study, trial, _add_overrides(settings, constants | space.constants | trial.params), objective)
    with study.claim_winner() as is_last_process:
        if is_last_process:
            return _train_winner(study, settings, job.settings, keep=config.get("keep", 1))
    print_lines(f"Other processes are still at work. The last of them trains the winner in {directory}.")
    return None


def _validate_config(config: Config) -> None:
    rules.validate_value("trials", config["trials"], rules.PositiveInt | None)
    rules.validate_value("minutes", config["minutes"], rules.PositiveFloat | None)
    rules.validate_value("keep", config.get("keep", 1), rules.PositiveInt)
    if config["ensemble"]:
        raise UserError("A search chooses its own ensemble. Leave it out.")
    if "runs" in config:
        raise UserError("A search tunes one run, and this experiment has several. Leave it out.")
    if not is_one_process(config["trainer"]):
        raise UserError("A trial runs on one device. To use more, start more processes with resume=RUN.")
    if not (config["trials"] or config["minutes"]) or config["evaluation"]["validation"] == 0:
        raise UserError("A search needs a budget (trials or minutes), and evaluation.validation above 0.")


def _get_validation_constants(job: pipeline.NetworkJob) -> dict[str, Any]:
    """The values that make all trials validate on the same samples."""
    default = job.settings
    if len(job.splits) > 1 or not default.task_class.predicts:
        raise UserError(
            "A search needs one test set that no trial sees, and a task that predicts. Use evaluation=holdout: "
            "trials already take turns over validation folds."
        )
    share = default.validation or 0.2
    is_free = "evaluation.validation" not in default.override_keys
    if is_free and default.may_vectorize and uses_cross_validation(job.data.samples):
        share = max(default.validation, 1 / max(5, default.members))  # Five members or more cover every sample.
    return {"members": default.members, "evaluation.validation": share}


def _claim_study(config: Config, *, join: bool) -> None:
    file = Path(config["run_dir"]) / "search.yaml"
    with create_study_lock(file.parent):
        saved = read_config(file) if join and file.exists() else {}
        if any(saved.get(key) != config[key] for key in ("command", "fingerprint")):
            claim_directory(config, file.name, writes=(*outputs.FILES, "study.log", "trials"))


def _add_overrides(settings: Settings, values: dict[str, Any]) -> Settings:
    """As if these values had been given on the command line."""
    overrides = [f"{key}={format_override_value(value)}" for key, value in values.items()]
    return settings.replace(values | {"command": [*settings.command, *overrides]})


def _run_trial(study: Study, trial: optuna.Trial, settings: Settings, objective: Objective) -> None:
    directory = study.get_trial_directory(trial.number)
    scores = {}
    try:
        score = objective(settings.replace({"run_dir": str(directory)}), Run(directory, resumable=False), Prune(trial))
    except optuna.TrialPruned:
        study.optuna.tell(trial, state=TrialState.PRUNED)
        outcome = "stopped early"
    except (UserError, RuntimeError) as error:  # such as a diverging loss, or too little memory
        if not trial.number and not isinstance(error, UserError):
            raise  # With the default settings, it is a bug, which needs its traceback.
        trial.set_user_attr("error", str(error))
        study.optuna.tell(trial, state=TrialState.FAIL)
        outcome = f"failed ({str(error).splitlines()[0]})"
    else:
        scores = {score.tag: score.value}
        log_scores(directory, scores, score.update_count)
        study.optuna.tell(trial, -score.value if score.maximize else score.value)
        title = score.tag if settings.is_custom_module else f"validation {get_metric_title(score.metric)}"
        outcome = f"{title} {format_score(score.metric, score.value)}"
    log_settings(directory, settings, scores)
    parameters = [
        f"{key}={value:.2g}" if isinstance(value, float) else f"{key}={format_override_value(value)}"
        for key, value in trial.params.items()
    ]
    print_lines(f"Trial {trial.number}: {outcome}; {' '.join(parameters)}")


def _train_winner(study: Study, settings: Settings, default: Settings, *, keep: int) -> Result | None:
    """`default` is `settings` with every `auto` resolved."""
    ranked = sorted(study.list_trials(TrialState.COMPLETE), key=lambda trial: trial.values)
    if not ranked:
        raise UserError("Every trial failed, for the reasons above.")
    best = ranked[0]
    is_default = all(value == study.defaults.get(key) for key, value in best.params.items())
    suffix = ": the defaults" if is_default else ""
    print_lines("", f"Trial {best.number} is the best of {len(study.list_ended())}{suffix}.")
    if (study.directory / "config.yaml").exists():
        return pipeline.train(Settings.parse(read_config(study.directory / "config.yaml")), resume=True, quiet=True)

    winner = {} if is_default else best.params
    if not settings.is_custom_module and settings.members == "auto" and default.members > 1:
        winner = winner | {"members": default.members}
        selected = _select_ensemble(study, settings, ranked, keep if default.may_vectorize else 1, default.metric)
        if len(selected) > 1:
            print_lines(f"The winner is an ensemble of trials {', '.join(str(trial.number) for trial in selected)}.")
            entries = [diff_dicts(best.params, trial.params) for trial in selected]
            winner = best.params | {"members": default.members * keep, "ensemble": entries}
    return pipeline.train(_add_overrides(settings, winner), quiet=True)


def _select_ensemble(
    study: Study, settings: Settings, ranked: list[FrozenTrial], count: int, metric: str
) -> list[FrozenTrial]:
    """The best trial, and those with the same encoding of the data whose validation errors best cancel its own."""
    files = {trial.number: study.get_trial_directory(trial.number) / RESIDUALS_FILE for trial in ranked}
    shared_values = {trial.number: ensemble.get_shared_values(settings.replace(trial.params)) for trial in ranked}
    compatible = [trial for trial in ranked if shared_values[trial.number] == shared_values[ranked[0].number]]
    candidates = [trial for trial in compatible if files[trial.number].exists()]
    if ranked[0] not in candidates:
        return ranked[:1]
    residuals = [np.load(files[trial.number]) for trial in candidates]
    power = 1 if metric in ABSOLUTE_ERROR_METRICS else 2
    return [candidates[index] for index in ensemble.select_greedily(residuals, count, power=power)]
