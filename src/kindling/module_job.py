"""The stages of a run for the user's LightningModule, which trains as under a bare Trainer."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from lightning import Callback, LightningModule, seed_everything
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.utilities.model_helpers import is_overridden

from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate, instantiate_each, locate
from kindling.core.references import has_references, map_values_to_references
from kindling.core.settings import Settings
from kindling.core.trainer import create_trainer
from kindling.data.torch_datamodule import build_datamodule, split_dataset
from kindling.reporting import outputs
from kindling.reporting.result import Result
from kindling.runs.checkpoints import get_weights_path, read_weights
from kindling.runs.directory import Run
from kindling.runs.fit_result import FitResult
from kindling.runs.module_model import INFERENCE_ARGUMENTS, SHADOWED, ModuleModel
from kindling.runs.module_state import LoadedCheckpoint
from kindling.runs.trust import list_required_trust
from kindling.training import defaults
from kindling.training.best_epoch import LOSS_ALIAS, NameValidationLoss
from kindling.training.compilation import validate_compiler
from kindling.training.data_check import CheckDataUnchanged
from kindling.training.fit import fit
from kindling.training.loggers import HistoryLogger
from kindling.training.module_callbacks import BestCheckpoint, PrepareWeights

# The module controls these itself. Setting one would have no effect, so it is refused.
NOT_FOR_MODULES = {
    "optimizer",
    "schedule",
    "loss",
    "task",
    "members",
    "ensemble",
    "updates",
    "label_smoothing",
    "refit",
    "metrics",
    "transfer",
    "body_rate",
    "head_first",
    "layer_decay",
    "lora",
    "muon",
    "temperature_scaling",
}


class ModuleJob:
    output_names: Sequence[str] = ()

    def __init__(self, settings: Settings, *, quiet: bool) -> None:
        """A plain Dataset is read and split as for a network. A LightningDataModule brings its own splits."""
        self.settings = resolve_module_settings(settings)
        self.quiet = quiet
        self.split = split_dataset(self.settings)
        self.notes = self.split.notes if self.split else []
        self.fingerprint = self.split.fingerprint if self.split else ""

    def fit(self, run: Run, extra_callbacks: Sequence[Callback] = ()) -> None:
        settings = self.settings
        seed_everything(settings.seed, verbose=False)
        self.datamodule = build_datamodule(settings, self.split)
        self.module = instantiate(settings.model, "model")
        trust = [*settings.trust, *list_required_trust([settings.model, settings.data])]  # That code is imported.

        callbacks = [*instantiate_each(settings.callbacks, "callbacks").values(), *extra_callbacks]
        if any(getattr(callback, "monitor", None) == LOSS_ALIAS for callback in callbacks):
            callbacks.insert(0, NameValidationLoss())
        if settings.init_from or settings.trainable:
            checkpoint = read_weights(get_weights_path(settings.init_from), trust=trust) if settings.init_from else {}
            checkpoint |= checkpoint.get(SHADOWED, {})
            preparation = PrepareWeights(checkpoint, settings.trainable or [], quiet=self.quiet or not run.is_leader)
            preparation.prepare_if_built(self.module)
            callbacks.insert(0, preparation)
        if self.split is None and run.resumable:
            callbacks.append(CheckDataUnchanged())
        if has_references(specs := [settings.config["model"], settings.config["data"]]):
            run.references = map_values_to_references(specs)
            run.logs_hyperparameters = False  # `hparams` holds the values. The run has logged the references.

        best = BestCheckpoint(
            None if settings.metric == "auto" else settings.metric,
            follow_callbacks=not settings.predates_format_3,
            trust=trust,
            maximize=settings.maximize,
            patience=settings.patience,
        )
        trainer = {"enable_progress_bar": _shows_progress(callbacks, quiet=self.quiet)} | settings.trainer
        self.fit_result = fit(
            self.module,
            run,
            trainer,
            datamodule=self.datamodule,
            best=best,
            callbacks=callbacks,
            compile=bool(settings.compile),
        )

    def evaluate(self, run: Run) -> Result:
        settings, state = self.settings, self.fit_result.checkpoint
        if state and self.split:
            state = state | {"learned": torch.tensor(self.split.learned)}
        model = ModuleModel.save(self.module, settings.model, settings.config, run.directory / "model.ckpt", state)
        metrics = _collect_metrics(settings, self.fit_result) | {"test": self._run_test_step(model, run)}
        fits = [self.fit_result]
        return Result(folder=run.directory, settings=settings, notes=[], model=model, metrics=metrics, fits=fits)

    def _run_test_step(self, model: ModuleModel, run: Run) -> dict[str, float]:
        """What `test_step` logs for the saved weights. One device runs it, so that each sample counts once."""
        has_data = any(is_overridden("test_dataloader", owner) for owner in (self.module, self.datamodule))
        if not (has_data and is_overridden("test_step", self.module)):
            return {}
        trainer_config = self.settings.trainer
        keys = (*INFERENCE_ARGUMENTS, "limit_test_batches")
        arguments = {key: value for key, value in trainer_config.items() if key in keys}
        arguments["devices"] = devices[:1] if isinstance(devices := trainer_config["devices"], list) else 1
        callbacks = list(instantiate_each(self.settings.callbacks, "callbacks").values())
        trainer = create_trainer(
            arguments,
            default_root_dir=run.directory,
            logger=HistoryLogger(run.directory),
            callbacks=callbacks,
            plugins=[LoadedCheckpoint(model.lightning_content)],
            enable_progress_bar=_shows_progress(callbacks, quiet=False),
        )
        results = trainer.test(self.module, ckpt_path=model.path, datamodule=self.datamodule, verbose=False)
        return {name: value for loader_scores in results for name, value in loader_scores.items()}


def resolve_module_settings(settings: Settings) -> Settings:
    """Resolve every `auto`, and refuse the overrides that would have no effect."""
    sections = {key.partition(".")[0] for key in settings.override_keys}
    referred_keys = set(settings.config.get("referred_to", ()))  # as in ${optimizer.lr}
    if ignored := (sections & NOT_FOR_MODULES) - referred_keys:
        raise UserError(
            f"{min(ignored)} has no effect on a LightningModule, which does that itself. Set the module's own "
            "arguments as model.KEY=..., and the length of training as trainer.max_epochs=..."
        )
    if "evaluation" in settings.override_keys:
        raise UserError("A LightningModule is scored on its own test_dataloader. For folds, train a plain nn.Module.")
    if not settings.has_custom_data:
        has_loaders = locate(settings.model["_target_"]).train_dataloader is not LightningModule.train_dataloader
        if "data" in sections or not has_loaders:
            raise UserError("A LightningModule needs data=NAME, whose _target_ is a LightningDataModule or a Dataset.")
        settings = settings.replace({"data": {}})
    validate_compiler(settings)
    return defaults.resolve_module_defaults(settings)


def _collect_metrics(settings: Settings, fit_result: FitResult) -> dict[str, Any]:
    logged = {key: value for key, value in fit_result.logged.items() if key in fit_result.curves or key != LOSS_ALIAS}
    validation = {fit_result.monitor: fit_result.best_scores[0]} if fit_result.monitor else {}
    validation |= {key: value for key, value in logged.items() if "val" in key.lower() and key not in validation}
    return {
        "metric": fit_result.monitor,
        "maximize": settings.maximize if fit_result.maximize is None else fit_result.maximize,
        "train": {key: value for key, value in logged.items() if key not in validation},
        "validation": validation,
        "baselines": {},
        "best_epoch": fit_result.best_epochs[0],
        "final_weights": fit_result.is_final,
        "problem": outputs.get_problem_name(settings, settings.data.get("_target_") or settings.model["_target_"]),
        "fit_seconds": fit_result.seconds,
        "updates": fit_result.updates,
    }


def _shows_progress(callbacks: Sequence[Callback], *, quiet: bool) -> bool:
    return any(isinstance(callback, ProgressBar) for callback in callbacks) or (sys.stdout.isatty() and not quiet)
