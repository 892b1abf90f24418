"""What a task's step gets and returns."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor


class Batch(NamedTuple):
    """Each tensor is [batch, ...]."""

    inputs: Tensor
    targets: Tensor
    weights: Tensor | None = None  # [batch, 1]: a factor on each sample's error, where samples differ in scale
    flags: Tensor | None = None  # [batch, 1]: 1 for a window of an intermittent series, whose loss is squared


def map_batch(function: Callable[[Tensor], Any], batch: Batch | list[Batch]) -> Any:
    """A batch, or a list of batches, with `function` applied to each tensor."""
    if isinstance(batch, list):
        return [map_batch(function, child) for child in batch]
    return Batch._make(None if tensor is None else function(tensor) for tensor in batch)


def get_loss(step_output: Any) -> Tensor:
    """As in Lightning, `training_step` returns the loss, or a dict that holds it."""
    return step_output["loss"] if isinstance(step_output, dict) else step_output
