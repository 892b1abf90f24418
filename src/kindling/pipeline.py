"""A run from top to bottom: read, split, encode, fit, calibrate, evaluate, write. Start reading here.

A *member* is one network, and a `Model` averages several. `NetworkJob` has the stages for a plain `nn.Module`.
`ModuleJob` has the same stages for a LightningModule, which brings its own loss and optimizer.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from kindling.core.data import Data
from kindling.core.distributed import leave_process_group
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate
from kindling.core.library_logs import BUILT_IN_WARNINGS, ignore_warnings
from kindling.core.plugin import Source
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.data.torch_dataset import read_torch_dataset
from kindling.evaluation.custom_metrics import score_batches
from kindling.evaluation.scoring import Evaluation, evaluate_predictions, wrap_scores
from kindling.evaluation.splits import create_member_splits, get_encoder_indices, keep_labels
from kindling.module_job import ModuleJob
from kindling.reporting import outputs
from kindling.reporting.result import DataResult, Result
from kindling.runs.directory import Run, is_complete
from kindling.runs.model import Model
from kindling.tasks.losses import create_loss
from kindling.training import defaults, hardware, transfer
from kindling.training.ensemble import resolve_ensemble
from kindling.training.feature_cache import cache_features
from kindling.training.forward_check import check_forward_pass
from kindling.training.learning_rate import apply_learning_rate_finder
from kindling.training.members import calibrate_model, refit_members, train_members
from kindling.training.pretraining import encode_for_pretraining, exclude_test_inputs

LoadedData = tuple[Source, Data, list[Split]]
Loader = Callable[[Settings, Model | None, pd.DataFrame | None], LoadedData]


def train(
    settings: Settings, *, resume: bool = False, quiet: bool = False, frame: pd.DataFrame | None = None
) -> Result | None:
    """Returns None if the run had finished before, and in all but the first process of a distributed run."""
    # The job does all that precedes training, so that bad input is refused before the run's directory exists.
    job = prepare_job(settings, load_data, frame=frame, quiet=quiet)
    with outputs.open_recorded_run(job.settings, job.output_names, job.fingerprint, resume=resume) as run:
        if not quiet:
            run.print_notes(job.notes)
        if resume and is_complete(run.directory):
            return None
        job.fit(run)
        leave_process_group()
        if not run.is_leader:
            return None
        result = job.evaluate(run)
        outputs.write_summary(result, run)
        return result


def prepare_job(
    settings: Settings, load: Loader, *, frame: pd.DataFrame | None = None, quiet: bool
) -> NetworkJob | ModuleJob:
    return ModuleJob(settings, quiet=quiet) if settings.is_custom_module else NetworkJob(settings, load, frame)


def load_data(settings: Settings, source_model: Model | None, frame: pd.DataFrame | None) -> LoadedData:
    """Read, split and encode. All splits share one encoder, which is fitted on their training samples.

    Scaling is fitted later, by each member on its own samples.
    """
    source = read_source(settings, source_model, frame)
    source.apply_split_keys(group=settings.group, time=settings.split_time)
    splits = instantiate(settings.evaluation, "evaluation", source.samples)
    if settings.task_class.predicts:
        data = source.encode(get_encoder_indices(source.samples, splits))
    else:
        data = encode_for_pretraining(source, splits)
    data = replace(data, samples=source.samples, notes=source.notes)
    return source, data, restrict_splits(settings, data, splits, source_model)


class NetworkJob:
    @ignore_warnings(BUILT_IN_WARNINGS)
    def __init__(self, settings: Settings, load: Loader, frame: pd.DataFrame | None = None) -> None:
        """`frame` replaces the file `data.path`. The source model is that of `init_from`, an earlier run."""
        if source_model := transfer.load_source_model(settings):
            settings = transfer.adopt_network(settings, source_model)
        requested = settings
        settings = defaults.resolve_reading_defaults(requested)
        source, data, splits = load(settings, source_model, frame)

        # Give every `auto` a value.
        resolve = partial(defaults.resolve_defaults, source=source, data=data, splits=splits, source_model=source_model)
        settings = resolve_ensemble(requested, resolve(settings), resolve)
        source.configure(data, settings.config)

        # Choose the initial weights, and try the network on two samples.
        first_split = create_member_splits(data.samples, splits[0], settings, number=0)[0]
        self.initial_model = transfer.create_initial_model(settings, data, first_split, source_model)
        weight_count = check_forward_pass(settings, data, first_split, self.initial_model)
        work = hardware.estimate_work(settings, data, splits, weight_count)
        settings = hardware.resolve_precision(settings, work)
        settings = hardware.resolve_compile(settings, data, first_split, self.initial_model, work)

        self.settings = apply_learning_rate_finder(settings, data, first_split, self.initial_model)
        self.data = data
        self.splits = splits
        self.frame = frame
        self.notes = data.notes
        self.output_names = [*data.to_predict, *data.encoder.output_names]
        self.fingerprint = transfer.compute_fingerprint(settings, data, splits, source_model)

    @ignore_warnings(BUILT_IN_WARNINGS)
    def fit(self, run: Run) -> None:
        settings, splits = self.settings, self.splits
        start_time = time.perf_counter()
        # With a frozen backbone, the inputs of `model_data` are its features. Otherwise it is `data`.
        self.model_data = data = cache_features(settings, self.data, splits, self.initial_model)
        self.feature_seconds = time.perf_counter() - start_time

        # Each split gets a model. Each of its members holds out validation samples, which select its best epoch.
        self.member_splits = [
            create_member_splits(data.samples, split, settings, number=index) for index, split in enumerate(splits)
        ]
        models, self.fits = train_members(settings, data, self.member_splits, self.initial_model, run)
        self.models = [calibrate_model(settings, data, *pair) for pair in zip(models, self.member_splits, strict=True)]
        self.update_count = max(fit_result.updates for fit_result in self.fits)

        # The saved model has the members of all splits, or new ones that train on the test samples too.
        calibrated = self.models[-1]
        if settings.refit:
            model, full_split, refits = refit_members(settings, data, splits, self.initial_model, self.fits, run)
            for member in model.members:
                calibrated.target.copy_calibration(calibrated.members[0], member)
            self.fits += refits
            self.model = self._record_training_hashes(model.replace_target(calibrated.target), [full_split])
        else:
            members = [member for model in self.models for member in model.members]
            self.model = self._record_training_hashes(replace(calibrated, members=members), splits)

    @ignore_warnings(BUILT_IN_WARNINGS)
    def evaluate(self, run: Run) -> Result:
        model = self.model
        evaluation = self._score_test_samples() if model.predicts else None
        if self.settings.refit and evaluation:  # The test errors are the latest known, so they set the intervals.
            target = model.target.recalibrate(self.data.targets[evaluation.rows], evaluation.predictions)
            model = model.replace_target(target)
        seconds = self.feature_seconds + sum(fit_result.seconds for fit_result in self.fits)
        result = DataResult(
            folder=run.directory,
            settings=self.settings,
            notes=self.notes,
            model=replace(model, config=self.settings.config),
            metrics={"fit_seconds": seconds, "updates": self.update_count},
            fits=self.fits,
            data=self.data,
            model_data=self.model_data,
            splits=self.splits,
            members=self.member_splits,
            models=self.models,
            evaluation=evaluation,
        )
        return outputs.write_results(result, self.frame)

    def _score_test_samples(self) -> Evaluation:
        """Each model predicts the test samples of its split, and so does each baseline."""
        settings, data, splits = self.settings, self.data, self.splits
        custom_scores = compute_custom_scores(settings, data, splits, self.models)
        if not data.target.per_sample:
            return wrap_scores(custom_scores, splits, metric=settings.metric)
        predictions = [
            model.predict_samples(self.model_data, split.test) for model, split in zip(self.models, splits, strict=True)
        ]
        evaluation = evaluate_predictions(data, splits, predictions, settings.metric, baselines=settings.baselines)
        for name, value in custom_scores.items():
            evaluation.network.values.setdefault(name, value)
        evaluation.remarks.extend(self.models[-1].encoder.list_remarks())
        return evaluation

    def _record_training_hashes(self, model: Model, splits: list[Split]) -> Model:
        """With these hashes, no later command scores the model on a sample that it was trained on."""
        index_lists = [split.train for split in splits]
        if self.settings.task_class.uses_unlabelled:
            index_lists += [split.unlabelled for split in splits]
        indices = np.unique(np.concatenate(index_lists))
        learned = pd.unique(np.concatenate([model.learned, self.data.hashes[indices].ravel()]))
        return replace(model, learned=learned, encoder=model.encoder.record_samples(self.model_data, indices))


def read_source(settings: Settings, source_model: Model | None, frame: pd.DataFrame | None) -> Source:
    """The plug-in that `data._target_` names, or the one that wraps a torch Dataset."""
    inherited = source_model.encoder if source_model else None
    if settings.has_custom_data:
        return read_torch_dataset(settings, inherited)
    if settings.plain_data is not None:
        raise UserError("plain_data is for a Dataset of your own, and has no effect on this data. Leave it out.")
    path = {} if frame is None else {"path": frame}
    return instantiate(settings.data, "data", inherited=inherited, **path)


def restrict_splits(settings: Settings, data: Data, splits: list[Split], source_model: Model | None) -> list[Split]:
    """Apply `data.labels`, and score no sample that the source model was trained on."""
    if settings.labels:
        splits = [keep_labels(data.samples, split, settings.labels, settings.split_seed) for split in splits]
    if not settings.task_class.predicts:
        return [exclude_test_inputs(data, split) for split in splits]
    if not data.samples.labelled.any():
        raise UserError("Expected data.target, or a directory per class. Without labels, use task=self_supervised.")
    return transfer.exclude_seen_samples(data, splits, source_model) if source_model else splits


def compute_custom_scores(settings: Settings, data: Data, splits: list[Split], models: list[Model]) -> dict[str, float]:
    """The user's torchmetrics. For a target without metrics of its own, the loss is a score too."""
    if not settings.metrics and "loss" not in data.target.metric_names:
        return {}
    loss = create_loss(settings.loss, label_smoothing=settings.label_smoothing)
    member_lists = [model.members for model in models]
    return score_batches(member_lists, data, [split.test for split in splits], settings.metrics, loss)
