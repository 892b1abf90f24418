"""Find out whether a step is only tensor operations on static shapes, so that a replay gives the same result.

The step runs once under observation. One run suffices: every way to take another branch in a later run begins with
something that is refused here, such as a tensor's value, the trainer, a generator, the clock or changed Python state.
"""

import gc
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NoReturn

import numpy as np
import torch
from lightning import LightningModule
from torch import Tensor
from torch.overrides import TorchFunctionMode

from kindling.core.workarounds import TorchDispatchMode
from kindling.training.replay import is_data_dependent, iterate_tensors
from kindling.training.step_logs import intercept_logs

PURE_MODULES = {"builtins", "abc", "collections", "contextlib", "copy", "dataclasses", "enum", "functools", "itertools"}
PURE_MODULES |= {"math", "operator", "typing", "warnings"}
IMPURE_BUILTINS = (print, open, input)
VALUE_READERS = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__repr__}  # They bypass the dispatcher.
MAX_COMPARED_BYTES = 4096  # of a NumPy array. A larger one is data, and no counter.


def find_obstacle(task: LightningModule, step: Callable[[Any], Any]) -> str | None:
    """The first reason why a step cannot be replayed, as a clause that follows "the step".

    `step` gets a batch index, and runs a step of `task`, which must be a disposable copy.
    """
    obstacles: list[str] = []
    task.trainer = _Placeholder("reads the trainer", obstacles)  # type: ignore[assignment]
    addresses = _get_addresses(task)
    monitor = _PythonMonitor(obstacles)
    with intercept_logs(task) as log_calls:
        monitor.ignore(log_calls)
        try:
            with _ValueMonitor(obstacles), _OperatorMonitor(obstacles), monitor.observe():
                step(_Placeholder("reads the batch index", obstacles))
        except Exception as error:  # In the plain loop, a real error is raised with its traceback.
            obstacles.append(f"raised {type(error).__name__} in a trial run")
        obstacles += monitor.list_changes()
    if _get_addresses(task) != addresses:
        obstacles.append("assigns to a tensor's .data")
    return next(iter(obstacles), None)


def _get_addresses(module: torch.nn.Module) -> list[int]:
    return [tensor.data_ptr() for tensor in [*module.parameters(), *module.buffers()]]


class _Placeholder:
    """Stands in for a value that differs between updates. Any use of it is an obstacle, and ends the step."""

    def __init__(self, obstacle: str, obstacles: list[str]) -> None:
        self.obstacle = obstacle
        self.obstacles = obstacles

    def reject_use(self, *_: Any) -> NoReturn:
        self.obstacles.append(self.obstacle)
        raise LookupError(self.obstacle)

    # An operator that is not listed raises TypeError, which is an obstacle too.
    __getattr__ = __bool__ = __index__ = __hash__ = __repr__ = __format__ = reject_use
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __add__ = __mod__ = __truediv__ = reject_use


class _ValueMonitor(TorchFunctionMode):
    def __init__(self, obstacles: list[str]) -> None:
        super().__init__()
        self.obstacles = obstacles

    def __torch_function__(self, function: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        # `torch.tensor([a, b])` reads the values of the tensors a and b.
        is_literal = function in (torch.tensor, torch.as_tensor, Tensor.new_tensor)
        reads_list = is_literal and any(isinstance(arg, list | tuple) and [*iterate_tensors(arg)] for arg in args)
        if function in VALUE_READERS or reads_list:
            self.obstacles.append("reads a tensor's values")
        return function(*args, **kwargs or {})


class _OperatorMonitor(TorchDispatchMode):
    def __init__(self, obstacles: list[str]) -> None:
        super().__init__()
        self.obstacles = obstacles

    def __torch_dispatch__(self, operator: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = operator(*args, **kwargs or {})
        if is_data_dependent(operator, args):
            self.obstacles.append("reads a tensor's values")
        if operator.namespace not in ("aten", "profiler") or (kwargs or {}).get("generator"):
            self.obstacles.append(f"calls {operator}")
        if any(tensor.layout != torch.strided or tensor.is_complex() for tensor in iterate_tensors(result)):
            self.obstacles.append("uses sparse or complex tensors")
        return result


class _PythonMonitor:
    """Observes all Python code outside torch and the standard library: what it calls, and what it can change."""

    def __init__(self, obstacles: list[str]) -> None:
        self.obstacles = obstacles
        self.thread_id = threading.get_ident()
        self.snapshots: dict[int, tuple[Any, dict[Any, Any]]] = {}  # by id: an object, and its contents

    def ignore(self, value: Any) -> None:
        self.snapshots[id(value)] = (None, {})

    @contextmanager
    def observe(self) -> Iterator[None]:
        monitoring, events = sys.monitoring, sys.monitoring.events
        tool = next(tool for tool in (4, 3, 5) if monitoring.get_tool(tool) is None)
        monitoring.use_tool_id(tool, __name__)
        monitoring.register_callback(tool, events.PY_START, self._take_snapshots)
        monitoring.register_callback(tool, events.CALL, self._check_call)
        collects_garbage = gc.isenabled()
        gc.disable()  # The finalizers of unrelated objects are no part of the step.
        monitoring.set_events(tool, events.PY_START | events.CALL)
        try:
            yield
        finally:
            monitoring.set_events(tool, events.NO_EVENTS)
            monitoring.free_tool_id(tool)
            if collects_garbage:
                gc.enable()

    def _check_call(self, code: CodeType, offset: int, function: Any, first_argument: Any) -> Any:
        if _is_trusted(sys._getframe(1).f_globals.get("__name__")):
            return sys.monitoring.DISABLE
        if threading.get_ident() != self.thread_id:
            return None
        if function is next and id(first_argument) in self.snapshots:
            self.obstacles.append("advances an iterator")
        package = _get_package(function)
        is_impure_library = package == "numpy" or package in sys.stdlib_module_names - PURE_MODULES
        if (is_impure_library and not isinstance(function, np.ufunc)) or any(function is f for f in IMPURE_BUILTINS):
            self.obstacles.append(f"calls {package}.{getattr(function, '__name__', type(function).__name__)}")
        return None

    def _take_snapshots(self, code: CodeType, offset: int) -> Any:
        frame = sys._getframe(1)
        if threading.get_ident() != self.thread_id:
            return None
        if frame.f_globals is vars(torch.random):  # It sets the generator's state, which no operator does.
            self.obstacles.append(f"calls torch.random.{code.co_name}")
            return None
        if _is_trusted(frame.f_globals.get("__name__")):
            return sys.monitoring.DISABLE
        self.snapshots.setdefault(id(frame.f_globals), (frame.f_globals, _get_contents(frame.f_globals)))
        pending = [*frame.f_locals.values(), *(frame.f_globals.get(name) for name in code.co_names)]
        while pending:
            value = pending.pop()
            if id(value) not in self.snapshots and not isinstance(value, Tensor | str | float | _Placeholder):
                self.snapshots[id(value)] = (value, contents := _get_contents(value))
                pending += [] if isinstance(value, ModuleType) else contents.values()
        return None

    def list_changes(self) -> Iterator[str]:
        for value, before in self.snapshots.values():
            after = _get_contents(value)
            for key in before.keys() | after.keys():
                old, new = before.get(key, before), after.get(key, after)
                if old is not new and not (isinstance(old, bytes) and old == new):
                    yield f"changes {key}" if isinstance(key, str) else f"changes a {type(value).__name__}"


def _get_contents(value: Any) -> dict[Any, Any]:
    """The references that an object holds directly."""
    if isinstance(value, dict):
        return {key: child for key, child in value.items() if key != "__warningregistry__"}
    if isinstance(value, list | tuple | set | deque):
        return dict(enumerate(value))
    if isinstance(value, np.ndarray):
        return {0: value.tobytes()} if value.nbytes <= MAX_COMPARED_BYTES else {}
    if isinstance(value, FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
        return {name: cell.cell_contents for name, cell in cells} | vars(value)
    if isinstance(value, ModuleType | type):
        module_name = value.__name__ if isinstance(value, ModuleType) else value.__module__
        return {} if _is_trusted(module_name) else dict(vars(value))
    if _is_trusted(type(value).__module__) and not isinstance(value, torch.nn.Module | SimpleNamespace):
        return {}
    return {**getattr(value, "__dict__", {}), "__class__": type(value)}


def _get_package(function: Any) -> str:
    """For a method of a built-in type, the package is that of the type."""
    owner = getattr(function, "__objclass__", None) or type(getattr(function, "__self__", function))
    return str(getattr(function, "__module__", None) or owner.__module__).partition(".")[0].lstrip("_")


def _is_trusted(module_name: str | None) -> bool:
    """Whether the module keeps no state that a step's result depends on, beyond what the call monitor refuses."""
    package = str(module_name).partition(".")[0]
    is_library = package in ("torch", "lightning", "numpy", "pandas") or package in sys.stdlib_module_names
    return is_library or str(module_name).startswith(f"{__package__}.")
