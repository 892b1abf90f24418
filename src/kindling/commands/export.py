"""export: a checkpoint in, and an ONNX file or a directory of weights out."""

from functools import partial
from pathlib import Path
from typing import Any

from kindling.commands.prediction_io import instantiate_custom_data
from kindling.core.config import Config
from kindling.core.errors import UserError
from kindling.core.terminal import print_lines
from kindling.core.workarounds import accept_pytorch_lightning
from kindling.runs.checkpoints import get_model_path
from kindling.runs.export import export_model
from kindling.runs.loading import load
from kindling.runs.model import Model
from kindling.runs.onnx_graph import validate_onnx_output
lazy from kindling.runs.module_export import export_module
lazy from kindling.runs.weights_export import export_state_dict, export_weights


def main(config: Config) -> None:
    if config["format"] not in ("onnx", "safetensors"):
        raise UserError(f"format: expected onnx or safetensors, got {config['format']!r}.")
    if config["trust"]:
        accept_pytorch_lightning()
    checkpoint = get_model_path(config["checkpoint"])
    model = _select_member(load(checkpoint, trust=config["trust"]), config["member"])
    if config["format"] == "onnx":
        _export_onnx(model, config, Path(config["output"] or checkpoint.with_suffix(".onnx")))
    else:
        _export_safetensors(model, Path(config["output"] or checkpoint.with_name("safetensors")))


def _select_member(model: Any, index: Any) -> Any:
    if index is None:
        return model
    member_count = len(model.members) if isinstance(model, Model) else 1
    if type(index) is not int or not 0 <= index < member_count:
        raise UserError(f"member: expected a whole number from 0 to {member_count - 1}, got {index!r}.")
    return model.select_member(index) if member_count > 1 else model


def _export_onnx(model: Any, config: Config, path: Path) -> None:
    validate_onnx_output(path)
    if isinstance(model, Model):
        export_model(model, path)
    else:
        export_module(model.module, partial(instantiate_custom_data, model.config, config), path)
    print_lines(f"Wrote {path} ({path.stat().st_size / 1e6:.1f} MB). {path}.json describes its input and output.")


def _export_safetensors(model: Any, directory: Path) -> None:
    notes = []
    if isinstance(model, Model):
        notes = export_weights(model, directory)
    else:
        export_state_dict(model.content["state_dict"], directory)
    byte_count = sum(path.stat().st_size for path in directory.glob("model*.safetensors"))
    print_lines(f"Wrote the weights to {directory} ({byte_count / 1e6:.1f} MB).", *notes)
