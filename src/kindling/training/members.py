"""Train the members of each split, vectorized in groups of bounded size, and calibrate them."""

import itertools
import math
import statistics
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
from lightning import Callback

from kindling.core.data import Data
from kindling.core.device import limit_threads, select_device
from kindling.core.instantiate import instantiate, instantiate_each
from kindling.core.library_logs import ignore_warnings
from kindling.core.member import Member, count_weights
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.core.target import Validation
from kindling.core.terminal import print_lines
from kindling.core.workarounds import flush_denormals
from kindling.evaluation.custom_metrics import CustomMetrics
from kindling.evaluation.splits import create_member_splits, uses_cross_validation
from kindling.networks.inference import predict_in_batches
from kindling.runs.directory import Run
from kindling.runs.fit_result import FitResult
from kindling.runs.model import Model
from kindling.tasks.task import Task
from kindling.training.ensemble import adapt_initial_model, assign_member_configs, get_entries
from kindling.training.execution import ExecutionPlan, benefits_from_tracing, plan_execution
from kindling.training.fit import fit
from kindling.training.freezing import select_trainable
from kindling.training.linear_kernels import use_convolution_kernels
from kindling.training.lora import merge_adapters
from kindling.training.probe import NeighborProbe
from kindling.training.progress import Progress
from kindling.training.task_callbacks import LogLine, LogLosses, SeedEpochs
from kindling.training.traced_step import trace_steps
from kindling.training.transfer import create_member
from kindling.training.validation import BestMembers, ValidationScores
from kindling.training.vectorized import VectorizedEnsemble

MAX_GROUP_WEIGHTS = 4_000_000  # Above this, vectorization gains nothing.
EVAL_MODE_WARNING = r"Found \d+ module\(s\) in eval mode"  # Frozen layers are, on purpose.
# A task shards its own batches, and the callbacks below replace the rest at less cost per step.
TRAINER = {"enable_progress_bar": False, "num_sanity_val_steps": 0, "use_distributed_sampler": False}


def train_members(
    settings: Settings,
    data: Data,
    member_splits: list[list[Split]],
    initial_model: Model,
    run: Run,
    *,
    name: str = "",
    callbacks: Sequence[Callback] = (),
) -> tuple[list[Model], list[FitResult]]:
    """One model for each list of splits, with one member for each split in it."""
    if settings.transfer == "frozen" and settings.is_zero_shot:
        return _build_zero_shot_models(settings, data, member_splits, initial_model)
    member_lists: list[list[Member]] = [[] for _ in member_splits]
    fits: list[FitResult] = []
    for entry_settings, member_indices in assign_member_configs(settings):
        setup_start = time.perf_counter()  # A member's initialization is part of its training time.
        entry_splits = [[splits[index] for index in member_indices] for splits in member_splits]
        entry_model = adapt_initial_model(entry_settings, settings, initial_model)
        create_entry_task = partial(create_task, entry_settings, data, entry_model)

        first_task = create_entry_task(entry_splits[0][0], member_indices[0])
        plan = plan_task(first_task, entry_model, callbacks, len(member_indices) * len(entry_splits))
        if plan.note and plan.note not in run.notes and run.is_leader and run.resumable:
            run.notes.append(plan.note)
            print_lines(plan.note)
        max_group_size = max(1, MAX_GROUP_WEIGHTS // count_weights(first_task)) if plan.vectorize else 1
        groups = _group_splits(data, entry_splits, max_group_size)

        trained: list[Member] = []
        for group in groups:
            tasks = [
                create_entry_task(split, member_indices[0] + index) if index else first_task
                for index, split in enumerate(group, start=len(trained))
            ]
            ensemble = VectorizedEnsemble(tasks)
            is_only_fit = not (name or len(groups) > 1 or settings.ensemble)
            label = "" if is_only_fit else f"{name or 'group'}-{len(fits) + 1}"
            setup_seconds = time.perf_counter() - setup_start
            fit_result = _fit_ensemble(ensemble, plan, run, callbacks, label=label, refit=name == "refit")
            fits.append(replace(fit_result, seconds=setup_seconds + fit_result.seconds))
            trained += ensemble.unstack()
            setup_start = time.perf_counter()
        for index, member in enumerate(trained):
            if settings.transfer == "lora":
                merge_adapters(member.network)
            member_lists[index // len(member_indices)].append(member)

    model = replace(initial_model, encoder=data.encoder, predicts=settings.task_class.predicts)
    device = select_device(settings.accelerator)
    return [replace(model, members=members).to(device) for members in member_lists], fits


def create_task(settings: Settings, data: Data, initial_model: Model, split: Split, index: int) -> Task:
    member = create_member(settings, data, split, initial_model, index)
    select_trainable(member, settings)
    return instantiate(settings.task, "task", member, data, split, settings)


def plan_task(task: Task, initial_model: Model, callbacks: Sequence[Callback], member_count: int) -> ExecutionPlan:
    settings = task.settings
    may_stack = settings.may_vectorize or bool(initial_model.backbone and settings.side_by_side)
    trace = benefits_from_tracing(settings, callbacks, _count_multiplications(task)) and not LogLine.suits(task)
    can_stack = trace or settings.compile is not True  # Without a trace, torch.compile cannot follow the stacked step.
    return plan_execution(task, Task, vectorize=may_stack and can_stack and member_count > 1, trace=trace)


def _fit_ensemble(
    ensemble: VectorizedEnsemble,
    plan: ExecutionPlan,
    run: Run,
    extra_callbacks: Sequence[Callback],
    *,
    label: str,
    refit: bool,
) -> FitResult:
    task, first_member = ensemble.task, ensemble.member_tasks[0].network
    settings, data = task.settings, task.data
    validation = ValidationScores(first_member, CustomMetrics(settings.metrics))
    callbacks = [SeedEpochs([settings.seed, run.fits_started]), validation, LogLosses(), Progress(label or "training")]
    callbacks += extra_callbacks
    if LogLine.suits(task):
        callbacks.append(LogLine(first_member))
    if NeighborProbe.supports_task(task):
        callbacks.append(NeighborProbe())
    for callback in instantiate_each(settings.callbacks, "callbacks").values():
        # A refit has no validation samples, and its length is fixed.
        if not (refit and str(getattr(callback, "monitor", "")).startswith("validation/")):
            callbacks.append(callback)
    best = BestMembers(validation, patience=settings.patience, members=len(task.splits))

    work = _count_multiplications(task)
    compiles_task = bool(settings.compile) and not plan.trace  # A traced step compiles its own update.
    with (
        ignore_warnings([EVAL_MODE_WARNING]),
        flush_denormals(),
        limit_threads(work if plan.trace else math.inf),
        use_convolution_kernels(work if len(task.splits) == 1 else 0),
        trace_steps(task) if plan.trace else nullcontext(),
    ):
        fit_result = fit(
            task, run, TRAINER | settings.trainer, best=best, callbacks=callbacks, name=label, compile=compiles_task
        )
    task.data = data  # The task lives on until its cycles are collected. Its copy on the device must not.
    return fit_result


def _build_zero_shot_models(
    settings: Settings, data: Data, member_splits: list[list[Split]], initial_model: Model
) -> tuple[list[Model], list[FitResult]]:
    """A frozen network whose head is pretrained too has nothing to learn."""
    model = replace(
        initial_model,
        encoder=data.encoder,
        members=[create_member(settings, data, member_splits[0][0], initial_model, 0).eval()],
    )
    untrained = FitResult(seconds=0.0, updates=0, best_epochs=[0], curves={})
    return [model.to(select_device(settings.accelerator))] * len(member_splits), [untrained]


def calibrate_model(settings: Settings, data: Data, model: Model, splits: list[Split]) -> Model:
    """Fit the model's uncertainty and decisions to what each member predicts for its own validation samples."""
    if not (model.predicts and data.labelled[splits[0].validation].any()):
        return model
    data.tune_members(model.members, splits[0].validation)
    validations = []
    for member, split in zip(model.members, splits, strict=False):  # A zero-shot model has one member.
        indices = split.validation
        outputs = predict_in_batches(member, data.inputs, indices)
        validations.append(Validation(member, indices, outputs, data.targets[indices], data.get_context(indices)))
    target = model.encoder.calibrate(
        data, validations, metric=settings.metric, temperature_scaling=settings.temperature_scaling
    )
    return model.replace_target(target)


def refit_members(
    settings: Settings, data: Data, splits: list[Split], initial_model: Model, fits: list[FitResult], run: Run
) -> tuple[Model, Split, list[FitResult]]:
    """Train on all samples. None is left to validate on, so each entry trains for its median best epoch in `fits`."""
    best_epochs = iter([epoch for fit_result in fits for epoch in fit_result.best_epochs])
    entries = []
    for entry, (_, member_indices) in zip(get_entries(settings), assign_member_configs(settings), strict=True):
        epoch_count = round(statistics.median(itertools.islice(best_epochs, len(member_indices) * len(splits))))
        entries.append(entry | {"trainer.max_epochs": epoch_count, "trainer.check_val_every_n_epoch": 1})
    settings = settings.replace({"evaluation.validation": 0, "ensemble": entries})

    indices = np.union1d(splits[0].train, splits[0].test) if settings.labels else np.flatnonzero(data.samples.labelled)
    full_split = replace(splits[0], train=indices)
    member_splits = create_member_splits(data.samples, full_split, settings, number=len(splits))
    (model,), refits = train_members(settings, data, [member_splits], initial_model, run, name="refit")
    return model, full_split, refits


def _group_splits(data: Data, member_splits: list[list[Split]], max_size: int) -> list[list[Split]]:
    """All members' splits, in order, cut into even groups that train together."""
    # Splits in time differ in length, so they do not share a group.
    pools = [list(itertools.chain(*member_splits))] if uses_cross_validation(data.samples) else member_splits
    groups = []
    for pool in pools:
        for indices in np.array_split(range(len(pool)), math.ceil(len(pool) / max_size)):
            groups.append([pool[index] for index in indices])
    return groups


def _count_multiplications(task: Task) -> float:
    return task.data.count_multiplications(count_weights(task), task.settings.batch_size)
