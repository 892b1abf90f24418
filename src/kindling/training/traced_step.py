"""Record a task's update once, and replay it many times within one of Lightning's steps.

For a small network, Python and Lightning's hooks cost several times as much as the arithmetic. `purity.py` decides
whether a replay gives the same result as the task's own code.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.optim import Optimizer

from kindling.core.batch import get_loss, map_batch
from kindling.core.workarounds import advance_step_counters
from kindling.training.compilation import compile_update
from kindling.training.replay import HostAccessMonitor, Recorder, Replay, capture_cuda_graph, iterate_tensors
from kindling.training.step_logs import LogCall, emit_log, intercept_logs

STEPS_PER_EXECUTION = 100  # Between executions, Lightning updates the progress bar and handles signals.
MAX_WARM_UPS = 2  # An update that still needs the host after these is not captured as a CUDA graph.


@contextmanager
def trace_steps(task: Any) -> Iterator[None]:
    """In this context, one of Lightning's steps is an execution: up to `STEPS_PER_EXECUTION` whole updates."""
    step = TracedStep(task)
    with mock.patch.multiple(
        task,
        is_traced=True,
        train_dataloader=step.create_execution_loader,
        training_step=step.run_execution,
        optimizer_step=step.skip_optimizer_step,
        backward=step.skip_backward,
    ):
        yield
    vars(step).clear()  # This frees the recordings and the data on the device, which are in a reference cycle.


class TracedStep:
    """Lightning's batch is the index of an execution's first update in the epoch."""

    def __init__(self, task: Any) -> None:
        self.task = task
        self.training_step = task.training_step
        self.updates: dict[tuple, StaticUpdate] = {}  # by the shapes of a batch

    def create_execution_loader(self) -> range:
        self.samplers = self.task.create_samplers()
        self.loaders = [self.task.create_loader(sampler) for sampler in self.samplers]
        return range(0, len(self.samplers[0]), STEPS_PER_EXECUTION)

    def skip_optimizer_step(self, epoch: int, batch_index: int, optimizer: Any, closure: Callable[[], Any]) -> None:
        closure()

    def skip_backward(self, loss: Tensor) -> None:
        pass

    def run_execution(self, first_index: int, execution_index: int) -> dict[str, Any]:
        trainer = self.task.trainer
        if first_index == 0:
            self.batches = self._iterate_epoch()
        if not self.updates:
            self.optimizer_step = StaticOptimizerStep(trainer.optimizers[0], self.task.device)
            self.loss_sum = torch.zeros((), device=self.task.device)
        schedulers = [config.scheduler for config in trainer.lr_scheduler_configs if config.interval == "step"]
        first_update = trainer.global_step
        update_count = min(STEPS_PER_EXECUTION, len(self.samplers[0]) - first_index)

        self.loss_sum.zero_()
        with torch.autocast(self.task.device.type, enabled=False), use_side_stream(self.task.device):
            for offset, batch in enumerate(itertools.islice(self.batches, update_count)):
                for scheduler in schedulers if offset else ():  # Lightning steps them after the last update.
                    scheduler.step()
                self._run_update(batch, first_update + offset)
        advance_step_counters(trainer, update_count - 1)
        return {"loss": self.loss_sum / update_count, "update_count": update_count}

    def _iterate_epoch(self) -> Iterator[Any]:
        for sampler in self.samplers:
            sampler.set_epoch(self.task.current_epoch)
        return iter(self.loaders[0]) if len(self.loaders) == 1 else map(list, zip(*self.loaders, strict=True))

    def _run_update(self, batch: Any, update_index: int) -> None:
        tensors = list(iterate_tensors(batch))
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.updates:
            self.updates[shapes] = StaticUpdate(self, batch)
        update = self.updates[shapes]
        update.run(tensors)
        for call in update.log_calls:
            batch_size = shapes[0][len(self.task.splits) > 1]
            emit_log(self.task, call, batch_size=batch_size, update_index=update_index)


class StaticUpdate:
    """The update for batches of one shape."""

    def __init__(self, step: TracedStep, batch: Any) -> None:
        self.step = step
        self.task = step.task
        self.batch = map_batch(lambda tensor: torch.empty_like(tensor, device=self.task.device), batch)
        self.tensors = list(iterate_tensors(self.batch))
        self.log_calls: list[LogCall] = []
        self.compiled_backward: Replay | None = None
        self.replay: Replay | None = None
        self.warm_ups_left = MAX_WARM_UPS if self.task.device.type == "cuda" else 0
        self.is_capturable = False
        self.includes_optimizer = False

    def run(self, tensors: list[Tensor]) -> None:
        for destination, source in zip(self.tensors, tensors, strict=True):
            destination.copy_(source, non_blocking=True)
        optimizer_step = self.step.optimizer_step
        optimizer_step.refresh()
        if self.task.settings.compile:
            self._run_compiled_backward()
        if self.replay and self.includes_optimizer == optimizer_step.is_static:
            self.replay()
        else:
            self._record()
        if not self.includes_optimizer:
            self._assign_gradients()
            optimizer_step.optimizer.step()

    def _run_compiled_backward(self) -> None:
        if not self.compiled_backward:
            self.compiled_backward = compile_update(self._run_backward, [*self.task.buffers(), self.step.loss_sum])
        self.compiled_backward()

    def _record(self) -> None:
        """Make one update, and keep its replay if later updates would run the same operations."""
        optimizer_step = self.step.optimizer_step
        self.includes_optimizer = optimizer_step.is_static
        if self.task.device.type == "cpu":
            state_size = len(optimizer_step.optimizer.state)
            with Recorder() as recorder:
                self._compute()
            created_state = len(optimizer_step.optimizer.state) > state_size
            self.replay = None if created_state else recorder.replay
        elif self.is_capturable:
            self.replay = capture_cuda_graph(self._compute)
            self.replay()
        elif self.warm_ups_left:  # Libraries load their kernels, and the optimizer creates its state.
            with HostAccessMonitor() as monitor:
                self._compute()
            self.is_capturable = not monitor.operators
            self.warm_ups_left -= 1
        else:
            self._compute()

    def _compute(self) -> None:
        """All of the update that is not compiled."""
        if not self.compiled_backward:
            self._run_backward()
        if self.includes_optimizer:
            self._assign_gradients()
            self.step.optimizer_step.run()

    def _run_backward(self) -> list[Tensor]:
        """Returns the logged values and the gradients."""
        task, trainer = self.task, self.task.trainer
        task.zero_grad()
        # Autocast's cache would outlive the update, as Lightning's own context encloses the whole execution.
        uses_bf16 = trainer.precision == "bf16-mixed"
        autocast = torch.autocast(task.device.type, torch.bfloat16, enabled=uses_bf16, cache_enabled=False)
        with intercept_logs(task) as self.log_calls, autocast:
            loss = get_loss(self.step.training_step(self.batch, 0))
        loss.backward()
        self.step.loss_sum += loss.detach().reshape(())
        optimizer = self.step.optimizer_step.optimizer
        task.configure_gradient_clipping(optimizer, trainer.gradient_clip_val, trainer.gradient_clip_algorithm)
        self.gradients = {parameter: parameter.grad for parameter in task.parameters()}
        return [*(call.value for call in self.log_calls), *iterate_tensors(self.gradients)]

    def _assign_gradients(self) -> None:
        for parameter, gradient in self.gradients.items():
            parameter.grad = gradient


class StaticOptimizerStep:
    """A fused optimizer reads its learning rates from tensors, so that a recorded step follows the schedule.

    Any other optimizer steps outside the replay. So does one whose schedule changes more than the learning rate.
    """

    def __init__(self, optimizer: Optimizer, device: torch.device) -> None:
        self.optimizer = optimizer
        self.groups = [dict(group) for group in optimizer.param_groups]
        self.is_static = all(group.get("fused") for group in self.groups)
        dtype = torch.float64 if device.type == "cpu" else torch.float32
        self.learning_rates = [torch.zeros((), dtype=dtype, device=device) for _ in self.groups]

    def refresh(self) -> None:
        for group, recorded, rate in zip(self.optimizer.param_groups, self.groups, self.learning_rates, strict=True):
            recorded["lr"] = group["lr"]
            self.is_static = self.is_static and group == recorded
            rate.fill_(group["lr"])

    def run(self) -> None:
        groups = self.optimizer.param_groups
        for group, rate in zip(groups, self.learning_rates, strict=True):
            group.update(lr=rate, capturable=rate.is_cuda)
        try:
            self.optimizer.step()
        finally:
            for group, recorded in zip(groups, self.groups, strict=True):
                del group["capturable"]
                group.update(recorded)


@contextmanager
def use_side_stream(device: torch.device) -> Iterator[None]:
    """CUDA captures no graph on the default stream, and the warm-up has to use the stream of the capture."""
    if device.type != "cuda":
        yield
        return
    main_stream, side_stream = torch.cuda.current_stream(device), _get_side_stream(device)
    side_stream.wait_stream(main_stream)
    with torch.cuda.stream(side_stream):
        yield
    main_stream.wait_stream(side_stream)


@cache
def _get_side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
