"""Train several copies of a task as one, with `torch.vmap`. Each member gets the update that it would get alone."""

import copy
import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn

from kindling.core.batch import get_loss, map_batch
from kindling.training.linear_kernels import WeightsFirstLinear
from kindling.training.replay import iterate_tensors
from kindling.training.step_logs import intercept_logs


class VectorizedEnsemble:
    """`task` is the module to fit. Its parameters, buffers and batches have a leading dimension of members.

    Its steps still see one member. The training loss is the members' sum, and a logged value is their mean.
    A single task is fitted as it is.
    """

    def __init__(self, tasks: Sequence[Any]) -> None:
        self.member_tasks = tasks
        self.task = tasks[0]
        if len(tasks) == 1:
            return
        self.task = stack_modules(tasks)
        self.task.splits = [task.splits[0] for task in tasks]
        self.task.training_step = self.run_training_step
        if type(self.task).validation_step is not LightningModule.validation_step:
            self.task.validation_step = self.run_validation_step

    def __deepcopy__(self, memo: dict) -> VectorizedEnsemble:
        return self  # Weight averaging copies the task, but never calls the copy's steps.

    def run_training_step(self, batch: Any, batch_index: int) -> Tensor:
        return get_loss(self._map_step(type(self.task).training_step, batch, batch_index)).sum()

    def run_validation_step(self, batch: Any, batch_index: int) -> dict[str, Tensor]:
        return self._map_step(type(self.task).validation_step, batch, batch_index)

    def _map_step(self, step: Callable[..., Any], batch: Any, batch_index: int) -> Any:
        def run_member(state: dict[str, Tensor], member_batch: Any) -> tuple[Any, list[Tensor]]:
            result = call_with_state(self.task, state, partial(step, self.task, member_batch, batch_index))
            return result, [call.value for call in log_calls]

        batch_dimensions = map_batch(lambda tensor: 0, batch)
        with intercept_logs(self.task) as log_calls, WeightsFirstLinear():
            run_members = torch.vmap(run_member, in_dims=(0, batch_dimensions), randomness="different")
            results, logged_values = run_members(get_state(self.task), batch)
        batch_size = next(iterate_tensors(batch)).shape[1]
        for call, values in zip(log_calls, logged_values, strict=True):
            self.task.log(call.name, values.mean(), **{"batch_size": batch_size} | call.options)
        return results

    def unstack(self) -> list[Any]:
        """Each member's network with its current weights, on the CPU."""
        if len(self.member_tasks) > 1:
            state = self.task.state_dict()
            for index, task in enumerate(self.member_tasks):
                task.load_state_dict({name: tensor[index] for name, tensor in state.items()})
        return [task.network.cpu().eval() for task in self.member_tasks]


def stack_modules[Module: nn.Module](modules: Sequence[Module]) -> Module:
    """A copy of the first module that holds the stacked tensors of all. Tied tensors stay tied."""
    stacked = copy.deepcopy(modules[0])
    states = [get_state(module) for module in modules]
    replacements: dict[Tensor, Tensor] = {}
    for name, first in states[0].items():
        tensor = torch.stack([state[name].detach() for state in states])
        if isinstance(first, nn.Parameter):
            tensor = nn.Parameter(tensor, first.requires_grad)
        owner, _, attribute = name.rpartition(".")
        setattr(stacked.get_submodule(owner), attribute, replacements.setdefault(first, tensor))
    return stacked


def get_state(module: nn.Module) -> dict[str, Tensor]:
    """All parameters and buffers. A module that is used twice is listed once."""
    state: dict[str, Tensor] = {}
    for prefix, submodule in module.named_modules():
        options: dict[str, Any] = {"prefix": prefix, "recurse": False, "remove_duplicate": False}
        state.update(itertools.chain(submodule.named_parameters(**options), submodule.named_buffers(**options)))
    return state


def call_with_state(module: nn.Module, state: dict[str, Tensor], function: Callable[[], Any]) -> Any:
    """Call `function` while `module` holds the tensors of `state`."""
    prefixed_state = {f"module.{name}": tensor for name, tensor in state.items()}
    return torch.func.functional_call(_Caller(module), prefixed_state, (function,), tie_weights=False)


class _Caller(nn.Module):
    """`functional_call` can call only `forward`."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[[], Any]) -> Any:
        return function()
