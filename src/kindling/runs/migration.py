"""Migrations of what earlier releases stored. `Source` and `Encoder` have hooks for each plug-in's part."""

from collections.abc import Sequence
from typing import Any

from kindling.core.config import Config, get_override_keys, get_source_class, set_missing_values
from kindling.core.instantiate import PACKAGE
from kindling.runs.trust import find_encoder_class

FORMAT = 3
TARGET_CLASSES = {  # by their names in formats 1 and 2
    "Classes": "classification.ClassificationTarget",
    "Numbers": "regression.RegressionTarget",
    "BoundedNumbers": "quantile.QuantileTarget",
    "Tensors": "tensor.TensorTarget",
}
EXAMPLE_WEIGHTS = {"speech", "translation", "policy"}  # examples/upgrade.py converts checkpoints with such a key.
METRIC_OF_LOSS = {"mae": "mae", "mse": "rmse", "cross_entropy": "accuracy"}
ADDED_KEYS: Config = {
    "maximize": "auto",
    "temperature_scaling": "auto",
    "body_rate": "auto",
    "head_first": "auto",
    "side_by_side": True,
    "muon": False,
    "ensemble": [],
    "test_data": None,
    "metrics": {},
    "callbacks": {},
    "logger": {},
    "loader": {},
}


def upgrade_config(config: Config) -> Config:
    """The config.yaml, search.yaml or experiment.yaml of a training command. It keeps its `format`."""
    if "task" not in config or config.get("format") == FORMAT:
        return config
    if "format" not in config:
        config = ADDED_KEYS | {"metric": METRIC_OF_LOSS.get(config["loss"], "auto")} | config | {"format": 1}
        set_missing_values(config, {"evaluation.time": None})
    elif config.get("muon") == "auto" and "optimizer" in get_override_keys(config):
        config["muon"] = False  # In format 2, naming the optimizer turned Muon off.
    get_source_class(config).upgrade_config(config)
    return config


def upgrade_checkpoint(content: dict[str, Any], trust: Sequence[str]) -> dict[str, Any]:
    if content["format"] == FORMAT:
        return content
    if "encoder" in content and "module" not in content:
        _upgrade_model(content, trust)
    if "finished" in content:
        _upgrade_progress(content)
    return content


def _upgrade_model(content: dict[str, Any], trust: Sequence[str]) -> None:
    encoder = content["encoder"]
    if content["format"] == 1:
        encoder["target"] = {"_target_": f"{PACKAGE}.targets.Numbers", "name": encoder["target"]}
        if classes := encoder.pop("classes"):
            encoder["target"] |= {"_target_": f"{PACKAGE}.targets.Classes", "classes": classes}
        content["backbone"] = content.pop("trunk")
        content["ensemble"] = [{} for _ in content["members"]]
    module_name, _, class_name = encoder["target"]["_target_"].rpartition(".")
    if module_name.startswith(f"{PACKAGE}.targets") and class_name in TARGET_CLASSES:
        encoder["target"]["_target_"] = f"{PACKAGE}.targets.{TARGET_CLASSES[class_name]}"
    for weights in content["members"]:
        _rename_residual_scale(weights, prefix="")
    find_encoder_class(encoder, trust).upgrade_checkpoint(content)


def _upgrade_progress(content: dict[str, Any]) -> None:
    """In last.ckpt, a task held its members as `networks.stacked`, and they shared its other tensors."""
    if watch := content.get("callbacks", {}).pop("Watch", None):  # one callback in format 1
        resumable = {"curves": watch.pop("curves"), "seconds": watch.pop("seconds")}
        content["callbacks"] |= {"BestEpoch": watch, "Resumable": resumable | {"random_states": [], "monitored": {}}}
    states = [fit["weights"] for fit in content["finished"]]
    states += [content.get("state_dict", {}), content.get("callbacks", {}).get("BestEpoch", {}).get("best", {})]
    for state in states:
        if (center := state.get("networks.stacked.center")) is None:  # The module is the user's.
            continue
        for name in list(state):
            tensor = state.pop(name)
            if not name.startswith("networks.stacked."):
                tensor = tensor.expand(*center.shape[:-2], *tensor.shape).clone()
            state[name.replace("networks.stacked.", "network.")] = tensor
        _rename_residual_scale(state, prefix="network.")


def _rename_residual_scale(state: dict[str, Any], *, prefix: str) -> None:
    if f"{prefix}shortcut.trust" in state:
        state[f"{prefix}shortcut.residual_scale"] = state.pop(f"{prefix}shortcut.trust")
