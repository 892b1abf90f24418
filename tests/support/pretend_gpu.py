"""A pretend GPU. Its tensors keep real values on the CPU, and it refuses what CUDA or Apple's MPS would refuse.

It registers a backend through a private API of torch, so it needs a process of its own:

    python tests/support/pretend_gpu.py "train data=credit" "predict checkpoint=..."
"""

import math
import shlex
import sys
import traceback
from unittest import mock

import torch
from lightning import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils import backend_registration
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # Their indices may lie on the CPU.


class Backend(backend_registration._DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, *_):
        return torch.zeros(1)

    def set_rng_state(self, *_):
        pass


backend_registration._setup_privateuseone_for_python_backend("pretend", backend_module=Backend())
DEVICE = torch.device("pretend", 0)


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    made = 0

    def __new__(cls, inner):
        if inner.dtype in (torch.float64, torch.complex128):
            raise TypeError(f"MPS has no {inner.dtype}")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        self = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        self.inner = inner
        cls.made += 1
        return self

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})

    def tolist(self):
        return self.inner.tolist()

    def __repr__(self):
        return f"OnDevice({self.inner})"

    def __reduce_ex__(self, protocol):  # as torch.save followed by map_location="cpu"
        return self.inner.detach().__reduce_ex__(protocol)


def refuse_as_a_gpu_would(operation, args, tensors):
    if operation.overloadpacket in INDEXING and isinstance(args[0], OnDevice):
        tensors = [each for each in args[2:] if isinstance(each, torch.Tensor)]
    on_cpu = [each for each in tensors if not isinstance(each, OnDevice)]
    if any(each.ndim or (operation._schema.is_mutable and each is args[0]) for each in on_cpu):  # A scalar may mix.
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operation}")
    if operation is aten._adaptive_avg_pool2d.default:
        sides = zip(args[0].shape[-2:], args[1], strict=True)
        if any(max(pair) % min(pair) for pair in sides):
            raise RuntimeError(f"On MPS, adaptive pooling needs {tuple(args[0].shape[-2:])} to divide by {args[1]}")


def dispatch(operation, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    from_device, asked = any(isinstance(each, OnDevice) for each in tensors), kwargs.get("device")
    to_device = asked.type == DEVICE.type if asked else from_device
    if not (from_device or to_device):
        return operation(*args, **kwargs)
    if from_device and operation is not aten.copy_.default:
        refuse_as_a_gpu_would(operation, args, tensors)
    inner_args, inner_kwargs = tree_map_only(OnDevice, lambda each: each.inner, (args, kwargs))
    result = operation(*inner_args, **inner_kwargs | ({"device": torch.device("cpu")} if asked else {}))
    if operation._schema.is_mutable and isinstance(result, torch.Tensor) and operation._schema.returns[0].alias_info:
        changed = kwargs.get("out", args[0])
        if isinstance(changed, OnDevice) and torch.Tag.inplace_view in operation.tags:
            return return_and_correct_aliasing(operation, args, kwargs, OnDevice(result))
        return changed
    return tree_map_only(torch.Tensor, OnDevice, result) if to_device else result


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return dispatch(operation, args, kwargs or {})


class Literals(TorchFunctionMode):
    """These functions copy to the device below the dispatcher."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.new_tensor and isinstance(args[0], OnDevice):
            return args[0].inner.new_tensor(*args[1:], **kwargs).to(DEVICE)
        if function in (torch.tensor, torch.as_tensor) and DEVICE.type in str(kwargs.get("device")):
            source = DEVICE if isinstance(args[0], OnDevice) else "cpu"
            return function(*args, **kwargs | {"device": source}).to(DEVICE)
        return function(*args, **kwargs)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def trainer(**options):
    own = {"accelerator": Accelerator(), "strategy": SingleDeviceStrategy(DEVICE), "inference_mode": False}
    return Trainer(**options | own)


def main(lines):
    """Run each command line, and report those that fail or leave the device unused."""
    from kindling.core import device

    device.select_device = lambda *_: DEVICE  # before any module imports the name
    from kindling.commands.cli import run
    from kindling.training import execution, replay, traced_step

    execution.MAX_CPU_WORK = math.inf  # As on CUDA, large networks are traced too.
    compute_update = traced_step.StaticUpdate._compute

    def compute_capturable_update(update):
        """Once the optimizer has its state, an update has static shapes, never waits, and never uses the host."""
        has_state = bool(update.step.optimizer_step.optimizer.state)
        with replay.HostAccessMonitor() as monitor:
            compute_update(update)
        assert not (has_state and monitor.operators), monitor.operators
        checked_updates.append(has_state)

    traced_step.StaticUpdate._compute = compute_capturable_update
    failures, checked_updates = [], []
    one_thread = torch.autograd.set_multithreading_enabled(False)
    with mock.patch("kindling.core.trainer.Trainer", trainer), one_thread, Literals(), Operations():
        for line in lines:
            name, *arguments = shlex.split(line)
            OnDevice.made = 0
            try:
                run(name, arguments)
                assert OnDevice.made, "it ran on the CPU"
            except Exception, SystemExit:
                failures.append(f"$ {line}\n{traceback.format_exc()[-3000:]}")
    assert any(checked_updates), "no update was traced"
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
