"""What a run was set up to do: its network in words, and the settings that had any effect."""

from typing import Any

from kindling.core.config import Config, flatten_config
from kindling.core.instantiate import locate
from kindling.core.settings import Settings
from kindling.runs.model import Model
from kindling.runs.names import get_network_name

UNITS = {"relu": "ReLUs", "sigmoid": "sigmoids"}
# What a setting adds to the plain layers, and the value that leaves it out.
ADDITIONS = {
    "model.embedding": ("a learned embedding of each number", "null"),
    "model.skip": ("a linear path past the layers", "false"),
    "model.dropout": ("dropout", "0"),
}
METADATA_KEYS = ("run_dir", "command", "resume", "format", "trust", "referred_to", "slurm_job", "against", "versions")
MODULE_KEYS = ("model", "data", "trainer", "callbacks", "logger", "seed", "metric", "maximize", "patience", "init_from")
DATASET_KEYS = ("loader", "test_data", "metrics")
CLASSIFICATION_KEYS = ("label_smoothing", "temperature_scaling")
TRANSFER_KEYS = ("transfer", "body_rate", "head_first", "layer_decay")
HIDDEN_LAYER_KEYS = ("model.activation", "model.width", "model.dropout", "model.skip", "muon")
SCORING_KEYS = ("metric", "maximize", "baselines", "loss", "refit", "patience", *CLASSIFICATION_KEYS)


def describe_network(config: Config, model: Model) -> list[str]:
    """Sentences on the layers of an MLP, and on all that is added to them."""
    values, member_count = flatten_config(config), len(model.members)
    if not values["model._target_"].endswith("networks.mlp.MLP") or config.get("transfer") == "frozen":
        return []
    if config["ensemble"]:
        return [f"The model is the mean of {member_count} networks, which share out the settings in `ensemble`."]
    depth, units = values.get("model.depth", 3), UNITS[values.get("model.activation", "relu")]
    if depth == 0:
        layers = "y = b + w·x"
    else:
        layers = f"{depth} hidden layer{'s' if depth > 1 else ''} of {values.get('model.width', 128)} {units}"
    if not values.get("model.numbers"):
        values["model.embedding"] = None
    additions = {phrase: f"{key}={off}" for key, (phrase, off) in ADDITIONS.items() if values.get(key)}
    additions |= model.encoder.list_additions()
    if config["members"] > 1:
        additions[f"the mean of {member_count} such networks"] = "members=1"
    if not additions:
        saved = f" The saved model is the mean of those of all {member_count} splits." if member_count > 1 else ""
        return [f"The network is {layers}, with nothing added.{saved}"]
    return [
        f"The network is {layers}. Added to that: {'; '.join(additions)}.",
        f"For the layers alone: {' '.join(additions.values())}",
    ]


def describe_transfer(settings: Settings) -> list[str]:
    """Which of the pretrained weights were trained, and at which rates."""
    if settings.transfer == "scratch" or (settings.transfer == "frozen" and settings.is_zero_shot):
        return []
    parts = f"the parameters whose names contain {' or '.join(settings.trainable)}" if settings.trainable else ""
    if settings.transfer == "frozen":
        trained = "Only the head was trained"
    elif settings.transfer == "lora":
        trained = "They stayed frozen, and LoRA adapters were trained with the head"
        trained += f" and {parts}" if parts else ""
    else:
        trained = f"Only {parts} were trained" if parts else "They were fine-tuned"
    if settings.transfer != "frozen" and (settings.layer_decay or 1) < 1:
        trained += f", each layer at {settings.layer_decay:g} times the learning rate of the next"
    return [f"The network started from pretrained weights. {trained}."]


def get_effective_settings(settings: Settings) -> dict[str, Any]:
    """The dotted keys that have a value and an effect on the run."""
    flat = flatten_config(settings.config)
    unused = [
        *METADATA_KEYS,
        *(_list_unused_by_module(settings) if settings.is_custom_module else _list_unused_by_task(settings, flat)),
    ]
    return {
        key: value
        for key, value in flat.items()
        if not any(key == name or key.startswith(f"{name}.") for name in unused)
        and not key.endswith("_partial_")
        and value not in (None, "auto", [])
    }


def _list_unused_by_module(settings: Settings) -> list[str]:
    used = [*MODULE_KEYS, *settings.config.get("referred_to", ())]
    if settings.data and not hasattr(locate(settings.data["_target_"]), "train_dataloader"):  # a plain Dataset
        used += ["evaluation", "loader", "test_data", "plain_data"]
    return [key for key in settings.config if key not in used]


def _list_unused_by_task(settings: Settings, flat: dict[str, Any]) -> list[str]:
    unused = ["model.stack", "model.numbers", "data.rules_version"]
    if not settings.has_custom_data:
        unused += DATASET_KEYS
    if not settings.task_class.predicts:
        unused += SCORING_KEYS
    if "CrossEntropy" not in flat.get("loss._target_", "CrossEntropy"):
        unused += CLASSIFICATION_KEYS
    if settings.transfer == "scratch":
        unused += TRANSFER_KEYS
    if settings.transfer != "lora":
        unused.append("lora")
    if settings.members == 1:
        unused.append("side_by_side")
    if get_network_name(settings.config) == "linear":
        unused += HIDDEN_LAYER_KEYS
    if not flat.get("model.embedding", True):
        unused += ["model.bins", "model.frequency"]
    if not flat.get("data.center"):
        unused.append("data.shortcut")
    if flat.get("model.bins"):
        unused.append("model.frequency")
    return unused
