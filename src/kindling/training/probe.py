"""Show what pretraining has learned so far, where the samples have classes. No choice depends on it."""

from typing import Any

import numpy as np
from lightning import Callback, Trainer
from torch.nn import functional

from kindling.networks.inference import extract_features

PROBE_COUNT = 5  # per run, after the one before training
MAX_SAMPLES = 1000
NEIGHBOR_COUNT = 5


class NeighborProbe(Callback):
    """Logs `probe/accuracy`: how often the nearest neighbors of a training sample vote for its class."""

    @staticmethod
    def supports_task(task: Any) -> bool:
        if task.predicts or task.data.samples.classes is None:
            return False
        return task.data.labelled[task.splits[0].train].sum() > NEIGHBOR_COUNT

    def on_train_start(self, trainer: Trainer, task: Any) -> None:
        if trainer.global_step == 0:
            self.log_accuracy(task)

    def on_train_epoch_end(self, trainer: Trainer, task: Any) -> None:
        epoch_count = trainer.max_epochs or 0
        if (epoch_count - trainer.current_epoch - 1) % max(1, epoch_count // PROBE_COUNT) == 0:
            self.log_accuracy(task)

    def log_accuracy(self, task: Any) -> None:
        if not task.logger:
            return
        indices = np.random.default_rng(0).permutation(task.splits[0].train)[:MAX_SAMPLES]
        features = functional.normalize(extract_features(task.network, task.data.inputs, indices), dim=1)
        nearest = (features @ features.T).fill_diagonal_(-2).topk(NEIGHBOR_COUNT).indices
        classes = task.data.encode_targets(indices)
        accuracy = (classes[nearest].mode().values == classes).float().mean()
        task.logger.log_metrics({"probe/accuracy": accuracy.item()}, task.global_step)
