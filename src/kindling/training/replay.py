"""Run a function once, and afterwards repeat its tensor operations without its Python code.

A replay reads and writes the memory of the recorded call. New inputs are copied into the recorded input tensors.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from kindling.core.workarounds import TorchDispatchMode, get_operator_schema

aten = torch.ops.aten
Replay = Callable[[], Any]

# Beside the pointwise operators, these have an `out=` overload that does not resize its output.
WRITES_IN_PLACE = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.sum, aten.mean, aten.amax, aten.amin, aten.cat}
WRITES_IN_PLACE |= {aten.index_select, aten.gather, aten.threshold_backward, aten.linalg_vector_norm}
ALLOCATORS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty, aten.new_empty_strided}


class Recorder(TorchDispatchMode):
    """Records a flat list of operator calls. A view needs no call, as the recorded one stays valid."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Replay] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        if operator.namespace != "profiler" and torch.Tag.inplace_view not in operator.tags:
            self._record(operator, create_aliases(args), create_aliases(kwargs), create_aliases(result))
        return result

    def _record(self, operator: Any, args: tuple, kwargs: dict, result: Any) -> None:
        outputs = list(iterate_tensors(result))
        input_addresses = {tensor.untyped_storage().data_ptr() for tensor in iterate_tensors([args, kwargs])}
        is_view = all(tensor.untyped_storage().data_ptr() in input_addresses for tensor in outputs)
        if operator is aten.lift_fresh.default:  # `torch.tensor(...)`, which the step may go on to change
            self.calls.append(partial(result.copy_, result.clone()))
        elif operator is aten._foreach_add_.Scalar and all(tensor.dtype == torch.float32 for tensor in args[0]):
            # An optimizer counts its steps. A Python number would be converted once for each counter.
            increment = torch.tensor(args[1], dtype=torch.float32)
            self.calls.append(partial(aten._foreach_add_.Tensor, args[0], increment))
        elif get_operator_schema(operator).is_mutable and is_view or not outputs:
            self.calls.append(partial(operator, *args, **kwargs))
        elif is_view or operator.overloadpacket in ALLOCATORS:
            return
        elif operator.overloadpacket in (aten.clone, aten._to_copy):
            self.calls.append(partial(result.copy_, args[0]))
        elif overload := find_out_overload(operator):
            out_operator, out_name = overload
            self.calls.append(partial(out_operator, *args, **kwargs, **{out_name: result}))
        else:
            self.calls.append(partial(_call_and_copy, partial(operator, *args, **kwargs), outputs))

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self.calls:
                call()


def _call_and_copy(call: Callable[[], Any], outputs: list[Tensor]) -> None:
    for output, value in zip(outputs, iterate_tensors(call()), strict=True):
        output.copy_(value)


@cache
def find_out_overload(operator: Any) -> tuple[Any, str] | None:
    """The overload that writes this operator's result into a given tensor, and the name of that argument."""
    packet = operator.overloadpacket
    if torch.Tag.pointwise not in operator.tags and packet not in WRITES_IN_PLACE:
        return None
    expected = [(argument.name, str(argument.type)) for argument in get_operator_schema(operator).arguments]
    for name in packet.overloads():
        candidate = getattr(packet, name)
        arguments = [(argument.name, str(argument.type)) for argument in get_operator_schema(candidate).arguments]
        if arguments[:-1] == expected and get_operator_schema(candidate).arguments[-1].is_out:
            return candidate, arguments[-1][0]
    return None


class HostAccessMonitor(TorchDispatchMode):
    """Lists the operators that use the host's memory or wait for the device. A CUDA graph can hold neither."""

    def __init__(self) -> None:
        super().__init__()
        self.operators: list[str] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = operator(*args, **kwargs or {})
        reads_host = any(tensor.is_cpu and tensor.ndim for tensor in iterate_tensors([args, kwargs]))
        first_output = next(iterate_tensors(result), None)
        writes_host = first_output is not None and first_output.is_cpu
        if reads_host or writes_host or operator is aten.lift_fresh.default or is_data_dependent(operator, args):
            self.operators.append(str(operator))
        return result


def capture_cuda_graph(function: Callable[[], Any]) -> Replay:
    """Capturing does not run the function's kernels."""
    graph = torch.cuda.CUDAGraph()
    # `torch.cuda.graph` would also empty the allocator's cache, which can take longer than a small fit.
    graph.capture_begin(capture_error_mode="thread_local")
    try:
        with HostAccessMonitor():  # Under any dispatch mode, torch picks the same kernels as in the warm-up.
            function()
    finally:
        graph.capture_end()
    return graph.replay


def is_data_dependent(operator: Any, args: tuple) -> bool:
    """Whether a Python value or a shape depends on the values of the operator's inputs."""
    if operator.overloadpacket is aten.index:
        return any(index.dtype in (torch.bool, torch.uint8) for index in iterate_tensors(args[1]))
    return torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags


def iterate_tensors(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iterate_tensors(child)


def create_aliases(value: Any) -> Any:
    """Tensors on the same memory, which keep their shapes if the originals are reshaped in place."""
    if isinstance(value, Tensor):
        return value.detach()
    if isinstance(value, dict):
        return {key: create_aliases(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [create_aliases(child) for child in value]
    return value
