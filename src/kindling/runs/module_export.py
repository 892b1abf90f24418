"""The `forward` of the user's LightningModule as an ONNX graph."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden
from lightning_utilities import apply_to_collection
from torch import Tensor, nn
from torch.utils.data import DataLoader

from kindling.core.errors import UserError
from kindling.core.instantiate import get_parameters, list_required_arguments
from kindling.runs.onnx_graph import convert_to_onnx, write_graph

EXAMPLE_ADVICE = "Set self.example_input_array in the module's __init__ to a batch of forward's arguments."
LOADER_HOOKS = {"predict_dataloader": "predict", "train_dataloader": "fit"}  # with the stage that `setup` gets


def export_module(module: LightningModule, load_data: Callable[[], Any], path: Path) -> None:
    """Without `example_input_array`, `load_data` gives a DataLoader, a LightningDataModule, or None."""
    if not is_overridden("forward", module, LightningModule):
        raise UserError(f"{type(module).__name__} has no forward method, which is what ONNX export traces. Add one.")
    origin = "a batch of the run's data" if module.example_input_array is None else "example_input_array"
    try:
        call = ForwardCall(module, *_get_example_arguments(module, load_data))
        inputs = _ensure_several_samples(call.inputs)
        with torch.no_grad():
            outputs = call(list(inputs.values()))
    except UserError as error:
        raise UserError(f"{error} {EXAMPLE_ADVICE}" if module.example_input_array is None else str(error)) from error
    except Exception as error:  # The user's code may raise any type.
        raise UserError(f"Cannot call forward with {origin}: {error!r}. {EXAMPLE_ADVICE}") from error
    if not outputs:
        raise UserError("forward returns no tensor. Expected a tensor, or a tuple, list or dict of tensors.")

    output_names = [f"output_{name}" if name in inputs else name for name in outputs]
    graph = convert_to_onnx(call.eval(), inputs, output_names)
    description = {
        "kind": "module",
        "inputs": list(map(_describe_value, graph.graph.input, inputs.values(), strict=True)),
        "outputs": list(map(_describe_value, graph.graph.output, outputs.values(), strict=True)),
    }
    write_graph(graph, description, path)


class ForwardCall(nn.Module):
    """Calls `module` with the example arguments, whose tensors are replaced in order by those that it is given."""

    def __init__(self, module: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        super().__init__()
        self.module = module
        self.arguments = (args, kwargs)

    @property
    def inputs(self) -> dict[str, Tensor]:
        args, kwargs = self.arguments
        names = list(get_parameters(self.module.forward))
        named = dict(zip(names, args, strict=False)) if len(names) >= len(args) else {"input": args}
        tensors = list(_iterate_tensors(named | kwargs, ""))
        if not tensors or not tensors[0][1].ndim:
            raise UserError("Expected a tensor with a batch dimension as forward's first input.")
        return {"input": tensors[0][1]} if len(tensors) == 1 else dict(tensors)

    def forward(self, tensors: list[Tensor]) -> dict[str, Tensor]:
        remaining = iter(tensors)
        args, kwargs = apply_to_collection(self.arguments, Tensor, lambda _: next(remaining))
        return dict(_iterate_tensors(self.module(*args, **kwargs), "output"))


def _get_example_arguments(module: LightningModule, load_data: Callable[[], Any]) -> tuple[tuple, dict[str, Any]]:
    if (example := module.example_input_array) is not None:  # As in Lightning, tuples and dicts are unpacked.
        if isinstance(example, dict):
            return (), example
        return (example if isinstance(example, tuple) else (example,)), {}

    batch = _read_batch(load_data() or module)
    required = list_required_arguments(partial(module.forward))
    if isinstance(batch, list | tuple):  # The inputs come before the targets.
        return tuple(batch[: max(len(required), 1)]), {}
    if isinstance(batch, Mapping) and set(required) <= batch.keys():
        parameters = get_parameters(module.forward)
        return (), {name: value for name, value in batch.items() if name in parameters} or dict(batch)
    return (batch,), {}


def _read_batch(data: Any) -> Any:
    if isinstance(data, DataLoader):
        return next(iter(data))
    for hook, stage in LOADER_HOOKS.items():
        if is_overridden(hook, data):
            if not isinstance(data, LightningModule):  # Its `setup` may replace trained layers.
                data.prepare_data()
                data.setup(stage)
            loader = getattr(data, hook)()
            return next(iter(loader[0] if isinstance(loader, list | tuple) else loader))
    raise UserError(f"{type(data).__name__} has no {' or '.join(LOADER_HOOKS)}.")


def _ensure_several_samples(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """torch.export treats a dimension of size 1 as a constant."""
    if len(next(iter(inputs.values()))) > 1:
        return inputs
    return {name: torch.cat([tensor] * 2) if tensor.shape[:1] == (1,) else tensor for name, tensor in inputs.items()}


def _iterate_tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    """Each tensor in nested collections, named by its key or its index."""
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, Mapping):
        for key, child in value.items():
            yield from _iterate_tensors(child, str(key) if name in ("", "output") else f"{name}_{key}")
    elif isinstance(value, list | tuple):
        for index, child in enumerate(value):
            yield from _iterate_tensors(child, f"{name}_{index}")


def _describe_value(value: Any, example: Tensor) -> dict[str, Any]:
    shape = [dimension.dim_param or dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
    return {"name": value.name, "type": str(example.dtype).removeprefix("torch."), "shape": shape}
