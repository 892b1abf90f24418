"""Decide how a task runs: vectorized or one member at a time, and traced or in Lightning's plain loop."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from lightning import Callback
from lightning.pytorch.core.hooks import DataHooks, ModelHooks
from torch import optim

from kindling.core import seeds
from kindling.core.batch import Batch, get_loss, map_batch
from kindling.core.device import select_device
from kindling.core.distributed import is_one_process
from kindling.core.instantiate import locate
from kindling.core.settings import Settings
from kindling.core.workarounds import has_gradient_hook
from kindling.training.purity import find_obstacle
from kindling.training.replay import Recorder, iterate_tensors
from kindling.training.step_logs import intercept_logs
from kindling.training.vectorized import VectorizedEnsemble

MAX_CPU_WORK = 1e9  # multiplications per update. Above this, a CPU spends under 5% of the time in Python.
EXAMPLE_SIZE = 4
TRACED_PRECISIONS = ("32-true", "bf16-mixed")  # They need no loss scaling.
# The arguments of Lightning's Trainer that do not count batches.
TRACED_ARGUMENTS = {"accelerator", "devices", "precision", "max_epochs", "check_val_every_n_epoch", "deterministic"}
TRACED_ARGUMENTS |= {"gradient_clip_val", "gradient_clip_algorithm", "benchmark", "log_every_n_steps"}
# A task that overrides one of these could see stacked weights, miss updates, or change what its step reads.
HOOKS = {name for hooks in (ModelHooks, DataHooks) for name in vars(hooks) if not name.startswith("_")}
HOOKS |= {"backward", "optimizer_step", "optimizer_zero_grad", "lr_scheduler_step"}
HOOKS |= {"configure_callbacks", "configure_gradient_clipping", "configure_optimizers"}
HOOKS -= {"val_dataloader", "test_dataloader", "predict_dataloader"}
# These treat each weight on its own, and need no closure. Another optimizer could couple the members.
ELEMENTWISE_OPTIMIZERS = (
    optim.Adadelta,
    optim.Adagrad,
    optim.Adam,
    optim.Adamax,
    optim.AdamW,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.SGD,
)


@dataclass(frozen=True)
class ExecutionPlan:
    vectorize: bool
    trace: bool
    note: str | None = None  # says what in the task's or the network's code prevents either


def plan_execution(task: Any, base: type, *, vectorize: bool, trace: bool) -> ExecutionPlan:
    """Grant what is requested, as far as the code allows. `task` is left as it is, and `base` has the default hooks."""
    if not (vectorize or trace):
        return ExecutionPlan(vectorize=False, trace=False)
    with seeds.preserve_state():
        if cause := _find_task_obstacle(task, base) or _find_step_obstacle(task):
            note = f"Training runs in Lightning's plain loop, which is slower for a small network, as {cause}."
            return ExecutionPlan(vectorize=False, trace=False, note=note)
        if vectorize and (cause := _find_vmap_obstacle(task)):
            return ExecutionPlan(vectorize=False, trace=trace, note=f"The members train one at a time, as {cause}.")
    return ExecutionPlan(vectorize=vectorize, trace=trace)


def benefits_from_tracing(settings: Settings, callbacks: Sequence[Callback], work: float) -> bool:
    """Whether tracing would save time, and nothing outside the task needs a hook between two updates."""
    device_type = select_device(settings.accelerator).type
    return (
        settings.trace is not False
        and (device_type == "cuda" or work <= MAX_CPU_WORK or settings.compile is True)
        and not settings.has_custom_data
        and is_one_process(settings.trainer)
        and settings.trainer.keys() <= TRACED_ARGUMENTS
        and settings.precision in TRACED_PRECISIONS
        and not settings.callbacks
        and all(type(callback).on_train_batch_end is Callback.on_train_batch_end for callback in callbacks)
    )


def _find_task_obstacle(task: Any, base: type) -> str | None:
    if overridden := [name for name in HOOKS if getattr(type(task), name) is not getattr(base, name)]:
        return f"the task overrides {min(overridden)}"
    if not task.automatic_optimization:
        return "the task optimizes manually"
    if (optimizer := locate(task.settings.optimizer["_target_"])) not in ELEMENTWISE_OPTIMIZERS:
        return f"the optimizer is {optimizer.__name__}"
    if any(map(has_gradient_hook, task.parameters())):
        return "a parameter has a gradient hook"  # A copy of the task would lose it.
    return None


def _find_step_obstacle(task: Any) -> str | None:
    try:
        trial_task = copy.deepcopy(task)
    except (TypeError, RuntimeError) as error:  # An attribute is a generator, a file or a tensor with a history.
        return f"deepcopy raised {error!r}"
    training_batch, validation_batch = _create_example_batches(task)

    def compute_gradients(batch_index: Any) -> None:
        get_loss(trial_task.training_step(training_batch, batch_index)).backward()

    obstacle = find_obstacle(trial_task, compute_gradients)
    if any(parameter.grad is not None for parameter in task.parameters()):  # The copy reached the original's layers.
        task.zero_grad()
        return "the step calls a layer through a closure"
    if obstacle:
        return f"the step {obstacle}"
    try:
        with intercept_logs(trial_task), Recorder() as recorder:
            compute_gradients(0)
        recorder.replay()
    except (RuntimeError, ValueError) as error:  # An LSTM's operator has fewer outputs without gradients.
        return f"a replay of the step raised {type(error).__name__}"
    # The validation step is never replayed, but it runs under vmap, and may change what the training step reads.
    obstacle = find_obstacle(trial_task.eval(), partial(trial_task.validation_step, validation_batch))
    return obstacle and f"the validation step {obstacle}"


def _find_vmap_obstacle(task: Any) -> str | None:
    for module in task.modules():
        for name, value in vars(module).items():
            if name not in ("_parameters", "_buffers") and next(iterate_tensors(value), None) is not None:
                return f"{type(module).__name__}.{name} holds a tensor that is neither a parameter nor a buffer"
    stacked_task = VectorizedEnsemble([task, task]).task
    stack_batch = partial(map_batch, lambda tensor: torch.stack([tensor, tensor]))
    training_batch, validation_batch = map(stack_batch, _create_example_batches(task))
    try:
        with intercept_logs(stacked_task):
            stacked_task.training_step(training_batch, 0).backward()
            stacked_task.eval().validation_step(validation_batch, 0)
    except Exception:  # vmap has no narrower type.
        return "torch.vmap cannot run the step"
    return None


def _create_example_batches(task: Any) -> tuple[Batch | list[Batch], Batch]:
    """For the training step, and for the validation step."""
    batches = []
    for sampler in task.create_samplers():
        indices = sampler.rows[0][:EXAMPLE_SIZE]
        targets = task.data.target.split_weights(task.data.encode_targets(indices))
        batches.append(Batch(task.data.inputs[indices], *targets))
    return batches[0] if len(batches) == 1 else batches, batches[0]
