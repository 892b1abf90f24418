"""Resolve every `auto`. The user's value wins, then the network's preset, then the data's, then the general one."""

import math
from typing import Any

import torch

from kindling.core.config import get_value
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate_each, locate
from kindling.core.plugin import Preset, Source
from kindling.core.references import resolve_references
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.evaluation.splits import create_member_splits
from kindling.runs.model import Model
from kindling.targets.metrics import LOWER_IS_BETTER, is_higher_better
from kindling.training import plain_networks, pretrained

GENERAL_PRESET = {
    "label_smoothing": 0.0,
    "refit": False,
    "model.width": 128,
    "model.depth": 3,
    "model.dropout": 0.0,
    "model.embedding": None,
    "model.bins": None,
    "model.frequency": 1.0,
    "model.skip": False,
    "head_first": 0.0,
    "body_rate": 1.0,
    "layer_decay": 1.0,
}
# A new head trains first, so that its large early gradients do not destroy the pretrained body.
NEW_HEAD_PRESET = {"head_first": 0.1, "body_rate": 0.3}
MODULE_PRESET = {
    "maximize": False,
    "compile": False,
    "patience": None,
    "trainer.check_val_every_n_epoch": 1,
    "trainer.precision": "32-true",
}
REQUIRED_KEYS = ("members", "loss", "updates", "evaluation.validation", "data.batch_size", "optimizer.lr")
MIN_VALIDATION_COUNT = 25  # per fit. Validation after each of hundreds of tiny epochs would cost more than training.
MAX_FROZEN_LABELS = 1000  # Up to this count, frozen self-supervised features beat fine-tuned ones.


def resolve_reading_defaults(settings: Settings) -> Settings:
    """The loss and the network affect how the data is read."""
    preset = settings.source_class.get_reading_preset(settings.config)
    if plain_networks.is_plain(settings):
        preset |= plain_networks.PRESET | settings.source_class.plain_preset
    return settings.fill(preset)


def resolve_defaults(
    settings: Settings, source: Source, data: Data, splits: list[Split], source_model: Model | None
) -> Settings:
    """Merge the presets, and then derive the metric and the length. The precision needs a built network."""
    task_class = settings.task_class
    sample_count = max(len(task_class.get_epoch_indices(split)) for split in splits)
    label_count = len(splits[0].train) if task_class.predicts else 0
    has_auto_length = settings.updates == settings.max_epochs == "auto"

    transfer = _select_transfer(settings, data, source_model, label_count)
    preset: Preset = GENERAL_PRESET | _get_transfer_preset(transfer, data, source_model, label_count)
    preset |= source.get_preset(sample_count, "finetune" if transfer == "lora" else transfer)
    if plain_networks.is_plain(settings) and transfer == "scratch":
        preset |= plain_networks.get_training_preset(settings, data, sample_count, preset["updates"])
    preset |= _get_muon_preset(settings, transfer, source.get_muon_preset(sample_count))
    get_network_preset = getattr(locate(settings.model["_target_"]), "get_preset", None)
    network_preset = get_network_preset(sample_count, transfer) if get_network_preset else {}
    preset |= network_preset
    preset.setdefault("loss", data.target.default_loss)
    preset["model.numbers"] = getattr(data.encoder.create_scaler(), "numbers", 0)
    label_smoothing = preset["label_smoothing"] if settings.label_smoothing == "auto" else settings.label_smoothing
    preset.setdefault("temperature_scaling", label_smoothing > 0)
    has_auto_body_rate = settings.body_rate == "auto" and transfer in ("finetune", "lora")
    settings = settings.fill(preset)
    _validate_resolved(settings)

    update_count = task_class.get_default_updates(settings, data, sample_count) if has_auto_length else settings.updates
    derived = {"transfer": transfer} | _derive_length(settings, data, splits[-1], update_count)
    if has_auto_body_rate:
        is_tuned = bool(network_preset.keys() & {"body_rate", "optimizer.lr"})
        derived["body_rate"] = pretrained.derive_body_rate(settings, data, preset, transfer, is_tuned=is_tuned)
    if task_class.predicts:
        derived |= _derive_metric(settings, data, splits[0])
    return settings.replace(derived)


def resolve_module_defaults(settings: Settings) -> Settings:
    """A LightningModule runs with Lightning's defaults, but for ten epochs instead of a thousand."""
    if settings.maximize == "auto" and settings.metric != "auto" and not LOWER_IS_BETTER.search(settings.metric):
        raise UserError(f"Is a higher {settings.metric} better? Add maximize=true or maximize=false.")
    has_other_limit = settings.trainer.keys() & {"max_steps", "max_time"}
    return settings.fill(MODULE_PRESET | {"trainer.max_epochs": -1 if has_other_limit else 10})


def _select_transfer(settings: Settings, data: Data, source_model: Model | None, label_count: int) -> str:
    """`label_count` is 0 in pretraining."""
    transfer = settings.transfer
    if transfer == "scratch":
        return transfer
    declares_weights = bool(settings.init_from or resolve_references(settings.model.get("pretrained")))
    has_weights = declares_weights or ("pretrained" not in settings.model and pretrained.loads_weights(settings, data))
    if transfer == "frozen" and not (has_weights and label_count):
        raise UserError("transfer=frozen trains a head alone. It needs labels, and init_from or a pretrained model.")
    if transfer == "frozen" and settings.trainable:
        raise UserError("transfer=frozen trains a head alone, which contradicts trainable. Use transfer=finetune.")
    if transfer == "lora" and not has_weights:
        raise UserError("transfer=lora adapts trained weights. It needs init_from or a pretrained model.")
    if not has_weights:
        return "scratch"
    if transfer != "auto":
        return transfer
    if source_model is None:  # Freezing saves time only if features are cached, and a Dataset's are not.
        freezes = bool(settings.model.get("pretrained")) and not settings.has_custom_data
    else:
        has_few_labels = data.encoder.caches_features and label_count <= MAX_FROZEN_LABELS
        freezes = source_model.backbone is not None or (not source_model.predicts and has_few_labels)
    return "frozen" if freezes and label_count and not settings.trainable else "finetune"


def _get_transfer_preset(transfer: str, data: Data, source_model: Model | None, label_count: int) -> Preset:
    if transfer == "frozen":
        return {"body_rate": 0.0}
    keeps_head = label_count and source_model and not source_model.backbone and source_model.has_head_for(data.target)
    return {} if transfer == "scratch" or keeps_head else NEW_HEAD_PRESET


def _get_muon_preset(settings: Settings, transfer: str, data_preset: Preset) -> Preset:
    """By default, Muon trains only a new ReLU network, and only in place of AdamW."""
    has_hidden_layers = settings.preset == "mlp" and settings.model.get("depth") != 0
    is_possible = has_hidden_layers and locate(settings.optimizer["_target_"]) is torch.optim.AdamW
    if settings.muon is True and not is_possible:
        raise UserError("muon=true is for the hidden layers of model=relu, with optimizer=adamw. Leave it out.")
    is_default = is_possible and bool(data_preset) and settings.model.get("activation") == "relu"
    uses_muon = is_default and transfer == "scratch" if settings.muon == "auto" else settings.muon
    return {"muon": True} | data_preset if uses_muon else {"muon": False}


def _validate_resolved(settings: Settings) -> None:
    keys = [key for key in REQUIRED_KEYS if not (settings.has_custom_data and key.startswith("data."))]
    if unresolved := [key for key in keys if get_value(settings.config, key) == "auto"]:
        raise UserError(f"This data has no automatic value for {', '.join(unresolved)}. Give one.")


def _derive_metric(settings: Settings, data: Data, split: Split) -> dict[str, Any]:
    loss_class = locate(settings.loss["_target_"])
    data.target.validate_loss(loss_class)
    custom_metrics = instantiate_each(settings.metrics, "metrics")
    if custom_metrics and not settings.has_custom_data:
        names = ", ".join(data.target.metric_names)
        raise UserError(f"metrics is for a Dataset of your own. Choose metric= from {names}.")

    metric = settings.metric
    if metric == "auto":
        metric = data.target.get_default_metric(loss_class, data.targets[split.train], list(custom_metrics))
    if metric not in (available := [*data.target.metric_names, *custom_metrics]):
        raise UserError(f"metric={metric}: expected one of {', '.join(available)}.")

    maximize: bool | None = settings.maximize
    if maximize == "auto" and metric in custom_metrics:
        maximize = getattr(custom_metrics[metric], "higher_is_better", None)
    elif maximize == "auto":
        maximize = is_higher_better(metric)
    if maximize is None:
        raise UserError(f"Is a higher {metric} better? Add maximize=true or maximize=false.")
    return {"metric": metric, "maximize": maximize}


def _derive_length(settings: Settings, data: Data, split: Split, update_count: int) -> dict[str, Any]:
    """Round the budget of updates up to whole epochs, so that the last one is validated."""
    member_splits = create_member_splits(data.samples, split, settings, number=0)
    sample_count = max(len(settings.task_class.get_epoch_indices(member_split)) for member_split in member_splits)
    batch_count = math.ceil(sample_count / (settings.batch_size or sample_count))
    updates_per_epoch = math.ceil(batch_count / settings.trainer.get("accumulate_grad_batches", 1))

    max_epochs, interval = settings.max_epochs, settings.validate_every
    if max_epochs == "auto":
        max_steps = settings.trainer.get("max_steps", -1)
        max_epochs = math.ceil((max_steps if max_steps > 0 else update_count) / updates_per_epoch)
        if interval == "auto":
            interval = max(1, max_epochs // MIN_VALIDATION_COUNT)
        max_epochs = math.ceil(max_epochs / (interval or 1)) * (interval or 1)
    epoch_count = max(max_epochs or 1, 1)
    derived: dict[str, Any] = {"trainer.max_epochs": max_epochs, "updates": epoch_count * updates_per_epoch}
    derived["trainer.check_val_every_n_epoch"] = 1 if interval == "auto" else interval
    if settings.patience == "auto":
        derived["patience"] = max(10, epoch_count // 2)
    return derived
