"""Run Lightning's `LearningRateFinder` once, before training.

Inside a fit, it would run again for every group of members and on every resume, and a schedule would overwrite the
rate that it sets.
"""

import tempfile
from dataclasses import replace
from typing import Any

from lightning.pytorch.callbacks import LearningRateFinder

from kindling.core import seeds
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate, locate
from kindling.core.settings import Settings
from kindling.core.split import Split, create_empty_indices
from kindling.core.trainer import create_trainer
from kindling.runs.model import Model
from kindling.training.feature_cache import cache_features
from kindling.training.members import create_task

TRAINER = {"max_epochs": -1, "max_steps": 1, "enable_checkpointing": False, "enable_progress_bar": False}


def apply_learning_rate_finder(settings: Settings, data: Data, split: Split, initial_model: Model) -> Settings:
    """If `callbacks` has a finder: the settings without it, and with the rate that it finds on `split.train`."""
    callbacks: dict[str, Any] = settings.callbacks or {}
    specs = {"finder": callbacks} if "_target_" in callbacks else callbacks
    name = next((name for name, spec in specs.items() if spec and locate(spec["_target_"]) is LearningRateFinder), None)
    if name is None:
        return settings
    finder = instantiate(specs[name], f"callbacks.{name}")
    split = replace(split, test=create_empty_indices(), validation=create_empty_indices())
    trial_settings = settings.replace({"schedule": "constant", "refit": False, "trainer.devices": 1})
    trial_data = cache_features(trial_settings, data, [split], initial_model)
    task: Any = create_task(trial_settings, trial_data, initial_model, split, 0)
    task.learning_rate = settings.learning_rate  # The finder updates this attribute, unless `update_attr` is false.

    arguments = TRAINER | {key: settings.trainer[key] for key in ("accelerator", "precision")} | {"devices": 1}
    with tempfile.TemporaryDirectory() as directory, seeds.preserve_state():
        seeds.set_seed(settings.seed)
        create_trainer(arguments, default_root_dir=directory, logger=False, callbacks=[finder]).fit(task)
    if (suggestion := finder.optimal_lr.suggestion()) is None:
        raise UserError(f"The learning-rate finder diverged before it found a rate. Lower callbacks.{name}.min_lr.")

    learning_rate = float(f"{task.learning_rate:.3g}")
    data.notes.append(f"The learning-rate finder suggests {suggestion:.3g}. This run has optimizer.lr={learning_rate}.")
    other_callbacks = {key: settings.config["callbacks"][key] for key in specs if key != name}
    return settings.replace({"optimizer.lr": learning_rate, "callbacks": other_callbacks})
