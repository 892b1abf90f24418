"""The names by which TensorBoard shows a run: its directory, its network, its data and the scale of its loss."""

import hashlib
import re
import secrets
import time
from collections.abc import Sequence
from pathlib import Path

from kindling.core.config import CONFIGS, Config

# The model and the data have their own place in a name. Paths are too long, and the other keys do not affect training.
OMITTED_OVERRIDES = re.compile(
    r"[-~]|(model|data|baselines|resume|run_dir|logger|trust|init_from|data\.(\w*path|target|time|id))="
)


def get_run_name(config: Config) -> str:
    """TensorBoard truncates names, so this starts with what distinguishes runs: the network and the overrides."""
    overrides = abbreviate_overrides(list_training_overrides(config))
    return "_".join([_sanitize_name(get_network_name(config)), *overrides[:2], get_data_name(config)])


def list_training_overrides(config: Config) -> list[str]:
    return [entry for entry in config["command"] if not OMITTED_OVERRIDES.match(entry.lstrip("+"))]


def get_loss_scale_name(config: Config) -> str:
    """Equal for runs of one network whose data, preprocessing, loss and task are equal, such as `relu_3fa2`."""
    data = {key: value for key, value in config["data"].items() if not key.endswith(("path", "batch_size"))}
    description = repr(
        [get_data_name(config), sorted(data.items()), config["loss"], config["task"], config["label_smoothing"]]
    )
    return f"{_sanitize_name(get_network_name(config))}_{hashlib.sha256(description.encode()).hexdigest()[:4]}"


def abbreviate_overrides(overrides: Sequence[str]) -> list[str]:
    """`optimizer.lr=0.1` becomes lr-0.1, and a group's option such as `loss=mae` just mae."""
    parts = []
    for key, _, value in (override.lstrip("+").partition("=") for override in overrides):
        value = re.split(r"[/\\]", value.rstrip("/\\'\""))[-1]  # A sweep's page shows this name, so no directories.
        parts.append(_sanitize_name(value if (CONFIGS / key).is_dir() else f"{key.rpartition('.')[2]}-{value}"))
    return parts


def get_network_name(config: Config) -> str:
    model = config["model"]
    options = [entry.removeprefix("model=") for entry in config["command"] if entry.startswith("model=")]
    option = options[-1] if options else None
    if model.get("_target_", "").endswith("networks.mlp.MLP") and option in (None, "linear", "sigmoid", "relu"):
        return "linear" if model.get("depth") == 0 else str(model.get("activation", "relu"))
    return option or model.get("_target_", "model").rpartition(".")[2]


def get_data_name(config: Config) -> str:
    data = config["data"]
    if isinstance(data.get("path"), str):
        return Path(data["path"]).stem.removeprefix("${oc")[:24] or "data"
    return data.get("_target_", "data").rpartition(".")[2][:24]


def _sanitize_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip("-.")[:24]


def create_unique_path(name: str) -> Path:
    """The suffix keeps apart runs that start in the same second."""
    return Path("logs") / f"{name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{secrets.token_hex(3)}"
