"""Migrations of the series configs and checkpoints of earlier formats."""

from typing import Any

from kindling.core.config import Config, set_missing_values
from kindling.core.instantiate import PACKAGE

# Keys that format 1 lacked, with the values that give its behavior.
FORMAT_1_VALUES: dict[str, Any] = {"data.absent": "missing", "data.shortcut": False}


def upgrade_config(config: Config) -> None:
    if config["format"] == 1:
        set_missing_values(config, FORMAT_1_VALUES)
    _rename_chronos(config["model"])


def upgrade_checkpoint(content: dict[str, Any]) -> None:
    encoder, target = content["encoder"], content["encoder"]["target"]
    target["_target_"] = f"{PACKAGE}.data.series.target.ForecastTarget"
    if content["format"] == 1:
        encoder |= {"values": [target["name"]], "history": encoder["lags"]}
        target["horizon"] = encoder["horizon"]
        target["band"] = content["band"]
        target["coverage"] = content["config"].get("data", {}).get("coverage")
    _rename_chronos(content["network"])
    if spec := content["network"].pop("partner", None):  # A blend's forecaster was a member of the model.
        weights = content.pop("partner")
        weights = {name.removeprefix("network."): weights[name] for name in weights if name.startswith("network.")}
        encoder["forecaster"] = {"spec": spec, "weights": weights}


def _rename_chronos(model: dict[str, Any]) -> None:
    for spec in (model, model.get("partner", {})):
        if spec.get("_target_") == f"{PACKAGE}.networks.chronos.Chronos":
            spec["_target_"] = f"{PACKAGE}.data.series.networks.chronos.Chronos"
