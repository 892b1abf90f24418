"""Resolve the settings that depend on the hardware and on the size of the fit: `trainer.precision` and `compile`."""

from kindling.core.data import Data
from kindling.core.device import select_device, select_precision
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.evaluation.splits import uses_cross_validation
from kindling.runs.model import Model
from kindling.training.compilation import has_compiler, validate_compiler
from kindling.training.members import create_task, plan_task

MIN_COMPILED_WORK = 5e12  # multiplications in all forward passes: minutes of a CPU, which repay the compilation


def estimate_work(settings: Settings, data: Data, splits: list[Split], weight_count: int) -> float:
    """The multiplications of one forward pass of the members that train together."""
    group_size = 1
    if settings.may_vectorize:
        group_size = settings.members // max(1, len(settings.ensemble))
        group_size *= len(splits) if uses_cross_validation(data.samples) else 1
    return data.count_multiplications(weight_count * group_size, settings.batch_size)


def resolve_precision(settings: Settings, work: float) -> Settings:
    """bf16 is faster only if an update has enough multiplications."""
    return settings.fill({"trainer.precision": select_precision(select_device(settings.accelerator), work)})


def resolve_compile(settings: Settings, data: Data, split: Split, initial_model: Model, work: float) -> Settings:
    """`compile=auto` is true for a long, traced fit on the CPU. `work` is the multiplications of one forward pass."""
    validate_compiler(settings)
    is_dense = data.encoder.weight_reuse == 1  # A convolution's time is in library kernels, which stay as they are.
    is_long = settings.updates * work >= MIN_COMPILED_WORK and not initial_model.backbone
    is_repaid = is_dense and is_long and select_device(settings.accelerator).type == "cpu" and has_compiler()
    if settings.compile == "auto" and is_repaid:
        task = create_task(settings, data, initial_model, split, 0)
        is_repaid = plan_task(task, initial_model, (), 1).trace
    return settings.fill({"compile": is_repaid})
