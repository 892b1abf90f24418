"""The progress bar. It appears only in a terminal, and is erased when it closes."""

from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm


def create_progress_bar(label: str, total: int, *, done: int = 0, show: bool = True) -> tqdm:
    bar_format = "{desc} {percentage:3.0f}% {bar} {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]"
    disable = None if show else True  # With None, tqdm disables itself outside a terminal.
    return tqdm(desc=label, total=total, initial=done, leave=False, disable=disable, bar_format=bar_format)


class Progress(Callback):
    """One bar for a whole fit, as the built-in tasks may have hundreds of short epochs."""

    def __init__(self, label: str) -> None:
        self.label, self.bar = label, tqdm(disable=True)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        total = module.planned_updates
        self.bar = create_progress_bar(self.label, total, done=trainer.global_step, show=trainer.is_global_zero)

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        losses = {key: value.item() for key, value in trainer.callback_metrics.items() if key.endswith("/loss")}
        self.bar.set_postfix(
            {key.removesuffix("/loss"): f"{value:.4f}" for key, value in losses.items()}, refresh=False
        )

    def on_train_end(self, *_: Any) -> None:
        self.bar.close()

    def on_exception(self, *_: Any) -> None:
        self.bar.close()
