"""Train one trial, and score it on validation samples alone."""

from dataclasses import dataclass, replace

import numpy as np

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.library_logs import BUILT_IN_WARNINGS, ignore_warnings
from kindling.core.settings import Settings
from kindling.core.target import Predictions
from kindling.evaluation.splits import create_member_splits
from kindling.module_job import ModuleJob
from kindling.pipeline import Loader, NetworkJob, compute_custom_scores
from kindling.runs.directory import Run
from kindling.search.study import Prune
from kindling.training.members import calibrate_model, train_members

RESIDUALS_FILE = "residuals.npy"  # a trial's errors on the validation samples
MAX_RESIDUALS = 500_000


@dataclass(frozen=True)
class TrialScore:
    metric: str
    tag: str  # in TensorBoard
    value: float
    maximize: bool
    update_count: int


def score_module_trial(settings: Settings, run: Run, prune: Prune) -> TrialScore:
    job = ModuleJob(settings, quiet=True)
    job.fit(run, [prune])
    result = job.fit_result
    if not result.monitor:
        raise UserError("The module logged no finite validation loss to judge by. Name a logged key with metric=KEY.")
    return TrialScore(result.monitor, result.monitor, result.best_scores[0], bool(result.maximize), result.updates)


@ignore_warnings(BUILT_IN_WARNINGS)
def score_network_trial(load: Loader, cached_data: Data, settings: Settings, run: Run, prune: Prune) -> TrialScore:
    """The members validate on different samples, so their average has seen them all. Each is scored on its own."""
    job = NetworkJob(settings, load=load)
    settings = job.settings
    data = cached_data if cached_data.has_cached_features else job.data
    member_splits = create_member_splits(data.samples, job.splits[0], settings, number=0)
    callbacks = [prune] if data.target.comparable_losses else []
    (model,), fits = train_members(settings, data, [member_splits], job.initial_model, run, callbacks=callbacks)
    model = calibrate_model(settings, data, model, member_splits)

    single_models = [model.select_member(index) for index in range(len(member_splits))]
    scored_splits = [replace(split, test=split.validation) for split in member_splits]
    scores = compute_custom_scores(settings, data, scored_splits, single_models)
    if settings.metric not in scores:
        indices = np.concatenate([split.test for split in scored_splits])
        pairs = zip(single_models, scored_splits, strict=True)
        predictions = Predictions.join([single.predict_samples(data, split.test) for single, split in pairs])
        targets, context = data.get_visible_targets(indices), data.get_context(indices)
        scores = data.target.score(targets, predictions, context)
        residuals = data.target.compute_residuals(targets, predictions, context)
        np.save(run.directory / RESIDUALS_FILE, residuals[:: residuals.size // MAX_RESIDUALS + 1].astype(np.float32))
    metric = settings.metric
    return TrialScore(metric, f"validation/{metric}", scores[metric], settings.maximize, fits[0].updates)
