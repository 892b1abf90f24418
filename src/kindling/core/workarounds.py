"""Workarounds for library behavior, each with its reason: changes to the process, and uses of private interfaces.

The libraries are imported lazily, as `--help` imports this module. It also re-exports two base classes that
are meant to be subclassed, but have no public module: `FileConfigSource` and `TorchDispatchMode`.
"""

import atexit
import ctypes
import gc
import importlib
import multiprocessing
import os
import platform
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

lazy import torch
lazy from hydra._internal.core_plugins.file_config_source import FileConfigSource as FileConfigSource
lazy from lightning import Trainer
lazy from torch.utils._python_dispatch import TorchDispatchMode as TorchDispatchMode

lazy from kindling.core import seeds

DEFERRING_LIBRARIES = ("scipy", "statsmodels", "torchmetrics")
DEFERRED_LIBRARIES = ("scipy", "torchvision", "transformers")


@contextmanager
def defer_interrupt() -> Iterator[None]:
    """Ctrl-C takes effect after this block.

    TensorBoard hands its events to a thread through a queue. An interrupt in there can leave the queue locked, and
    the process would then hang as it closes the writer.
    """
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield  # Python raises no KeyboardInterrupt here.
        return
    pressed = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def fork_workers() -> Iterator[None]:
    """Start workers by `fork` on Linux, unless the program has chosen `spawn`.

    Python's default, `forkserver`, pickles the Dataset, which fails for a lambda, and imports torch in each worker.
    """
    previous_method = multiprocessing.get_start_method(allow_none=True)
    if sys.platform != "linux" or previous_method == "spawn":
        yield
        return
    multiprocessing.set_start_method("fork", force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(previous_method, force=True)


@contextmanager
def freeze_new_objects() -> Iterator[None]:
    """Imports create a million permanent objects. Excluding them from garbage collection saves two seconds."""
    atexit.register(_hide_leak_report)  # It runs after the exit handlers of all that is imported from here on.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _hide_leak_report() -> None:
    """After the interpreter has shut down, triton's extension would list its frozen types as leaked."""
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def skip_library_teardown() -> None:
    """At exit, torch would take half a second to unregister its operators, after Python has shut down.

    C's exit handlers run in reverse order. Those registered after this call still run, and C's streams are flushed.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)  # It receives the exit code.
        libc.on_exit(libc.fcloseall, None)


def import_library(name: str) -> ModuleType:
    """Import a library, but defer its imports of `DEFERRED_LIBRARIES` until their first use."""
    previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
    sys.set_lazy_imports_filter(_is_deferred)
    sys.set_lazy_imports("all")
    try:
        return importlib.import_module(name)
    finally:
        sys.set_lazy_imports(previous_mode)
        sys.set_lazy_imports_filter(previous_filter)


def _is_deferred(importer: str | None, imported: str, names: tuple[str, ...] | None) -> bool:
    """Each of SciPy's public subpackages counts as a library of its own."""
    importer_path, imported_path = str(importer).split("."), imported.split(".")
    is_internal = importer_path[:2] == imported_path[:2] or imported.startswith("scipy._")
    return importer_path[0] in DEFERRING_LIBRARIES and imported_path[0] in DEFERRED_LIBRARIES and not is_internal


def import_lightning() -> None:
    """Lightning imports torchmetrics, which would import SciPy, torchvision and transformers for single metrics."""
    importlib.import_module("torch")  # `import_library` would make its lazy imports eager.
    import_library("torchmetrics")
    importlib.import_module("lightning.pytorch")


def accept_pytorch_lightning() -> None:
    """`pytorch_lightning` is a copy of `lightning.pytorch` whose classes do not mix with it. Make the two names one."""
    if "pytorch_lightning" not in sys.modules:
        import_lightning()
        for name in [name for name in sys.modules if name.startswith("lightning.pytorch")]:
            sys.modules[name.replace("lightning.pytorch", "pytorch_lightning")] = sys.modules[name]


def keep_freed_memory() -> None:
    """glibc would return each step's memory to the system, and fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
        mallopt(trim_threshold, 256 << 20)
        mallopt(mmap_threshold, 32 << 20)


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """Lightning and the seeds change all of these."""
    environment, interrupt = dict(os.environ), signal.getsignal(signal.SIGINT)
    deterministic = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    benchmark = torch.backends.cudnn.benchmark
    try:
        with seeds.preserve_state(), warnings.catch_warnings():
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        torch.use_deterministic_algorithms(deterministic[0], warn_only=deterministic[1])
        torch.backends.cudnn.benchmark = benchmark
        if threading.current_thread() is threading.main_thread() and interrupt is not None:
            signal.signal(signal.SIGINT, interrupt)


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Decayed weights and moments become so tiny that they would slow a CPU down many times."""
    flushed_before = bool(torch.tensor(1e-39) * 1.0 == 0)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(flushed_before)


def advance_step_counters(trainer: Any, update_count: int) -> None:
    """`trainer.global_step` and the loggers' step have no public setters."""
    loop = trainer.fit_loop.epoch_loop
    loop.automatic_optimization.optim_progress.optimizer.step.total.completed += update_count
    loop._batches_that_stepped += update_count


@contextmanager
def exit_on_signals(trainer: Trainer) -> Iterator[None]:
    """Lightning would exit with 0 on SIGTERM, and with 1 on Ctrl-C."""
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        if not trainer.received_sigterm:
            raise
    if trainer.received_sigterm:
        raise SystemExit(128 + signal.SIGTERM)


@contextmanager
def disable_nvml_check() -> Iterator[None]:
    """With this set, as Lightning does on import, every optimizer step searches for the GPU driver's library again."""
    gpu_check = os.environ.pop("PYTORCH_NVML_BASED_CUDA_CHECK", "0")
    try:
        yield
    finally:
        os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = gpu_check


def set_completed_epochs(trainer: Any, epoch_count: int) -> None:
    """`trainer.current_epoch` has no public setter."""
    trainer.fit_loop.epoch_progress.current.completed = epoch_count


def get_hparams_argument(module: Any) -> str | None:
    """The argument that `save_hyperparameters(config)` unpacked. Lightning exposes it only in a checkpoint."""
    return getattr(module, "_hparams_name", None)


def has_gradient_hook(parameter: Any) -> bool:
    """torch has no public way to list a tensor's hooks."""
    return bool(parameter._backward_hooks or parameter._post_accumulate_grad_hooks)


def get_operator_schema(operator: Any) -> Any:
    """Only this attribute tells whether an ATen operator writes to an argument."""
    return operator._schema


def require_unscaled_gradients(optimizer: Any) -> None:
    """Fused AdamW tells `GradScaler` that it unscales gradients itself, which a subclass's own update does not."""
    optimizer._step_supports_amp_scaling = False


def add_summary(writer: Any, summary: Any, step: int | None = None) -> None:
    """`SummaryWriter` has no public method for an encoded image, or for hyperparameters without a subdirectory."""
    writer._get_file_writer().add_summary(summary, step)
