"""TensorBoard's logger, which also keeps the curves for the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import TensorBoardLogger

from kindling.core.workarounds import defer_interrupt
from kindling.runs.fit_result import Curves
from kindling.runs.names import get_loss_scale_name

MAX_POINTS = 1000  # per curve. Above this, every second point is dropped.
LOSS_KEYS = ("train/loss", "validation/loss")


class HistoryLogger(TensorBoardLogger):
    def __init__(self, directory: Path, subdirectory: str = "") -> None:
        super().__init__(directory, name="", version=subdirectory, default_hp_metric=False)
        self.curves: Curves = {}
        self.curve_keys: dict[str, str] = {}  # by tag, where the key in `curves` differs from it

    @defer_interrupt()
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        super().log_metrics(metrics, step)
        for tag, value in metrics.items():
            if tag != "epoch" and not isinstance(value, dict):
                curve = self.curves.setdefault(self.curve_keys.get(tag, tag), [])
                curve.append((int(step or 0), float(value)))
                if len(curve) > MAX_POINTS:
                    del curve[1::2]

    @defer_interrupt()
    def finalize(self, status: str) -> None:
        super().finalize(status)

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """The run registers its settings itself, together with its score."""

    def save(self) -> None:
        """config.yaml holds the settings, so there is no hparams.yaml."""


def log_scalars(scalars: dict[str, float], trainer: Trainer) -> None:
    """Send a task's scalars to all loggers. Runs share the tag of a loss only if they share its unit."""
    task: Any = trainer.lightning_module
    scaled_keys = _list_scaled_losses(task)
    scale_name = get_loss_scale_name(task.settings.config) if scaled_keys else ""
    tags = {key: f"{key.replace('/', '_')}/{scale_name}" for key in scaled_keys}
    for logger in trainer.loggers:
        if isinstance(logger, HistoryLogger):
            logger.curve_keys = {tag: key for key, tag in tags.items()}
        logger.log_metrics({tags.get(key, key): value for key, value in scalars.items()}, trainer.global_step)


def _list_scaled_losses(task: Any) -> tuple[str, ...]:
    """The keys whose values depend on a run's own scaling, pretraining objective or label smoothing."""
    target = task.data.target
    if not task.predicts or (target.per_sample and not target.validation_measure):
        return LOSS_KEYS
    return ("train/loss",) if task.settings.label_smoothing else ()
